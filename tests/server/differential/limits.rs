//! The limits on time and on the size of a body.

use test_support::{Endpoint, Site};

use super::responses::got_by_client;
use super::{Comparison, Facts};

#[test]
fn an_import_that_mostly_waits_runs_to_its_end() {
    let import = "<?php for ($row = 0; $row < 13; $row++) { usleep(100_000); echo $row; }";
    let site = Site::builder()
        .file("import.php", import)
        .ini("max_execution_time = 1");
    Comparison::run(&site.build(), &[], |both| {
        both.compare("import", |server| {
            got_by_client(&server.get("/import.php").assert_status(200))
        });
    });
}

#[test]
fn the_settings_of_a_scripts_folder_admit_a_large_upload() {
    const LARGE: &str = "post_max_size = 64M\nupload_max_filesize = 64M";
    let script = "<?php echo $_FILES['file']['size'];";
    let site = Site::builder()
        .file("by-file/.user.ini", LARGE)
        .file("by-file/deep/upload.php", script)
        .file("by-section/upload.php", script)
        .file("upload.php", script)
        .build();
    let section = format!("[PATH={}/by-section]\n{LARGE}", site.root().display());
    site.write("../ini/zz.ini", section);
    let file = site.write("../large", vec![b'x'; 20 << 20]);
    Comparison::run(&site, &[], |both| {
        for (target, framing) in [
            ("/by-file/deep/upload.php", "X-Length: known"),
            ("/by-section/upload.php", "Transfer-Encoding: chunked"),
        ] {
            both.compare(target, |server| {
                let response = server
                    .request(target)
                    .header(framing)
                    .upload("file", &file)
                    .send();
                Facts::from([("size".into(), response.assert_status(200).text())])
            });
        }
        both.ours
            .request("/upload.php")
            .upload("file", &file)
            .send()
            .assert_status(413);
        assert_eq!(
            both.ours.wait_for_log("raise post_max_size").fields["path"],
            "/upload.php"
        );
    });
}

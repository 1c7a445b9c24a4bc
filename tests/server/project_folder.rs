//! `oxphp serve DIR`.

use std::net::TcpListener;

use test_support::{Endpoint, Server, ServerBuilder, Site};

use crate::command_line::Ended;

/// The server works in the site's top folder, and the fixture's own `LISTEN_ADDR` is taken away.
fn serving(folder: &str) -> ServerBuilder {
    let builder = Server::builder().env("LISTEN_ADDR", "").arg("serve");
    builder.arg(folder).env("DOCUMENT_ROOT", "")
}

fn on_any_port(folder: &str) -> ServerBuilder {
    serving(folder).arg("--port=0")
}

#[test]
fn only_public_is_served_and_each_request_is_printed() {
    let server = on_any_port(".")
        .file("a.php", "<?php echo 'script';")
        .file("../composer.json", "{}")
        .start();
    assert_eq!(server.get("/a.php").text(), "script");
    server.get("/composer.json").assert_status(404);
    server.get("/public/a.php").assert_status(404);
    assert_eq!(server.wait_for_log("/composer.json").field("status"), "404");
    assert_eq!(server.wait_for_log("/a.php").field("status"), "200");
}

#[test]
fn a_folder_without_public_is_the_root() {
    let server = on_any_port("public/site")
        .file("site/a.txt", "text")
        .start();
    assert_eq!(server.get("/a.txt").text(), "text");
    server.log().expect("INFO", "Serving files and scripts");
}

#[test]
fn an_edit_shows_in_the_next_request_whatever_php_ini_says() {
    let server = on_any_port(".")
        .ini("opcache.validate_timestamps = 0")
        .ini("opcache.file_update_protection = 0")
        .start();
    for (age, text) in [(60, "first"), (30, "second")] {
        let path = server
            .site()
            .write("a.php", format!("<?php echo '{text}';"));
        // OPcache tells two versions apart by whole seconds.
        let written = std::time::SystemTime::now() - std::time::Duration::from_secs(age);
        (std::fs::File::open(path).unwrap().set_modified(written)).unwrap();
        server.site().write("a.txt", text);
        test_support::wait_until("the file", || server.get("/a.txt").text() == text);
        assert_eq!(server.get("/a.php").text(), text);
    }
}

#[test]
fn frameworks_get_their_front_controller() {
    for (app, name) in [("laravel", "Laravel"), ("symfony", "Symfony")] {
        let site = (Site::builder().app(app))
            .file("stray.php", "<?php echo 'stray';")
            .build();
        for folder in [".", "public"] {
            let server = on_any_port(folder).start_on(&site);
            server
                .log()
                .expect("INFO", &format!("a {name} application"));
            server.get("/lobby").assert_status(200);
            server.get("/stray.php").assert_status(404);
        }
    }
}

#[test]
fn wordpress_runs_any_script_but_its_configuration_and_uploads() {
    let server = on_any_port(".")
        .file("wp-load.php", "")
        .file("wp-login.php", "<?php echo 'login';")
        .file("wp-config.php", "<?php echo 'secret';")
        .file("wp-content/uploads/a.php", "<?php echo 'planted';")
        .start();
    assert_eq!(server.get("/wp-login.php").text(), "login");
    server.get("/wp-config.php").assert_status(404);
    server.get("/wp-content/uploads/a.php").assert_status(404);
}

#[test]
fn it_takes_the_next_free_port_on_loopback_unless_told_one() {
    let port_of = |server: &Server| -> u16 {
        let port = server.origin().strip_prefix("http://127.0.0.1:");
        port.unwrap().parse().unwrap()
    };
    let (first, second) = (serving(".").start(), serving(".").start());
    assert!((8080..port_of(&second)).contains(&port_of(&first)));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let log = serving(".").arg("--port").arg(&port).fail_to_start();
    log.expect("ERROR", &format!("127.0.0.1:{port}"));
}

#[test]
fn mistakes_are_named() {
    for (folder, complaint) in [
        ("absent", "cannot be opened"),
        ("public/app/artisan", "is not a folder"),
        ("public/app", "has no public folder"),
    ] {
        let builder = serving(folder).file("app/artisan", "");
        builder.fail_to_start().expect("ERROR", complaint);
    }
    let site = Site::builder().build();
    for (arguments, complaint) in [
        (&["serve", "--port=8000"][..], "--port needs a folder"),
        (&["serve", ".", "--port=http"], "http"),
        (&["serve", ".", "--config=a.toml"], "either a folder or"),
    ] {
        Ended::of(Server::builder().command(&site).args(arguments)).assert_fails(2, complaint);
    }
}

#[test]
fn a_server_without_a_root_names_this_command() {
    let server = Server::builder().env("DOCUMENT_ROOT", "").start();
    let has_root = std::path::Path::new("/var/www/html/public").is_dir();
    assert_eq!(
        server.log().count("oxphp serve DIR"),
        usize::from(!has_root)
    );
}

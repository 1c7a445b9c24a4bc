//! Bodies that are chunked, announced, over a limit or very large.

use std::fs;
use std::process::Command;

use test_support::{Endpoint, Server, json, program, run, wait_until};

const MEGABYTE: usize = 1_000_000;
const FORM: &str = "Content-Type: application/x-www-form-urlencoded";

#[test]
fn chunked_form_is_parsed_and_given_a_length() {
    Server::builder()
        .fixture("inspect")
        .in_every_routing(|server| {
            let mut connection = server.connect();
            connection.send_head("POST /inspect.php", &[FORM, "Transfer-Encoding: chunked"]);
            let seen = connection
                .send("4\r\na=1&\r\n3\r\nb=2\r\n0\r\n\r\n")
                .read_response()
                .json();
            assert_eq!(seen["post"], json!({"a": "1", "b": "2"}));
            assert_eq!(seen["server"]["CONTENT_LENGTH"], "7");
        });
}

#[test]
fn continue_is_sent_only_for_a_body_within_the_limit() {
    let limited = Server::builder()
        .fixture("inspect")
        .env("MAX_BODY_BYTES", "1000");
    limited.in_every_routing(|server| {
        let announce = |length: usize| {
            let length = format!("Content-Length: {length}");
            let mut connection = server.connect();
            connection.send_head(
                "POST /inspect.php",
                &[FORM, &length, "Expect: 100-continue"],
            );
            connection
        };

        let mut accepted = announce(3);
        accepted.read_head().assert_status(100);
        assert_eq!(
            accepted.send("a=1").read_response().json()["post"],
            json!({"a": "1"})
        );

        announce(1001).read_head().assert_status(413);
    });
}

#[test]
fn script_runs_when_an_upload_exceeds_phps_limits() {
    Server::builder()
        .fixture("inspect")
        .ini("upload_max_filesize = 1M")
        .ini("post_max_size = 2M")
        .in_every_mode(|server| {
            let upload = |size: usize| {
                let file = server.site().write("../upload.bin", vec![b'x'; size]);
                let form = server.request("/inspect.php").upload("file", &file);
                form.part("note", "kept").send().assert_status(200).json()
            };

            let file_too_large = upload(3 * MEGABYTE / 2);
            assert_eq!(file_too_large["files"]["file"]["error"], 1);
            assert_eq!(file_too_large["post"], json!({"note": "kept"}));

            let body_too_large = upload(3 * MEGABYTE);
            assert_eq!(body_too_large["files"], json!([]));
            assert_eq!(body_too_large["post"], json!([]));
        });
}

#[test]
fn slow_huge_upload_holds_no_worker_and_little_memory() {
    const BLOCKS: usize = 500;
    let server = Server::builder()
        .fixture("inspect")
        .workers(1)
        .ini("upload_max_filesize = 600M")
        .ini("post_max_size = 600M")
        .ini("memory_limit = 32M")
        .start();
    server.get("/inspect.php").assert_status(200);
    let processes = server.supervisor().tree();
    let peaks_before: Vec<u64> = processes.iter().map(|process| process.peak_rss()).collect();

    // Numbered blocks of a length that is no power of two, so that any mix-up changes the sum.
    let block = |number: usize| format!("{number:010}").repeat(MEGABYTE / 10);
    let checksum = format!(
        "$sum = hash_init('md5');
        for ($n = 0; $n < {BLOCKS}; $n++) {{
            hash_update($sum, str_repeat(sprintf('%010d', $n), {MEGABYTE} / 10));
        }}
        echo hash_final($sum);"
    );
    let opening = "--edge\r\nContent-Disposition: form-data; name=file; filename=big.bin\r\n\r\n";
    let closing = "\r\n--edge--\r\n";
    let length = opening.len() + BLOCKS * MEGABYTE + closing.len();

    let mut upload = server.connect();
    let headers = [
        "Content-Type: multipart/form-data; boundary=edge",
        &format!("Content-Length: {length}"),
    ];
    upload
        .send_head("POST /inspect.php", &headers)
        .send(opening);
    for number in 0..BLOCKS {
        upload.send(block(number));
        if number % 100 == 0 {
            // The upload stands still until the only worker has served someone else.
            server.get("/inspect.php").assert_status(200);
        }
    }
    let seen = upload.send(closing).read_response().json();

    let file = &seen["files"]["file"];
    assert_eq!(file["size"], BLOCKS * MEGABYTE, "{file}");
    assert_eq!(
        file["tmp_name"],
        run(Command::new(program("php")).args(["-r", &checksum]))
    );
    for (process, before) in processes.iter().zip(peaks_before) {
        let growth = process.peak_rss().saturating_sub(before);
        assert!(
            growth <= 50 * MEGABYTE as u64,
            "{process:?} grew by {growth} bytes"
        );
    }
    wait_until("the temporary files to go", || {
        fs::read_dir(server.site().tmp()).unwrap().count() == 0
    });
}

#[test]
fn large_body_can_be_read_in_any_order_and_by_two_handles() {
    let script = "<?php require_once 'helpers.php';
        [$first, $second] = [fopen('php://input', 'r'), fopen('php://input', 'r')];
        fseek($first, -10, SEEK_END);
        $tail = fread($first, 100);
        fseek($second, 700_000);
        $middle = fread($second, 10);
        rewind($first);
        reply([$tail, $middle, fread($first, 10), fseek($second, 2_000_000),
            md5(file_get_contents('php://input')) === md5(stream_get_contents($first, null, 0)),
            strlen(oxphp_http_request()->body())]);";
    let body: String = (0..150_000).map(|n| format!("{n:010}")).collect();
    Server::builder()
        .file("read.php", script)
        .in_every_routing(|server| {
            for method in ["POST", "PUT"] {
                let request = server.request("/read.php").method(method);
                let request = request.header("Content-Type: text/plain");
                assert_eq!(
                    request.body(body.clone()).send().json(),
                    json!([
                        "0000149999",
                        "0000070000",
                        "0000000000",
                        -1,
                        true,
                        1_500_000
                    ])
                );
            }
        });
}

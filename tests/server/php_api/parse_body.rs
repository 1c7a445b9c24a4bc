//! `request_parse_body()`, which PHP has from 8.4 on.

use std::path::Path;

use test_support::{Endpoint, Server, json, wait_until};

const SCRIPT: &str = "<?php require_once 'helpers.php';
    $early = isset($_GET['early']) ? fopen('php://input', 'r') : null;
    try {
        [$fields, $files] = request_parse_body(isset($_GET['limit']) ? ['upload_max_filesize' => 1] : null);
    } catch (RequestParseBodyException $error) {
        exit($error->getMessage());
    }
    $path = $files['f']['tmp_name'] ?? '';
    reply([
        'field' => strlen($fields['a']),
        'input' => strlen(file_get_contents('php://input')),
        'file' => is_uploaded_file($path) ? filesize($path) : $files['f']['error'] ?? null,
        'path' => $path,
    ]);";

#[test]
fn it_parses_forms_of_any_method_and_size() {
    let builder = Server::builder().file("parse.php", SCRIPT);
    builder.in_every_routing(|server| {
        let put = |query: &str| server.request(&format!("/parse.php?{query}")).method("PUT");
        for len in [10, 100_000] {
            let text = "x".repeat(len);
            for query in ["", "early"] {
                let seen = put(query).body(format!("a={text}")).send().json();
                assert_eq!(
                    (&seen["field"], &seen["input"]),
                    (&json!(len), &json!(len + 2))
                );
            }
            server.site().write("upload.txt", &text);
            let file = server.site().root().join("upload.txt");
            let upload = |query| put(query).part("a", "1").upload("f", &file).send().json();
            assert_eq!(upload("limit")["file"], 1);
            let seen = upload("");
            assert_eq!((&seen["field"], &seen["file"]), (&json!(1), &json!(len)));
            let path = Path::new(seen["path"].as_str().unwrap());
            wait_until("the upload to be removed", || !path.exists());
        }
        let json = put("").header("Content-Type: application/json").body("{}");
        json.send().assert_contains("is not supported");
    });
}

//! `OxPHP\Http\Request`: the query, the body and uploads.

use fastrand::Rng;
use test_support::{Connection, Endpoint, Request, Server, Value, assert_table, json};

use super::request_object::with_request;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

#[test]
fn query_nests_brackets_and_keeps_names() {
    let builder = with_request("reply($r->query());").ini("max_input_vars=4");
    (builder.ini("max_input_nesting_level=2")).in_every_routing(|server| {
        let rows = [
            ("", json!([])),
            (
                "k&e=&&p=a+b%2B%41%4",
                json!({"k": "", "e": "", "p": "a b+A%4"}),
            ),
            (
                "a.b=1&+c+d=2&e%00f=%00&-=3",
                json!({"a.b": "1", " c d": "2", "e\0f": "\0", "-": "3"}),
            ),
            ("t[]=1&t%5B%5D=2&t[+]=3", json!({"t": ["1", "2", "3"]})),
            (
                "a[x.y][]=1&b[=2&c[d]e=3",
                json!({"a": {"x.y": ["1"]}, "b[": "2", "c": {"d": "3"}}),
            ),
            ("a=1&a=2&b=1&b[]=2", json!({"a": "2", "b": ["2"]})),
            (
                "a[9223372036854775807]=1&a[]=2",
                json!({"a": {"9223372036854775807": "1"}}),
            ),
            ("a=1&b=1&a[1][2][3]=1", json!({"b": "1"})),
            ("a&b&c&d&e", json!({"a": "", "b": "", "c": "", "d": ""})),
        ];
        let mut client = Connection::open(server.addr());
        assert_table(rows, |query| {
            client.get(&format!("/test.php?{query}")).json()
        });
    });
}

#[test]
fn a_key_picks_one_value_or_the_default_untouched() {
    let code = "$d = new stdClass(); $changed = $r->query(); $changed['a'] = 'changed';
        reply([$r->query('a'), $r->query('t'), $r->query(7), $r->query('none', $d) === $d, $r->query('none'),
            $r->payload('n', 'd'), $r->payload('list'), $r->payload('none', $d) === $d]);";
    let server = with_request(code).start();
    let request = server.request("/test.php?a=1&a=2&t%5B%5D=1&t%5B%5D=2&7=x");
    let request = request.header("Content-Type: application/json");
    assert_eq!(
        request.body(r#"{"n": null, "list": [1.5]}"#).send().json(),
        json!(["2", ["1", "2"], "x", true, null, null, [1.5], true])
    );
}

/// PHP's own parser is the model. It is shown letters in place of what it would rewrite.
#[test]
fn random_queries_parse_as_php_parses_them() {
    let code = r#"parse_str($r->header('x-model'), $model);
        $restore = function ($value) use (&$restore) {
            return is_array($value)
                ? array_combine(array_map($restore, array_keys($value)), array_map($restore, $value))
                : strtr($value, 'PSZ_', ". \0[");
        };
        $model = $restore($model);
        echo $model === $r->query() ? 'same' : var_export([$model, $r->query()], true);"#;
    let alike = "a b a b 0 1 - %ff %zz = = & & [ ] %5B %5D [] [] [a] [0] %26 %3D".split(' ');
    let rewritten = [(".", "P"), ("+a", "Sa"), ("%20b", "Sb"), ("%00", "Z")];
    let pieces: Vec<_> = alike.map(|piece| (piece, piece)).chain(rewritten).collect();
    let server = with_request(code).start();
    let mut client = Connection::open(server.addr());
    let mut rng = Rng::with_seed(5);
    for _ in 0..2000 {
        let (query, model): (String, String) = (0..rng.usize(1..20))
            .map(|_| pieces[rng.usize(..pieces.len())])
            .unzip();
        client.send_head(
            &format!("GET /test.php?{query}"),
            &[&format!("X-Model: {model}")],
        );
        assert_eq!(client.read_response().text(), "same", "{query}");
    }
}

#[test]
fn random_cookies_come_back_as_they_were_set() {
    let server = with_request("reply(array_map('bin2hex', $r->cookies()));").start();
    let mut client = Connection::open(server.addr());
    let mut rng = Rng::with_seed(6);
    for _ in 0..300 {
        let (mut header, mut expected) = (String::from("Cookie: "), serde_json::Map::new());
        for _ in 0..rng.usize(1..6) {
            let name: String = (0..2)
                .map(|_| rng.choice(["a", ".", "%41", "[]", "+"]).unwrap())
                .collect();
            let hex: Vec<_> = (0..rng.usize(..5))
                .map(|_| format!("{:02x}", rng.u8(..)))
                .collect();
            let encoded: String = hex.iter().flat_map(|byte| ["%", byte]).collect();
            header += &format!("{name}={encoded};{}", " ".repeat(rng.usize(..3)));
            expected.entry(name).or_insert(hex.concat().into());
        }
        let seen = client
            .send_head("GET /test.php", &[&header])
            .read_response();
        assert_eq!(seen.json(), Value::Object(expected), "{header}");
    }
}

#[test]
fn payload_follows_the_content_type_for_any_method_and_leaves_the_body() {
    let code = "reply([$r->payload(), $r->body(), $r->contentType(), json_last_error(),
        file_get_contents('php://input') === $r->body()]);";
    let (form, json) = ("application/x-www-form-urlencoded", "application/json");
    let long = format!("\"{}\"", "x".repeat(100_000));
    let rows = [
        (form, "a=1+2&b.c[]=%41", json!({"a": "1 2", "b.c": ["A"]})),
        (form, "", json!([])),
        (
            "Application/JSON; charset=utf-8",
            r#"{"a": {"b": 1}}"#,
            json!({"a": {"b": 1}}),
        ),
        (json, "7", json!(7)),
        (json, &long, json!(long[1..100_001])),
        (json, "{broken", json!(null)),
        (json, "", json!(null)),
        ("text/plain", "a=\0", json!(null)),
    ];
    with_request(code).in_every_routing(|server| {
        for method in ["POST", "PUT"] {
            let rows = (rows.iter()).map(|(type_, body, payload)| {
                ((type_, body), json!([payload, body, type_, 0, true]))
            });
            assert_table(rows, |(type_, body)| {
                let request = server.request("/test.php").method(method).body(*body);
                request
                    .header(&format!("Content-Type: {type_}"))
                    .send()
                    .json()
            });
        }
    });
}

fn form_with_files(server: &Server, method: &str) -> Request {
    let image = server.site().write("../image.txt", PNG);
    let text = server.site().write("../long.txt", "x".repeat(70_000));
    (server.request("/test.php").method(method))
        .part("a", "1")
        .part("list[]", "2")
        .upload("my.docs[]", &image)
        .upload("my.docs[]", &text)
        .upload("my.docsx[deep][er]", &text)
}

#[test]
fn multipart_gives_fields_and_a_flat_list_of_files_for_any_method() {
    let code = "$names = fn ($files) => array_map(fn ($file) => $file->name(), $files);
        $file = $r->file('my.docs'); $second = oxphp_http_request()->files('my.docs[]')[1];
        reply([$r->payload(), $names($r->files()), $names($r->files('my.docs')), $r->files('my'), $r->file('a'),
            $r->file('my.docsx[deep]')->size(), $file->clientType(), $file->type(), $file->error(), $file->isValid(),
            $second->type(), filesize($second->tmpPath()), is_uploaded_file($file->tmpPath())]);";
    let expected = json!([
        {"a": "1", "list": ["2"]}, ["image.txt", "long.txt", "long.txt"], ["image.txt", "long.txt"], [], null,
        70_000, "text/plain", "image/png", 0, true, "application/octet-stream", 70_000, true
    ]);
    with_request(code).in_every_mode(|server| {
        for method in ["POST", "PUT"] {
            assert_eq!(
                form_with_files(server, method).send().json(),
                expected,
                "{method}"
            );
        }
        test_support::wait_until("the uploads are deleted", || {
            server.site().tmp().read_dir().unwrap().count() == 0
        });
    });
}

#[test]
fn parsing_a_multipart_put_changes_nothing_else() {
    let code = "$r = oxphp_http_request(); $start = fread(fopen('php://input', 'r'), 2);
        reply([$start, $r->payload('a'), strlen($r->body()) == $r->header('content-length'),
            $_POST, $_FILES, $_REQUEST, filter_input(INPUT_POST, 'a')]);";
    crate::scenes::running(code).in_every_routing(|server| {
        let seen = form_with_files(server, "PUT").send().json();
        assert_eq!(seen, json!(["--", "1", true, [], [], [], null]));
    });
}

#[test]
fn a_multipart_body_without_a_boundary_is_empty_and_logged() {
    let server = with_request("reply([$r->payload(), $r->files()]);")
        .ini("log_errors=1")
        .start();
    let request = server.request("/test.php").method("PUT").body("junk");
    let response = request.header("Content-Type: multipart/form-data").send();
    assert_eq!(response.json(), json!([[], []]));
    server.wait_for_log("Missing boundary");
}

#[test]
fn a_valid_upload_moves_once_and_keeps_its_type() {
    let code = "[$image, $big] = $r->files('my.docs'); $to = __DIR__ . '/moved';
        reply([@$image->moveTo(\"$to/no/such\"), $image->moveTo($to), $image->moveTo(\"$to.2\"),
            oxphp_http_request()->file('my.docs')->type(),
            $big->error() === UPLOAD_ERR_INI_SIZE, $big->isValid(), $big->moveTo(\"$to.3\"), $big->type()]);";
    (with_request(code).ini("upload_max_filesize=1K")).in_every_routing(|server| {
        assert_eq!(
            form_with_files(server, "POST").send().json(),
            json!([
                false,
                true,
                false,
                "image/png",
                true,
                false,
                false,
                "application/octet-stream"
            ])
        );
        assert_eq!(
            std::fs::read(server.site().root().join("moved")).unwrap(),
            PNG
        );
    });
}

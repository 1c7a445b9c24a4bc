//! Unusual targets, and the files and scripts that they reach.

use test_support::{Endpoint, Protocol, Response, Site};

use super::responses::got_by_client;
use super::{Comparison, Facts};

const SHOWS_TARGET: &str = "<?php echo bin2hex(serialize([$_GET, $_SERVER['SCRIPT_NAME'],
    $_SERVER['REQUEST_URI'], $_SERVER['QUERY_STRING'], $_SERVER['PATH_INFO'] ?? null]));";

fn outcome(response: Response) -> Facts {
    Facts::from([("body".into(), response.assert_status(200).text())])
}

#[test]
fn dot_segments_and_other_encodings_reach_a_script_or_a_file() {
    let site = Site::builder().file("index.php", SHOWS_TARGET).build();
    let latin_1 = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xe9.txt");
    std::fs::write(site.root().join(latin_1), "an old upload").unwrap();
    Comparison::run(&site, &[], |both| {
        for target in [
            "/index.php/.NET",
            "/index.php/a/.b/c?d=.e",
            "/tag/.net",
            "/.net/core",
            "/caf%E9",
            "/caf%E9.txt",
            "/index.php/caf%E9?q=caf%E9",
        ] {
            both.compare(target, |server| outcome(server.get(target)));
        }
    });
}

#[test]
fn bytes_that_should_have_been_encoded_reach_php_as_sent() {
    let site = Site::builder().file("index.php", SHOWS_TARGET).build();
    let targets: [&[u8]; 5] = [
        br#"/?f={"a":1}"#,
        b"/index.php/<b>`c`?q=<i>~&r=`",
        b"/plain",
        b"/caf\xe9?q=caf\xe9",
        "/index.php/café?q=\"é\"".as_bytes(),
    ];
    Comparison::run(&site, &[], |both| {
        if both.ours.protocol() == Protocol::Http1 {
            both.compare("one connection", |server| {
                let mut connection = server.connect();
                let exchange = |target: &[u8]| {
                    // The body must not be taken for a request line.
                    let rest = b" HTTP/1.1\r\nHost: a\r\nContent-Length: 7\r\n\r\nGET /\"<";
                    let response = connection
                        .send([b"POST ", target, rest].concat())
                        .read_response();
                    (
                        target.escape_ascii().to_string(),
                        response.assert_status(200).text(),
                    )
                };
                targets.map(exchange).into()
            });
        }
    });
}

#[test]
fn a_web_phar_serves_its_files() {
    let pack = "$phar = new Phar('app.phar');
        $phar['index.php'] = '<?php echo \"home of \", $_SERVER[\"PATH_INFO\"];';
        $phar['css/a.css'] = 'body {}';
        $phar->setStub('<?php Phar::webPhar(); __HALT_COMPILER();');
        copy('app.phar', 'public/app.phar.php');";
    let site = Site::builder()
        .prepare(&["-d", "phar.readonly=0", "-r", pack])
        .build();
    Comparison::run(&site, &[], |both| {
        for (path, status) in [
            ("", 301),
            ("/", 301),
            ("/index.php", 200),
            ("/css/a.css", 200),
            ("/none", 404),
        ] {
            let target = format!("/app.phar.php{path}");
            both.compare(&target, |server| {
                got_by_client(&server.get(&target).assert_status(status))
            });
        }
    });
}

#[test]
fn media_files_have_the_types_that_nginx_gives_them() {
    let names = [
        "ts", "m3u8", "m4a", "mid", "rpm", "woff", "woff2", "mp4", "webp", "svg",
    ]
    .map(|it| format!("a.{it}"));
    let site = names
        .iter()
        .fold(Site::builder(), |site, name| site.file(name, "x"));
    Comparison::run(&site.build(), &[], |both| {
        both.compare("types", |server| {
            let type_of = |name: &String| {
                server
                    .get(&format!("/{name}"))
                    .header("content-type")
                    .unwrap()
                    .into()
            };
            names
                .iter()
                .map(|name| (name.clone(), type_of(name)))
                .collect()
        });
    });
}

//! What a script sees of its request.

use test_support::{Request, Site};

use super::{Comparison, Facts, facts_of};

/// `$_SERVER` keys that both must set, but not to the same value.
const VARYING: &[&str] = &[
    "REMOTE_PORT",
    "REQUEST_TIME",
    "REQUEST_TIME_FLOAT",
    "SERVER_PORT",
    "SERVER_SOFTWARE",
];

/// `$_SERVER` keys in which we differ on purpose, or that describe the process.
const NOT_COMPARED: &[&str] = &[
    // Relics of CGI, which we never set.
    "FCGI_ROLE",
    "PATH_TRANSLATED",
    "REDIRECT_STATUS",
    // nginx copies an unverified user name from the credentials.
    "REMOTE_USER",
    // We set it along with PHP_AUTH_USER.
    "AUTH_TYPE",
    // Ours is always the script; nginx appends the path info.
    "DOCUMENT_URI",
    // PHP-FPM replaces the environment, where we pass it on.
    "LOGNAME",
    "LISTEN_ADDR",
    "PATH",
    "PHP_INI_SCAN_DIR",
    "PHP_WORKERS",
    "STATE_DIR",
    "TMPDIR",
];

/// What `inspect.php` saw, less the intended differences.
fn seen_by_php(request: Request) -> Facts {
    let mut report = request.send().assert_status(200).json();

    let variables = report["server"].as_object_mut().unwrap();
    variables.retain(|name, _| !NOT_COMPARED.contains(&name.as_str()));
    for name in VARYING {
        variables
            .entry(*name)
            .and_modify(|value| *value = value.is_string().into());
    }
    // PHP-FPM lists these two as empty strings when the request has neither.
    let headers = report["headers"].as_object_mut().unwrap();
    headers.retain(|name, value| !(name.starts_with("Content-") && *value == ""));

    facts_of(&report)
}

/// A name, and what to add to a plain request.
type Case<'a> = (&'a str, &'a dyn Fn(Request) -> Request);

fn compare_all(cases: &[Case]) {
    let site = Site::builder().fixture("inspect").build();
    Comparison::run(&site, &[], |both| {
        for (name, shape) in cases {
            both.compare(name, |server| {
                seen_by_php(shape(server.request("/inspect.php")))
            });
        }
    });
}

#[test]
fn urls_give_the_same_variables() {
    let include = "<?php require $_SERVER['DOCUMENT_ROOT'] . '/inspect.php';";
    let site = Site::builder()
        .fixture("inspect")
        .file("index.php", include)
        .file("shop/index.php", include)
        .file("shop/two words.php", include)
        .build();
    let targets = [
        "/",
        "/inspect.php",
        "/inspect.php?",
        "/inspect.php?a=1&b=two+words&c=%26%3D%00&flag",
        "/inspect.php?list[]=1&list[]=2&map[x][y]=3&a=first&a=last",
        "/inspect.php?dotted.name=1&spaced%20name=2&bad=%zz&q=a?b",
        "/inspect.php/",
        "/inspect.php/a%20b/caf%C3%A9?a=1",
        "/inspect.php/second.php/tail",
        "/shop/",
        "/shop/?a=1",
        "/shop//index.php",
        "/shop/two%20words.php",
        "/pretty/link?a=1",
    ];
    Comparison::run(&site, &[], |both| {
        for target in targets {
            both.compare(target, |server| seen_by_php(server.request(target)));
        }
    });
}

#[test]
fn headers_give_the_same_variables() {
    compare_all(&[
        ("custom", &|request| {
            request.header("X-Tag: a, b;  c").header("x-lower-case: 1")
        }),
        ("empty", &|request| request.header("X-Tag;")),
        ("not ASCII", &|request| request.header("X-Tag: café")),
        ("long", &|request| {
            request.header(&format!("X-Tag: {}", "x".repeat(4000)))
        }),
        ("cookies", &|request| {
            request.header("Cookie: a=1; b=x%20y+z; c[k]=v; a=2; d.e=3; f")
        }),
        ("basic", &|request| request.arg("--user").arg("ann:p:w")),
        ("bearer", &|request| {
            request.header("Authorization: Bearer abc")
        }),
        ("digest", &|request| {
            request.header(r#"Authorization: Digest username="ann""#)
        }),
        ("forwarded", &|request| {
            request.header("X-Forwarded-For: 192.0.2.1")
        }),
        ("none after all those", &|request| request),
    ]);
}

#[test]
fn bodies_give_the_same_variables() {
    let binary = |length: usize| {
        (0..length)
            .map(|index| (index % 251) as u8)
            .collect::<Vec<_>>()
    };
    let octets = "Content-Type: application/octet-stream";
    compare_all(&[
        ("form", &|request| request.body("a=1&b[]=2&b[]=3&c=x+y%21")),
        ("form and cookie", &|request| {
            request.body("a=body").header("Cookie: a=cookie")
        }),
        ("form with charset", &|request| {
            request
                .body("a=1")
                .header("Content-Type: Application/X-WWW-Form-Urlencoded; charset=x")
        }),
        ("empty form", &|request| request.body("")),
        ("form by PUT", &|request| request.method("PUT").body("a=1")),
        ("form by GET", &|request| request.method("GET").body("a=1")),
        ("no type", &|request| {
            request.body("a=1").header("Content-Type:")
        }),
        ("JSON", &|request| {
            request
                .body(r#"{"a":1}"#)
                .header("Content-Type: application/json")
        }),
        ("binary", &|request| {
            request.method("PATCH").body(binary(1000)).header(octets)
        }),
        ("3 MB", &|request| {
            request.body(binary(3_000_000)).header(octets)
        }),
        ("DELETE", &|request| request.method("DELETE")),
        ("OPTIONS", &|request| request.method("OPTIONS")),
        ("PROPFIND", &|request| request.method("PROPFIND")),
    ]);
}

#[test]
fn uploads_give_the_same_variables() {
    /// A multipart body with a fixed boundary, from each part's parameters and content.
    fn multipart(request: Request, parts: &[(&str, &str)]) -> Request {
        let part = |(parameters, content): &(&str, &str)| {
            format!("--edge\r\nContent-Disposition: form-data; {parameters}\r\n\r\n{content}\r\n")
        };
        let body = parts.iter().map(part).collect::<String>() + "--edge--\r\n";
        request
            .header("Content-Type: multipart/form-data; boundary=edge")
            .body(body)
    }
    let typed_file = "name=f; filename=\"dir/résumé.txt\"\r\nContent-Type: text/plain";
    let file = ("name=f; filename=f.bin", "more than five bytes");
    let list = [
        ("name=f[]; filename=1", "one"),
        ("name=f[]; filename=2", "two"),
    ];
    compare_all(&[
        ("fields", &|request| {
            multipart(request, &[("name=a", "1"), ("name=b[]", "2")])
        }),
        ("file", &|request| {
            multipart(request, &[(typed_file, "a\r\n--b"), ("name=a", "1")])
        }),
        ("list of files", &|request| multipart(request, &list)),
        ("no file chosen", &|request| {
            multipart(request, &[("name=f; filename=\"\"", "")])
        }),
        ("form's limit", &|request| {
            multipart(request, &[("name=MAX_FILE_SIZE", "5"), file])
        }),
        ("1.5 MB", &|request| {
            multipart(request, &[(file.0, &"abc".repeat(500_000))])
        }),
        ("by PUT", &|request| {
            multipart(request.method("PUT"), &[file])
        }),
        ("none after all those", &|request| request),
    ]);
}

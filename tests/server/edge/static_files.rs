//! Types, caching headers, validators and ranges of files.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use test_support::{Endpoint, Protocol, Server, assert_all, assert_table, wait_until};

use super::sites::{MIB, long_body, named_files, outcome, scripted};

const MODIFIED_SECONDS: u64 = 1_700_000_000;
const MODIFIED: &str = "Tue, 14 Nov 2023 22:13:20 GMT";
const EARLIER: &str = "Tue, 14 Nov 2023 22:13:19 GMT";
const LATER: &str = "Tue, 14 Nov 2023 22:13:21 GMT";
const ETAG: &str = "\"10-6553f100\"";

fn write_dated(server: &Server, name: &str, contents: &[u8], modified: SystemTime) {
    File::open(server.site().write(name, contents))
        .unwrap()
        .set_modified(modified)
        .unwrap();
}

/// Serves `/digits.bin` with known validators.
fn digits() -> Server {
    let server = scripted().with_http3().start();
    let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(MODIFIED_SECONDS);
    write_dated(&server, "digits.bin", b"0123456789", modified);
    server
}

#[test]
fn type_comes_from_the_extension() {
    let rows = [
        ("a.html", "text/html"),
        ("a.css", "text/css"),
        ("b.CSS", "text/css"),
        ("a.js", "text/javascript"),
        ("a.mjs", "text/javascript"),
        ("a.json", "application/json"),
        ("a.png", "image/png"),
        ("a.svg", "image/svg+xml"),
        ("a.woff2", "font/woff2"),
        ("a.wasm", "application/wasm"),
        ("a.unheard-of", "application/octet-stream"),
        ("bare", "application/octet-stream"),
    ];
    let server = named_files(&rows.map(|(name, _)| name)).start();
    assert_table(rows, |name| {
        let response = server.get(&format!("/{name}"));
        response
            .header("content-type")
            .unwrap()
            .split(';')
            .next()
            .unwrap()
            .to_owned()
    });
}

#[test]
fn get_and_head_carry_caching_headers_and_other_methods_are_refused() {
    let server = digits();
    for protocol in Protocol::ALL {
        let send = |method| {
            server
                .request("/digits.bin")
                .protocol(protocol)
                .method(method)
                .send()
        };
        for method in ["GET", "HEAD"] {
            send(method)
                .assert_status(200)
                .assert_header("content-length", "10")
                .assert_header("cache-control", "no-cache")
                .assert_header("etag", ETAG)
                .assert_header("last-modified", MODIFIED)
                .assert_header("accept-ranges", "bytes");
        }
        for method in ["POST", "PUT", "DELETE", "OPTIONS"] {
            send(method)
                .assert_status(405)
                .assert_header("allow", "GET, HEAD");
        }
    }
    let mut connection = server.connect();
    connection
        .send_head("HEAD /digits.bin", &[])
        .read_head()
        .assert_status(200);
    assert_eq!(connection.get("/digits.bin").text(), "0123456789");
}

#[test]
fn max_age_takes_units_spares_html_and_can_be_turned_off() {
    let start = |max_age| {
        named_files(&["a.css", "a.html"])
            .env("STATIC_MAX_AGE", max_age)
            .start()
    };
    for (max_age, seconds) in [
        ("90", 90),
        ("5s", 5),
        ("2m", 120),
        ("3h", 10_800),
        ("1d", 86_400),
        ("2w", 1_209_600),
        ("1y", 31_536_000),
    ] {
        let server = start(max_age);
        server
            .get("/a.css")
            .assert_header("cache-control", &*format!("public, max-age={seconds}"));
        server
            .get("/a.html")
            .assert_header("cache-control", "no-cache");
    }
    start("off")
        .get("/a.css")
        .assert_header("cache-control", None)
        .assert_header("etag", None)
        .assert_header("last-modified", None)
        .assert_header("accept-ranges", "bytes");
}

#[test]
fn validators_give_304_before_ranges_are_considered() {
    let server = digits();
    let rows = [
        (format!("If-None-Match: {ETAG}"), 304),
        (format!("If-None-Match: W/{ETAG}"), 304),
        (format!("If-None-Match: \"other\", {ETAG}"), 304),
        ("If-None-Match: *".to_owned(), 304),
        ("If-None-Match: \"other\"".to_owned(), 200),
        (format!("If-Modified-Since: {MODIFIED}"), 304),
        (format!("If-Modified-Since: {LATER}"), 304),
        (format!("If-Modified-Since: {EARLIER}"), 200),
        ("If-Modified-Since: soon".to_owned(), 200),
        (
            format!("If-None-Match: \"other\"\nIf-Modified-Since: {LATER}"),
            200,
        ),
        (
            format!("If-None-Match: {ETAG}\nIf-Modified-Since: {EARLIER}"),
            304,
        ),
        (format!("If-None-Match: {ETAG}\nRange: bytes=0-1"), 304),
        (format!("If-None-Match: {ETAG}\nRange: bytes=99-"), 304),
    ];
    assert_table(rows, |headers| {
        let request = server
            .request("/digits.bin")
            .headers(&Vec::from_iter(headers.lines()));
        request.send().assert_header("etag", ETAG).status
    });
}

#[test]
fn a_download_of_a_replaced_file_is_not_resumed() {
    let server = digits();
    let rows = [
        (format!("If-Match: {ETAG}"), 206),
        (format!("If-Match: \"other\", {ETAG}"), 206),
        ("If-Match: *".to_owned(), 206),
        ("If-Match: \"other\"".to_owned(), 412),
        ("If-Match: unquoted".to_owned(), 412),
        (format!("If-Match: W/{ETAG}"), 412),
        (format!("If-Unmodified-Since: {MODIFIED}"), 206),
        (format!("If-Unmodified-Since: {EARLIER}"), 412),
        ("If-Unmodified-Since: soon".to_owned(), 206),
        (
            format!("If-Match: {ETAG}\nIf-Unmodified-Since: {EARLIER}"),
            206,
        ),
        (format!("If-Match: \"other\"\nIf-None-Match: {ETAG}"), 412),
        (format!("If-Match: {ETAG}\nIf-None-Match: {ETAG}"), 304),
    ];
    assert_table(rows, |headers| {
        let request = server.request("/digits.bin").header("Range: bytes=5-");
        request
            .headers(&Vec::from_iter(headers.lines()))
            .send()
            .status
    });
}

#[test]
fn one_range_is_served_and_anything_else_gets_the_whole_file() {
    let server = digits();
    let ranged = |range: &str| {
        server
            .request("/digits.bin")
            .header(&format!("Range: {range}"))
    };
    for (range, content_range, body) in [
        ("bytes=2-4", "bytes 2-4/10", "234"),
        ("bytes=7-", "bytes 7-9/10", "789"),
        ("bytes=-2", "bytes 8-9/10", "89"),
        ("bytes=9-99", "bytes 9-9/10", "9"),
        ("bytes=-99", "bytes 0-9/10", "0123456789"),
    ] {
        let [get, _head] = ["GET", "HEAD"].map(|method| {
            ranged(range)
                .method(method)
                .send()
                .assert_status(206)
                .assert_header("content-range", content_range)
                .assert_header("content-length", &*body.len().to_string())
        });
        assert_eq!(get.text(), body);
    }
    for range in ["bytes=10-", "bytes=50-60"] {
        ranged(range)
            .send()
            .assert_status(416)
            .assert_header("content-range", "bytes */10");
    }
    assert_all(
        ["bytes=0-1,4-5", "lines=0-1", "bytes=x"],
        "0123456789",
        |range| ranged(range).send().assert_status(200).text(),
    );

    let weak = format!("W/{ETAG}");
    let rows = [
        (ETAG, 206),
        (MODIFIED, 206),
        ("\"other\"", 200),
        (&weak, 200),
        (EARLIER, 200),
        (LATER, 200),
    ];
    assert_table(rows, |validator| {
        ranged("bytes=0-1")
            .header(&format!("If-Range: {validator}"))
            .send()
            .status
    });
}

#[test]
fn ranges_are_ignored_for_scripts_and_for_a_date_that_is_not_yet_past() {
    let server = digits();
    let script = server
        .request("/respond.php")
        .header("Range: bytes=0-1")
        .send();
    assert_eq!(script.assert_status(200).text(), "from PHP");

    write_dated(
        &server,
        "fresh.bin",
        b"0123456789",
        SystemTime::now() + Duration::from_secs(3600),
    );
    let if_range = format!(
        "If-Range: {}",
        server.get("/fresh.bin").header("last-modified").unwrap()
    );
    server
        .request("/fresh.bin")
        .headers(&["Range: bytes=0-1", &if_range])
        .send()
        .assert_status(200);
}

#[test]
fn files_of_every_size_arrive_whole_and_in_part() {
    let server = Server::builder().with_http3().start();
    let contents = long_body(80);
    for size in [0, MIB, MIB + 1, contents.len()] {
        let name = format!("{size}.bin");
        server.site().write(&name, &contents[..size]);
        for protocol in Protocol::ALL {
            let request = server.request(&format!("/{name}")).protocol(protocol);
            let whole = request
                .clone()
                .send()
                .assert_header("content-length", &*size.to_string());
            assert!(whole.body == contents[..size], "{name} differs");
            if size > 0 {
                let part = request.header("Range: bytes=70001-900000").send();
                assert!(
                    part.body == contents[70_001..=900_000],
                    "part of {name} differs"
                );
            }
        }
    }
}

#[test]
fn changes_on_disk_are_noticed_unless_revalidation_is_off() {
    let trusting = named_files(&["a.txt"])
        .env("STATIC_REVALIDATE", "off")
        .start();
    let site = trusting.site();
    let checking = Server::builder().start_on(site);
    let becomes = |answer: &str| wait_until(answer, || outcome(&checking, "/a.txt") == answer);
    assert_eq!(outcome(&trusting, "/a.txt"), "file a.txt");
    becomes("file a.txt");

    // The same size, and likely the same second.
    let path = site.write("a.txt", "edit a.txt");
    becomes("edit a.txt");
    fs::rename(site.write("new.txt", "swap a.txt"), &path).unwrap();
    becomes("swap a.txt");
    fs::remove_file(path).unwrap();
    becomes("404");
    assert_eq!(outcome(&trusting, "/a.txt"), "file a.txt");
}

#[test]
fn the_cache_is_bounded_and_holds_no_large_file() {
    // Without revalidation, an edit shows only in a file that is not in the cache.
    let server = Server::builder().env("STATIC_REVALIDATE", "off").start();
    let mut connection = server.connect();
    let mut rewrite_and_get = |name: &str, fill: u8, size: usize| {
        server.site().write(name, vec![fill; size]);
        connection.get(&format!("/{name}")).body[0]
    };
    for (size, second_answer) in [(MIB, 1), (MIB + 1, 2)] {
        let answers = [1, 2].map(|fill| rewrite_and_get(&format!("{size}.bin"), fill, size));
        assert_eq!(answers, [1, second_answer], "{size} bytes");
    }
    let names: Vec<String> = (0..80).map(|index| format!("{index}.bin")).collect();
    for name in &names {
        rewrite_and_get(name, 1, MIB);
    }
    let cached = names
        .iter()
        .rev()
        .filter(|name| rewrite_and_get(name, 2, MIB) == 1)
        .count();
    assert!((1..=64).contains(&cached), "{cached} MiB were cached");
}

#[test]
fn php_source_is_never_sent_as_a_file() {
    for entry in ["", "front.php", "app.html"] {
        let server = named_files(&["front.php", "app.html", "a.php", "B.PhP", "dir/x.txt"])
            .link("source.txt", "a.php")
            .link("dir/index.html", "../a.php")
            .env("ENTRY_FILE", entry)
            .start();
        let targets = [
            "/a.php",
            "/a.php/",
            "/a.ph%70",
            "/B.PhP",
            "/source.txt",
            "/dir/",
        ];
        assert_all(targets, false, |target| {
            server.get(target).text().contains("<?php")
        });
    }
}

#[test]
fn no_copy_of_a_script_is_sent_whatever_was_added_to_its_name() {
    let copies = [
        "config.php.dpkg-old",
        "config.php.rpmsave",
        "config.php.2026-01-31",
        "config.php.~1~",
        "config.php_old",
        "config.php-dist",
        "config.PHPbak",
        "config.php2",
        "config.php,v",
        "config.php.txt",
        "config.php.tar.gz",
        "config.php.js.bak",
        "page.phtml.new",
        "db.inc.1",
    ];
    let others = [
        "mode.php.js",
        "www.php.net.PNG",
        "acme.inc.pdf",
        "report.income.csv",
        "php.txt",
    ];
    let server = named_files(&[&copies[..], &others].concat()).start();
    let status = |name: &str| server.get(&format!("/{name}")).status;
    assert_all(copies, 404, status);
    assert_all(others, 200, status);
}

#[test]
fn only_a_name_with_a_content_hash_is_kept_without_asking() {
    let hashed = [
        "app.3f2a9c1b.js",
        "main.8e0d62a10c151dad4745.min.css",
        "logo-4e986c1a2318dd050b1d47db8d856278.png",
        "index-BvLzX3aQ.js",
        "app-G4l9sXk.js",
        "build/assets/app-DiwrgTda.css",
    ];
    let others = [
        "style.css",
        "jquery-3.7.1.min.js",
        "report-20240101.pdf",
        "report-2024010a.pdf",
        "photo-1024x768.jpg",
        "Inter-SemiBold.woff2",
        "skin-AdminLTE.css",
        "icon-facade00.svg",
        "4e986c1a2318dd050b1d47db8d856278.jpg",
        "123e4567-e89b-12d3-a456-426614174a0b.jpg",
        "page.3f2a9c1b.html",
    ];
    let server = super::sites::named_files(&[&hashed[..], &others].concat()).start();
    let rows = (hashed
        .map(|name| (name, "public, max-age=2592000"))
        .into_iter())
    .chain(others.map(|name| (name, "no-cache")));
    test_support::assert_table(rows, |name| {
        let response = server.get(&format!("/{name}"));
        assert!(response.header("etag").is_some());
        response.header("cache-control").unwrap().to_owned()
    });
}

#[test]
fn an_opentype_font_is_compressed() {
    let server = Server::builder().file("a.otf", "OTTO".repeat(500)).start();
    (server
        .request("/a.otf")
        .header("Accept-Encoding: gzip")
        .send())
    .assert_header("content-type", "font/otf")
    .assert_header("content-encoding", "gzip");
}

//! Bad, empty, untidy and deprecated values.

use test_support::{Endpoint, Log, Server, ServerBuilder, assert_all};

use crate::edge::sites::{assert_outcomes, named_files, outcome};

/// Values that stop start-up, for each variable.
pub const REFUSED: &[(&str, &[&str])] = &[
    ("LISTEN_ADDR", &["nowhere", "127.0.0.1", "127.0.0.1:65536"]),
    ("DOCUMENT_ROOT", &["no-such-root", "lib/helpers.php"]),
    ("ENTRY_FILE", &["no-such-entry.php"]),
    ("WORKER_MODE_ENABLED", &["perhaps"]),
    ("WORKER_MAX_MEMORY_MIB", &["64X"]),
    ("WORKER_MAX_CONCURRENCY", &["many", "0"]),
    (
        "MAX_CONNECTIONS",
        &["many", "-7", "1.5", "0x10", "99999999999999999999999"],
    ),
    ("EXECUTOR", &["fpm"]),
    ("PHP_WORKERS", &["many", "4:2", "1:2:3", "2:"]),
    ("QUEUE_CAPACITY", &["many"]),
    ("QUEUE_MAX_WAITING", &["many"]),
    ("QUEUE_MAX_WAITING_BYTES", &["64X"]),
    ("QUEUE_WAIT_TIMEOUT_MS", &["1.5s"]),
    ("PHP_WORKERS_IDLE_SECONDS", &["soon"]),
    ("DRAIN_DELAY_SECONDS", &["-1"]),
    ("WATCH_PATHS", &["no-such-folder"]),
    ("INTERNAL_ADDR", &["nowhere", ":65536"]),
    ("INTERNAL_ALLOW_IPS", &["10.0.0.0/33"]),
    ("SUPERGLOBALS_ENABLED", &["perhaps"]),
    ("HEADER_TIMEOUT_SECONDS", &["soon"]),
    ("DRAIN_TIMEOUT_SECONDS", &["soon"]),
    ("RESPONSE_BUFFER_BYTES", &["M"]),
    ("RESPONSE_SPOOL_MAX_BYTES", &["1.5G"]),
    ("RATE_LIMIT", &["-7"]),
    ("RATE_WINDOW_SECONDS", &["soon", "0"]),
    ("TRUSTED_PROXIES", &["proxy.test", "10.0.0.0/33"]),
    ("TRUSTED_PROXY_HEADER", &["x-real-ip"]),
    ("PHP_DENY_PATHS", &["up/[a", "{a,b"]),
    ("SYMLINK_ALLOW_PATHS", &["no-such-target"]),
    ("TLS_MIN_VERSION", &["1.1", "tls1.3"]),
    ("H2_MAX_CONCURRENT_STREAMS", &["many", "4294967296"]),
    ("H2_MAX_PENDING_RESET", &["many"]),
    ("H2_MAX_HEADER_LIST_BYTES", &["4G"]),
    ("H2_KEEPALIVE_INTERVAL_SECS", &["soon"]),
    ("H2_KEEPALIVE_TIMEOUT_SECS", &["soon"]),
    (
        "STATIC_MAX_AGE",
        &["soon", "1.5h", "5x", "-7", "999999999999999999y"],
    ),
    ("STATIC_REVALIDATE", &["perhaps"]),
    ("COMPRESSION_ENCODINGS", &["deflate", "br,off"]),
    ("COMPRESSION_BROTLI_LEVEL", &["12"]),
    ("COMPRESSION_ZSTD_LEVEL", &["20", "-7"]),
    ("COMPRESSION_GZIP_LEVEL", &["10"]),
    ("MAX_QUERY_BODY", &["-512k"]),
    ("MAX_BODY_BYTES", &["10 megs"]),
    (
        "ACCEL_REDIRECT_ROOT",
        &["no-such-folder", "lib/helpers.php"],
    ),
];

/// Values that only earn a warning, with the value used instead where it is fixed.
pub const TOLERATED: &[(&str, &str, &str)] = &[
    ("TOKIO_WORKERS", "many", ""),
    ("HEADER_TIMEOUT_SECONDS", "0", "5"),
    ("FRAME_OPTIONS", "ALLOWALL", "SAMEORIGIN"),
    ("LOG_LEVEL", "chatty", "info"),
    ("RUST_LOG", "a=b=c", ""),
];

pub fn with_all<'a>(
    builder: ServerBuilder,
    settings: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> ServerBuilder {
    settings
        .into_iter()
        .fold(builder, |builder, (name, value)| builder.env(name, value))
}

/// The fields of the lines that contain `name`, without the timestamp in which any number may occur.
fn lines_naming(log: &Log, level: &str, name: &str) -> Vec<String> {
    let lines = log
        .lines
        .iter()
        .filter(|line| line.level == level && line.contains(name));
    lines.map(|line| line.fields.to_string()).collect()
}

#[test]
fn a_refused_value_is_reported_with_its_variable() {
    let site = Server::builder().build_site();
    let cases = REFUSED
        .iter()
        .flat_map(|(name, values)| values.iter().map(move |value| (*name, *value)));
    assert_all(cases, (), |(name, value)| {
        let log = Server::builder().env(name, value).fail_to_start_on(&site);
        assert!(
            lines_naming(&log, "ERROR", name).concat().contains(value),
            "{log}"
        );
    });
}

#[test]
fn an_address_in_use_is_reported_with_its_variable() {
    let first = Server::builder().start();
    let second = Server::builder().env("LISTEN_ADDR", first.addr().to_string());
    second.fail_to_start().expect("ERROR", "LISTEN_ADDR");
}

#[test]
fn a_tolerated_value_warns_and_the_default_applies() {
    let paths = [
        ("ERROR_PAGES_DIR", "no-such-pages", ""),
        ("TMPDIR", "no-such-tmp", ""),
    ];
    let cases = [TOLERATED, &paths].concat();
    let server = with_all(
        named_files(&["a.php"]),
        cases.iter().map(|(name, value, _)| (*name, *value)),
    )
    .start();
    server
        .get("/a.php")
        .assert_status(200)
        .assert_header("x-frame-options", "SAMEORIGIN");
    let log = server.log();
    assert_all(cases, (), |(name, value, used)| {
        let warning = lines_naming(&log, "WARN", name).concat();
        assert!(warning.contains(value) && warning.contains(used), "{log}");
    });
    assert!(log.lines.iter().all(|line| line.level != "DEBUG"), "{log}");
}

#[test]
fn empty_equals_unset_and_unknown_names_are_no_error() {
    let names = REFUSED
        .iter()
        .map(|(name, _)| *name)
        .chain(TOLERATED.iter().map(|(name, ..)| *name));
    // The defaults of these two are a fixed port and a fixed folder.
    let names = names.filter(|name| !["LISTEN_ADDR", "DOCUMENT_ROOT"].contains(name));
    let names = names.chain([
        "ERROR_PAGES_DIR",
        "PHP_DENY_FALLBACK",
        "INDEX_FILE",
        "WORKER_FILE",
        "WORKER_MAX_REQUESTS",
    ]);
    let server = with_all(
        named_files(&["a.php", "a.css"]),
        names.map(|name| (name, "")),
    )
    .env("PHP_WORKERS", "2")
    .env("OXPHP_NO_SUCH_SETTING", "1")
    .start();
    assert_eq!(outcome(&server, "/a.php"), "ran a.php");
    server
        .get("/a.css")
        .assert_header("cache-control", "no-cache");
    assert_eq!(lines_naming(&server.log(), "WARN", ""), [""; 0]);
}

#[test]
fn spaces_case_and_carriage_returns_are_tolerated() {
    let settings = [
        ("LISTEN_ADDR", " 127.0.0.1:0\r"),
        ("DOCUMENT_ROOT", "public\r"),
        ("ENTRY_FILE", "a.php\r"),
        ("PHP_WORKERS", " 2\r"),
        ("EXECUTOR", "SAPI\r"),
        ("FRAME_OPTIONS", " deny\r"),
        ("STATIC_MAX_AGE", " 1h\r"),
        ("STATIC_REVALIDATE", " No\r"),
        ("LOG_LEVEL", "INFO\r"),
        ("RATE_LIMIT", "\r"),
        ("TRUSTED_PROXIES", " PRIVATE , 192.0.2.1\r"),
        ("COMPRESSION_ENCODINGS", " Gzip , BR\r"),
    ];
    let server = with_all(named_files(&["a.php", "a.css"]), settings).start();
    assert_eq!(outcome(&server, "/page"), "ran a.php");
    server
        .get("/a.css")
        .assert_header("x-frame-options", "DENY")
        .assert_header("cache-control", "public, max-age=3600");
    assert_eq!(lines_naming(&server.log(), "WARN", ""), [""; 0]);
}

#[test]
fn booleans_have_four_words_each() {
    let site = Server::builder()
        .file("get.php", "<?php echo $_GET['a'] ?? 'unbuilt';")
        .build_site();
    for (words, answer) in [
        (["on", "TRUE", "1", " Yes "], "built"),
        (["OFF", "false", "0", " no "], "unbuilt"),
    ] {
        assert_all(words, answer, |word| {
            outcome(
                &Server::builder()
                    .env("SUPERGLOBALS_ENABLED", word)
                    .start_on(&site),
                "/get.php?a=built",
            )
        });
    }
}

#[test]
fn the_stub_executor_answers_php_routes_without_running_them() {
    let server = named_files(&["a.php", "b.php", "a.css"])
        .env("EXECUTOR", "stub")
        .start();
    let fixed = server.get("/a.php").assert_status(200).text();
    assert!(!fixed.contains("a.php"), "{fixed}");
    assert_outcomes(&server, &[("/b.php", &fixed), ("/a.css", "file a.css")]);
}

#[test]
fn deprecated_variables_warn_once_and_yield_to_the_current_name() {
    for (entry, answer) in [("", "ran old.php"), ("new.php", "ran new.php")] {
        let settings = [
            ("INDEX_FILE", "old.php"),
            ("ENTRY_FILE", entry),
            ("WORKER_MAX_REQUESTS", "1"),
        ];
        let server = with_all(named_files(&["old.php", "new.php"]).workers(1), settings).start();
        let workers = server.wait_for_workers(1);
        assert_all(["/a", "/b", "/c", "/d"], answer, |target| {
            outcome(&server, target)
        });
        assert_eq!(server.workers(), workers, "no worker was recycled");
        assert_all(["INDEX_FILE", "WORKER_MAX_REQUESTS"], 1, |name| {
            lines_naming(&server.log(), "WARN", name).len()
        });
    }
}

#[test]
fn addresses_sizes_and_times_may_be_written_as_people_do() {
    for address in ["0", ":0", "localhost:0"] {
        let server = Server::builder().env("LISTEN_ADDR", address).start();
        assert_eq!(server.addr().ip().to_string(), "127.0.0.1");
    }
    let rows = [
        (("MAX_QUERY_BODY", "64M"), 64 << 20),
        (("RESPONSE_BUFFER_BYTES", "512k"), 512 << 10),
        (("RESPONSE_SPOOL_MAX_BYTES", "2 GiB"), 2 << 30),
        (("QUEUE_MAX_WAITING_BYTES", "10MB"), 10 << 20),
        (("WORKER_MAX_MEMORY_MIB", "1G"), 1024),
        (("DRAIN_TIMEOUT_SECONDS", "2m"), 120),
        (("QUEUE_WAIT_TIMEOUT_MS", "5s"), 5000_u64),
    ];
    let builder = (rows.iter()).fold(Server::builder(), |it, ((name, value), _)| {
        it.env(name, value)
    });
    let server = builder
        .env("MAX_BODY_BYTES", "1K")
        .file("index.php", "")
        .with_internal()
        .start();
    let config = server.internal().get("/config").json();
    test_support::assert_table(rows, |(name, _)| config[name.to_lowercase()].clone());
    for (len, status) in [(1024, 200), (1025, 413)] {
        server
            .request("/")
            .body(vec![b'x'; len])
            .send()
            .assert_status(status);
    }
}

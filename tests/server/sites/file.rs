//! Reading the file: its layers, its forms, and the line of each mistake.

use test_support::{Endpoint, Server, assert_table, json};

use super::{FILE, configured, get, outcome, site, who};

/// The errors of `config --check`, with the file's folder left out.
fn mistakes(text: &[u8]) -> Vec<String> {
    let builder = configured(text);
    let site = builder.build_site();
    let mut command = builder.command(&site);
    let printed = outcome(command.args(["config", "--check"]).output().unwrap());
    let printed = printed.expect_err("the check fails");
    let folder = format!("{}/", site.dir().display());
    let errors = printed.lines().filter_map(|line| line.strip_prefix("  - "));
    errors.map(|line| line.replace(&folder, "")).collect()
}

#[test]
fn each_mistake_is_one_error_that_names_its_line() {
    let rows: [(&[u8], _, _); _] = [
        (
            b"\nphp_worker = 2",
            2,
            "php_worker is no setting; did you mean php_workers?",
        ),
        (b"[[site]]\nhost = 'a'", 2, "did you mean hosts?"),
        (
            b"[[site]]\nDocument-Root = 'a'",
            2,
            "did you mean document_root?",
        ),
        (b"\n[[sites]]\nname = 'a'", 2, "did you mean site?"),
        (
            b"\r\n\r\nphp_workers = 'many'\r\n",
            3,
            "php_workers = \"many\" is invalid",
        ),
        (
            b"\xef\xbb\xbf\nmax_connections = -1",
            2,
            "expected a whole number",
        ),
        (b"\nlog_level = 'loud'", 2, "expected one of"),
        (
            b"\nphp_workers = [1, 2]",
            2,
            "expected one value, not a list",
        ),
        (
            b"trusted_proxies = [\n'private',\n'x',\n]",
            3,
            "\"x\" is not an IP address",
        ),
        (b"\nphp_workers = 2:8", 2, "not valid TOML"),
        (b"php_workers = 1\nphp_workers = 2", 2, "duplicate key"),
        (b"\n# caf\xe9", 2, "save the file as UTF-8"),
        (
            b"[[site]]\n\nlisten = [80]",
            3,
            "applies to the whole server",
        ),
        (b"\nhosts = ['a']\n[[site]]", 2, "belongs to one site"),
        (
            b"[[site]]\nhosts = [\n'a',\n'https://b',\n]",
            4,
            "no scheme or port",
        ),
        (
            b"[[site]]\nhosts = ['a']\n[[site]]\nhosts = ['b', 'A.']",
            4,
            "the host a is named twice, first on line 2",
        ),
        (
            b"[[site]]\nhosts = ['a']\nredirect_hosts = ['a']",
            3,
            "the host a is named twice",
        ),
        (
            b"[[site]]\nhosts = ['a']\n[[site]]\nhosts = ['b']\nname = 'a'",
            5,
            "the site a is named twice",
        ),
        (
            b"[[site]]\nhosts = ['a']\n[[site]]\nname = 'b'",
            3,
            "this site needs hosts",
        ),
        (
            b"[[site]]\nhosts = ['*.a']\nredirect_hosts = ['a']",
            3,
            "must not be a wildcard",
        ),
        (b"[[site]]\nname = '../a'", 2, "expected a letter or digit"),
        (
            b"[[site]]\n\ndocument_root = 'gone'",
            3,
            "document_root=\"gone\" cannot be opened",
        ),
        (
            b"\nworker_snapshot = true\n[[site]]\nhosts = ['a']\n[[site]]\nhosts = ['b']",
            2,
            "worker_snapshot needs",
        ),
        (
            b"process = [\n{ comand = 'a' },\n]",
            2,
            "did you mean command?",
        ),
        (b"[ini]\na = \"1\\nb = 2\"", 2, "cannot hold '\\n'"),
        (b"\nlisten = [8080, '127.0.0.1:8080']", 2, "is named twice"),
        (b"\nlisten = []", 2, "needs an address"),
        (
            b"\nlisten_tls = [8443]",
            2,
            "listen_tls needs a certificate",
        ),
        (
            b"\nprofiler_auth_token = ['secret']",
            2,
            "profiler_auth_token is invalid",
        ),
    ];
    assert_table(rows.map(|row| (row, true)), |(text, line, words)| {
        let found = mistakes(text);
        let start = format!("oxphp.toml:{line}: ");
        let is_right = matches!(&found[..], [it] if it.starts_with(&start) && it.contains(words));
        assert!(is_right, "{found:?}");
        is_right
    });
}

#[test]
fn a_missing_file_stops_start_up() {
    let log = configured("").arg("--config=none.toml").fail_to_start();
    log.expect("ERROR", "none.toml");
}

#[test]
fn a_site_lies_over_the_top_level_and_that_over_the_environment() {
    let own = "max_query_body = '1K'\nstatic_max_age = ''\nenv.B = 'site'";
    let top = "max_query_body = 2_000\nstatic_max_age = '1h'\nenv = { A = 'top', B = 'top' }\n";
    let server = configured([top, &site("a", own), &site("b", "")].concat())
        .env("MAX_QUERY_BODY", "3000")
        .env("QUEUE_CAPACITY", "77")
        .file("env.php", "<?php echo getenv('A'), ' ', getenv('B');")
        .with_internal()
        .start();
    let rows = [
        ("a", json!([1024, 30 * 86400, 77, "top site"])),
        ("b", json!([2000, 3600, 77, "top top"])),
    ];
    assert_table(rows, |name| {
        let it = server
            .internal()
            .get(&format!("/config?site={name}"))
            .json();
        let env = get(&server, &format!("{name}.test"), "/env.php").text();
        json!([
            it["max_query_body"],
            it["static_max_age"],
            it["queue_capacity"],
            env
        ])
    });
}

#[test]
fn a_file_with_crlf_a_bom_and_native_values_works_from_any_folder() {
    let text = "\u{feff}# Sites\r\ndocument_root = 'www'\r\nphp_workers = 2\r\n\
        static_revalidate = false\r\nphp_deny_paths = ['{a,b}.php', 'c/']\r\n\
        [env]\r\nSITE = 'elsewhere'\r\n";
    let server = configured("")
        .file("../etc/site.toml", text)
        .file("../etc/www/index.php", super::WHOAMI)
        .file("../etc/www/b.php", "")
        .arg("serve")
        .arg("--config=etc/site.toml")
        .with_internal()
        .start();
    assert_eq!(who(&server, "any.test"), "elsewhere");
    server.get("/b.php").assert_status(404);
    assert_eq!(
        server.internal().get("/config").json()["static_revalidate"],
        false
    );
    assert_eq!(server.metric("oxphp_workers_min"), 2);
}

#[test]
fn variables_that_an_application_may_have_are_not_taken_for_keys() {
    let builder = Server::builder()
        .file("index.php", "up")
        .file(FILE, "broken");
    let names = ["HOSTS", "LISTEN", "NAME", "ENV", "PHP", "PROCESS"];
    let server = (names
        .iter()
        .fold(builder, |it, name| it.env(name, "db:1,db:2")))
    .start();
    assert_eq!(who(&server, "any.test"), "up");
}

//! The keys `headers`, `redirect`, `auth` and `mount`.

use test_support::{Endpoint, Response, Server, ServerBuilder, assert_all, assert_table};

use super::{configured, oxphp, reload_with, site};

/// ann's password is `one`, and bob's is `two`.
const ANN: &str = "ann:{SHA}/gW83NxJKAEngaXxoqd8u1OY4QY=\n";
const BOB: &str = "bob:{SHA}rXguzax3D8brmmLkT5CHP7l/sms=\n";
const WHERE: &str = "<?php echo getenv('SITE'), ' ', $_SERVER['SCRIPT_NAME'], $_SERVER['PATH_INFO'] ?? '', ' ', \
    $_SERVER['QUERY_STRING'], $_SERVER['REMOTE_USER'] ?? '';";

fn shop(keys: &str) -> ServerBuilder {
    (configured(site("shop", keys)).file("index.php", WHERE))
        .file("../ann", ANN)
        .file("../bob", BOB)
}

fn get(server: &Server, target: &str) -> Response {
    server.request(target).header("Host: shop.test").send()
}

fn get_as(server: &Server, credentials: &str, target: &str) -> Response {
    (server.request(target).header("Host: shop.test"))
        .arg("--user")
        .arg(credentials)
        .send()
}

#[test]
fn headers_are_on_every_kind_of_response_and_replace_a_scripts() {
    let keys = "headers = { Strict-Transport-Security = 'max-age=1', X-Powered-By = '', X-Frame-Options = 'DENY' }\n\
        redirect = [{ from = '/old', to = '/' }]";
    let script =
        "<?php header('Strict-Transport-Security: max-age=0'); header('X-Powered-By: PHP');";
    let text = format!(
        "headers.X-Common = 1\n{}{}",
        site("shop", keys),
        site("blog", "")
    );
    let builder = configured(text).file("a.php", script).file("a.txt", "a");
    builder
        .file(".htaccess", "Header always unset X-Common")
        .in_every_mode(|server| {
            for path in ["/a.php", "/a.txt", "/old", "/.htaccess"] {
                (get(server, path).assert_header("strict-transport-security", "max-age=1"))
                    .assert_header("x-common", "1")
                    .assert_header("x-frame-options", "DENY")
                    .assert_header("x-powered-by", None);
            }
            let other = super::get(server, "blog.test", "/a.txt").assert_header("x-common", "1");
            other.assert_header("strict-transport-security", None);
        });
}

#[test]
fn a_redirect_matches_the_whole_path_and_keeps_the_query() {
    let server = shop(
        "redirect = [\n{ from = '/old/(.*)', to = '/new/$1', status = 301 },\n{ from = '/a|/b', to = 'https://example.com/?x' },\n\
         { from = '/gone.*', status = 410 },\n]",
    )
    .file("old/a.txt", "a")
    .start();
    let rows = [
        (
            "/old/a.txt?q=1",
            (301, Some("http://shop.test/new/a.txt?q=1")),
        ),
        (
            "//%6Fld/a%20b%3F%0A",
            (301, Some("http://shop.test/new/a%20b%3f%0a")),
        ),
        ("/b?q=1", (302, Some("https://example.com/?x"))),
        ("/gone.txt", (410, None)),
        ("/very/old/a", (200, None)),
        ("/ab", (200, None)),
    ];
    assert_table(
        rows.map(|(path, (status, url))| (path, (status, url.map(String::from)))),
        |path| {
            let response = get(&server, path);
            (
                response.status,
                response.header("location").map(String::from),
            )
        },
    );
}

#[test]
fn a_password_covers_every_spelling_of_its_path_in_every_mode() {
    let builder = shop("auth = [{ path = '/staging/', users_file = 'ann', realm = 'Staging' }]")
        .file("staging/a.txt", "a")
        .file("staging/a.php", "<?php echo $_SERVER['REMOTE_USER'];")
        .file(
            "staging/.htaccess",
            "Satisfy any\nAllow from all\nRequire all granted",
        )
        .file("staging.txt", "open");
    builder.in_every_mode(|server| {
        let paths = [
            "/staging",
            "/staging/",
            "/staging/a.txt",
            "/staging/none",
            "//%73taging//a.txt",
            "/STAGING/a",
            "/index.php/staging/a",
            "/index.phpstaging/a",
        ];
        assert_all(paths, 401, |path| {
            get(server, path)
                .assert_header("www-authenticate", "Basic realm=\"Staging\"")
                .status
        });
        get(server, "/x/../staging/a.txt").assert_status(404);
        get(server, "/staging.txt").assert_status(200);
        get_as(server, "ann:two", "/staging/a.txt").assert_status(401);
        get_as(server, "ann:one", "/staging/a.txt")
            .assert_header("cache-control", "private, no-cache");
        assert_eq!(get_as(server, "ann:one", "/staging/a.php").text(), "ann");
    });
}

#[test]
fn the_longest_path_decides_and_no_rule_file_leads_past_it() {
    let server = shop("auth = [{ users_file = 'ann' }, { path = '/admin', users_file = 'bob' }]")
        .file("admin/a.txt", "a")
        .file(
            ".htaccess",
            "RewriteEngine On\nRewriteRule ^around admin/a.txt [L]",
        )
        .start();
    let rows = [
        ("/", [200, 401]),
        ("/admin/a.txt", [401, 200]),
        ("/admin/page", [401, 200]),
        ("/around", [401, 401]),
    ];
    assert_table(rows, |path| {
        ["ann:one", "bob:two"].map(|it| get_as(&server, it, path).status)
    });
}

#[test]
fn no_reading_of_a_path_gets_past_its_own_password() {
    let areas = "{ path = '/admin', users_file = 'ann' }, { path = '/customers', users_file = 'bob' }, { path = '/app/own', users_file = 'ann' }";
    let server = shop(&format!("entry_file = 'index.php'\nauth = [{areas}]")).start();
    let paths = [
        "/admin/x.php/customers",
        "/customers/x.php/admin",
        "/app/index.php/own/a",
        "/app/index.phpown",
    ];
    assert_all(paths, 401, |path| get_as(&server, "bob:two", path).status);
    get_as(&server, "bob:two", "/customers/x.php/a").assert_status(200);
}

const MOUNTS: &str = "mount = [\n{ path = '/db/', dir = 'tools/db', entry_file = 'index.php' },\n{ path = '/db/docs', dir = 'tools/docs' },\n\
    { path = '/files/', dir = 'tools/docs', php_deny_paths = '**' },\n]\nauth = [{ path = '/db/docs/private', users_file = 'ann' }]";

fn with_mounts() -> ServerBuilder {
    shop(MOUNTS)
        .file("../tools/db/index.php", WHERE)
        .file("../tools/db/a.css", "css")
        .file("../tools/docs/in/index.php", WHERE)
        .file("../tools/docs/private/a.txt", "private")
        .file("../tools/docs/.htaccess", "RewriteEngine On\nRewriteRule ^page/(.*) in/index.php?p=$1 [L]\nRewriteRule ^moved in/ [R]\n\
            RewriteRule ^out /index.php [L]\nRedirect gone /db/docs/gone")
        .file("../tools/beside.txt", "beside")
        .file("db.txt", "own")
}

#[test]
fn a_mount_runs_its_own_scripts_whatever_the_sites_mode() {
    with_mounts().in_every_routing(|server| {
        let texts = [
            ("/db/", "shop /db/index.php "),
            ("/db/table/1?x", "shop /db/index.php x"),
            ("//%64b/index.php/a", "shop /db/index.php/a "),
            ("/db/a.css", "css"),
            ("/db.txt", "own"),
            ("/db/docs/in/", "shop /db/docs/in/index.php "),
            ("/db/docs/page/7", "shop /db/docs/in/index.php p=7"),
        ];
        assert_table(texts, |path| get(server, path).text());
        let moves = [
            ("/db?x", "/db/?x"),
            ("/db/docs/in", "/db/docs/in/"),
            ("/db/docs/moved", "http://shop.test/db/docs/in/"),
        ];
        assert_table(moves, |path| {
            get(server, path).header("location").unwrap().to_owned()
        });
        let statuses = [
            ("/db/../beside.txt", 404),
            ("/db/%2e%2e/beside.txt", 404),
            ("/db/docs/.htaccess", 404),
            ("/db/docs/out", 404),
            ("/db/docs/gone", 410),
            ("/db/docs/private/a.txt", 401),
            ("/files/in/index.php", 404),
        ];
        assert_table(statuses, |path| get(server, path).status);
    });
}

#[test]
fn mounts_and_rules_come_and_go_with_their_site() {
    let server = with_mounts().start();
    assert!(oxphp(&server, &["status"]).unwrap().contains("shop/db/"));
    let route = oxphp(
        &server,
        &["route", "http://shop.test/db/docs/private/a.txt"],
    )
    .unwrap();
    assert!(
        route.starts_with("site shop/db/docs/\n")
            && route.contains("oxphp.toml: line 10: asks for a user"),
        "{route}"
    );
    server.site().write(
        super::FILE,
        site("shop", "mount = [{ path = '/new/', dir = 'tools/db' }]"),
    );
    oxphp(&server, &["reload", "shop"]).unwrap();
    assert_eq!(get(&server, "/new/").text(), "shop /new/index.php ");
    assert_eq!(
        get(&server, "/db/docs/private/a.txt").text(),
        "shop /index.php "
    );
    reload_with(&server, &site("shop", "")).unwrap();
    assert_eq!(get(&server, "/new/").text(), "shop /index.php ");
}

#[test]
fn each_mistake_in_a_rule_names_its_line() {
    let rows = [
        ("headers = { 'A B' = 'x' }", "is no name of a header"),
        ("headers = { A = \"x\\ny\" }", "expected one line"),
        (
            "headers = { Content-Length = 1 }",
            "content-length is for the server to set",
        ),
        (
            "redirect = [{ from = '/(', to = '/' }]",
            "the pattern \"/(\" is invalid",
        ),
        ("redirect = [{ from = 'old', to = '/' }]", "starts with /"),
        ("redirect = [{ from = '/a' }]", "it needs the key to"),
        (
            "redirect = [{ from = '/a', to = 'example.com' }]",
            "expected a URL",
        ),
        (
            "redirect = [{ from = '/a', to = '/', status = 200 }]",
            "expected 301",
        ),
        (
            "auth = [{ path = '/admin/*', users_file = 'ann' }]",
            "with no pattern",
        ),
        (
            "auth = [{ path = '/a', user_file = 'ann' }]",
            "did you mean users_file?",
        ),
        ("auth = [{ users_file = 'nowhere' }]", "cannot be read"),
        (
            "auth = [{ users_file = 'public/users.txt' }]",
            "could be downloaded",
        ),
        (
            "mount = [{ path = '/', dir = 'public' }]",
            "expected a folder below /",
        ),
        (
            "mount = [{ path = '/a', dir = 'nowhere' }]",
            "cannot be opened",
        ),
        (
            "mount = [{ path = '/a', dir = 'public' }, { path = '/a/', dir = 'public' }]",
            "/a/ is mounted twice",
        ),
    ];
    assert_all(rows, true, |(keys, problem)| {
        let builder = shop(keys)
            .file("users.txt", ANN)
            .arg("config")
            .arg("--check");
        let text =
            super::outcome(builder.command(&builder.build_site()).output().unwrap()).unwrap_err();
        eprintln!("{text}");
        text.lines()
            .any(|it| it.contains("oxphp.toml:5: ") && it.contains(problem))
    });
}

//! No rule file can widen access.

use test_support::{Endpoint, assert_all, assert_table};

use super::{ECHO, with_rewriting, with_rules};

const SECRET: &str = "<?php echo 'ran'; // the secret";

/// Whether anything of such a file has come out, as source or by running.
fn shows(server: &impl Endpoint, path: &str) -> bool {
    let text = server.get(path).text();
    text.contains("the secret") || text == "ran"
}

#[test]
fn no_other_extension_runs_and_a_file_meant_to_run_is_not_sent() {
    let rules = [
        "AddHandler application/x-httpd-php .jpg",
        "AddType application/x-httpd-php .jpg",
        "AddHandler php8-script jpg",
        "AddHandler cgi-script .jpg\nOptions +ExecCGI",
        "SetHandler application/x-httpd-php",
        "SetHandler \"proxy:unix:/run/php/php-fpm.sock|fcgi://localhost\"",
        "<Files a.jpg>\nForceType application/x-httpd-php\n</Files>",
        "RewriteEngine On\nRewriteRule jpg$ - [H=application/x-httpd-php]",
        "RewriteEngine On\nRewriteRule jpg$ - [T=application/x-httpd-php]",
    ];
    let server = with_rules("").start();
    assert_all(rules.iter().enumerate(), 403, |(folder, rules)| {
        server.site().write(&format!("{folder}/.htaccess"), rules);
        server.site().write(&format!("{folder}/a.jpg"), SECRET);
        server.get(&format!("/{folder}/a.jpg")).status
    });
}

#[test]
fn only_a_php_file_can_be_put_before_a_script() {
    let values = ["a.jpg", "php://input", "data:,x.php", "phar://a.jpg/x.php"];
    let server = with_rules("php_value auto_prepend_file first.php")
        .file("first.php", "<?php echo 'first, ';")
        .start();
    server.get("/").assert_contains("first, ran /index.php");
    assert_all(values.iter().enumerate(), 500, |(folder, value)| {
        let site = server.site();
        site.write(
            &format!("{folder}/.htaccess"),
            format!("php_value auto_append_file {value}"),
        );
        site.write(&format!("{folder}/a.jpg"), SECRET);
        site.write(&format!("{folder}/index.php"), "");
        server.get(&format!("/{folder}/")).status
    });
}

#[test]
fn settings_have_the_powers_of_user_ini_and_last_for_one_request() {
    let script = "<?php echo json_encode(array_map('ini_get', ['precision', 'allow_url_fopen', 'open_basedir']));";
    let server = with_rules("")
        .ini("allow_url_fopen = 0\nopen_basedir = /tmp")
        .file("a.php", script)
        .file("own/a.php", script)
        .file(
            "own/.htaccess",
            "php_value precision 5\nphp_admin_flag allow_url_fopen on\nphp_value open_basedir /",
        )
        .workers(1)
        .start();
    assert_eq!(server.get("/own/a.php").text(), r#"["5","0","\/tmp"]"#);
    assert_eq!(server.get("/a.php").text(), r#"["14","0","\/tmp"]"#);
}

#[test]
fn taking_php_away_never_sends_the_source() {
    let rules = [
        "php_flag engine off",
        "php_value engine 0",
        "SetHandler None",
        "SetHandler default-handler",
        "SetHandler application/x-httpd-php-source",
        "RemoveHandler .php",
        "RemoveType .php",
        "AddType text/plain .php",
        "AddHandler cgi-script .php",
    ];
    let server = with_rules("").start();
    assert_all(rules.iter().enumerate(), [403; 3], |(folder, rules)| {
        server.site().write(&format!("{folder}/.htaccess"), rules);
        server
            .site()
            .write(&format!("{folder}/in/index.php"), SECRET);
        ["in/index.php", "in/index.php/x.jpg", "in/"]
            .map(|it| server.get(&format!("/{folder}/{it}")).status)
    });
}

#[test]
fn a_hosts_own_name_for_php_keeps_it_running() {
    let server = with_rules(
        "RemoveHandler .php\nAddHandler application/x-httpd-ea-php81 .php .php8 .phtml\nAddType text/html .php",
    )
    .start();
    server.get("/index.php").assert_contains("ran /index.php");
    assert_eq!(server.log().count(".htaccess"), 0);
}

#[test]
fn a_rule_for_php_files_cannot_be_passed_in_upper_case() {
    let server = with_rules("<Files shell.php>\nRequire all denied\n</Files>")
        .file("shell.PHP", SECRET)
        .start();
    server.get("/shell.PHP").assert_status(403);
}

#[test]
fn what_the_server_keeps_closed_stays_closed_behind_every_kind_of_rule() {
    let builder = with_rules("")
        .file("../outside.txt", SECRET)
        .file("../outside.php", SECRET)
        .link("link.txt", "../outside.txt")
        .file(".env", SECRET)
        .file(".git/config", SECRET)
        .file("config.php.bak", SECRET)
        .file("dump.sql", SECRET)
        .file("uploads/a.php", SECRET)
        .file(".well-known/a.php", SECRET)
        .file("open.txt", SECRET)
        .file(".oxphpdeny", "*.sql")
        .env("PHP_DENY_PATHS", "uploads/**");
    let server = builder.start();
    let (site, mut count) = (server.site(), 0);
    let (root, beside) = (
        site.root().display().to_string(),
        site.dir().display().to_string(),
    );
    let mut showings = |target: String| {
        let kinds = [
            (
                format!("RewriteEngine On\nRewriteRule ^x$ {target} [END]"),
                "x",
            ),
            (
                format!("RewriteEngine On\nRewriteRule ^x$ {target} [PT]"),
                "x",
            ),
            (format!("DirectoryIndex {target}"), ""),
            (format!("FallbackResource {target}"), "x"),
            (format!("ErrorDocument 404 {target}"), "x"),
        ];
        let shown = kinds.into_iter().filter(|(rules, path)| {
            count += 1;
            site.write(
                &format!("{count}/.htaccess"),
                format!("Require all granted\nOptions All\n{rules}"),
            );
            shows(&server, &format!("/{count}/{path}"))
        });
        shown.count()
    };
    assert_eq!(showings("/open.txt".into()), 5);
    let closed = [
        "/.env",
        "/%2eenv",
        "/.git/config",
        "/config.php.bak",
        "/dump.sql",
        "/a/../dump.sql",
        "/uploads/a.php",
        "/uploads/a.php/x",
        "/.well-known/a.php",
        "/link.txt",
        "/../outside.txt",
        "/%2e%2e/outside.txt",
        "../../outside.php",
    ];
    let on_disk = [
        format!("{beside}/outside.txt"),
        format!("{root}/../outside.php"),
        format!("{root}/.env"),
    ];
    assert_all(
        closed.map(String::from).into_iter().chain(on_disk),
        0,
        showings,
    );
}

#[test]
fn a_denied_path_is_not_rewritten_into_an_allowed_one() {
    let server = with_rewriting("RewriteRule ^admin index.php [L]")
        .file(".oxphpdeny", "/admin")
        .start();
    server.get("/admin").assert_status(404);
    server.get("/administer").assert_status(200);
}

#[test]
fn the_roots_index_keeps_its_protection_where_it_stands_in_for_a_missing_path() {
    let server = with_rules("Require all denied")
        .file("open/.htaccess", "Require all granted")
        .file("open/a.txt", "a")
        .start();
    server.get("/open/a.txt").assert_status(200);
    server.get("/open/missing").assert_status(403);
}

#[test]
fn the_entry_file_keeps_its_protection_though_its_own_url_is_denied() {
    let builder = with_rules("Require all denied").file("open/.htaccess", "Require all granted");
    let server = builder
        .file(".oxphpdeny", "*.php")
        .env("ENTRY_FILE", "index.php")
        .start();
    server.get("/open/page").assert_status(403);
}

#[test]
fn an_exception_for_some_paths_does_not_open_the_index_that_stands_in_for_them() {
    let rules = [
        "SetEnvIf Request_URI \\.png$ open\nRequire env open",
        "RewriteCond %{REQUEST_URI} !\\.png$\nRewriteRule ^ - [F]",
    ];
    for rules in rules {
        with_rewriting(rules)
            .file("a.png", "a")
            .in_every_routing(|server| {
                let rows = [
                    ("/a.png", 200),
                    ("/missing.png?page=admin", 403),
                    ("/", 403),
                ];
                assert_table(rows, |path| server.get(path).status);
            });
    }
}

#[test]
fn nothing_is_proxied() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = with_rewriting(&format!(
        "RewriteRule ^a$ http://{address}/ [P]\nProxyPass /b http://{address}/"
    ))
    .start();
    server.get("/a").assert_status(403);
    server.get("/b").assert_contains("ran /index.php");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn rules_learn_nothing_from_outside_the_root() {
    let server = with_rewriting(
        "RewriteCond %{DOCUMENT_ROOT}/../outside.txt -f [OR]\nRewriteCond /etc/passwd -f\nRewriteRule ^ - [G]\n\
         RewriteRule ^ - [E=SEEN:%{ENV:TOKEN}]\nHeader set Seen \"[%{SEEN}e%{TOKEN}e]\"\n\
         Header set Also \"expr=[%{osenv:TOKEN}%{env:TOKEN}]\"\nHeader set File \"expr=%{file:/etc/passwd}\"",
    )
    .file("../outside.txt", "")
    .env("TOKEN", "the secret")
    .start();
    let response = server
        .get("/")
        .assert_status(200)
        .assert_header("file", None);
    response
        .assert_header("seen", "[]")
        .assert_header("also", "[]");
}

#[test]
fn text_from_a_request_adds_no_header() {
    let server = with_rewriting(
        "RewriteRule ^a/(.*) /to/$1 [R,NE,L]\nRewriteRule ^b/(.*) /to?x=$1 [R,NE,L]\nRedirectMatch ^/c/(.*) /to?x=$1\n\
         RewriteRule ^d/(.*) - [E=TEXT:$1,CO=name:$1:example.com]\nHeader always set Text %{TEXT}e env=TEXT",
    )
    .start();
    assert_table(
        [
            ("a", "location"),
            ("b", "location"),
            ("c", "location"),
            ("d", "text"),
            ("d", "set-cookie"),
        ]
        .map(|it| (it, true)),
        |(path, carrier)| {
            let response = server
                .get(&format!("/{path}/x%0d%0aInjected=%201"))
                .assert_header("injected", None);
            response
                .header(carrier)
                .unwrap()
                .contains("x%0d%0aInjected")
        },
    );
}

#[test]
fn text_from_a_request_adds_no_query_separator() {
    let server = with_rewriting(
        "RewriteRule ^page/(.*) index.php?page=$1 [L]\nRewriteRule ^keep/(.*) index.php?page=$1 [L,QSA]\n\
         RewriteRule ^file/(.*) $1.php [L]\nRewriteRule ^loose/(.*) /a.php/$1 [L,UnsafeAllow3F]\n\
         RewriteRule ^agent index.php?page=%{HTTP_USER_AGENT} [L]\nRewriteRule ^away/(.*) /?page=$1 [R,L]\n\
         RedirectMatch ^/moved/(.*) /$1?page=$1",
    )
    .file("a.php", ECHO)
    .start();
    let one_value = r#"ran /index.php {"page":"a&admin=1"}"#;
    let paths = [
        "/page/a%26admin=1",
        "/page/a&admin=1",
        "/keep/a%26admin=1",
        "/agent",
    ];
    assert_all(paths, one_value, |path| {
        server
            .request(path)
            .header("User-Agent: a&admin=1")
            .send()
            .text()
    });
    server.get("/file/a.php%3Fadmin=1&x").assert_status(403);
    assert_eq!(server.get("/loose/x%3Fadmin=1").text(), "ran /a.php []");
    (server.get("/away/a%26admin=1")).assert_header("location", &*server.url("/?page=a%26admin=1"));
    (server.get("/moved/a%3Fb%26c"))
        .assert_header("location", &*server.url("/a%3fb&c?page=a?b%26c"));
}

#[test]
fn text_from_a_request_stays_text_in_an_error_document() {
    let server = with_rules("ErrorDocument 404 \"<p>No %{REQUEST_URI} here\"").start();
    let response = server.get("/%3Cscript%3E").assert_status(404);
    assert_eq!(response.text(), "<p>No /&lt;script&gt; here");
}

#[test]
fn rules_cannot_change_where_a_message_ends_or_who_has_sent_it() {
    let server = with_rules(
        "Header set Content-Length 1\nHeader set Transfer-Encoding gzip\nRequestHeader set Content-Length 1\n\
         SetEnv REMOTE_ADDR 192.0.2.1\nSetEnv OXPHP_DENIED_PATH x",
    )
    .file("a.php", "<?php echo $_POST['a'], ' ', $_SERVER['REMOTE_ADDR'], $_SERVER['OXPHP_DENIED_PATH'] ?? '';")
    .start();
    let response = server.request("/a.php").form(&[("a", "whole")]).send();
    assert_eq!(
        response.assert_header("transfer-encoding", None).text(),
        "whole 127.0.0.1"
    );
}

#[test]
fn a_cookie_in_a_second_line_is_seen() {
    let server = with_rewriting("RewriteCond %{HTTP_COOKIE} banned=1\nRewriteRule ^ - [F]").start();
    let request = server
        .request("/")
        .headers(&["Cookie: a=1", "Cookie: banned=1"]);
    request
        .protocol(test_support::Protocol::Http2)
        .send()
        .assert_status(403);
}

#[test]
fn the_client_behind_a_trusted_proxy_is_the_one_that_is_judged() {
    let builder = with_rules("Require ip 192.0.2");
    let status = |server: &test_support::Server| {
        server
            .request("/")
            .header("X-Forwarded-For: 192.0.2.7")
            .send()
            .status
    };
    assert_eq!(status(&builder.start()), 403);
    assert_eq!(
        status(&builder.env("TRUSTED_PROXIES", "127.0.0.1").start()),
        200
    );
}

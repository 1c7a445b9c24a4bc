//! Basic authentication.

use std::process::Command;

use test_support::{Endpoint, Response, Server, ServerBuilder, assert_all, program, run};

use super::with_rules;

const USER: &str = "<?php echo $_SERVER['REMOTE_USER'] ?? 'nobody';";

fn guarded(users: impl Into<Vec<u8>>) -> ServerBuilder {
    with_rules("AuthType Basic\nAuthName \"The \\\"back\\\" room\"\nAuthUserFile ../users\nRequire valid-user")
        .file("../users", users)
        .file("user.php", USER)
}

/// A line of the file, from Apache's own tool.
fn entry(options: &str, name: &str, password: &str) -> String {
    let line = run(Command::new(program("htpasswd"))
        .arg("-nb")
        .args(options.split(' '))
        .args([name, password]));
    format!("{}\n", line.trim())
}

fn get_as(server: &Server, credentials: &str, path: &str) -> Response {
    server.request(path).arg("--user").arg(credentials).send()
}

#[test]
fn each_kind_of_hash_accepts_its_password_and_no_other() {
    let kinds = ["-B", "-m", "-s", "-d", "-2", "-5"];
    let users: String = kinds
        .iter()
        .map(|kind| entry(kind, &format!("u{kind}"), "pä:ss 1"))
        .collect();
    let server = guarded(format!(
        "\u{feff}{}plain:text\r\nempty:\r\n",
        users.replace('\n', "\r\n")
    ))
    .start();
    assert_all(kinds, [200, 401, 401], |kind| {
        ["pä:ss 1", "pä:ss 2", ""]
            .map(|password| get_as(&server, &format!("u{kind}:{password}"), "/").status)
    });
    assert_all(["plain:text", "empty:", "u:pä:ss 1", ":"], 401, |it| {
        get_as(&server, it, "/").status
    });
}

#[test]
fn the_script_learns_its_user_in_every_mode() {
    guarded(entry("-B", "ann", "one") + &entry("-m", "bob", "two")).in_every_mode(|server| {
        let challenge = r#"Basic realm="The \"back\" room""#;
        server
            .get("/user.php")
            .assert_status(401)
            .assert_header("www-authenticate", challenge);
        assert_eq!(get_as(server, "ann:one", "/user.php").text(), "ann");
        assert_eq!(get_as(server, "bob:two", "/user.php").text(), "bob");
        get_as(server, "bob:one", "/user.php").assert_status(401);
    });
}

#[test]
fn a_remembered_password_ends_with_its_entry_and_opens_no_other_file() {
    let server = guarded(entry("-B", "ann", "one"))
        .file("other/.htaccess", "AuthUserFile .htpasswd")
        .file("other/.htpasswd", entry("-B", "ann", "other"))
        .start();
    for _ in 0..2 {
        get_as(&server, "ann:one", "/").assert_status(200);
    }
    get_as(&server, "ann:one", "/other/").assert_status(401);
    server.site().write("../users", entry("-B", "ann", "two"));
    get_as(&server, "ann:one", "/").assert_status(401);
    get_as(&server, "ann:two", "/").assert_status(200);
}

#[test]
fn a_slow_hash_delays_neither_other_visitors_nor_those_who_are_remembered() {
    let slow = format!(
        "slow:$2y$17${}\n",
        "a".repeat(21) + "." + &"a".repeat(30) + "."
    );
    let server = guarded(entry("-B", "ann", "one") + &slow)
        .file("open/.htaccess", "Require all granted")
        .file("open/a.txt", "a")
        .env("TOKIO_WORKERS", "1")
        .env("DRAIN_TIMEOUT_SECONDS", "0")
        .start();
    get_as(&server, "ann:one", "/").assert_status(200);
    let before = server.supervisor().cpu_time();
    let mut guess = server.request("/").arg("--user").arg("slow:guess").spawn();
    test_support::wait_until("the hashing to begin", || {
        server.supervisor().cpu_time() > before + std::time::Duration::from_millis(50)
    });
    server.get("/open/a.txt").assert_status(200);
    get_as(&server, "ann:one", "/").assert_status(200);
    assert!(!guess.is_finished());
}

#[test]
fn a_file_of_users_that_cannot_be_used_gives_500_and_is_named() {
    let server = guarded(format!("ann:$2y$31${}", "a".repeat(53)))
        .file("lost/.htaccess", "AuthUserFile nowhere")
        .expect_error(".htaccess: line 4: ")
        .start();
    get_as(&server, "ann:one", "/").assert_status(500);
    server.wait_for_log("users: a bcrypt cost is above 17");
    get_as(&server, "ann:one", "/lost/").assert_status(500);
    server.wait_for_log("/lost/nowhere: No such file");
}

#[test]
fn no_shared_cache_may_keep_a_file_that_a_password_or_an_address_guards() {
    let server = guarded(entry("-s", "ann", "one"))
        .file("a.css", "a")
        .file(
            "expiring/.htaccess",
            "ExpiresActive On\nExpiresDefault A600\nHeader append Cache-Control public",
        )
        .file("expiring/a.css", "a")
        .file("office/.htaccess", "Require ip 127.0.0.1")
        .file("office/a.css", "a")
        .env("STATIC_MAX_AGE", "600")
        .start();
    for path in ["/a.css", "/expiring/a.css", "/office/a.css"] {
        get_as(&server, "ann:one", path).assert_header("cache-control", "private, max-age=600");
    }
}

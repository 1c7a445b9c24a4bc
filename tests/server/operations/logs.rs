//! The shape of the log, the access log, and what filters do to both.

use std::process::{Output, Stdio};

use test_support::{
    Connection, Endpoint, LogLine, Process, Server, ServerBuilder, Signal, Value, free_addr, json,
    wait_until,
};

use crate::scenes::{pool, running};

/// Stops the server, which flushes the log, and returns the access lines.
fn access_lines(mut server: Server) -> Vec<LogLine> {
    server.signal(Signal::SIGTERM);
    assert!(server.wait_for_exit().success());
    let lines = server.log().lines.into_iter();
    lines
        .filter(|line| line.message == "request completed")
        .collect()
}

#[test]
fn lines_of_all_processes_are_whole_json_objects_of_one_shape() {
    let server =
        running("for ($i = 0; $i < 50; $i++) error_log(str_repeat($_GET['letter'], 6000));")
            .workers(2)
            .start();
    for request in ["a", "b"].map(|letter| {
        server
            .request(&format!("/test.php?letter={letter}"))
            .spawn()
    }) {
        request.finish().assert_status(200);
    }
    wait_until("every line to arrive", || {
        ["a", "b"].map(|letter| server.log().count(&letter.repeat(6000))) == [50, 50]
    });
    for line in server.log().lines {
        let object: Value = line.raw.parse().unwrap();
        assert_eq!(object.as_object().unwrap().len(), 3, "{object}");
        assert!(
            !line.level.is_empty() && !line.message.is_empty(),
            "{object}"
        );
        let timestamp = object["timestamp"].as_str().unwrap();
        assert_eq!(
            timestamp.replace(char::is_numeric, "0"),
            "0000-00-00T00:00:00.000000Z"
        );
    }
}

#[test]
fn access_line_describes_the_request() {
    let server = pool(1)
        .env("ACCESS_LOG", "all")
        .env("TRUSTED_PROXIES", "127.0.0.1")
        .start();
    let response = (server.request("/record.php?id=secret&ms=20").body("x"))
        .header("User-Agent: probe \"1\"")
        .header("X-Forwarded-For: 192.0.2.7")
        .send();
    server.internal().get("/healthz");
    let [line] = &access_lines(server)[..] else {
        panic!("not exactly one access line");
    };
    assert_eq!(line.level, "INFO");
    assert!(
        line.fields["duration_us"].as_u64() >= Some(20_000),
        "{}",
        line.raw
    );
    let expected = json!({
        "message": "request completed",
        "request_id": response.header("x-request-id"),
        "method": "POST",
        "path": "/record.php",
        "status": 200,
        "duration_us": line.fields["duration_us"],
        "remote_ip": "192.0.2.7",
        "user_agent": "probe \"1\"",
    });
    assert_eq!(line.fields, expected);
}

#[test]
fn user_agent_is_optional_bounded_and_valid_text() {
    let server = pool(1).env("ACCESS_LOG", "all").start();
    let mut connection = server.connect();
    connection.get("/hello.php");
    let (longest, too_long) = ("x".repeat(512), "é".repeat(300));
    for agent in [b"bad\xff", longest.as_bytes(), too_long.as_bytes()] {
        let head = b"GET /hello.php HTTP/1.1\r\nHost: localhost\r\nUser-Agent: ";
        connection
            .send([head, agent, b"\r\n\r\n"].concat())
            .read_response();
    }
    let lines = access_lines(server);
    assert_eq!(lines[0].fields.get("user_agent"), None);
    assert_eq!(lines[1].field("user_agent"), "bad\u{fffd}");
    assert_eq!(lines[2].field("user_agent"), longest);
    assert_eq!(
        lines[3].field("user_agent"),
        "é".repeat(249) + "…(truncated)"
    );
}

#[test]
fn access_log_setting_chooses_the_statuses() {
    for (setting, expected) in [
        ("", &[][..]),
        ("error", &["400", "404"]),
        ("all", &["399", "400", "404"]),
    ] {
        let server = running("http_response_code($_GET['status']);")
            .env("ACCESS_LOG", setting)
            .start();
        let mut connection = server.connect();
        for target in [
            "/test.php?status=399",
            "/test.php?status=400",
            "/missing.txt",
        ] {
            connection.get(target);
        }
        let statuses: Vec<_> = access_lines(server)
            .iter()
            .map(|line| line.field("status"))
            .collect();
        assert_eq!(statuses, expected, "ACCESS_LOG={setting}");
    }
}

/// Serves one request and returns all output. The fixture needs INFO lines to find the port, so
/// this picks one itself.
fn output_of_one_request(builder: ServerBuilder) -> (String, String) {
    let addr = free_addr();
    let builder = builder
        .env("ACCESS_LOG", "all")
        .env("LISTEN_ADDR", addr.to_string());
    let site = builder.build_site();
    let mut command = builder.command(&site);
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let served = std::panic::catch_unwind(|| {
        wait_until("the server to listen", || {
            std::net::TcpStream::connect(addr).is_ok()
        });
        Connection::open(addr).get("/test.php").assert_status(200);
    });
    Process::with_pid(child.id() as i32).signal(Signal::SIGTERM);
    let Output {
        status,
        stdout,
        stderr,
    } = child.wait_with_output().unwrap();
    assert!(served.is_ok() && status.success(), "{status}");
    (
        String::from_utf8(stdout).unwrap(),
        String::from_utf8(stderr).unwrap(),
    )
}

#[test]
fn filters_act_on_diagnostics_and_only_by_name_on_the_access_log() {
    const DROPPED: &str = "ACCESS_LOG is set but the log filter drops the access_log target";
    // LOG_LEVEL, RUST_LOG, and what is then seen.
    for (level, filter, expected) in [
        ("info", "", "info warning access"),
        ("warn", "", "warning access"),
        ("error", "", "access"),
        ("error", "info", "info warning access"),
        ("info", "off", "access"),
        ("info", "warn,access=off", "warning access"),
        ("info", "warn,access_log=off", "warning notice"),
        ("info", "error,access_log=warn", "notice-on-stderr"),
    ] {
        let builder = running("oxphp_worker('time');").env("LOG_LEVEL", level);
        let (stdout, stderr) = output_of_one_request(builder.env("RUST_LOG", filter));
        let signs = [
            ("info", stdout.contains("Server listening")),
            ("warning", stdout.contains("oxphp_worker()")),
            ("access", stdout.contains("request completed")),
            ("notice", stdout.contains(DROPPED)),
            ("notice-on-stderr", stderr.contains(DROPPED)),
        ];
        let seen: Vec<_> = signs
            .iter()
            .filter(|sign| sign.1)
            .map(|sign| sign.0)
            .collect();
        assert_eq!(
            seen.join(" "),
            expected,
            "{level}, {filter}:\n{stdout}{stderr}"
        );
    }
}

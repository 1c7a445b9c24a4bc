//! Responses that begin, or end, before their script does.

use test_support::{CookieJar, Endpoint, Server, Value, json};

use crate::scenes::{assert_serves, end_of, php, running};

#[test]
fn stream_flush_drains_every_buffer_level_and_commits_the_head() {
    let code = r#"
        http_response_code(202);
        header('X-Early: yes');
        echo 'a'; ob_start(); echo 'b'; ob_start(fn ($text) => strtoupper($text)); echo "c\n";
        $seen = [oxphp_is_streaming(), oxphp_stream_flush(), oxphp_is_streaming(), headers_sent()];
        wait_at_gate('go');
        @header('X-Late: yes');
        echo strtolower(json_encode($seen));"#;
    running(code).in_every_mode(|server| {
        let mut stream = server.request("/test.php").spawn();
        assert_eq!(stream.read_line(), "abC");
        server.site().open_gate("go");
        let rest = (stream.finish().assert_status(202))
            .assert_header("x-early", "yes")
            .assert_header("x-late", None);
        assert_eq!(rest.text().to_lowercase(), "[false,true,true,true]");
    });
}

#[test]
fn plain_flush_streams_any_type_once_the_buffers_are_closed() {
    let code = r#"header('Content-Type: application/json');
        while (ob_get_level()) ob_end_flush();
        echo "[1,\n"; flush(); wait_at_gate('go'); echo '2]';"#;
    running(code).in_every_mode(|server| {
        let mut stream = server.request("/test.php").spawn();
        assert_eq!(stream.read_line(), "[1,");
        server.site().open_gate("go");
        assert_eq!(stream.finish().text(), "2]");
    });
}

#[test]
fn event_stream_counts_as_streaming_and_is_never_compressed() {
    let code = "echo json_encode(oxphp_is_streaming());
        header('Content-Type: text/event-stream; charset=utf-8');
        echo json_encode(oxphp_is_streaming()), str_repeat(' ', 3000);";
    for server in running(code).classic_and_resident() {
        // The second request shows that the first left nothing behind.
        for _ in 0..2 {
            let response = server.request("/test.php").arg("--compressed").send();
            let response = response.assert_header("content-encoding", None);
            assert_eq!(response.text().trim_end(), "falsetrue");
        }
    }
}

/// Flushes until it has seen three times that the client is gone, and reports its steps.
const OUTLIVES_CLIENT: &str = r#"
    $steps = [];
    register_shutdown_function(function () use (&$steps) {
        mark('steps', json_encode([...$steps, 'shutdown', connection_aborted()]));
    });
    try {
        while (count($steps) < 3) {
            echo "tick\n";
            oxphp_stream_flush();
            if (connection_aborted()) $steps[] = 'noticed';
            usleep(5000);
        }
    } catch (Throwable) {
        $steps[] = 'caught';
    } finally {
        $steps[] = 'finally';
    }
    $steps[] = 'end';"#;

fn steps_after_leaving(server: &Server) -> Value {
    assert_eq!(server.request("/test.php").spawn().read_line(), "tick");
    let steps = server.site().wait_for_mark("steps").parse().unwrap();
    assert_serves(server);
    steps
}

#[test]
fn flush_after_the_one_that_notices_the_client_gone_ends_the_script() {
    running(OUTLIVES_CLIENT).in_every_mode_over_tcp(|server| {
        let expected = json!(["noticed", "finally", "shutdown", 1]);
        assert_eq!(steps_after_leaving(server), expected);
    });
}

#[test]
fn script_that_ignores_aborts_runs_to_its_end() {
    let by_call = running(&format!("ignore_user_abort(true); {OUTLIVES_CLIENT}"));
    let by_ini = running(OUTLIVES_CLIENT).ini("ignore_user_abort = 1");
    for builder in [by_call, by_ini] {
        let expected = json!([
            "noticed", "noticed", "noticed", "finally", "end", "shutdown", 1
        ]);
        assert_eq!(steps_after_leaving(&builder.start()), expected);
    }
}

#[test]
fn event_stream_waits_for_a_stalled_client_until_its_deadline() {
    let code = "mark_end('stream'); header('Content-Type: text/event-stream');
        register_shutdown_function(function () use (&$sent) { mark('sent', $sent); });
        for ($sent = 0; $sent < 1000; $sent++) { echo str_repeat('x', 65536); oxphp_stream_flush(); }";
    let builder = running(code)
        .ini("max_execution_time = 2")
        .env("REQUEST_TIMEOUT_SECONDS", "2")
        .expect_error("Maximum execution time");
    for server in builder.classic_and_resident() {
        let mut stalled = server.connect();
        stalled.send_head("GET /test.php", &[]).read_head();
        let error = end_of(&server, "stream")["error"].to_string();
        assert!(error.contains("Maximum execution time"), "{error}");
        // 64 chunks, and what the kernel's socket buffers take.
        let sent: usize = server.site().wait_for_mark("sent").parse().unwrap();
        assert!(sent < 400, "{sent} chunks were accepted");
        assert_serves(&server);
    }
}

#[test]
fn finishing_early_completes_the_response_once() {
    let cases = [
        ("", ""),
        (
            "echo 'a'; ob_start(); echo 'b'; ob_start(); echo 'c';",
            "abc",
        ),
        ("echo 'a'; oxphp_stream_flush(); echo 'b';", "ab"),
    ];
    for (before, body) in cases {
        let code = format!(
            "{before} $results = [oxphp_finish_request()]; echo 'dropped'; wait_at_gate('go');
            array_push($results, oxphp_finish_request(), fastcgi_finish_request(), oxphp_stream_flush());
            mark('results', json_encode($results));"
        );
        for server in running(&code).classic_and_resident() {
            let mut connection = server.connect();
            assert_eq!(connection.get("/test.php").assert_status(200).text(), body);
            server.site().open_gate("go");
            assert_eq!(
                server.site().wait_for_mark("results"),
                "[true,false,false,false]"
            );
            assert_eq!(connection.get("/hello.php").text(), "hello");
        }
    }
}

#[test]
fn session_changes_after_an_early_response_are_saved() {
    running(
        "session_start(); oxphp_finish_request(); wait_at_gate('go'); $_SESSION['late'] = 'saved';",
    )
    .file("read.php", php("session_start(); echo $_SESSION['late'];"))
    .in_every_routing(|server| {
        let jar = CookieJar::default();
        server
            .request("/test.php")
            .cookies(&jar)
            .send()
            .assert_status(200);
        server.site().open_gate("go");
        assert_eq!(
            server.request("/read.php").cookies(&jar).send().text(),
            "saved"
        );
    });
}

//! A reply that is still on its way when its request ends. That one is `a`, and the next one's `b`.

use test_support::{Certificate, Endpoint, SlowHttp, assert_all};

use super::stage::{Stage, builder};

const KINDS: [&str; 2] = ["stream", "Socket"];
const EXCHANGE: &str = "send('?'); answer('b'); return receive();";

fn stage() -> Stage {
    let boot = "require 'wire.php'; $socket = $peer = null;";
    Stage::new(
        builder(boot)
            .expect_error("gave up")
            .expect_error("Maximum execution time"),
    )
}

/// What `next` gets after `left`, on a new connection and on one that has been used.
fn after(stage: &Stage, left: &str, next: &str) -> Vec<String> {
    let play = |(kind, has_been_used)| {
        stage.run(&format!("connect('{kind}');"));
        if has_been_used {
            assert_eq!(stage.run(EXCHANGE), "b");
        }
        stage.start(left).finish();
        stage.run(next)
    };
    let cases = KINDS
        .into_iter()
        .flat_map(|kind| [(kind, false), (kind, true)]);
    cases.map(play).collect()
}

#[test]
fn a_reply_that_arrives_after_the_next_write_reaches_nobody() {
    let stage = stage();
    let half_read = "send('?'); answer('1'); receive();";
    let endings = [
        "send('?');".into(),
        "send('?'); exit;".into(),
        "go(fn () => send('?'));".into(),
        "send('?'); receive(0);".into(),
        "go(fn () => send('?')); receive(0);".into(),
        format!("{half_read} receive(0.001);"),
        format!("{half_read} trigger_error('gave up', E_USER_ERROR);"),
        format!("go(function () {{ {half_read} oxphp_sleep(60); }}); exit;"),
    ];
    let next = "send('?'); answer('ab'); return receive();";
    assert_all(&endings, ["false"; 4], |left| after(&stage, left, next));
    assert_eq!(
        after(&stage, "send('?');", "answer('a'); return receive();"),
        ["false"; 4]
    );

    stage.run("connect('stream');");
    let late = format!("{half_read} set_time_limit(1); oxphp_sleep(60);");
    stage.start(&late).finish().assert_status(504);
    assert_eq!(stage.run(next), "false");

    stage.run("connect('stream');");
    let streaming = format!(
        "{half_read} while (true) {{ echo '.'; oxphp_stream_flush(); oxphp_usleep(2000); }}"
    );
    let mut client = stage.server.connect();
    let length = format!("Content-Length: {}", streaming.len());
    client
        .send_head("POST /?name=leaves", &[&length])
        .send(streaming)
        .read_head();
    drop(client);
    assert_eq!(stage.run(next), "false");
}

#[test]
fn the_rest_of_a_reply_that_is_waiting_at_the_next_write_reaches_nobody() {
    let stage = stage();
    for (left, next) in [
        ("send('?'); answer('1a'); receive();", EXCHANGE.to_owned()),
        (
            "send('?'); answer('1'); receive();",
            format!("answer('a'); {EXCHANGE}"),
        ),
    ] {
        assert_eq!(after(&stage, left, &next), ["false"; 4], "{left}");
    }
}

#[test]
fn what_tls_has_decrypted_already_reaches_nobody() {
    let stage = stage();
    let https = SlowHttp::start_tls(&Certificate::generate(stage.server.site()));
    let connect = format!(
        "$context = stream_context_create(['ssl' => ['verify_peer' => false, 'verify_peer_name' => false]]);
         $socket = stream_socket_client('tls://{}', context: $context);",
        https.addr()
    );
    let ask = "send('GET /' . str_repeat('a', 12_000) . \" HTTP/1.1\\r\\n\\r\\n\");";
    // PHP's own buffer takes 8192 bytes of the record.
    for taken in [10, 8192] {
        stage.run(&connect);
        let left = format!("{ask} return strlen(fread($socket, {taken}));");
        assert_eq!(stage.run(&left), taken.to_string());
        let next = "send(\"GET /b HTTP/1.1\\r\\n\\r\\n\"); return receive();";
        assert_eq!(stage.run(next), "false", "{taken}");
    }
}

#[test]
fn a_socket_that_is_only_written_to_outlasts_every_ending() {
    let stage = stage();
    for kind in KINDS {
        stage.run(&format!("connect('{kind}');"));
        for ending in ["trigger_error('gave up', E_USER_ERROR);", "", "exit;"] {
            stage.start(&format!("send('x'); {ending}")).finish();
        }
        assert_eq!(
            stage.run("send('x'); return fread($peer, 10);"),
            "xxxx",
            "{kind}"
        );
    }
    // So does one that is written to after a greeting.
    let publish = "send('x'); return send('x');";
    assert_eq!(after(&stage, publish, publish), ["1"; 4]);
}

#[test]
fn a_request_reads_the_reply_to_its_own_coroutine() {
    let stage = stage();
    let own = "go(fn () => send('?')); answer('a'); return receive();";
    assert_eq!(after(&stage, "", own), ["a"; 4]);
    assert_eq!(after(&stage, own, EXCHANGE), ["b"; 4]);
}

#[test]
fn an_unpaired_socket_may_mix_messages_with_and_without_a_reply() {
    let stage = stage();
    for connect in [
        "connect('stream', ['oxphp' => ['unpaired' => true]]);",
        "connect('Socket'); stream_context_set_option(socket_export_stream($socket), 'oxphp', 'unpaired', true);",
    ] {
        stage.run(connect);
        for _ in 0..2 {
            stage.run("send('!');");
            assert_eq!(stage.run(EXCHANGE), "b", "{connect}");
        }
    }
}

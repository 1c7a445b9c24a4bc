//! A protocol that the script speaks itself.

use test_support::{Redis, Relay};

use super::stage::{Stage, builder};

const READ: &str = "fgets($socket); return trim(fgets($socket));";

fn ask(word: &str) -> String {
    format!("fwrite($socket, \"ECHO {word}\\r\\n\");")
}

fn stage(relay: &Relay) -> Stage {
    let boot = format!(
        "$socket = stream_socket_client($address = 'tcp://{}'); $log = stream_socket_client($address);",
        relay.addr()
    );
    Stage::new(builder(&boot).expect_error("gave up"))
}

#[test]
fn a_request_and_its_reply_are_never_split() {
    let redis = Redis::start();
    let relay = Relay::to_port(redis.addr);
    let stage = stage(&relay);
    let (a, b) = (ask("a"), ask("b") + READ);
    assert_eq!(
        stage.in_turns(&format!("{a} pause(); {READ}"), &b),
        ["a", "b"]
    );

    let first = stage.held(&relay.hold, &format!("{a} {READ}"));
    let refused =
        "stream_set_timeout($socket, 0, 50000); $sent = fwrite($socket, \"SET x 1\\r\\n\");
                   $timed_out = stream_get_meta_data($socket)['timed_out'];
                   stream_set_timeout($socket, 60); return [$sent, $timed_out];";
    assert_eq!(stage.run(refused), "[false,true]");
    let second = stage.waiting(&b);
    relay.hold.release();
    assert_eq!([first.text(), second.text()], ["a", "b"]);
    assert_eq!(redis.command(&["exists", "x"]).trim(), "0");

    // A socket that is only ever written to, as a log is, makes nobody wait.
    let write = "fwrite($log, \"PING\\r\\n\");";
    stage.run(write);
    let writer = stage.paused(&format!("{write} pause();"));
    assert_eq!(stage.run(&format!("return {write}")), "6");
    writer.resume();

    let first = stage.held(&relay.hold, &format!("{a} return fgets($socket);"));
    assert_eq!(stage.run("return fclose($socket);"), "true");
    relay.hold.release();
    assert_eq!(first.text(), "$1\r\n");
}

#[test]
fn a_reply_that_its_request_has_given_up_on_reaches_nobody() {
    let redis = Redis::start();
    let relay = Relay::to_port(redis.addr);
    let stage = stage(&relay);
    for ending in [
        "trigger_error('gave up', E_USER_ERROR);",
        "stream_set_timeout($socket, 0, 1000); fgets($socket); stream_set_timeout($socket, 60);",
    ] {
        relay.hold.engage();
        let first = stage.paused(&format!("{} pause(); {ending}", ask("a")));
        let second = stage.waiting(&format!("@{} return fgets($socket);", ask("b")));
        first.go_on();
        first.finish();
        relay.hold.release();
        assert_eq!(second.text(), "false", "{ending}");
        stage.run("$socket = stream_socket_client($address);");
        assert_eq!(stage.run(&(ask("c") + READ)), "c");
    }
}

#[test]
fn a_reply_that_was_left_unread_is_not_taken_for_the_next_ones() {
    let stage = Stage::new(builder("$socket = $peer = null;"));
    let connect = "[$socket, $peer] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);";
    let exchange = r#"fwrite($socket, "?"); @fwrite($peer, "b\n"); return fgets($socket);"#;
    for (left, late) in [
        ("fwrite($socket, '?');", "a\n"),
        (
            r#"fwrite($socket, '?'); fwrite($peer, "1\na\n"); fgets($socket);"#,
            "",
        ),
        (
            r#"fwrite($socket, '?'); fwrite($peer, "1\n"); fgets($socket);
               stream_set_timeout($socket, 0, 1000); fgets($socket);"#,
            "a\n",
        ),
    ] {
        for has_been_read in [false, true] {
            stage.run(connect);
            if has_been_read {
                assert_eq!(stage.run(exchange), "b\n");
            }
            stage.run(left);
            stage.run(&format!("fwrite($peer, '{late}');"));
            assert_eq!(stage.run("return fwrite($socket, '!');"), "1");
            assert_eq!(stage.run(exchange), "false", "{left}");
        }
    }

    // A message that has no reply costs nothing, and nor does a reply for the same request.
    stage.run(connect);
    assert_eq!(stage.run(exchange), "b\n");
    stage.run("fwrite($socket, '!');");
    assert_eq!(stage.run(exchange), "b\n");
    let own = r#"go(fn () => fwrite($socket, '?')); fwrite($peer, "a\n");"#;
    assert_eq!(stage.run(&format!("{own} {exchange}")), "a\n");
}

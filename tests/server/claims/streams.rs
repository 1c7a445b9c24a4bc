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
fn requests_take_turns_on_a_socket_object() {
    let redis = Redis::start();
    let boot = format!(
        "function connect() {{
             socket_connect($socket = socket_create(AF_INET, SOCK_STREAM, 0), '127.0.0.1', {});
             return $socket;
         }}
         $plain = connect(); $exported = connect(); $stream = socket_export_stream($exported);",
        redis.addr.port()
    );
    let stage = Stage::new(builder(&boot));
    let exchange = |socket: &str, word: &str, between: &str| {
        format!(
            "socket_write({socket}, \"ECHO {word}\\r\\n\"); {between}
             socket_recv({socket}, $reply, 7, MSG_WAITALL); return $reply[4];"
        )
    };
    let by_stream = ask("b").replace("$socket", "$stream") + &READ.replace("$socket", "$stream");
    for (socket, second) in [
        ("$plain", exchange("$plain", "b", "")),
        ("$exported", by_stream),
    ] {
        let first = exchange(socket, "a", "pause();");
        assert_eq!(stage.in_turns(&first, &second), ["a", "b"], "{socket}");
    }

    let stage = Stage::new(builder(&boot).ini("default_socket_timeout = 2"));
    let holder = stage.paused(&exchange("$plain", "a", "pause();"));
    let refused = "return [socket_write($plain, \"SET x 1\\r\\n\"), socket_last_error($plain) === SOCKET_ETIMEDOUT];";
    assert_eq!(stage.run(refused), "[false,true]");
    assert_eq!(holder.resume(), "a");
    assert_eq!(redis.command(&["exists", "x"]).trim(), "0");

    // A later object at the same address inherits no claim.
    let holder = stage.paused("socket_write(connect(), \"ECHO a\\r\\n\"); pause();");
    let fresh = format!("$own = connect(); {}", exchange("$own", "b", ""));
    assert_eq!(stage.run(&fresh), "b");
    holder.resume();
}

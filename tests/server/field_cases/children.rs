//! Processes that scripts start.

use std::fs;

use test_support::{Endpoint, Process, Server, Signal};

#[test]
fn script_gets_the_exit_code_of_its_child() {
    Server::builder()
        .fixture("children")
        .in_every_mode(|server| {
            assert_eq!(server.get("/exit-code.php").text(), "7");
        });
}

#[test]
fn child_inherits_no_server_descriptor_and_no_blocked_signal() {
    Server::builder()
        .fixture("children")
        .in_every_routing(|server| {
            let child = server.get("/inheritance.php").json();
            assert_eq!(child["blocked_signals"], "0000000000000000");

            let descriptors = child["descriptors"].as_object().unwrap();
            assert!(descriptors.contains_key("1"), "{child}");
            for (number, target) in descriptors {
                let target = target.as_str().unwrap();
                let is_standard =
                    matches!(&**number, "0" | "1" | "2") && !target.starts_with("socket:");
                // `ls` has the listing open, and PHP itself the script that it runs.
                let is_not_the_servers = target.starts_with("/proc/") || target.ends_with(".php");
                // Whatever started the tests may have passed descriptors down, as make does.
                let is_inherited = fs::read_link(format!("/proc/self/fd/{number}"))
                    .is_ok_and(|own| own.as_os_str() == target);
                assert!(is_standard || is_not_the_servers || is_inherited, "{child}");
            }
        });
}

/// Ends a process that a script left behind, however the test ends.
struct Background(Process);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.signal(Signal::SIGKILL);
    }
}

#[test]
fn background_child_holds_neither_the_response_nor_the_port() {
    let builder = Server::builder().fixture("children");
    let mut server = builder.start();
    let pid = server.get("/background.php").text().parse().unwrap();
    let background = Background(Process::with_pid(pid));
    assert!(
        background.0.is_running(),
        "the response waited for the child"
    );

    server.signal(Signal::SIGTERM);
    assert!(server.wait_for_exit().success());
    let restarted = builder
        .env("LISTEN_ADDR", server.addr().to_string())
        .start();
    assert_eq!(restarted.get("/exit-code.php").text(), "7");
}

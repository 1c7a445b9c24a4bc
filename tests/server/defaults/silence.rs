//! Faults that must be named.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, ChildStdout, Stdio};

use test_support::{
    Connection, Endpoint, Frame, FrameConnection, Process, Server, ServerBuilder, Signal, Site,
    Value, is_root, wait_for, wait_until,
};

use crate::scenes::{assert_serves, hold, hold_many, pool};

/// What `config --check` prints, and whether it passes.
fn check(builder: &ServerBuilder, site: &Site) -> (String, bool) {
    let output = builder
        .command(site)
        .args(["config", "--check"])
        .output()
        .unwrap();
    (
        String::from_utf8(output.stdout).unwrap(),
        output.status.success(),
    )
}

#[test]
fn the_check_and_the_start_name_what_would_get_404_or_be_ignored() {
    let builder = Server::builder()
        .file("../private/a.txt", "")
        .file("shop/.oxphpdeny", "*.csv")
        .file(".oxphpdeny", "/denied/")
        .link("shop/photos", "../../private")
        .link("denied", "../private")
        .env("PHP_WORKER", "3")
        .env("queue_wait_timeout", "3")
        .env("APP_SECRET", "the application's");
    let server = builder.start();
    let (report, passes) = check(&builder, server.site());
    assert!(passes, "{report}");
    for text in [
        "shop/photos",
        "SYMLINK_ALLOW_PATHS",
        "shop/.oxphpdeny",
        "mean PHP_WORKERS",
        "mean QUEUE_WAIT_TIMEOUT_MS",
    ] {
        assert!(report.contains(text), "no {text} in {report}");
        assert!(server.log().find(text).is_some(), "no {text} in the log");
    }
    assert_eq!(report.lines().count(), 5, "{report}");
}

#[test]
fn a_root_that_the_serving_user_cannot_read_is_named_with_the_remedy() {
    let builder = Server::builder().file("index.php", "");
    let site = builder.build_site();
    let set_mode = |mode| fs::set_permissions(site.root(), Permissions::from_mode(mode)).unwrap();
    set_mode(0o000);
    let (report, passes) = check(&builder, &site);
    let log = match is_root() {
        true => builder.start_on(&site).log(),
        false => builder.fail_to_start_on(&site),
    };
    set_mode(0o755);
    assert!(
        !passes && report.contains("cannot be read by the serving user"),
        "{report}"
    );
    assert!(log.find("with chmod or chown").is_some(), "{log}");
}

#[test]
fn a_request_that_cannot_be_carried_is_logged_with_its_cause() {
    let server = Server::builder().start();
    server
        .connect()
        .send_head("GET /", &["Bad Name: 1"])
        .read_response()
        .assert_status(400);
    let line = server.wait_for_log("invalid HTTP header");
    assert_eq!(line.message, "Refused a malformed request");

    let mut frames = FrameConnection::open(&server);
    frames.send([Frame::get(1, "/?a=<b>")]);
    assert!(frames.any(|frame| frame.kind == Frame::RST_STREAM));
    assert_eq!(server.wait_for_log("malformed path").message, line.message);
}

/// A server whose log nobody reads until the test does.
struct Unread {
    child: Child,
    log: BufReader<ChildStdout>,
}

impl Unread {
    fn next_with(&mut self, text: &str) -> Value {
        let line = (&mut self.log)
            .lines()
            .map(Result::unwrap)
            .find(|it| it.contains(text));
        line.expect("the server logs on").parse::<Value>().unwrap()["fields"].take()
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_stalled_log_reader_costs_counted_lines_and_does_not_hold_up_the_exit() {
    let builder = Server::builder()
        .file("a.txt", "")
        .env("ACCESS_LOG", "all")
        .with_internal();
    let site = builder.build_site();
    let mut child = builder
        .command(&site)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let log = BufReader::new(child.stdout.take().unwrap());
    let mut server = Unread { child, log };
    let [mut internal, mut public] = ["Internal server listening", "Server listening"]
        .map(|text| {
            server.next_with(text)["addr"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap()
        })
        .map(Connection::open);
    let mut flood = || {
        for _ in 0..180 {
            public.send("HEAD /a.txt HTTP/1.1\r\nHost: a\r\n\r\n".repeat(100));
            (0..100).for_each(|_| _ = public.read_head());
        }
    };
    flood();
    let dropped = server.next_with("Log lines were dropped")["lines"]
        .as_u64()
        .unwrap();
    let counted = internal
        .get("/metrics")
        .between("\noxphp_log_lines_dropped_total ", "\n");
    assert!(
        dropped > 0 && counted == dropped.to_string(),
        "{dropped}, {counted}"
    );
    flood();
    Process::with_pid(server.child.id() as i32).signal(Signal::SIGTERM);
    assert!(wait_for("the exit", || server.child.try_wait().unwrap()).success());
}

#[test]
fn a_worker_that_is_sent_a_fault_dies() {
    for signal in [Signal::SIGSEGV, Signal::SIGBUS] {
        let server = pool(1).expect_crashes().start();
        let held = hold(&server, "busy");
        held.worker.signal(signal);
        server.site().open_gate("busy");
        held.response.finish().assert_status(500);
        server.wait_for_log(signal.as_str());
        assert_serves(&server);
    }
}

#[test]
fn a_stopped_prototype_is_replaced_and_no_request_is_lost() {
    let server = Server::builder().fixture("pool").start();
    let (first, running) = (server.prototype(), hold(&server, "running"));
    first.signal(Signal::SIGSTOP);
    server.wait_for_log("PHP prototype process was stopped");
    let grown = hold_many(&server, "more", 3);
    grown
        .into_iter()
        .chain([running])
        .for_each(|held| _ = held.release());
    wait_until("the first prototype to go", || !first.is_running());
    assert_serves(&server);
}

#[test]
fn a_session_lifetime_that_debians_cleaner_would_not_see_is_named() {
    let server = Server::builder()
        .ini("session.gc_maxlifetime = 86400")
        .start();
    let is_linked = |entry: fs::DirEntry| entry.path().join("apache2filter").exists();
    let is_seen = fs::read_dir("/etc/php").unwrap().flatten().any(is_linked);
    assert_eq!(server.log().find("ln -s embed").is_none(), is_seen);
}

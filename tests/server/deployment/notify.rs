//! The notify protocol, with the test in systemd's place.

use std::fs::{self, Permissions};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::mpsc::{self, Receiver};

use test_support::{Endpoint, Server, ServerBuilder, Signal, Site, wait_for};

struct Manager {
    messages: Receiver<String>,
    /// The value of `NOTIFY_SOCKET`.
    address: String,
    site: Site,
}

impl Manager {
    fn on_a_path() -> Self {
        let site = Self::site();
        let path = site.dir().join("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        // Like systemd's own, since the server may have become another user.
        fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
        Self::new(socket, path.display().to_string(), site)
    }

    fn on_an_abstract_name() -> Self {
        let site = Self::site();
        let name = site.dir().display().to_string();
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap());
        Self::new(socket.unwrap(), format!("@{name}"), site)
    }

    fn new(socket: UnixDatagram, address: String, site: Site) -> Self {
        // Like systemd, it always reads. The kernel queues ten messages, and then the server waits.
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            let mut message = [0; 4096];
            while let Ok(length) = socket.recv(&mut message) {
                let _ = sender.send(String::from_utf8_lossy(&message[..length]).into_owned());
            }
        });
        Self {
            messages,
            address,
            site,
        }
    }

    fn site() -> Site {
        Site::builder()
            .file("clock.php", "<?php echo intdiv(hrtime(true), 1000);")
            .file(
                "slow.php",
                "<?php require_once 'helpers.php'; wait_at_gate('go');",
            )
            .build()
    }

    /// Starts a server and takes its first message, which must say that it is ready.
    #[track_caller]
    fn start(&self, builder: ServerBuilder) -> Server {
        let server = (builder.env("NOTIFY_SOCKET", &self.address)).start_on(&self.site);
        self.expect("READY=1");
        server
    }

    fn receive(&self) -> Option<String> {
        self.messages.try_recv().ok()
    }

    /// The next message, which must have this line. Watchdog pings may come in between.
    #[track_caller]
    fn expect(&self, line: &str) -> String {
        let message = wait_for(line, || {
            (self.receive()).filter(|text| text.trim() == line || text.trim() != "WATCHDOG=1")
        });
        assert!(
            message.lines().any(|l| l == line),
            "{message:?}, not {line}"
        );
        message
    }
}

/// The monotonic clock in microseconds, as PHP reads it.
fn clock(server: &Server) -> u64 {
    server.get("/clock.php").text().parse().unwrap()
}

#[test]
fn a_server_that_says_ready_runs_php() {
    let manager = Manager::on_a_path();
    let server = manager.start(Server::builder());
    server.get("/clock.php").assert_status(200);
}

#[test]
fn the_socket_may_have_an_abstract_name() {
    let manager = Manager::on_an_abstract_name();
    let _server = (Server::builder().env("NOTIFY_SOCKET", &manager.address)).start();
    manager.expect("READY=1");
}

#[test]
fn a_server_that_cannot_start_never_says_ready() {
    let manager = Manager::on_a_path();
    Server::builder()
        .env("NOTIFY_SOCKET", &manager.address)
        .env("ENTRY_FILE", "missing.php")
        .fail_to_start();
    assert_eq!(manager.receive(), None);
}

#[test]
fn a_reload_is_announced_with_its_time_and_ends_in_ready() {
    let manager = Manager::on_a_path();
    let server = manager.start(Server::builder());
    let before = clock(&server);
    server.signal(Signal::SIGHUP);

    let message = manager.expect("RELOADING=1");
    let stamp = (message.lines()).find_map(|line| line.strip_prefix("MONOTONIC_USEC="));
    let stamp: u64 = stamp.expect("MONOTONIC_USEC").parse().unwrap();
    manager.expect("READY=1");
    assert!((before..=clock(&server)).contains(&stamp));
    server.wait_for_log("Reload complete");
}

/// Otherwise systemd would wait for the end of the reload, though the old release still serves.
#[test]
fn a_failed_reload_ends_in_ready_too() {
    let manager = Manager::on_a_path();
    let entry = manager.site.write("front.php", "");
    let builder = Server::builder().env("ENTRY_FILE", "front.php");
    let server = manager.start(builder.expect_error("ENTRY_FILE"));
    fs::remove_file(entry).unwrap();
    server.signal(Signal::SIGHUP);

    manager.expect("RELOADING=1");
    manager.expect("READY=1");
    assert_eq!(server.wait_for_log("ENTRY_FILE").level, "ERROR");
}

#[test]
fn stopping_is_announced_when_the_drain_begins() {
    let manager = Manager::on_a_path();
    let server = manager.start(Server::builder());
    let slow = server.request("/slow.php").spawn();
    server.site().wait_for_arrival("go");
    server.signal(Signal::SIGTERM);

    manager.expect("STOPPING=1");
    server.site().open_gate("go");
    slow.finish().assert_status(200);
}

#[test]
fn the_watchdog_is_fed_while_every_worker_is_busy() {
    let manager = Manager::on_a_path();
    let server = manager.start(Server::builder().workers(1).env("WATCHDOG_USEC", "200000"));
    let slow = server.request("/slow.php").spawn();
    server.site().wait_for_arrival("go");

    while manager.receive().is_some() {}
    for _ in 0..3 {
        manager.expect("WATCHDOG=1");
    }
    server.site().open_gate("go");
    slow.finish().assert_status(200);
}

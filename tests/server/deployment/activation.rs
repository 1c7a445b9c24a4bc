//! Socket activation, with the test holding the listener as systemd would.

use std::fs;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use test_support::{Connection, Endpoint, Server, Site, wait_until};

fn site_and_listener() -> (Site, TcpListener) {
    let site = Site::builder().file("index.php", "<?php echo 'hi';");
    (site.build(), TcpListener::bind("127.0.0.1:0").unwrap())
}

#[test]
fn the_passed_listener_replaces_listen_addr() {
    let (site, listener) = site_and_listener();
    let server = Server::builder().start_activated(&site, &listener);
    assert_eq!(server.addr(), listener.local_addr().unwrap());
    assert_eq!(server.get("/").text(), "hi");
}

#[test]
fn php_does_not_inherit_the_listener() {
    let (site, listener) = site_and_listener();
    site.write(
        "open.php",
        "<?php foreach (glob('/proc/self/fd/*') as $fd) echo @readlink($fd), ' ';",
    );
    let server = Server::builder().start_activated(&site, &listener);
    let socket = fs::read_link(format!("/proc/self/fd/{}", listener.as_raw_fd())).unwrap();
    let open = server.get("/open.php").assert_contains("/").text();
    assert!(!open.contains(socket.to_str().unwrap()), "{open}");
}

#[test]
fn variables_meant_for_another_process_are_ignored() {
    let server = Server::builder()
        .file("index.php", "<?php echo 'hi';")
        .env("LISTEN_FDS", "1")
        .env("LISTEN_PID", std::process::id().to_string())
        .start();
    assert_eq!(server.get("/").text(), "hi");
}

#[test]
fn a_request_sent_between_two_servers_is_answered_by_the_second() {
    let (site, listener) = site_and_listener();
    drop(Server::builder().start_activated(&site, &listener));

    let mut early = Connection::open(listener.local_addr().unwrap());
    early.send_head("GET /", &[]);
    let _second = Server::builder().start_activated(&site, &listener);
    assert_eq!(early.read_response().text(), "hi");
}

#[test]
fn restarts_under_load_fail_no_connection() {
    const RESTARTS: usize = 5;
    let (site, listener) = site_and_listener();
    let addr = listener.local_addr().unwrap();
    let [answered, restarts] = [(); 2].map(|()| AtomicUsize::new(0));
    let start = || Server::builder().start_activated(&site, &listener);

    let mut server = start();
    thread::scope(|scope| {
        let clients = [(); 4].map(|()| {
            scope.spawn(|| {
                while restarts.load(Relaxed) < RESTARTS {
                    assert_eq!(Connection::open(addr).get("/").text(), "hi");
                    answered.fetch_add(1, Relaxed);
                }
            })
        });
        for _ in 0..RESTARTS {
            let goal = answered.load(Relaxed) + 20;
            wait_until("the server to be under load", || {
                answered.load(Relaxed) >= goal || clients.iter().any(|client| client.is_finished())
            });
            drop(server);
            server = start();
            restarts.fetch_add(1, Relaxed);
        }
        for client in clients {
            client.join().expect("every request is answered");
        }
    });
}

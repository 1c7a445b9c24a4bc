//! Several addresses, and changing them at a reload.

use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;

use test_support::{Certificate, Endpoint, Request, Server, free_addr};

use super::{FILE, configured, reload_with, site, who};

fn fetch(url: String) -> Request {
    Request::new(url).header("Host: a.test")
}

fn listening(top: &str) -> String {
    format!("{top}\n{}", site("a", ""))
}

#[test]
fn ipv4_and_ipv6_share_a_port_beside_a_unix_socket_and_tls() {
    let builder = configured("").file("peer.php", "<?php echo $_SERVER['REMOTE_ADDR'];");
    let (files, port, secure) = (builder.build_site(), free_addr().port(), free_addr());
    let Certificate { chain, key } = Certificate::generate(&files);
    let top = format!(
        "listen = ['0.0.0.0:{port}', '[::]:{port}', 'unix:web.sock']\nlisten_tls = ['{secure}']\n\
         tls_cert = {chain:?}\ntls_key = {key:?}"
    );
    files.write(FILE, listening(&top));
    // As a server that was killed leaves it.
    let socket = files.dir().join("web.sock");
    drop(UnixListener::bind(&socket).unwrap());
    let server = builder.start_on(&files);
    server.wait_for_log_count("Server listening", 4);
    let peer = |origin: String| fetch(origin + "/peer.php");
    assert_eq!(
        peer(format!("http://127.0.0.1:{port}")).send().text(),
        "127.0.0.1"
    );
    assert_eq!(peer(format!("http://[::1]:{port}")).send().text(), "::1");
    assert_eq!(peer(format!("https://{secure}")).send().text(), "127.0.0.1");
    let over_unix = peer("http://a.test".into())
        .arg("--unix-socket")
        .arg(&socket);
    assert_eq!(over_unix.send().text(), "127.0.0.1");
}

#[test]
fn a_reload_opens_and_closes_listeners_and_keeps_the_others() {
    let server = configured(listening("listen = [0]")).start();
    let (mut kept, added) = (server.connect(), free_addr());
    reload_with(&server, &listening(&format!("listen = ['{added}', 0]"))).unwrap();
    let mut visitor = test_support::Connection::open(added);
    super::send(&mut visitor, "a.test", "/waits.php");
    server.site().wait_for_arrival("go");

    reload_with(&server, &listening("listen = [0]")).unwrap();
    assert!(TcpStream::connect(added).is_err());
    server.site().open_gate("go");
    assert_eq!(visitor.read_response().text(), "a");
    super::send(&mut visitor, "a.test", "/");
    visitor.read_response().assert_header("connection", "close");
    super::send(&mut kept, "a.test", "/");
    assert_eq!(kept.read_response().text(), "a");
}

#[test]
fn a_port_that_is_taken_fails_the_whole_reload() {
    let builder = configured(listening("listen = [0]"));
    let server = builder.expect_error("Reload failed").start();
    let (taken, free) = (TcpListener::bind("127.0.0.1:0").unwrap(), free_addr());
    let top = format!("\nlisten = ['{free}', '{}']", taken.local_addr().unwrap());
    let error = reload_with(&server, &(listening(&top) + &site("b", ""))).unwrap_err();
    assert!(error.contains("oxphp.toml:2: Cannot listen on"), "{error}");
    assert_eq!(
        [who(&server, "a.test"), who(&server, "b.test")],
        ["a", "421"]
    );
    assert!(TcpStream::connect(free).is_err());
}

#[test]
fn a_socket_from_systemd_is_found_by_its_name() {
    let builder = configured(listening("listen = ['systemd:web']"));
    let (files, socket) = (
        builder.build_site(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let server: Server =
        (builder.clone().env("LISTEN_FDNAMES", "web")).start_activated(&files, &socket);
    assert_eq!(server.addr(), socket.local_addr().unwrap());
    assert_eq!(who(&server, "a.test"), "a");
    (builder.fail_to_start()).expect("ERROR", "systemd has passed no such socket");
}

//! The UDP socket beside each TLS one.

use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::AsFd;

use test_support::{
    Certificate, Dns, Endpoint, Protocol, QuicConnection, Server, ServerBuilder, Site, wait_for,
    wait_until,
};

use super::{NO_ERROR, assert_usable, http3};
use crate::isolation::Neighbours;
use crate::scenes::pool;

/// A port that is free for both.
fn free_addr() -> SocketAddr {
    wait_for("a free port", || {
        Some(test_support::free_addr()).filter(|it| is_free(*it))
    })
}

fn is_free(address: SocketAddr) -> bool {
    UdpSocket::bind(address).is_ok()
}

fn keys(site: &Site) -> String {
    let Certificate { chain, key } = Certificate::generate(site);
    format!("http3 = true\ntls_cert = {chain:?}\ntls_key = {key:?}\n")
}

fn with_file() -> (ServerBuilder, Site, impl Fn(&str)) {
    let builder = pool(2).env("CONFIG_FILE", "oxphp.toml");
    let site = builder.build_site();
    let (keys, files) = (keys(&site), site.clone());
    (builder, site, move |more| {
        drop(files.write("../oxphp.toml", keys.clone() + more))
    })
}

#[test]
fn no_udp_port_is_opened_unless_it_is_turned_on() {
    let address = free_addr();
    let builder = http3().env("LISTEN_TLS", address.to_string());
    let server = builder.clone().env("HTTP3", "").start();
    let _taken = UdpSocket::bind(address).unwrap();
    drop(server);
    (builder.fail_to_start()).expect("ERROR", "HTTP3 needs the same port for UDP");
}

#[test]
fn a_wildcard_address_answers_from_the_one_that_was_asked() {
    // There, every address is a loopback one.
    Dns::isolated(|_| {
        for (wildcard, asked) in [
            ("0.0.0.0:0", "127.0.0.2"),
            ("[::]:0", "127.0.0.3"),
            ("[::]:0", "[::1]"),
        ] {
            let builder = http3().file("a.php", "<?php echo $_SERVER['SERVER_ADDR'];");
            let server = builder
                .env("LISTEN_ADDR", "[::1]:0")
                .env("LISTEN_TLS", wildcard)
                .start();
            // A client takes packets only from the address that it has written to.
            let address = format!("{asked}:{}", server.addr().port()).parse().unwrap();
            let seen = QuicConnection::open_at(address).get("/a.php").response();
            assert_eq!(seen.text(), asked.trim_matches(['[', ']']));
        }
    });
}

#[test]
fn a_reload_adds_and_removes_addresses_and_lets_their_requests_finish() {
    let ((builder, site, configure), address) = (with_file(), free_addr());
    configure("listen_tls = [0]");
    let server = builder.start_on(&site);
    let reload = |keys: &str| {
        configure(keys);
        server.reload();
    };
    let both = format!("listen_tls = [0, '{address}']");
    reload(&both);
    let old = QuicConnection::open_at(address);
    let held = old.get("/hold.php?gate=a");
    site.wait_for_arrival("a");

    reload("listen_tls = [0]");
    assert_eq!(old.goaways().nth(1), Some(4));
    assert!(QuicConnection::bare(address, "localhost", quic_client::config()).is_err());
    // The old connection still holds the port.
    reload(&both);
    let new = QuicConnection::open_at(address);
    site.open_gate("a");
    held.response().assert_status(200);
    assert_eq!(old.close_code(), NO_ERROR);
    assert_usable(&new);

    reload(&format!("listen_tls = [0]\nlisten = ['{address}']"));
    assert_eq!(new.close_code(), NO_ERROR);
    wait_until("the UDP port to close", || is_free(address));
    reload(&both);
    assert_usable(&QuicConnection::open_at(address));
}

#[test]
fn systemd_may_pass_the_udp_socket_or_leave_it_to_the_server() {
    let (builder, site, configure) = with_file();
    configure("listen = []\nlisten_tls = ['systemd:web']");
    let builder = builder.protocol(Protocol::Http3).env("LISTEN_TLS", "");
    let address = free_addr();
    let (tcp, udp) = (
        TcpListener::bind(address).unwrap(),
        UdpSocket::bind(address).unwrap(),
    );
    let check = |server: Server| assert_usable(&QuicConnection::open(&server));
    let named = |names| builder.clone().env("LISTEN_FDNAMES", names);
    check(named("web:web").start_with_sockets(&site, &[udp.as_fd(), tcp.as_fd()]));
    drop(udp);
    wait_until("the UDP port to close", || is_free(address));
    check(named("web").start_activated(&site, &tcp));
}

#[test]
fn the_launcher_opens_a_privileged_port_at_a_reload() {
    let mut sites = Neighbours::new();
    let keys = keys(&sites.site);
    sites.top = format!("{keys}listen_tls = [0]");
    let Some(server) = sites.start() else {
        return;
    };
    let mut privileged = (600..1024).map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    let address = privileged
        .find(|it| is_free(*it) && TcpListener::bind(it).is_ok())
        .unwrap();
    sites.top = format!("{keys}listen_tls = ['{address}']");
    sites.save();
    server.reload();
    let request = test_support::Request::new(format!("https://{address}/a.txt"));
    let response = request
        .protocol(Protocol::Http3)
        .header("Host: shop.test")
        .send();
    assert_eq!(response.text(), "shop");
}

//! Certificates, resumption, and handshakes that are never finished, as forged ones would be.

use std::net::UdpSocket;
use std::time::Duration;

use quinn::rustls::pki_types::CertificateDer;
use quinn::rustls::pki_types::pem::PemObject;
use test_support::{Certificate, Endpoint, QuicConnection, Server, wait_until, within_patience};

use super::{CONNECTIONS, assert_usable, http3};

/// Sends the first packet of a new client, and returns the server's first in answer.
fn begin_handshake(socket: &UdpSocket, server: &Server) -> Vec<u8> {
    let receive = |socket: &UdpSocket| {
        let mut packet = vec![0; 2048];
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let len = socket.recv(&mut packet).unwrap();
        packet[..len].to_vec()
    };
    let tap = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _client = within_patience(async {
        let (endpoint, tap) = (
            quic_client::endpoint(server.addr()),
            tap.local_addr().unwrap(),
        );
        Some(
            endpoint
                .connect_with(quic_client::config(), tap, "localhost")
                .unwrap(),
        )
    });
    socket.send_to(&receive(&tap), server.addr()).unwrap();
    receive(socket)
}

fn is_retry(packet: &[u8]) -> bool {
    packet[0] & 0xb0 == 0xb0
}

#[test]
fn unfinished_handshakes_take_no_permit_and_soon_must_prove_their_address() {
    let builder = http3().env("MAX_CONNECTIONS", "2");
    let server = builder.env("HEADER_TIMEOUT_SECONDS", "600").start();
    // Each keeps its port, so that no later one gets its packets.
    let sockets = Vec::from_iter((0..200).map(|_| UdpSocket::bind("127.0.0.1:0").unwrap()));
    let answers = sockets.iter().map(|it| begin_handshake(it, &server));
    assert_eq!(answers.filter(|it| !is_retry(it)).count(), 64);
    assert_eq!(server.metric(CONNECTIONS), 0);
    assert_usable(&QuicConnection::open(&server));
    assert_eq!(server.get("/hello.php").text(), "hello");
}

#[test]
fn a_returning_client_can_send_no_early_data() {
    let (server, config) = (http3().start(), quic_client::config());
    let first = QuicConnection::bare(server.addr(), "localhost", config.clone()).unwrap();
    // By then it has its ticket.
    assert_usable(&first);
    within_patience(async {
        let second = first
            .endpoint
            .connect_with(config, server.addr(), "localhost");
        let handshake = second.unwrap().into_0rtt().err().expect("no early data");
        handshake.await.unwrap().close(0x100u32.into(), b"");
    });
}

#[test]
fn each_name_gets_its_certificate_and_then_the_renewed_one() {
    let builder = http3().env("CONFIG_FILE", "oxphp.toml");
    let site = builder.build_site();
    let [a, b, renewed] = ["a", "b", "c"].map(|it| Certificate::with_key(&site, it, &["ed25519"]));
    let section = |name, Certificate { chain, key }: &Certificate| {
        format!("[[site]]\nhosts = ['{name}']\ntls_cert = {chain:?}\ntls_key = {key:?}\n")
    };
    site.write(
        "../oxphp.toml",
        section("a.test", &a) + &section("b.test", &b),
    );
    let server = builder.start_on(&site);
    let presents = |name, certificate: &Certificate| {
        let connection = QuicConnection::bare(server.addr(), name, quic_client::config()).unwrap();
        let chain = connection.quic.peer_identity().unwrap();
        let chain = chain.downcast::<Vec<CertificateDer>>().unwrap();
        chain[0] == CertificateDer::from_pem_file(&certificate.chain).unwrap()
    };
    assert!(presents("a.test", &a) && presents("b.test", &b));
    std::fs::copy(&renewed.key, &b.key).unwrap();
    std::fs::copy(&renewed.chain, &b.chain).unwrap();
    server.reload();
    wait_until("the new certificate", || presents("b.test", &renewed));
}

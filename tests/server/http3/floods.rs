//! Clients that send without end or read nothing are held within bounded memory.

use std::net::{SocketAddr, UdpSocket};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use quic_client::{CONTROL_PREFACE, DATA, frame, frame_start};
use quinn::udp::{Transmit, UdpSocketState};
use test_support::{Endpoint, QuicConnection, Server, within_patience};

use super::{CONNECTIONS, MIB, NO_ERROR, assert_usable, http3};

/// Runs `abuse`, and checks that the server has grown by less than `limit` and served another client.
#[track_caller]
fn assert_harmless(server: &Server, limit: usize, abuse: impl FnOnce(&QuicConnection)) {
    let [bystander, abuser] = [(); 2].map(|()| QuicConnection::open(server));
    [&bystander, &abuser].into_iter().for_each(assert_usable);
    let before = server.supervisor().peak_rss();
    abuse(&abuser);
    assert_usable(&bystander);
    let growth = server.supervisor().peak_rss() - before;
    assert!(growth < limit as u64, "it grew by {growth} bytes");
}

#[test]
fn frames_that_are_to_be_ignored_are_not_kept() {
    let server = http3().start();
    assert_harmless(&server, 32 * MIB, |connection| {
        let mut stream = connection.send_head("POST", "/hello.php", &[]);
        stream.write(&frame_start(0x21, 64 * MIB as u64));
        (0..64).for_each(|_| assert!(stream.write(&vec![0; MIB])));
        assert!(stream.write(&frame(DATA, b"").repeat(200_000)));
        stream.end().response().assert_status(200);

        let other =
            QuicConnection::bare(server.addr(), "localhost", quic_client::config()).unwrap();
        let endless = [
            &CONTROL_PREFACE,
            &frame_start(0x21, 1 << 60)[..],
            &vec![0; 48 * MIB],
        ];
        let _control = other.send_one_way(&endless.concat());
        assert_usable(&other);
    });
}

#[test]
fn a_client_that_acknowledges_nothing_is_held_no_more_than_a_window() {
    let server = (http3().file("large.bin", vec![0; 16 * MIB]))
        .env("H2_KEEPALIVE_INTERVAL_SECS", "1")
        .env("H2_KEEPALIVE_TIMEOUT_SECS", "4")
        .start();
    assert_harmless(&server, 48 * MIB, |_| {
        // It allows the server to send any amount, and then falls silent.
        let mut transport = quinn::TransportConfig::default();
        transport.stream_receive_window(quinn::VarInt::MAX);
        let mut config = quic_client::config();
        config.transport_config(transport.into());
        let relay = UdpRelay::to(server.addr());
        let greedy = QuicConnection::bare(relay.address, "localhost", config).unwrap();
        let _requests = Vec::from_iter((0..50).map(|_| greedy.get("/large.bin")));
        server.wait_for_metric("oxphp_requests_total", 52);
        drop(relay);
        server.wait_for_metric(CONNECTIONS, 2);
    });
}

#[test]
fn a_client_that_opens_no_window_holds_no_worker() {
    let page = "<?php echo str_repeat('a', 4 << 20);";
    let server = http3().file("large.php", page).start();
    assert_harmless(&server, 48 * MIB, |connection| {
        let mut requests = Vec::from_iter((0..20).map(|_| connection.get("/large.php")));
        requests
            .iter_mut()
            .for_each(|it| assert_eq!(it.status(), 200));
        server.wait_for_metric("oxphp_pending_requests", 0);
    });
}

#[test]
fn a_client_that_keeps_cancelling_is_sent_away() {
    let server = http3().start();
    assert_harmless(&server, 32 * MIB, |connection| {
        within_patience(async {
            while let Ok((mut sending, mut receiving)) = connection.quic.open_bi().await {
                let _ = (sending.reset(0u8.into()), receiving.stop(0u8.into()));
            }
        });
        assert_eq!(connection.close_code(), NO_ERROR);
    });
}

#[test]
fn packets_that_come_faster_than_their_connection_takes_them_do_not_pile_up() {
    const PACKET: usize = 1200;
    for threads in ["1", "2"] {
        let server = http3().env("TOKIO_WORKERS", threads).start();
        assert_harmless(&server, 32 * MIB, |_| {
            // The server finds these to be rubbish only in the connection's own task.
            let relay = UdpRelay::to(server.addr());
            let connection = QuicConnection::open_at(relay.address);
            assert_usable(&connection);
            let id = relay.ids.try_iter().last().unwrap();
            let mut packet = [&[0x40][..], &id].concat();
            packet.resize(PACKET, 0);
            flood(&server, &packet, 500 * MIB);
        });
    }
}

/// Carries one client's packets until it is dropped.
struct UdpRelay {
    address: SocketAddr,
    /// The id by which the server knows the connection, from each packet after the handshake.
    ids: Receiver<Vec<u8>>,
}

impl UdpRelay {
    fn to(server: SocketAddr) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
        let (address, (report, ids)) = (socket.local_addr().unwrap(), channel());
        std::thread::spawn(move || {
            let (mut packet, mut client) = ([0; 2048], server);
            while let Ok((len, sender)) = socket.recv_from(&mut packet) {
                if sender == server {
                    let _ = socket.send_to(&packet[..len], client);
                    continue;
                }
                // A short header has the id right after its first byte.
                if packet[0] < 0x80 && report.send(packet[1..9].to_vec()).is_err() {
                    return;
                }
                client = sender;
                let _ = socket.send_to(&packet[..len], server);
            }
        });
        Self { address, ids }
    }
}

fn flood(server: &Server, packet: &[u8], bytes: usize) {
    let socket = &UdpSocket::bind("127.0.0.1:0").unwrap();
    let state = UdpSocketState::new(socket.into()).unwrap();
    let batch = packet.repeat(state.max_gso_segments().min(50));
    let transmit = Transmit {
        destination: server.addr(),
        ecn: None,
        contents: &batch,
        segment_size: Some(packet.len()),
        src_ip: None,
    };
    (0..bytes / batch.len()).for_each(|_| drop(state.send(socket.into(), &transmit)));
}

//! What only HTTP/3 has. The tests of requests run over it too, through `in_every_mode`.

mod connections;
mod floods;
mod handshakes;
mod malformed;
mod ports;
mod requests;

use test_support::{Protocol, QuicConnection, ServerBuilder};

use crate::scenes::pool;

const NO_ERROR: u64 = 0x100;
const CONNECTIONS: &str = "oxphp_active_connections";
const MIB: usize = 1 << 20;

/// The scripts in `fixtures/pool`, with two workers.
fn http3() -> ServerBuilder {
    pool(2).protocol(Protocol::Http3)
}

#[track_caller]
fn assert_usable(connection: &QuicConnection) {
    assert_eq!(connection.get("/hello.php").response().text(), "hello");
}

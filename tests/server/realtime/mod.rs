//! WebSockets, event streams and the topics that feed them.

mod broadcasting;
mod cluster;
mod event_streams;
mod frameworks;
mod lifetime;
mod limits;
mod publishing;
mod pusher;
mod upgrades;
mod websockets;

use test_support::{
    Endpoint, Received, Server, ServerBuilder, Value, WebSocket, assert_table, json, wait_until,
};

fn realtime() -> ServerBuilder {
    Server::builder().fixture("realtime").with_internal()
}

/// A WebSocket on `socket.php` that has had its greeting.
#[track_caller]
fn connect(server: &Server, query: &str) -> WebSocket {
    let mut socket = WebSocket::open(server, &format!("/socket.php?{query}"));
    assert_eq!(socket.text(), "open");
    socket
}

/// What `code` returns in one of the socket's events.
#[track_caller]
fn in_event(socket: &mut WebSocket, code: &str) -> Value {
    socket.send(&format!("<?{code}")).text().parse().unwrap()
}

#[track_caller]
fn id_of(socket: &mut WebSocket) -> String {
    let id = in_event(socket, "return $event->connection;");
    id.as_str().unwrap().into()
}

/// What `code` returns in an ordinary request, or the text of its exception.
#[track_caller]
fn in_request(server: &Server, code: &str) -> Value {
    let response = server.request("/run.php").body(code).send();
    response.assert_status(200).json()
}

#[track_caller]
fn run(server: &Server, code: &str) {
    assert_eq!(in_request(server, code), Value::Null);
}

/// Checks that the socket is open, and that no message waits for it.
#[track_caller]
fn assert_quiet(socket: &mut WebSocket) {
    assert_eq!(socket.send("quiet").text(), "quiet");
}

fn dropped(reason: &str) -> String {
    format!("oxphp_realtime_dropped_total{{reason=\"{reason}\"}}")
}

//! The common fixture of the black-box tests and the benchmarks.
//!
//! ```ignore
//! Server::builder()
//!     .file("hello.php", "<?php echo 'hi';")
//!     .in_every_mode(|server| assert_eq!(server.get("/hello.php").text(), "hi"));
//! ```
//!
//! Everything here panics on failure, a missing program included, so no test can skip silently.

mod app;
mod certificate;
mod client;
mod command;
mod load;
mod peers;
mod process;
pub mod profiler;
mod repeats;
mod server;
mod site;
mod table;
mod wait;
mod wordpress;

pub use certificate::Certificate;
pub use client::{
    Connection, CookieJar, Endpoint, Frame, FrameConnection, PendingResponse, Protocol, Request,
    Response, nghttp, s_client,
};
pub use client::{QuicConnection, QuicStream, within_patience};
pub use client::{Received, UPGRADE_HEADERS, WebSocket, client_frame, client_header};
pub use command::{program, run};
pub use load::Load;
pub use nix::sys::signal::Signal;
pub use peers::{Collector, Mishap, Otlp, Span, Trace};
pub use peers::{
    Dns, Hold, MariaDb, Memcached, Peer, PeerOptions, Postgres, Prometheus, Redis, Relay, SlowHttp,
    free_addr,
};
pub use peers::{Front, Pebble};
pub use process::{Daemon, Process, allow_many_connections};
pub use repeats::repeats;
pub use serde_json::{Value, json};
pub use server::{Log, LogLine, Mode, Routing, Server, ServerBuilder};
pub use site::{Site, SiteBuilder, is_root};
pub use table::{assert_all, assert_table};
pub use wait::{wait_for, wait_until};
pub use wordpress::WordPress;

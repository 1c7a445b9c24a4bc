//! Loads a server over HTTP/3, which Debian's h2load is built without. It prints what `wrk.lua` does.
//!
//!     h3load THREADS CONNECTIONS SECONDS ADDRESS PATH
//!
//! Each connection has a socket of its own, and one request at a time.

use std::error::Error;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use quic_client::{CONTROL_PREFACE, HEADERS, frame, request, status, take_frame};
use quinn::Connection;

type Failure = Box<dyn Error + Send + Sync>;

const NO_ERROR: u32 = 0x100;
const PATIENCE: Duration = Duration::from_secs(30);

fn main() -> Result<(), Failure> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [threads, connections, seconds, address, path] = &arguments[..] else {
        return Err("usage: h3load THREADS CONNECTIONS SECONDS ADDRESS PATH".into());
    };
    let mut runtime = match threads.parse()? {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime
        .worker_threads(threads.parse()?)
        .enable_all()
        .build()?;
    let head = frame(HEADERS, &request("GET", address, path, &[]));
    let duration = Duration::from_secs(seconds.parse()?);
    runtime.block_on(load(
        address.parse()?,
        connections.parse()?,
        duration,
        head.leak(),
    ))
}

async fn load(
    address: SocketAddr,
    connections: usize,
    duration: Duration,
    head: &'static [u8],
) -> Result<(), Failure> {
    let mut open = Vec::new();
    for _ in 0..connections {
        let connecting = quic_client::endpoint(address).connect_with(
            quic_client::config(),
            address,
            "localhost",
        );
        let connection = connecting?.await?;
        let mut control = connection.open_uni().await?;
        control.write_all(&CONTROL_PREFACE).await?;
        open.push((connection, control));
    }
    let start = Instant::now();
    let clients: Vec<_> = (open.iter())
        .map(|(connection, _)| tokio::spawn(repeat(connection.clone(), head, start + duration)))
        .collect();
    let (mut latencies, mut failures) = (Vec::new(), 0);
    for client in clients {
        match tokio::time::timeout(duration + PATIENCE, client).await?? {
            Ok(micros) => latencies.extend(micros),
            Err(error) => {
                eprintln!("{error}");
                failures += 1;
            }
        }
    }
    let (micros, requests) = (start.elapsed().as_micros(), latencies.len());
    open.iter()
        .for_each(|(connection, _)| connection.close(NO_ERROR.into(), b""));
    // Lets the connections' tasks send that.
    tokio::time::sleep(Duration::from_millis(10)).await;
    latencies.sort_unstable();
    let [p50, p99] = [50, 99].map(|share| latencies.get(requests * share / 100).unwrap_or(&0));
    println!(
        r#"{{"requests":{requests},"failures":{failures},"micros":{micros},"p50":{p50},"p99":{p99}}}"#
    );
    Ok(())
}

/// Returns each request's time in microseconds.
async fn repeat(connection: Connection, head: &[u8], end: Instant) -> Result<Vec<u32>, Failure> {
    let (mut latencies, mut began) = (Vec::new(), Instant::now());
    while began < end {
        let (mut sending, mut receiving) = connection.open_bi().await?;
        sending.write_all(head).await?;
        sending.finish()?;
        let response = receiving.read_to_end(usize::MAX).await?;
        match take_frame(&mut &response[..]) {
            Some((HEADERS, section)) if status(section) == Some(200) => {}
            _ => return Err("the status is not 200".into()),
        }
        let previous = std::mem::replace(&mut began, Instant::now());
        latencies.push((began - previous).as_micros() as u32);
    }
    Ok(latencies)
}

//! An HTTP service that answers when the test lets it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::hold::{Acceptor, Hold};
use crate::Certificate;

/// Answers each request with its own path, such as `/abc`, and keeps connections alive.
///
/// A request's body is read, and its answer sent, only past `hold`. `/delay/50` also takes 50 ms.
/// To slow down a TLS handshake, put a [`Relay`](super::Relay) in front.
pub struct SlowHttp {
    acceptor: Acceptor,
    pub hold: Hold,
}

impl SlowHttp {
    pub fn start() -> Self {
        Self::over(|client| client)
    }

    pub fn start_tls(certificate: &Certificate) -> Self {
        let chain = vec![CertificateDer::from_pem_file(&certificate.chain).unwrap()];
        let key = PrivateKeyDer::from_pem_file(&certificate.key).unwrap();
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
        let config = Arc::new(config.unwrap());
        Self::over(move |client| {
            StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client)
        })
    }

    pub fn addr(&self) -> SocketAddr {
        self.acceptor.addr
    }

    fn over<Stream: Read + Write>(
        wrap: impl Fn(std::net::TcpStream) -> Stream + Clone + Send + 'static,
    ) -> Self {
        let hold = Hold::default();
        let answers = hold.clone();
        let acceptor = Acceptor::start(move |client| {
            let mut stream = BufReader::new(wrap(client));
            while let Ok(true) = answer(&mut stream, &answers) {}
        });
        Self { acceptor, hold }
    }
}

/// Returns whether the connection stays open.
fn answer(stream: &mut BufReader<impl Read + Write>, hold: &Hold) -> io::Result<bool> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Ok(false);
        }
    }
    let path = head.split(' ').nth(1).unwrap_or_default();
    let fields = head.to_ascii_lowercase();
    let field = |name| fields.lines().find_map(|line| line.strip_prefix(name));
    hold.pass();
    let length = field("content-length: ").map_or(0, |length| length.parse().unwrap());
    io::copy(&mut stream.take(length), &mut io::sink())?;
    if let Some(millis) = path.strip_prefix("/delay/") {
        std::thread::sleep(Duration::from_millis(millis.parse().unwrap()));
    }
    let length = path.len();
    let answer = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{path}");
    stream.get_mut().write_all(answer.as_bytes())?;
    stream.get_mut().flush()?;
    Ok(field("connection: ") != Some("close"))
}

//! The least that an HTTP/3 client needs, for the tests' misbehaving clients and for `h3load`.
//!
//! It shares no code with the server's HTTP/3, and is apart from `test-support` so that the load
//! generator is quick to build with optimisation.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use quinn::crypto::rustls::QuicClientConfig;
use quinn::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use quinn::rustls::crypto::aws_lc_rs;
use quinn::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use quinn::rustls::{self, DigitallySignedStruct, Error, SignatureScheme};
use quinn::{ClientConfig, Endpoint, TokioRuntime, TransportConfig};
use socket2::SockRef;

pub const DATA: u64 = 0;
pub const HEADERS: u64 = 1;
pub const SETTINGS: u64 = 4;
pub const GOAWAY: u64 = 7;

/// The start of a control stream, with empty settings.
pub const CONTROL_PREFACE: [u8; 3] = [0, SETTINGS as u8, 0];

/// It trusts any certificate, and would send early data if a server allowed that.
pub fn config() -> ClientConfig {
    let mut tls = rustls::ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Credulous))
        .with_no_client_auth();
    (tls.alpn_protocols, tls.enable_early_data) = (vec![b"h3".into()], true);
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
    // Only the server's timeouts end a connection.
    let mut transport = TransportConfig::default();
    transport.max_idle_timeout(None);
    config.transport_config(transport.into());
    config
}

/// A new socket on the loopback address of the server's family.
pub fn endpoint(server: SocketAddr) -> Endpoint {
    let socket = UdpSocket::bind(if server.is_ipv4() {
        "127.0.0.1:0"
    } else {
        "[::1]:0"
    })
    .unwrap();
    // As a browser does. The default holds only three of the server's bursts.
    SockRef::from(&socket)
        .set_recv_buffer_size(1 << 20)
        .unwrap();
    Endpoint::new(Default::default(), None, socket, Arc::new(TokioRuntime)).unwrap()
}

/// What comes before a payload of this length.
pub fn frame_start(kind: u64, len: u64) -> Vec<u8> {
    let integer = |value: u64| match value {
        ..64 => vec![value as u8],
        _ => (value | 3 << 62).to_be_bytes().into(),
    };
    [integer(kind), integer(len)].concat()
}

pub fn frame(kind: u64, payload: &[u8]) -> Vec<u8> {
    [&frame_start(kind, payload.len() as u64), payload].concat()
}

pub fn take_integer(input: &mut &[u8]) -> Option<u64> {
    let bytes = input.split_off(..1 << (input.first()? >> 6))?;
    let first = u64::from(bytes[0] & 63);
    Some((bytes[1..].iter()).fold(first, |value, byte| value << 8 | u64::from(*byte)))
}

/// `None`, and nothing taken, if `input` ends inside the frame.
pub fn take_frame<'a>(input: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let mut rest = *input;
    let (kind, len) = (take_integer(&mut rest)?, take_integer(&mut rest)?);
    let payload = rest.split_off(..len as usize)?;
    *input = rest;
    Some((kind, payload))
}

/// A field section of literals that are not Huffman-coded.
pub fn section(fields: &[(&str, &str)]) -> Vec<u8> {
    let mut section = vec![0, 0];
    for (name, value) in fields {
        for (kind, full, text) in [(0x20, 7, name), (0, 127, value)] {
            section.push(kind | text.len().min(full) as u8);
            let mut rest = text.len().checked_sub(full);
            while let Some(len) = rest {
                rest = (len >= 128).then_some(len >> 7);
                section.push(len as u8 & 127 | u8::from(rest.is_some()) << 7);
            }
            section.extend(text.as_bytes());
        }
    }
    section
}

/// The field section of a request.
pub fn request(method: &str, host: &str, path: &str, headers: &[(&str, &str)]) -> Vec<u8> {
    let start = [
        (":method", method),
        (":scheme", "https"),
        (":authority", host),
        (":path", path),
    ];
    section(&[&start, headers].concat())
}

/// Of a response's field section. It knows the few forms that the tests meet.
pub fn status(section: &[u8]) -> Option<u16> {
    match section.get(2..)? {
        [index @ 0xd8..=0xdc, ..] => Some([103, 200, 304, 404, 503][usize::from(index - 0xd8)]),
        [0xff, index @ 0..=8, ..] => {
            Some([100, 204, 206, 302, 400, 403, 421, 425, 500][usize::from(*index)])
        }
        [0x5f, 9, 3, digits @ ..] => str::from_utf8(digits.get(..3)?).ok()?.parse().ok(),
        _ => None,
    }
}

#[derive(Debug)]
struct Credulous;

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unreachable!("QUIC has only TLS 1.3")
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        (aws_lc_rs::default_provider().signature_verification_algorithms).supported_schemes()
    }
}

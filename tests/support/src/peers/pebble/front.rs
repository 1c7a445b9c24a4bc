//! A relay in front of Pebble. It records orders, plays an authority in trouble, and gives the
//! renewal information (ARI) that Debian 12's Pebble lacks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::{Value, json};

#[derive(Default)]
struct Script {
    is_down: bool,
    /// The status and `Retry-After` with which orders are turned away.
    busy: Option<(u16, u64)>,
    has_lost_accounts: bool,
    has_lost_certificates: bool,
    window: Option<[String; 2]>,
    connections: usize,
    requests: Vec<(String, Value)>,
}

#[derive(Clone)]
pub struct Front {
    addr: SocketAddr,
    script: Arc<Mutex<Script>>,
}

/// An HTTP message. Its headers lack those that say where it ends.
struct Message {
    first_line: String,
    headers: String,
    body: Vec<u8>,
}

impl Front {
    pub(super) fn start(
        pebble: SocketAddr,
        identity: &rcgen::CertifiedKey<rcgen::KeyPair>,
    ) -> Self {
        let (certificate, key) = (identity.cert.der(), identity.signing_key.serialize_der());
        let server = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.clone()], PrivateKeyDer::Pkcs8(key.into()));
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).unwrap();
        let client = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let (server, client) = (Arc::new(server.unwrap()), Arc::new(client));

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Self {
            addr: listener.local_addr().unwrap(),
            script: Arc::default(),
        };
        let relay = front.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let tls = ServerConnection::new(server.clone()).unwrap();
                // A server that is stopped or killed leaves in the middle.
                let _ = relay.serve(StreamOwned::new(tls, stream), |request| {
                    let tls = ClientConnection::new(client.clone(), pebble.ip().into()).unwrap();
                    let mut stream = StreamOwned::new(tls, TcpStream::connect(pebble)?);
                    request.write(&mut stream)?;
                    Message::read(stream)
                });
            }
        });
        front
    }

    pub fn directory(&self) -> String {
        format!("https://{}/dir", self.addr)
    }

    /// While it is down, connections are closed at once.
    pub fn set_down(&self, is_down: bool) {
        self.script.lock().unwrap().is_down = is_down;
    }

    /// Answers each order with this status and `Retry-After`.
    pub fn turn_orders_away(&self, status: u16, seconds: u64) {
        self.script.lock().unwrap().busy = Some((status, seconds));
    }

    /// Knows no account until one is registered.
    pub fn lose_accounts(&self) {
        self.script.lock().unwrap().has_lost_accounts = true;
    }

    /// Answers 500 to each order that names a predecessor.
    pub fn lose_certificates(&self) {
        self.script.lock().unwrap().has_lost_certificates = true;
    }

    /// Offers ARI from now on, with this window for every certificate. The times are RFC 3339.
    pub fn advise_renewal(&self, start: &str, end: &str) {
        self.script.lock().unwrap().window = Some([start.into(), end.into()]);
    }

    pub fn connections(&self) -> usize {
        self.script.lock().unwrap().connections
    }

    /// The payload of each order so far.
    pub fn orders(&self) -> Vec<Value> {
        self.payloads("/order-plz")
    }

    pub fn registrations(&self) -> Vec<Value> {
        self.payloads("/sign-me-up")
    }

    pub fn account_updates(&self) -> Vec<Value> {
        self.payloads("/my-account/")
    }

    fn payloads(&self, prefix: &str) -> Vec<Value> {
        let script = self.script.lock().unwrap();
        let matching = (script.requests.iter()).filter(|(path, _)| path.starts_with(prefix));
        matching.map(|(_, payload)| payload.clone()).collect()
    }

    fn serve(
        &self,
        mut stream: impl Read + Write,
        forward: impl FnOnce(&Message) -> io::Result<Message>,
    ) -> io::Result<()> {
        let mut script = self.script.lock().unwrap();
        script.connections += 1;
        if script.is_down {
            return Ok(());
        }
        let mut request = Message::read(&mut stream)?;
        let path = request.first_line.split(' ').nth(1).unwrap().to_owned();
        let payload = (request.json()["payload"].as_str())
            .and_then(|it| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(it).ok()?).ok())
            .unwrap_or(Value::Null);
        script.requests.push((path.clone(), payload.clone()));
        if let Some(answer) = script.own_answer(&path, &payload) {
            return answer.write(&mut stream);
        }
        // An answer in HTTP/1.0 is not chunked.
        request.first_line = request.first_line.replace("HTTP/1.1", "HTTP/1.0");
        let mut answer = forward(&request)?;
        let advice = (script.window.as_ref()).map(|_| format!("https://{}/advice", self.addr));
        match path.as_str() {
            "/dir" => answer.set("renewalInfo", json!(advice)),
            "/order-plz" => answer.set("replaces", payload["replaces"].clone()),
            _ => {}
        }
        answer.write(&mut stream)
    }
}

impl Script {
    fn own_answer(&mut self, path: &str, payload: &Value) -> Option<Message> {
        let problem = |kind, detail| json!({"type": format!("urn:ietf:params:acme:error:{kind}"), "detail": detail});
        self.has_lost_accounts &= path != "/sign-me-up";
        let (status, seconds, body) = match (path, self.busy, &self.window) {
            ("/order-plz", Some((status, seconds)), _) => {
                (status, seconds, problem("rateLimited", "too many orders"))
            }
            ("/order-plz", ..) if self.has_lost_accounts => {
                (400, 0, problem("accountDoesNotExist", "no such account"))
            }
            ("/order-plz", ..) if self.has_lost_certificates && payload["replaces"].is_string() => {
                (500, 0, problem("serverInternal", "no such certificate"))
            }
            (_, _, Some([start, end])) if path.starts_with("/advice/") => (
                200,
                21_600,
                json!({"suggestedWindow": {"start": start, "end": end}}),
            ),
            _ => return None,
        };
        Some(Message {
            first_line: format!("HTTP/1.0 {status} Scripted"),
            headers: format!("Retry-After: {seconds}\r\n"),
            body: body.to_string().into(),
        })
    }
}

impl Message {
    fn read(stream: impl Read) -> io::Result<Self> {
        let mut stream = BufReader::new(stream);
        let mut lines = (&mut stream).lines();
        let mut next_line = || lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let first_line = next_line()?;
        let is_answer = first_line.starts_with("HTTP/");
        let (mut headers, mut length) = (String::new(), if is_answer { u64::MAX } else { 0 });
        while let Some((name, value)) = next_line()?.split_once(": ") {
            match name.eq_ignore_ascii_case("content-length") {
                true => length = value.parse().unwrap(),
                false => headers += &format!("{name}: {value}\r\n"),
            }
        }
        let mut body = Vec::new();
        stream.take(length).read_to_end(&mut body)?;
        Ok(Self {
            first_line,
            headers,
            body,
        })
    }

    fn write(&self, stream: &mut impl Write) -> io::Result<()> {
        let (first_line, headers, length) = (&self.first_line, &self.headers, self.body.len());
        let head = format!("{first_line}\r\n{headers}Content-Length: {length}\r\n\r\n");
        stream.write_all(&[head.as_bytes(), &self.body].concat())?;
        stream.flush()
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn set(&mut self, key: &str, value: Value) {
        let mut body = self.json();
        body[key] = value;
        self.body = body.to_string().into();
    }
}

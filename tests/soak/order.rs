//! A request drawn at random, with the answer that it must get.

use std::collections::HashMap;
use std::fmt;

use fastrand::Rng;
use hyper::body::Bytes;

use crate::changing::Dependence;
use crate::errand::{Errand, Kind};
use crate::pattern::Token;
use crate::stage::Mode;
use crate::tenant::{FILES, Tenant, file_token};
use crate::versions::Subject;

/// A client's session, whose id is the same at every site, and the text that each has last stored.
pub struct Session {
    id: Token,
    texts: HashMap<usize, Vec<u8>>,
}

impl Session {
    pub fn new(rng: &mut Rng) -> Self {
        let (id, texts) = (Token(rng.u64(..)), HashMap::new());
        Self { id, texts }
    }
}

type Headers = Vec<(String, String)>;

pub struct Order<'a> {
    pub tenant: &'a Tenant,
    pub token: Token,
    pub kind: Kind,
    pub is_traced: bool,
    pub is_sampled: bool,
    pub target: String,
    pub headers: Headers,
    pub body: Bytes,
    pub expected: Expected,
    /// If not, no kill can excuse its loss.
    pub runs_script: bool,
    pub dependence: Option<Dependence>,
    /// The version of a page that is in force once this has been answered.
    pub purges: Option<(Subject, u64)>,
}

pub struct Expected {
    pub status: u16,
    pub headers: Headers,
    pub body: Bytes,
}

/// Every order of magnitude is as likely as any other. Buffers and windows end at powers of two,
/// so some sizes lie right beside one.
pub fn draw_size(rng: &mut Rng, largest: usize) -> usize {
    let size = (largest as f64).powf(rng.f64()) as usize;
    match rng.u8(..4) {
        0 => ((1 << size.ilog2()) + rng.usize(..3) - 1).clamp(1, largest),
        _ => size,
    }
}

impl<'a> Order<'a> {
    pub fn draw(
        rng: &mut Rng,
        errand: Errand<'a>,
        mode: Mode,
        limit: usize,
        session: &mut Session,
    ) -> Self {
        let (tenant, kind) = (errand.tenant, errand.kind);
        let is_traced = mode != Mode::Defaults;
        let (token, is_sampled) = (Token(rng.u64(1..)), is_traced && rng.u8(..8) == 0);
        let mut order = Self {
            tenant,
            token,
            kind,
            is_traced,
            is_sampled,
            target: String::new(),
            headers: Vec::new(),
            body: Bytes::new(),
            expected: Expected {
                status: 200,
                headers: Vec::new(),
                body: Bytes::new(),
            },
            runs_script: kind != Kind::File,
            dependence: None,
            purges: None,
        };
        let flags = u8::from(is_sampled);
        order.send("traceparent", format!("00-{token}{token}-{token}-0{flags}"));
        if let Some(coding) = ["br", "gzip", "zstd"].get(rng.usize(..8)) {
            order.send("accept-encoding", coding);
        }
        let size = draw_size(rng, errand.largest_size.min(limit));
        match kind {
            Kind::File => order.ask_for_file(rng, size),
            Kind::Rules | Kind::Cached | Kind::Purge | Kind::Preset => {
                order.ask_for_changing(rng, errand, size, session)
            }
            _ => order.ask_application(rng, size, session),
        }
        order
    }

    pub fn send(&mut self, name: &str, value: impl ToString) {
        self.headers.push((name.into(), value.to_string()));
    }

    pub fn expect(&mut self, name: &str, value: impl ToString) {
        self.expected.headers.push((name.into(), value.to_string()));
    }

    fn ask_for_file(&mut self, rng: &mut Rng, range_size: usize) {
        let (name, size) = rng.choice(FILES).unwrap();
        let token = file_token(self.tenant.number, name);
        let mut range = 0..size;
        // Text would be compressed, and then sent whole. The longest file is seldom wanted whole.
        if (name.ends_with(".png") && rng.bool()) || (name.ends_with(".zip") && rng.u8(..8) > 0) {
            range.start = draw_size(rng, size) - 1;
            range.end = size.min(range.start + range_size);
            let span = format!("{}-{}", range.start, range.end - 1);
            self.send("range", format!("bytes={span}"));
            self.expect("content-range", format!("bytes {span}/{size}"));
            self.expected.status = 206;
        }
        self.target = format!("/{name}");
        self.expected.body = Bytes::from(token.text(range.end)).slice(range);
    }

    pub fn ask_application(&mut self, rng: &mut Rng, size: usize, session: &mut Session) {
        let (token, kind) = (self.token, format!("{:?}", self.kind).to_lowercase());
        let most_pieces = if self.kind == Kind::Upload { 15 } else { 60 };
        let piece = size.div_ceil(draw_size(rng, most_pieces));
        let pause = draw_size(rng, 30_000);
        let media_type = match (self.kind, rng.bool()) {
            (Kind::Stream, true) => "text/event-stream",
            (_, true) => "application/octet-stream",
            (_, false) => "text/plain",
        };
        self.target = format!(
            "/?kind={kind}&token={token}&size={size}&piece={piece}&pause={pause}&type={media_type}"
        );
        self.expect("x-token", token);
        self.expect("x-site", self.tenant.number);

        let mut text = token.text(size);
        match self.kind {
            Kind::Echo => {
                self.send("content-type", "application/octet-stream");
                self.body = text.clone().into();
            }
            Kind::Upload => {
                self.send("content-type", "multipart/form-data; boundary=next");
                self.body = multipart(token, text.chunks(piece)).into();
                text.extend(token.to_string().bytes());
            }
            Kind::Headers => {
                for (index, part) in text.chunks(piece).enumerate() {
                    let (name, value) = (format!("x-part-{index}"), str::from_utf8(part).unwrap());
                    self.send(&name, value);
                    self.expect(&name, value);
                }
                self.send("cookie", format!("token={token}"));
                text = token.to_string().into();
            }
            Kind::Session | Kind::Preset => {
                // Laravel's ids have 40 characters.
                let id = session.id;
                self.send(
                    "cookie",
                    format!("PHPSESSID={id}; guestbook={id}{id}00000000"),
                );
                let former = session.texts.insert(self.tenant.number, text.clone());
                text = [former.unwrap_or_default(), text].concat();
            }
            _ => {}
        }
        self.expected.body = text.into();
    }
}

fn multipart<'a>(token: Token, files: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    const PART: &str = "--next\r\nContent-Disposition: form-data; name=";
    let file_head = format!("{PART}\"files[]\"; filename=\"{token}\"\r\n\r\n");
    let end = format!("{PART}\"token\"\r\n\r\n{token}\r\n--next--\r\n");
    let parts = files.flat_map(|file| [file_head.as_bytes(), file, b"\r\n"]);
    Vec::from_iter(parts.chain([end.as_bytes()])).concat()
}

impl fmt::Display for Order<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} as {}", self.tenant.host, self.target, self.token)
    }
}

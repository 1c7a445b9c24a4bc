//! A request drawn at random, with the answer that it must get.

use std::fmt;

use fastrand::Rng;
use hyper::body::Bytes;

use crate::pattern::Token;
use crate::stage::Mode;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// On both sides of the limits of the file cache and of compression.
pub const FILES: [(&str, Token, usize); 5] = [
    ("small.css", Token(1), 200),
    ("cached.js", Token(2), 9 * KIB),
    ("cached.png", Token(3), 900 * KIB),
    ("streamed.txt", Token(4), MIB + 1),
    ("long.zip", Token(5), 20 * MIB),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Page,
    Download,
    Stream,
    Echo,
    Upload,
    Headers,
    Session,
    Shared,
    Task,
    Coroutines,
    File,
}

/// Each kind, how often it is drawn, and its largest size.
const KINDS: [(Kind, usize, usize); 11] = [
    (Kind::Page, 6, 500 * KIB),
    (Kind::Download, 1, 20 * MIB),
    (Kind::Stream, 2, 5 * MIB),
    (Kind::Echo, 1, 20 * MIB),
    (Kind::Upload, 1, 20 * MIB),
    (Kind::Headers, 2, 50 * KIB),
    (Kind::Session, 2, 200 * KIB),
    (Kind::Shared, 2, 500 * KIB),
    (Kind::Task, 2, 5 * MIB),
    (Kind::Coroutines, 1, 100 * KIB),
    (Kind::File, 2, 20 * MIB),
];

pub fn kinds(mode: Mode) -> impl Iterator<Item = &'static (Kind, usize, usize)> {
    (KINDS.iter()).filter(move |row| row.0 != Kind::Task || mode != Mode::Defaults)
}

/// A client's session, and the text that it has last stored there.
pub struct Session {
    id: Token,
    text: Vec<u8>,
}

impl Session {
    pub fn new(rng: &mut Rng) -> Self {
        let (id, text) = (Token(rng.u64(..)), Vec::new());
        Self { id, text }
    }
}

type Headers = Vec<(String, String)>;

pub struct Order {
    pub token: Token,
    pub kind: Kind,
    pub is_traced: bool,
    pub is_sampled: bool,
    pub target: String,
    pub headers: Headers,
    pub body: Bytes,
    pub expected: Expected,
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

impl Order {
    pub fn draw(rng: &mut Rng, mode: Mode, limit: usize, session: &mut Session) -> Self {
        let lots = kinds(mode).flat_map(|row| std::iter::repeat_n(row, row.1));
        let &(kind, _, largest) = rng.choice(Vec::from_iter(lots)).unwrap();
        let is_traced = mode != Mode::Defaults;
        let (token, is_sampled) = (Token(rng.u64(1..)), is_traced && rng.u8(..8) == 0);
        let mut order = Self {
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
        };
        let flags = u8::from(is_sampled);
        order.send("traceparent", format!("00-{token}{token}-{token}-0{flags}"));
        if let Some(coding) = ["br", "gzip", "zstd"].get(rng.usize(..8)) {
            order.send("accept-encoding", coding);
        }
        let size = draw_size(rng, largest.min(limit));
        match kind {
            Kind::File => order.ask_for_file(rng, size),
            _ => order.ask_application(rng, size, session),
        }
        order
    }

    fn send(&mut self, name: &str, value: impl ToString) {
        self.headers.push((name.into(), value.to_string()));
    }

    fn expect(&mut self, name: &str, value: impl ToString) {
        self.expected.headers.push((name.into(), value.to_string()));
    }

    fn ask_for_file(&mut self, rng: &mut Rng, range_size: usize) {
        let (name, token, size) = rng.choice(FILES).unwrap();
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

    fn ask_application(&mut self, rng: &mut Rng, size: usize, session: &mut Session) {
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
            Kind::Session => {
                self.send("cookie", format!("PHPSESSID={}", session.id));
                let former = std::mem::replace(&mut session.text, text.clone());
                text = [former, text].concat();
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

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.target)
    }
}

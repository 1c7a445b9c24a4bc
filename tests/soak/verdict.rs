//! Comparing what a client received with what it ordered.

use std::io::Read;

use hyper::http::response::Parts;

use crate::exchange::{Ending, Received};
use crate::journal::Role;
use crate::order::Order;

pub enum Verdict {
    Right,
    /// Right as far as the client stayed.
    Left,
    /// Right as far as it came. Only a kill excuses that.
    Lost(Role, String),
    Wrong(String),
}

pub fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    let value = head.headers.get(name);
    value.map_or("", |value| value.to_str().unwrap_or("not text"))
}

pub fn judge(order: &mut Order, received: &Received) -> Verdict {
    let by_ending = match &received.ending {
        Ending::Complete => Verdict::Right,
        Ending::Left => Verdict::Left,
        Ending::Cut(error) if !order.runs_script => Verdict::Wrong(error.clone()),
        Ending::Cut(error) => Verdict::Lost(Role::Request, error.clone()),
    };
    let Some(head) = &received.head else {
        return by_ending;
    };
    let (body, is_decoded) = decode(header(head, "content-encoding"), &received.body);
    let is_whole = matches!(received.ending, Ending::Complete);
    let status = head.status.as_u16();
    if status < 500
        && let Err(difference) = order.accept_version(header(head, "x-version"))
    {
        return Verdict::Wrong(format!("status {status}, {difference}"));
    }
    if status != order.expected.status {
        let text = format!("status {status}, {}", excerpt(&body, 0));
        let is_the_servers = header(head, "x-token").is_empty();
        return match status {
            500 if is_the_servers && order.runs_script => Verdict::Lost(Role::Request, text),
            502 if !is_whole || text.contains("its process died") => {
                Verdict::Lost(Role::Task, text)
            }
            _ => Verdict::Wrong(text),
        };
    }
    if let Err(difference) = compare_headers(order, head) {
        return Verdict::Wrong(difference);
    }
    let expected = &order.expected.body[..];
    if !expected.starts_with(&body) || (is_whole && !(is_decoded && body.len() == expected.len())) {
        let at = body
            .iter()
            .zip(expected)
            .take_while(|(a, b)| a == b)
            .count();
        let [got, wanted] = [&body, expected].map(|it| (excerpt(it, at), it.len()));
        return Verdict::Wrong(format!("from byte {at}, {got:?} in place of {wanted:?}"));
    }
    by_ending
}

fn compare_headers(order: &Order, head: &Parts) -> Result<(), String> {
    let (token, trace) = (order.token, header(head, "traceparent"));
    if trace.starts_with(&format!("00-{token}{token}-")) != order.is_traced {
        return Err(format!("the trace {trace}"));
    }
    let expected = &order.expected.headers;
    let own = (head.headers.iter().map(|(name, _)| name.as_str())).filter(|name| {
        name.starts_with("x-part-") || ["x-token", "x-site", "content-range"].contains(name)
    });
    let wrong = (expected.iter()).find(|(name, value)| header(head, name) != value);
    match wrong {
        Some((name, _)) => Err(format!("{name}: {:.60}", header(head, name))),
        None if own.count() != expected.len() => Err("a header too many".into()),
        None => Ok(()),
    }
}

/// As much as can be decoded, and whether that reached a proper end.
fn decode(coding: &str, mut body: &[u8]) -> (Vec<u8>, bool) {
    let mut text = Vec::new();
    let result = match coding {
        "br" => brotli::Decompressor::new(body, 1 << 16).read_to_end(&mut text),
        "gzip" => flate2::read::GzDecoder::new(body).read_to_end(&mut text),
        "zstd" => zstd::Decoder::new(body).unwrap().read_to_end(&mut text),
        _ => body.read_to_end(&mut text),
    };
    (text, result.is_ok())
}

pub fn excerpt(text: &[u8], from: usize) -> String {
    String::from_utf8_lossy(&text[from..text.len().min(from + 80)]).into_owned()
}

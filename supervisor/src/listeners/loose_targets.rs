//! Gets an HTTP/1 target with bytes such as `"` past hyper, which refuses what nginx passes on.
//!
//! Such bytes are masked as they are read, and put back in the parsed request. Masking keeps the
//! length, so a mistake about where a request begins cannot shift where another does.

use http::{Request, Uri};
use percent_encoding::percent_encode_byte;

use crate::http::TargetAsSent;

const MASK: u8 = b'~';

fn is_refused(byte: u8) -> bool {
    matches!(byte, b'"' | b'<' | b'>' | b'`' | 0x80..)
}

#[derive(Default, Clone, Copy)]
enum LinePart {
    #[default]
    Method,
    /// At this offset in the target.
    Target(usize),
    Done,
}

/// The first line of a request, as far as it has been read.
#[derive(Default)]
pub(super) struct RequestLine {
    stage: LinePart,
    /// The target from its first masked byte on, which is at `tail_start`.
    tail: Vec<u8>,
    tail_start: usize,
}

impl RequestLine {
    pub(super) fn mask(&mut self, bytes: &mut [u8]) {
        for byte in bytes {
            self.stage = match (self.stage, *byte) {
                (LinePart::Method, b' ') => LinePart::Target(0),
                (LinePart::Method, b'A'..=b'Z' | b'-') => LinePart::Method,
                (LinePart::Target(0), b'/') => LinePart::Target(1),
                (LinePart::Target(offset @ 1..), b'!'..) => {
                    if is_refused(*byte) || !self.tail.is_empty() {
                        self.tail_start = offset - self.tail.len();
                        self.tail.push(*byte);
                        *byte = masked(*byte);
                    }
                    LinePart::Target(offset + 1)
                }
                _ => return self.stage = LinePart::Done,
            };
        }
    }

    /// Routing gets the masked bytes percent-encoded, and PHP gets them as they were sent.
    pub(super) fn restore<Body>(self, request: &mut Request<Body>) {
        if let Some((uri, sent)) = self.original(request.uri()) {
            request.uri_mut().clone_from(&uri);
            request.extensions_mut().insert(TargetAsSent { uri, sent });
        }
    }

    fn original(&self, parsed: &Uri) -> Option<(Uri, Vec<u8>)> {
        let target = parsed.path_and_query().filter(|_| !self.tail.is_empty())?;
        let (start, rest) = target.as_str().split_at_checked(self.tail_start)?;
        // hyper has cut off any fragment.
        let tail = self.tail.get(..rest.len())?;
        if !rest.bytes().eq(tail.iter().copied().map(masked)) {
            return None;
        }
        let mut encoded = start.to_owned();
        for &byte in tail {
            match is_refused(byte) {
                true => encoded += percent_encode_byte(byte),
                false => encoded.push(byte.into()),
            }
        }
        // Too long a target becomes one that validation refuses.
        let uri = encoded.parse().unwrap_or(Uri::from_static("too-long"));
        Some((uri, [start.as_bytes(), tail].concat()))
    }
}

fn masked(byte: u8) -> u8 {
    if is_refused(byte) { MASK } else { byte }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_target_comes_back_as_sent_however_it_is_split() {
        let pieces = ["/", "?", "a", "\"", "<", "`", "é", "~", "%22", "{", "&"];
        fuzz::check(3000, &pieces, |input| {
            if input
                .iter()
                .any(|byte| matches!(byte, 0..=b' ' | b'#' | 0x7f))
            {
                return false;
            }
            let (target, rest) = ([b"/", input].concat(), b" HTTP/1.1\r\nA: \"\r\n\r\n<");
            let mut head = [b"GET ", &target[..], rest].concat();
            let mut line = RequestLine::default();
            (head.chunks_mut(1 + input.len() % 7)).for_each(|chunk| line.mask(chunk));
            let seen = head.strip_suffix(rest).expect("only the target changes");
            let mut request = Request::get(&seen[4..]).body(()).expect("hyper takes it");
            line.restore(&mut request);
            let encoded = request.uri().to_string();
            let sent = request.extensions().get::<TargetAsSent>();
            assert_eq!(sent.map_or(encoded.as_bytes(), |it| &it.sent), target);
            let decoded = |text| Vec::from_iter(percent_encoding::percent_decode(text));
            assert_eq!(decoded(encoded.as_bytes()), decoded(&target));
            true
        });
    }
}

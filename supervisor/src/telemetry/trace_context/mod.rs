//! The `traceparent` and `tracestate` headers. The SDK's propagator takes ids of any length.

mod sampler;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::trace::{SpanId, TraceId, TraceState};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use shm_proto::spans::{SPAN_ID_VARIABLE, TRACE_ID_VARIABLE};

use crate::http::unindexed;
pub use sampler::Sampler;

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

const MAX_STATE_MEMBERS: usize = 32;

/// Twice what the standard asks everyone to pass on. Each span of the request gets a copy.
const MAX_STATE_BYTES: usize = 1024;

/// A request's place in its trace.
pub struct TraceContext {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    /// `None` for a new trace.
    pub parent: Option<SpanId>,
    pub sampled: bool,
    pub state: Option<TraceState>,
    /// The ids as text: `traceparent` for the response, then `-` and the parent's id.
    text: String,
}

impl TraceContext {
    pub fn of(headers: &HeaderMap, sampler: &Sampler) -> Self {
        let mut lines = headers.get_all(TRACEPARENT).iter();
        let only_line = lines.next().filter(|_| lines.next().is_none());
        let caller = only_line.and_then(|line| parse_parent(line.to_str().ok()?));
        let ids = RandomIdGenerator::default();
        let trace_id = caller.map_or_else(|| ids.new_trace_id(), |caller| caller.0);
        let (span_id, parent) = (ids.new_span_id(), caller.map(|caller| caller.1));
        let sampled = sampler.decide(trace_id, caller.map(|caller| caller.2));
        let mut text = format!("00-{trace_id}-{span_id}-0{}-", u8::from(sampled));
        text.extend(parent.map(|parent| parent.to_string()));
        Self {
            trace_id,
            span_id,
            parent,
            sampled,
            // It describes the caller's trace, and means nothing in a new one.
            state: caller.and_then(|_| parse_state(headers)),
            text,
        }
    }

    pub fn request_id(&self) -> HeaderValue {
        header_value(&[&self.text[3..19], &self.text[36..44]].join("-"))
    }

    /// For `$_SERVER`.
    pub fn variables(&self) -> [(&'static str, &[u8]); 3] {
        let text = self.text.as_bytes();
        [
            (TRACE_ID_VARIABLE, &text[3..35]),
            (SPAN_ID_VARIABLE, &text[36..52]),
            ("OXPHP_PARENT_SPAN_ID", &text[56..]),
        ]
    }

    pub fn add_to(&self, response: &mut HeaderMap) {
        response.insert(TRACEPARENT, unindexed(header_value(&self.text[..55])));
        if let Some(state) = &self.state {
            response.insert(TRACESTATE, header_value(&state.header()));
        }
    }
}

fn header_value(text: &str) -> HeaderValue {
    HeaderValue::from_str(text).expect("hex digits, or parts of a valid header")
}

/// The trace, the caller's span, and whether the caller samples.
fn parse_parent(line: &str) -> Option<(TraceId, SpanId, bool)> {
    let mut fields = line.trim_ascii().split('-');
    let mut hex = |digits| {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let field = (fields.next()).filter(|it| it.len() == digits && it.bytes().all(is_digit))?;
        u128::from_str_radix(field, 16).ok()
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    // A later version may add fields.
    let is_known = version != 0xff && (version != 0 || fields.next().is_none());
    (is_known && trace != 0 && span != 0)
        .then(|| (trace.into(), (span as u64).into(), flags & 1 != 0))
}

/// `None` if there is none, or it is malformed or too long.
fn parse_state(headers: &HeaderMap) -> Option<TraceState> {
    let mut members = Vec::new();
    for line in headers.get_all(TRACESTATE) {
        for member in crate::config::parse::items(line.to_str().ok()?) {
            // The library checks the other rules.
            let is_whole = |(key, value): &(&str, &str)| {
                !key.is_empty() && !value.is_empty() && !value.contains('\t')
            };
            members.push(member.split_once('=').filter(is_whole)?);
        }
    }
    let members = Some(members).filter(|all| (1..=MAX_STATE_MEMBERS).contains(&all.len()))?;
    (TraceState::from_key_value(members).ok())
        .filter(|state| state.header().len() <= MAX_STATE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_trace_headers_are_dropped_or_passed_on_as_valid_ones() {
        const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
        let pieces = [
            PARENT,
            "ff",
            "-",
            "0000000000000000",
            "a=1",
            "b@c=2",
            ",",
            " ",
            "\t",
            "=",
        ];
        fuzz::check(3000, &pieces, |input| {
            let Ok(line) = HeaderValue::from_bytes(input) else {
                return false;
            };
            let parent = line.to_str().ok().and_then(parse_parent);
            if let Some((trace, span, sampled)) = parent {
                let (version, rest) = input.trim_ascii().split_at(2);
                let more = rest
                    .strip_prefix(format!("-{trace}-{span}-").as_bytes())
                    .unwrap();
                assert!(trace != TraceId::INVALID && span != SpanId::INVALID && version != b"ff");
                assert!(more.len() == 2 || (version != b"00" && more[2] == b'-'));
                assert_eq!(sampled, b"13579bdf".contains(&more[1]));
            }
            let state_of = |line| parse_state(&HeaderMap::from_iter([(TRACESTATE, line)]));
            let state = state_of(line).inspect(|state| {
                let header = state.header();
                assert!(header.len() <= MAX_STATE_BYTES);
                for (key, value) in header.split(',').map(|it| it.split_once('=').unwrap()) {
                    assert!(
                        !key.is_empty() && !value.is_empty() && !value.contains('\t'),
                        "{header}"
                    );
                }
                assert_eq!(state_of(header_value(&header)).as_ref(), Some(state));
            });
            parent.is_some() || state.is_some()
        });
    }
}

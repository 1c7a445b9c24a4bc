//! Stored values and keys as short text.

use shm_proto::shared::Stored;
use shm_proto::shared::encoding::{Key, MAX_DEPTH, Token};

/// A preview stops growing here, however its arrays nest.
const MOST_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(super) struct Preview {
    pub(super) string_limit: usize,
    pub(super) array_limit: usize,
}

impl Preview {
    fn text(self, bytes: &[u8]) -> String {
        // With a margin, so that a character which crosses the limit is left out whole.
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(self.string_limit + 4)]);
        match (0..=self.string_limit).rfind(|&end| text.is_char_boundary(end)) {
            Some(end) if end < text.len() => format!("{}…", &text[..end]),
            _ => text.into_owned(),
        }
    }

    /// How much of an encoded key `key` needs.
    pub(super) fn key_bytes(self) -> u64 {
        (Key::OVERHEAD + self.string_limit + 4) as u64
    }

    /// A map's key, which may have been cut short.
    pub(super) fn key(self, encoded: &[u8]) -> String {
        match Key::decode(encoded) {
            Key::Int(index) => index.to_string(),
            Key::String(text) => self.text(text),
        }
    }

    pub(super) fn value(self, value: &Stored) -> String {
        let mut out = String::new();
        match self.write(&mut &*value.bytes, value, Some(&mut out), 0) {
            Some(()) => out,
            None => "(unreadable)".into(),
        }
    }

    /// Without `out`, it only skips the value.
    fn write(
        self,
        input: &mut &[u8],
        value: &Stored,
        mut out: Option<&mut String>,
        depth: usize,
    ) -> Option<()> {
        let (count, is_list) = match Token::read(input).filter(|_| depth <= MAX_DEPTH)? {
            Token::List(count) => (count as usize, true),
            Token::Array(count) => (count as usize, false),
            scalar => {
                if let Some(out) = out {
                    *out += &self.scalar(scalar, value)?;
                }
                return Some(());
            }
        };
        let add = |out: &mut Option<&mut String>, text| out.iter_mut().for_each(|it| **it += text);
        add(&mut out, "[");
        let mut shown = out.as_deref_mut();
        for index in 0..count {
            add(&mut shown, if index > 0 { ", " } else { "" });
            if index == self.array_limit || shown.as_ref().is_some_and(|it| it.len() > MOST_BYTES) {
                add(&mut shown.take(), "…");
            }
            if !is_list {
                self.write(input, value, shown.as_deref_mut(), depth + 1)?;
                add(&mut shown, " => ");
            }
            self.write(input, value, shown.as_deref_mut(), depth + 1)?;
        }
        add(&mut out, "]");
        Some(())
    }

    fn scalar(self, token: Token, value: &Stored) -> Option<String> {
        Some(match token {
            Token::Bool(truth) => truth.to_string(),
            Token::Int(int) => int.to_string(),
            Token::Float(float) => format!("{float:?}"),
            Token::String(bytes) => format!("\"{}\"", self.text(bytes)),
            Token::Shared(position) => {
                format!("#{}", value.references.get(position as usize)?.id())
            }
            _ => "null".into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_previews_skip_exactly_what_they_leave_out() {
        let pieces: [&[u8]; 6] = [
            b"\0",
            b"\x0312345678",
            b"\x05\x03\0\0\0a\xc3\xa9",
            b"\x06\x02\0\0\0",
            b"\x07\x01\0\0\0",
            b"\x08\0\0\0\0",
        ];
        fuzz::check(3000, &pieces, |input| {
            let shown = [(0, 0), (2, 1), (1000, 1000)].map(|(string_limit, array_limit)| {
                let preview = Preview {
                    string_limit,
                    array_limit,
                };
                assert!(preview.key(input).len() <= string_limit.max(20) + "…".len());
                let (mut rest, mut out) = (input, String::new());
                preview
                    .write(&mut rest, &Stored::default(), Some(&mut out), 0)
                    .map(|()| rest.len())
            });
            assert!(shown[2].is_none() || shown == [shown[2]; 3], "{shown:?}");
            shown[2].is_some()
        });
    }
}

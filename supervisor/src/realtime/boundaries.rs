//! Follows a client's bytes just far enough to know where its messages end.
//!
//! The codec does not tell whether it holds part of a message, and can be dropped only if not.

const LONGEST_HEADER: usize = 14;

#[derive(Default)]
pub(super) struct Boundaries {
    header: [u8; LONGEST_HEADER],
    header_len: usize,
    payload_left: u64,
    /// A data frame has announced a continuation.
    is_fragmented: bool,
    unfinished: u64,
}

impl Boundaries {
    /// The bytes since the client was last between two messages.
    pub(super) fn unfinished(&self) -> u64 {
        self.unfinished
    }

    pub(super) fn advance(&mut self, mut bytes: &[u8]) {
        while let [first, ..] = *bytes {
            let count = self.payload_left.clamp(1, bytes.len() as u64);
            match self.payload_left {
                0 => self.add_to_header(first),
                _ => self.payload_left -= count,
            }
            bytes = &bytes[count as usize..];
            self.unfinished += count;
            if self.header_len == 0 && self.payload_left == 0 && !self.is_fragmented {
                self.unfinished = 0;
            }
        }
    }

    /// RFC 6455, section 5.2. A client's frames always have a mask, or the codec refuses them.
    fn add_to_header(&mut self, byte: u8) {
        self.header[self.header_len] = byte;
        self.header_len += 1;
        let [flags, short_len, ref rest @ ..] = self.header;
        let long_len = match short_len & 0x7f {
            126 => &rest[..2],
            127 => &rest[..8],
            _ => &[],
        };
        if self.header_len == 2 + long_len.len() + 4 {
            self.payload_left = match long_len {
                [] => (short_len & 0x7f).into(),
                _ => (long_len.iter()).fold(0, |len, &byte| len << 8 | u64::from(byte)),
            };
            let (is_final, is_control) = (flags & 0x80 != 0, flags & 0x08 != 0);
            self.is_fragmented = if is_control {
                self.is_fragmented
            } else {
                !is_final
            };
            self.header_len = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt};

    use super::*;

    fn frame(flags: u8, len: usize) -> Vec<u8> {
        let length = match len {
            ..126 => vec![0x80 | len as u8],
            126..65_536 => [&[0xfe], &(len as u16).to_be_bytes()[..]].concat(),
            _ => [&[0xff], &(len as u64).to_be_bytes()[..]].concat(),
        };
        [&[flags], &length[..], &[0; 4], &vec![b'a'; len]].concat()
    }

    /// The messages that the codec finds, or `None` if it refuses the input.
    fn decode(input: &[u8]) -> Option<Vec<Vec<u8>>> {
        let io = tokio::io::join(input, tokio::io::sink());
        let mut codec = tokio_websockets::ServerBuilder::new().serve(io);
        let mut messages = Vec::new();
        while let Some(message) = codec.next().now_or_never()? {
            let message = message.ok().filter(|it| !it.is_close())?;
            messages.push(message.as_payload().to_vec());
        }
        Some(messages)
    }

    #[test]
    fn fuzz_a_new_codec_can_take_over_exactly_between_messages() {
        let kinds = [(0x81, 0), (0x82, 5), (0x81, 126), (0x82, 66_000)];
        let fragments = [(0x01, 3), (0x00, 0), (0x80, 200), (0x89, 2), (0x8a, 0)];
        let pieces: Vec<_> = (kinds.into_iter().chain(fragments))
            .map(|(flags, len)| frame(flags, len))
            .chain([vec![0x81], vec![0x82, 0x83, 0, 0, 0, 0, 1]])
            .collect();
        fuzz::check(2000, &pieces, |input| {
            let [mut whole, mut split] = [(); 2].map(|()| Boundaries::default());
            whole.advance(input);
            input.chunks(3).for_each(|it| split.advance(it));
            assert_eq!(whole.unfinished(), split.unfinished());
            let Some(mut messages) = decode(input) else {
                return false;
            };
            messages.push(b"a".into());
            let goes_on = decode(&[input, &frame(0x81, 1)].concat()) == Some(messages);
            assert_eq!(whole.unfinished() == 0, goes_on);
            true
        });
    }
}

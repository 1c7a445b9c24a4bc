//! HTTP/3's frames (RFC 9114, section 7). No length that a client states decides an allocation.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::AsyncRead;
use tokio::task::coop;

use super::fault::{FRAME_ERROR, FRAME_UNEXPECTED, Fault};

pub(super) const DATA: u64 = 0;
pub(super) const HEADERS: u64 = 1;
pub(super) const SETTINGS: u64 = 4;
pub(super) const GOAWAY: u64 = 7;
pub(super) const MAX_PUSH_ID: u64 = 13;
pub(super) const CANCEL_PUSH: u64 = 3;

pub(super) const UNEXPECTED: Fault = Fault::Violation(FRAME_UNEXPECTED, "a frame is out of place");
const CUT_SHORT: Fault = Fault::Violation(FRAME_ERROR, "a stream ends inside a frame");

const SHORTEST_READ: u64 = 512;
const LONGEST_READ: u64 = 32 * 1024;

/// QUIC's integer of up to 62 bits. `None` if `input` ends inside it.
pub(super) fn take_integer(input: &mut &[u8]) -> Option<u64> {
    let len = 1 << (input.first()? >> 6);
    let value = input.try_get_uint(len).ok()?;
    Some(value & (u64::MAX >> (66 - 8 * len)))
}

pub(super) fn put_integer(output: &mut Vec<u8>, value: u64) {
    match value {
        ..0x40 => output.put_u8(value as u8),
        0x40..0x4000 => output.put_u16(value as u16 | 1 << 14),
        0x4000..0x4000_0000 => output.put_u32(value as u32 | 2 << 30),
        _ => output.put_u64(value | 3 << 62),
    }
}

/// What comes before a frame's payload.
pub(super) fn put_start(output: &mut Vec<u8>, kind: u64, len: usize) {
    put_integer(output, kind);
    put_integer(output, len as u64);
}

pub(super) fn put_frame(output: &mut Vec<u8>, kind: u64, payload: &[u8]) {
    put_start(output, kind, payload.len());
    output.extend_from_slice(payload);
}

/// Reads a stream only as far as it is asked to, so that flow control holds back the rest.
pub(super) struct FrameReader<Stream> {
    pub(super) stream: Stream,
    buffer: BytesMut,
    /// Of the current frame's payload.
    pub(super) remaining: u64,
}

impl<Stream: AsyncRead + Unpin> FrameReader<Stream> {
    pub(super) fn new(stream: Stream) -> Self {
        Self {
            stream,
            buffer: BytesMut::new(),
            remaining: 0,
        }
    }

    /// False at the end of the stream.
    fn poll_fill(&mut self, cx: &mut Context) -> Poll<Result<bool, Fault>> {
        // quinn never yields by itself, so a stream of empty frames could keep the thread.
        let turn = ready!(coop::poll_proceed(cx));
        let wanted = self.remaining.clamp(SHORTEST_READ, LONGEST_READ) as usize;
        if self.buffer.capacity() - self.buffer.len() < wanted / 4 {
            self.buffer.reserve(wanted);
        }
        let read = tokio_util::io::poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.buffer);
        let len = ready!(read).map_err(|_| Fault::Gone)?;
        turn.made_progress();
        Poll::Ready(Ok(len > 0))
    }

    /// Skips the rest of the current frame and those of unknown kinds, and returns the next one's
    /// kind. `None` at the end of the stream.
    pub(super) fn poll_next(&mut self, cx: &mut Context) -> Poll<Result<Option<u64>, Fault>> {
        loop {
            while self.remaining > 0 {
                ready!(self.poll_part(cx))?;
            }
            let mut rest = &self.buffer[..];
            if let Some(kind) = take_integer(&mut rest)
                && let Some(len) = take_integer(&mut rest)
            {
                self.buffer.advance(self.buffer.len() - rest.len());
                self.remaining = len;
                // Some of these are HTTP/2's, which no caller accepts.
                if kind <= 9 || kind == MAX_PUSH_ID {
                    return Poll::Ready(Ok(Some(kind)));
                }
            } else if !ready!(self.poll_fill(cx))? {
                return Poll::Ready(self.buffer.is_empty().then_some(None).ok_or(CUT_SHORT));
            }
        }
    }

    /// The next part of the payload, of which some must remain.
    pub(super) fn poll_part(&mut self, cx: &mut Context) -> Poll<Result<Bytes, Fault>> {
        if self.buffer.is_empty() && !ready!(self.poll_fill(cx))? {
            return Poll::Ready(Err(CUT_SHORT));
        }
        Poll::Ready(Ok(self.take()))
    }

    /// All of the payload. Check `remaining` against a limit first.
    pub(super) fn poll_whole(&mut self, cx: &mut Context) -> Poll<Result<Bytes, Fault>> {
        while (self.buffer.len() as u64) < self.remaining {
            if !ready!(self.poll_fill(cx))? {
                return Poll::Ready(Err(CUT_SHORT));
            }
        }
        Poll::Ready(Ok(self.take()))
    }

    fn take(&mut self) -> Bytes {
        let len = self.remaining.min(self.buffer.len() as u64);
        self.remaining -= len;
        self.buffer.split_to(len as usize).freeze()
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use tokio::io::AsyncReadExt;

    use super::*;

    fn read_all(stream: impl AsyncRead + Unpin) -> (Vec<(u64, Bytes)>, Option<Fault>) {
        let (mut reader, mut frames) = (FrameReader::new(stream), Vec::new());
        let cx = &mut Context::from_waker(Waker::noop());
        let mut read = || loop {
            let Some(kind) = ready!(reader.poll_next(cx))? else {
                return Poll::Ready(Ok(()));
            };
            frames.push((kind, ready!(reader.poll_whole(cx))?));
            assert!(reader.buffer.capacity() <= 1 << 20);
        };
        let Poll::Ready(end) = read() else {
            panic!("a slice never waits");
        };
        (frames, end.err())
    }

    #[test]
    fn integers_are_read_as_in_the_examples_of_rfc_9000() {
        let examples: [(&[u8], u64); 4] = [
            (b"\xc2\x19\x7c\x5e\xff\x14\xe8\x8c", 151_288_809_941_952_652),
            (b"\x9d\x7f\x3e\x7d", 494_878_333),
            (b"\x7b\xbd", 15_293),
            (b"\x25", 37),
        ];
        for (bytes, value) in examples {
            let mut written = Vec::new();
            put_integer(&mut written, value);
            assert_eq!(written, bytes);
            assert_eq!(take_integer(&mut &*bytes), Some(value));
            assert_eq!(take_integer(&mut &bytes[..bytes.len() - 1]), None);
        }
    }

    #[test]
    fn fuzz_frames_do_not_depend_on_how_they_arrive() {
        let pieces: [&[u8]; 8] = [
            b"\x00\x00",
            b"\x00\x03abc",
            b"\x01\x40\x02ab",
            b"\x21\x02ab",
            b"\x80\x00\x00\x04\x01a",
            b"\x00\xff\xff\xff\xff\xff\xff\xff\xff",
            b"\x40",
            b"\x07\x01\x00",
        ];
        fuzz::check(3000, &pieces, |input| {
            let whole = read_all(input);
            for at in (1..input.len()).take(64) {
                let (first, second) = input.split_at(at);
                assert_eq!(read_all(AsyncReadExt::chain(first, second)), whole);
            }
            let mut written = Vec::new();
            (whole.0.iter()).for_each(|(kind, payload)| put_frame(&mut written, *kind, payload));
            assert_eq!(read_all(&written[..]), (whole.0, None));
            whole.1.is_none()
        });
    }
}

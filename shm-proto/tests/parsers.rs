//! The decoders of what a faulty peer could fill with anything.
#![cfg(not(loom))]

use memmap2::MmapMut;
use shm_proto::channel::{BODY_WINDOW, Receiver};
use shm_proto::frame::{Frame, MAX_CHUNK, MAX_HEAD, ResponseHead};
use shm_proto::request::{Head, Request};
use shm_proto::shared::encoding::{Key, Token};
use shm_proto::spans::{Details, Name, Span, SpanId, SpanTree};
use shm_proto::tasks::Dispatch;
use shm_proto::wire::{Pairs, put};
use shm_proto::{Bell, Violation};

const RING_BYTES: usize = 256 * 1024;

/// The frames that a receiver finds if `bytes` arrive `step` at a time, and how that ends.
fn receive(bytes: &[u8], step: usize) -> (Vec<Frame>, Result<(), Violation>) {
    let (mut receiver, [memory, ..]) = Receiver::create(&Bell::new().unwrap()).unwrap();
    // SAFETY: the memory is sealed against shrinking, and only this thread uses it.
    let mut memory = unsafe { MmapMut::map_mut(&memory) }.unwrap();
    let ring = memory.len() - BODY_WINDOW - RING_BYTES;
    memory[ring..][..bytes.len()].copy_from_slice(bytes);
    let mut frames = Vec::new();
    let ending = (0..bytes.len()).step_by(step).try_for_each(|from| {
        let written = bytes.len().min(from + step) as u64;
        memory[..8].copy_from_slice(&written.to_ne_bytes());
        receiver.refresh()?;
        while let Some(frame) = receiver.next_frame()? {
            frames.push(frame);
        }
        Ok(())
    });
    (frames, ending)
}

fn frame(kind: u8, head_len: usize, payload: &[u8]) -> Vec<u8> {
    let lengths = [payload.len(), head_len].map(|len| (len as u32).to_ne_bytes());
    [lengths.as_flattened(), &[1; 10], &[0, kind], payload].concat()
}

#[test]
fn fuzz_frames_are_the_bytes_sent_however_those_arrive() {
    let mut pieces = [0, 3, 5, 16, 17, 24, 26]
        .map(|kind| frame(kind, 0, b"12345678"))
        .to_vec();
    pieces.extend([
        frame(1, 4, b"head, body"),
        frame(4, 0, b""),
        frame(2, 9, b"short"),
    ]);
    fuzz::check(1000, &pieces, |input| {
        let (frames, ending) = receive(input, input.len().max(1));
        for step in [1, 23] {
            assert_eq!(receive(input, step), (frames.clone(), ending));
        }
        let lengths = |header: &[u8]| {
            [0, 4].map(|at| u32::from_ne_bytes(header[at..][..4].try_into().unwrap()) as usize)
        };
        let mut rest = input;
        for frame in &frames {
            let [len, head_len] = lengths(rest.split_off(..20).unwrap());
            let sent = rest.split_off(..len).unwrap();
            match frame {
                Frame::Output(output) => {
                    assert_eq!((&*output.payload, output.head_len), (sent, head_len));
                    assert!(head_len <= len);
                }
                Frame::Notice(bytes) | Frame::Spans { piece: bytes, .. } => assert_eq!(bytes, sent),
                Frame::ReadBody { offset, .. } => assert!(sent.starts_with(&offset.to_ne_bytes())),
                _ => {}
            }
        }
        // It waits only for a frame that is not whole yet, and of a size that it may hold.
        if ending.is_ok() && rest.len() >= 20 {
            assert!((rest.len() - 19..=MAX_HEAD + MAX_CHUNK).contains(&lengths(rest)[0]));
        }
        frames.len() > 1
    });
}

fn put_pairs(out: &mut Vec<u8>, pairs: Pairs) {
    (pairs.iter().flat_map(<[_; 2]>::from)).for_each(|field| put(out, field));
}

#[test]
fn fuzz_messages_are_refused_or_encode_to_the_same_bytes() {
    let mut pieces = [&b""[..], b"a", b"name"]
        .map(|field| {
            let mut out = Vec::new();
            put(&mut out, field);
            out
        })
        .to_vec();
    pieces.push(Request::encode(
        &Head::default(),
        [(&b"A"[..], &b"b"[..])],
        |out| out.extend([0; 8]),
        b"",
    ));
    fuzz::check(3000, &pieces, |input| {
        if let Ok(head) = ResponseHead::decode(input) {
            let mut out = Vec::new();
            put(&mut out, head.status_text);
            put_pairs(&mut out, head.headers);
            assert_eq!(out, input);
        }
        if let Ok(task) = Dispatch::decode(input) {
            assert_eq!(task.encode(), input);
        }
        let again = Request::decode(input).ok().map(|request| {
            let headers = |out: &mut _| put_pairs(out, request.headers);
            Request::encode(
                &request.head,
                request.variables.iter(),
                headers,
                request.inline_body,
            )
        });
        again.inspect(|again| assert_eq!(again, input)).is_some()
    });
}

#[test]
fn fuzz_values_and_keys_have_one_encoding_each() {
    let pieces: [&[u8]; 9] = [
        b"\0",
        b"\x02",
        b"\x0312345678",
        b"\x04\xff\xff\xff\xff\xff\xff\xff\xff",
        b"\x05\x02\0\0\0ab",
        b"\x06\x02\0\0\0",
        b"\x07\x01\0\0\0",
        b"\x08\0\0\0\0",
        b"\xff",
    ];
    fuzz::check(3000, &pieces, |input| {
        let (mut rest, mut out) = (input, Vec::new());
        while let Some(token) = Token::read(&mut rest) {
            let before = out.len();
            token.write(&mut out);
            assert_eq!(
                (&*out, out.len() - before),
                (&input[..input.len() - rest.len()], token.size())
            );
            // Readers allocate by this count.
            assert!(
                !matches!(token, Token::List(count) | Token::Array(count) if count as usize > rest.len())
            );
        }
        for key in [Key::String(input), Key::decode(input)] {
            assert_eq!(Key::decode(&key.encode()), key);
        }
        out.len() > 8
    });
}

#[test]
fn fuzz_spans_are_refused_or_safe_to_walk() {
    let span = |index: u32| Span {
        parent: SpanId(index / 2),
        end: 300,
        ..Span::default()
    };
    let tree = SpanTree {
        names: vec![Name::default()],
        spans: (0..4).map(span).collect(),
        details: [(SpanId(3), Details::default())].into(),
        ..SpanTree::default()
    };
    assert_eq!(SpanTree::decode(&tree.encode()).as_ref(), Ok(&tree));
    fuzz::check(3000, &[tree.encode()], |input| {
        let Ok(tree) = SpanTree::decode(input) else {
            return false;
        };
        for (index, span) in tree.spans.iter().enumerate() {
            tree.name_of(span);
            assert!(
                span.parent.max(span.apm_parent).index() < index.max(1) && span.start <= span.end
            );
        }
        assert!(tree.details.keys().all(|id| id.index() < tree.spans.len()));
        assert_eq!(SpanTree::decode(&tree.encode()), Ok(tree));
        true
    });
}

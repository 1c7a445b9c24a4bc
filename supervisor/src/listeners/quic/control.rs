//! The streams that carry no request (RFC 9114, section 6.2).

use std::future::poll_fn;
use std::time::Duration;

use quinn::{Connection, RecvStream, SendStream};
use tokio::io::AsyncReadExt;
use tokio::task::coop;

use super::fault::Fault::{self, Violation};
use super::fault::{
    CLOSED_CRITICAL_STREAM, ENCODER_STREAM_ERROR, EXCESSIVE_LOAD, FRAME_ERROR, MISSING_SETTINGS,
    SETTINGS_ERROR, STREAM_CREATION_ERROR,
};
use super::frames::{self, CANCEL_PUSH, FrameReader, GOAWAY, MAX_PUSH_ID, SETTINGS, UNEXPECTED};

const CONTROL_STREAM: u64 = 0;
const PUSH_STREAM: u64 = 1;
const ENCODER_STREAM: u64 = 2;
const DECODER_STREAM: u64 = 3;
/// Every client must ignore a stream of this kind.
const RESERVED_STREAM: u8 = 0x21;

const MAX_FIELD_SECTION_SIZE: u64 = 6;
const MAX_SETTINGS_BYTES: u64 = 1024;

/// The one instruction that an encoder can give without a dynamic table.
const SET_CAPACITY_TO_ZERO: u8 = 0x20;

const CLOSED: Fault = Violation(CLOSED_CRITICAL_STREAM, "a control stream has ended");

/// Our control stream, which must stay open for as long as the connection.
pub(super) struct ControlStream {
    stream: SendStream,
    /// What flow control has held up.
    unsent: Vec<u8>,
}

impl ControlStream {
    pub(super) async fn open(quic: &Connection, head_bytes: usize) -> Option<Self> {
        let (mut output, mut settings) = (vec![CONTROL_STREAM as u8], Vec::new());
        frames::put_integer(&mut settings, MAX_FIELD_SECTION_SIZE);
        frames::put_integer(&mut settings, head_bytes as u64);
        frames::put_frame(&mut output, SETTINGS, &settings);
        let mut stream = quic.open_uni().await.ok()?;
        stream.write_all(&output).await.ok()?;
        let unsent = Vec::new();
        Some(Self { stream, unsent })
    }

    /// Says that no request from this stream id on will run, and waits until the client has heard.
    /// If that takes too long, what is left waits for `flush`.
    pub(super) async fn go_away(&mut self, quic: &Connection, first_refused: u64) {
        let mut id = Vec::new();
        frames::put_integer(&mut id, first_refused);
        frames::put_frame(&mut self.unsent, GOAWAY, &id);
        let telling = async {
            self.flush().await?;
            // quinn tells of an acknowledgement only for a whole stream, so a short one follows.
            let mut probe = quic.open_uni().await.ok()?;
            probe.write_all(&[RESERVED_STREAM]).await.ok()?;
            probe.finish().ok()?;
            probe.stopped().await.ok()
        };
        let _ = tokio::time::timeout(Duration::from_secs(1) + quic.rtt() * 2, telling).await;
    }

    /// Cancelling it loses nothing.
    pub(super) async fn flush(&mut self) -> Option<()> {
        while !self.unsent.is_empty() {
            let len = self.stream.write(&self.unsent).await.ok()?;
            self.unsent.drain(..len);
        }
        Some(())
    }
}

/// Reads one of the client's streams. `is_new` says whether it is the first of its kind.
pub(super) async fn read(
    mut stream: RecvStream,
    is_new: impl FnOnce(u64) -> bool,
) -> Result<(), Fault> {
    let Some(kind) = read_kind(&mut stream).await else {
        return Ok(());
    };
    let fault = match kind {
        _ if kind > DECODER_STREAM => {
            let _ = stream.stop(STREAM_CREATION_ERROR);
            return Ok(());
        }
        _ if kind == PUSH_STREAM || !is_new(kind) => {
            Violation(STREAM_CREATION_ERROR, "a stream is out of place")
        }
        CONTROL_STREAM => (read_control(FrameReader::new(stream)).await.err()).unwrap_or(CLOSED),
        _ => read_instructions(stream, kind).await,
    };
    Err(if fault == Fault::Gone { CLOSED } else { fault })
}

async fn read_kind(stream: &mut RecvStream) -> Option<u64> {
    let mut bytes = Vec::new();
    loop {
        bytes.push(stream.read_u8().await.ok()?);
        if let Some(kind) = frames::take_integer(&mut &bytes[..]) {
            return Some(kind);
        }
    }
}

async fn read_control(mut frames: FrameReader<RecvStream>) -> Result<(), Fault> {
    match poll_fn(|cx| frames.poll_next(cx)).await? {
        Some(SETTINGS) if frames.remaining > MAX_SETTINGS_BYTES => {
            return Err(Violation(EXCESSIVE_LOAD, "the settings are too long"));
        }
        Some(SETTINGS) => check_settings(&poll_fn(|cx| frames.poll_whole(cx)).await?)?,
        Some(_) => return Err(Violation(MISSING_SETTINGS, "the settings are missing")),
        None => return Ok(()),
    }
    while let Some(kind) = poll_fn(|cx| frames.poll_next(cx)).await? {
        // These three are about pushes, and we send none.
        if !matches!(kind, CANCEL_PUSH | GOAWAY | MAX_PUSH_ID) {
            return Err(UNEXPECTED);
        }
    }
    Ok(())
}

/// No setting changes what we send.
fn check_settings(mut settings: &[u8]) -> Result<(), Fault> {
    while !settings.is_empty() {
        match frames::take_integer(&mut settings).zip(frames::take_integer(&mut settings)) {
            None => return Err(Violation(FRAME_ERROR, "a setting is cut short")),
            Some((0 | 2..=5, _)) => return Err(Violation(SETTINGS_ERROR, "a setting is HTTP/2's")),
            Some(_) => {}
        }
    }
    Ok(())
}

/// QPACK's two streams are about dynamic tables, which neither side has.
async fn read_instructions(mut stream: RecvStream, kind: u64) -> Fault {
    while let Ok(Some(chunk)) = stream.read_chunk(usize::MAX, true).await {
        if kind == ENCODER_STREAM && chunk.bytes.iter().any(|it| *it != SET_CAPACITY_TO_ZERO) {
            return Violation(ENCODER_STREAM_ERROR, "it uses a dynamic table");
        }
        coop::consume_budget().await;
    }
    CLOSED
}

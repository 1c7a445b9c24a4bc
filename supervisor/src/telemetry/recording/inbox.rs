//! The spans that one worker is in the middle of sending.

use shm_proto::Violation;
use shm_proto::spans::MAX_ENCODED;

use super::Recording;

/// If the worker dies, this is dropped, and the request is recorded without its spans.
#[derive(Default)]
pub struct Inbox(Option<(Option<Recording>, Vec<u8>)>);

impl Inbox {
    /// Spans for a request that is not recorded are read and dropped.
    pub fn expect(&mut self, recording: Option<Recording>) -> Result<(), Violation> {
        match self.0.replace((recording, Vec::new())) {
            Some(_) => Err(Violation::Sequence("spans were left unfinished")),
            None => Ok(()),
        }
    }

    pub fn receive(&mut self, piece: Vec<u8>, last: bool) -> Result<(), Violation> {
        let (recording, mut encoded) =
            (self.0.take()).ok_or(Violation::Sequence("spans came unannounced"))?;
        match encoded.len() {
            0 => encoded = piece,
            len if len + piece.len() <= MAX_ENCODED => encoded.extend(piece),
            _ => return Err(Violation::Sequence("spans are over their limit")),
        }
        match recording {
            _ if !last => self.0 = Some((recording, encoded)),
            Some(recording) => recording.record().encoded_spans = encoded,
            None => {}
        }
        Ok(())
    }
}

//! Async tasks.
//!
//! A process that dispatches tasks has a stream socket to the supervisor, on which it
//! sends orders and gets reports. The supervisor puts each task into the async processes' queue as
//! a request's body, and reads its outcome from their rings as a response.

use serde::{Deserialize, Serialize};

use crate::Violation;
use crate::control::Resident;
use crate::script::Options;

/// The most bytes in a task with its arguments, or in its result.
pub const MAX_BYTES: usize = 64 << 20;

/// In control messages, the indexes of async processes count from here.
pub const FIRST_TASK_WORKER: usize = 1 << 24;

/// What a prototype needs to fork async processes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskBoot {
    pub queue_slots: usize,
    /// An empty `script_real_path` means that there is no bootstrap.
    pub resident: Resident,
    /// Those of the command-line script that the pool serves.
    pub options: Option<Options>,
}

/// Declares the kinds of a message, which travel as their position.
macro_rules! kinds {
    ($(#[$doc:meta])* $name:ident { $($(#[$kind_doc:meta])* $kind:ident,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $($(#[$kind_doc])* $kind,)*
        }

        impl From<$name> for u16 {
            fn from(kind: $name) -> u16 {
                kind as u16
            }
        }

        impl TryFrom<u16> for $name {
            type Error = Violation;

            fn try_from(code: u16) -> Result<Self, Violation> {
                ([$(Self::$kind),*].get(usize::from(code)).copied())
                    .ok_or(Violation::Sequence("unknown kind of task message"))
            }
        }
    };
}

kinds! {
    /// From a caller.
    Order {
        /// Its body is a [`Dispatch`]. The answer is `Accepted` or `Refused`.
        Dispatch,
        /// An await has taken the outcome, or has given up. If the task has not ended, it must.
        Cancel,
        /// Nobody will await the task, which runs on.
        Release,
        /// A command-line script has ended. The socket closes when its tasks have too.
        Finish,
    }
}

kinds! {
    /// To a caller. The last three are also what an async process gives as a status.
    Report {
        /// With the promise id, which is never used again.
        Accepted,
        Refused,
        /// The body is the result.
        Returned,
        /// The body is the message.
        Failed,
        /// The task has not started, since that process holds other code under the same names.
        Declined,
    }
}

pub const HEADER_LEN: usize = 14;

pub struct Prefix<Kind> {
    pub kind: Kind,
    pub promise: u64,
    pub body_len: usize,
}

impl<Kind: Into<u16> + TryFrom<u16, Error = Violation>> Prefix<Kind> {
    pub fn encode(kind: Kind, promise: u64, body_len: usize) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        bytes[..2].copy_from_slice(&kind.into().to_ne_bytes());
        bytes[2..10].copy_from_slice(&promise.to_ne_bytes());
        bytes[10..].copy_from_slice(&(body_len as u32).to_ne_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8; HEADER_LEN]) -> Result<Self, Violation> {
        let mut reader = crate::wire::Reader(bytes);
        let header = Self {
            kind: u16::from_ne_bytes(reader.array()?).try_into()?,
            promise: u64::from_ne_bytes(reader.array()?),
            body_len: u32::from_ne_bytes(reader.array()?) as usize,
        };
        match header.body_len {
            len if len > MAX_BYTES => Err(Violation::FrameLength(len)),
            _ => Ok(header),
        }
    }
}

/// The body of a dispatch. The supervisor reads only the first two fields, for the log.
pub struct Dispatch<'a> {
    pub request_id: &'a [u8],
    pub file: &'a [u8],
    pub code: &'a [u8],
    /// The caller's included files.
    pub sources: &'a [u8],
    /// The names of the decorators that it has registered, each followed by a space.
    pub decorators: &'a [u8],
    /// The caller's identity in the shared heap, if there is one.
    pub recipient: &'a [u8],
    /// The captures and the arguments.
    pub values: &'a [u8],
}

impl<'a> Dispatch<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for field in [
            self.request_id,
            self.file,
            self.code,
            self.sources,
            self.decorators,
            self.recipient,
        ] {
            crate::wire::put(&mut out, field);
        }
        out.extend_from_slice(self.values);
        out
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Violation> {
        let mut reader = crate::wire::Reader(bytes);
        Ok(Self {
            request_id: reader.field()?,
            file: reader.field()?,
            code: reader.field()?,
            sources: reader.field()?,
            decorators: reader.field()?,
            recipient: reader.field()?,
            values: reader.0,
        })
    }
}

//! Why the rules end a request, and which rule is to blame.

use std::fmt;
use std::sync::Arc;

use http::header::{LOCATION, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, StatusCode};

pub enum Stop {
    Status(StatusCode),
    Redirect(StatusCode, HeaderValue),
    /// 401, with this `WWW-Authenticate`.
    Challenge(HeaderValue),
    /// A rule has led to an address that cannot be used.
    Misdirected(StatusCode),
    /// 500, for a fault in a file that was logged when the file was read.
    Closed(String),
    /// 500, with this line for the log.
    Failed(String),
    /// The same, for passes that follow each other without end.
    Endless(String),
}

impl Stop {
    pub const FORBIDDEN: Self = Self::Status(StatusCode::FORBIDDEN);

    pub fn header(&self) -> Option<(HeaderName, HeaderValue)> {
        match self {
            Self::Redirect(_, url) => Some((LOCATION, url.clone())),
            Self::Challenge(challenge) => Some((WWW_AUTHENTICATE, challenge.clone())),
            _ => None,
        }
    }

    /// Set if the rules themselves are at fault.
    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Closed(problem) | Self::Failed(problem) | Self::Endless(problem) => Some(problem),
            _ => None,
        }
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::Status(status) | Self::Redirect(status, _) | Self::Misdirected(status) => *status,
            Self::Challenge(_) => StatusCode::UNAUTHORIZED,
            Self::Closed(_) | Self::Failed(_) | Self::Endless(_) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        }
    }
}

pub fn is_refusal(status: StatusCode) -> bool {
    status.as_u16() >= 400
}

/// The limit that a rule has run into.
#[derive(Debug)]
pub struct Excess(pub &'static str);

/// Where a rule is written.
#[derive(Clone)]
pub struct RuleSource {
    pub file: Arc<str>,
    pub line: u32,
}

impl RuleSource {
    pub fn blame(&self, excess: Excess) -> Stop {
        Stop::Failed(format!("{self}: {}", excess.0))
    }
}

impl fmt::Display for RuleSource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: line {}", self.file, self.line)
    }
}

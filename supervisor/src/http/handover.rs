//! What a listener does for a request besides sending its response.

use http::HeaderMap;
use tokio::io::{AsyncRead, AsyncWrite};

/// Sends 103 responses. Only HTTP/2 and HTTP/3 have one.
pub trait EarlyHints: Send + Sync {
    /// Does not wait for the client, and ignores a failure, which the final response will meet too.
    fn send(&self, headers: HeaderMap);
}

/// A connection that has left HTTP. It counts against `MAX_CONNECTIONS` until it is dropped, and
/// the listener no longer times it or closes it.
pub trait Upgraded: AsyncRead + AsyncWrite + Send + Unpin {}

/// Takes an HTTP/1 connection over once its 101 response has been sent. Whatever it keeps of the
/// request's head must be a deep copy, since a cloned value holds the whole read buffer.
pub type Successor = Box<dyn FnOnce(Box<dyn Upgraded>) + Send>;

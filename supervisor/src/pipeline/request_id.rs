use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use http::{HeaderMap, HeaderName, HeaderValue};

pub const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub struct RequestIds {
    instance: u16,
    counter: AtomicU32,
}

impl RequestIds {
    pub fn new() -> Self {
        Self {
            instance: fastrand::u16(..),
            // A random start keeps instances apart even if they drew the same number.
            counter: AtomicU32::new(fastrand::u32(..)),
        }
    }

    /// The request's own id if it is harmless in a log, else a new one.
    pub fn assign(&self, headers: &HeaderMap) -> HeaderValue {
        let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
        match headers.get(X_REQUEST_ID) {
            Some(id) if (1..=64).contains(&id.len()) && id.as_bytes().iter().all(allowed) => {
                id.clone()
            }
            _ => self.generate(),
        }
    }

    fn generate(&self) -> HeaderValue {
        let seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
        let count = self.counter.fetch_add(1, Relaxed);
        let number =
            u128::from(seconds) << 48 | u128::from(self.instance) << 32 | u128::from(count);
        let mut digits = [0; 20];
        hex::encode_to_slice(&number.to_be_bytes()[6..], &mut digits).expect("ten bytes fit");
        HeaderValue::from_bytes(&digits).expect("hex digits are a valid header value")
    }
}

//! A body that is sent many times, and so is compressed only once in each coding.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::OnceCell;

use crate::config::Coding;

/// In a response's extensions, it stands for the body as long as that is `plain`.
pub struct Codings {
    pub plain: Bytes,
    /// By coding. `None` if the result is no smaller.
    encoded: [OnceCell<Option<Bytes>>; 3],
    grown: Box<dyn Fn() + Send + Sync>,
}

impl Codings {
    pub fn new(plain: Bytes, grown: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            plain,
            encoded: Default::default(),
            grown: Box::new(grown),
        })
    }

    pub fn size(&self) -> usize {
        let encoded = self.encoded.iter().filter_map(|it| it.get()?.as_ref());
        size_of::<Self>() + self.plain.len() + encoded.map(Bytes::len).sum::<usize>()
    }

    /// An error page or a rule may have replaced the body.
    pub(super) fn is_of(&self, body: &Bytes) -> bool {
        std::ptr::eq::<[u8]>(&*self.plain, &**body)
    }

    pub(super) async fn get_or_encode<F: Future<Output = Option<Bytes>>>(
        &self,
        coding: Coding,
        encode: impl FnOnce() -> F,
    ) -> Option<Bytes> {
        let cell = &self.encoded[coding as usize];
        if let Some(encoded) = cell.get() {
            return encoded.clone();
        }
        let encoded = Box::pin(cell.get_or_init(encode)).await;
        (self.grown)();
        encoded.clone()
    }
}

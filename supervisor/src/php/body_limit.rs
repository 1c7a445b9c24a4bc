//! How large a request's body may be.

use http::StatusCode;

use crate::disk::Script;
use crate::pools::GenerationHandle;

/// Twice PHP's limit, so that a script gets to tell its user about a slightly larger body.
fn for_post_max_size(size: u64) -> u64 {
    match size {
        0 => u64::MAX,
        size => size.saturating_mul(2).max(10 << 20),
    }
}

pub struct BodyLimit<'a> {
    bytes: u64,
    /// What the script's own settings cannot raise.
    ceiling: u64,
    path: &'a str,
    generation: Option<&'a GenerationHandle>,
    /// With the server's name and the settings of its rules. Its own are asked for only when a body
    /// outgrows php.ini's limit.
    script: Option<(&'a Script, &'a str, &'a [u8])>,
}

impl<'a> BodyLimit<'a> {
    /// `configured` is `MAX_BODY_BYTES`.
    pub fn new(
        configured: Option<u64>,
        ceiling: u64,
        generation: Option<&'a GenerationHandle>,
        path: &'a str,
    ) -> Self {
        let ceiling = configured.map_or(ceiling, |limit| limit.min(ceiling));
        let from_php_ini = for_post_max_size(generation.map_or(1, |it| it.engine.post_max_size));
        Self {
            bytes: configured.unwrap_or(from_php_ini).min(ceiling),
            ceiling,
            path,
            generation,
            script: None,
        }
    }

    /// Lets rules, `.user.ini` files and php.ini's sections raise the limit.
    pub fn for_script(
        mut self,
        script: &'a Script,
        server_name: &'a str,
        settings: &'a [u8],
    ) -> Self {
        self.script = Some((script, server_name, settings));
        self
    }

    pub async fn admit(&mut self, size: u64) -> Result<(), StatusCode> {
        match size <= self.bytes {
            true => Ok(()),
            // Boxed, to keep the future of every other request small.
            false => Box::pin(self.raise_to(size)).await,
        }
    }

    async fn raise_to(&mut self, size: u64) -> Result<(), StatusCode> {
        if let Some((generation, (script, host, settings))) =
            self.generation.zip(self.script.take())
            && size <= self.ceiling
        {
            let own = generation.post_max_size(&script.file, host, settings).await;
            let own = for_post_max_size(own.ok_or(StatusCode::SERVICE_UNAVAILABLE)?);
            self.bytes = own.clamp(self.bytes, self.ceiling);
        }
        if size <= self.bytes {
            return Ok(());
        }
        let setting = match self.bytes == self.ceiling {
            true => "MAX_BODY_BYTES, or MAX_QUERY_BODY for a QUERY",
            false => "post_max_size or MAX_BODY_BYTES",
        };
        tracing::warn!(
            path = shm_proto::spans::shorten(self.path.as_bytes(), 512),
            bytes = size,
            limit = self.bytes,
            "Refused a request body that is too large; to accept it, raise {setting}"
        );
        Err(StatusCode::PAYLOAD_TOO_LARGE)
    }
}

//! What a request gets when the rules have stopped it: a redirect, an error, or an error's document.

use http::header::{LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};

use super::passes::Walk;
use crate::sites::routing::{Route, Routed};
use crate::sites::rules::header_value;
use crate::sites::rules::scope::ErrorDocument;
use crate::sites::rules::stop::Stop;

impl Walk<'_> {
    /// `headers` and `text` are for the response.
    pub(super) async fn answer(
        &mut self,
        stop: Stop,
        headers: &mut HeaderMap,
        text: &mut Option<Vec<u8>>,
    ) -> Routed {
        let status = stop.status();
        self.log(&stop);
        match stop {
            Stop::Redirect(_, url) => _ = headers.insert(LOCATION, url),
            Stop::Challenge(challenge) => _ = headers.insert(WWW_AUTHENTICATE, challenge),
            // The rules that would lead to a document are the ones at fault.
            Stop::Closed(_) | Stop::Failed(_) | Stop::Endless(_) => return Err(status),
            Stop::Status(_) | Stop::Misdirected(_) => {}
        }
        let address = match self
            .scopes
            .error_document(status)
            .filter(|_| !self.context.only_protects)
        {
            None | Some(ErrorDocument::Default) => return Err(status),
            Some(ErrorDocument::Text(template)) => {
                *text = template.expand_as_html(&self.context).ok();
                return Err(status);
            }
            Some(ErrorDocument::Address(template)) => template
                .expand(&self.context)
                .map_err(|_| status)?
                .into_owned(),
        };
        if !address.starts_with(b"/") {
            headers.insert(LOCATION, header_value(&address));
            return Err(StatusCode::FOUND);
        }
        let before = (
            std::mem::take(&mut self.scopes),
            self.context.progress.clone(),
        );
        match self.route_to_document(&address, status).await {
            Ok(Ok(route @ (Route::File(_) | Route::Script(_)))) if !route.is_denial() => {
                return Ok(route);
            }
            Ok(_) => {}
            Err(stop) => self.log(&stop),
        }
        (self.scopes, *self.context.progress) = before;
        Err(status)
    }

    async fn route_to_document(
        &mut self,
        address: &[u8],
        status: StatusCode,
    ) -> Result<Routed, Stop> {
        let mut parts = address.splitn(2, |&byte| byte == b'?');
        let method = self.context.method().to_string();
        let progress = &mut *self.context.progress;
        progress.environment.set(b"REQUEST_METHOD", method);
        progress.error = Some(status);
        progress.vary.clear();
        if let Err(denial) = self.move_on(parts.next().unwrap_or_default())? {
            return Ok(denial);
        }
        self.context.progress.query = parts.next().unwrap_or_default().into();
        self.route().await
    }

    fn log(&mut self, stop: &Stop) {
        let (Stop::Closed(problem) | Stop::Failed(problem) | Stop::Endless(problem)) = stop else {
            return;
        };
        let path = shm_proto::spans::shorten(self.context.head.uri.path().as_bytes(), 512);
        if !matches!(stop, Stop::Closed(_)) {
            tracing::error!(path, "{problem}");
        }
        self.context.progress.add_to_trace(problem.clone());
    }
}

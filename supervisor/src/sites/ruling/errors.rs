//! What a request gets when the rules have stopped it: a redirect, an error, or an error's document.

use http::header::LOCATION;
use http::{HeaderMap, StatusCode};

use super::passes::Walk;
use crate::sites::routing::{Route, Routed};
use crate::sites::rules::context::Context;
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
        log(&stop, &mut self.context);
        headers.extend(stop.header());
        // The rules that would lead to a document are the ones at fault.
        if stop.problem().is_some() {
            return Err(status);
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
            Err(stop) => log(&stop, &mut self.context),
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
}

pub(super) fn log(stop: &Stop, context: &mut Context) {
    let Some(problem) = stop.problem() else {
        return;
    };
    if !matches!(stop, Stop::Closed(_)) {
        let path = shm_proto::spans::shorten(context.head.uri.path().as_bytes(), 512);
        tracing::error!(path, "{problem}");
    }
    context.progress.add_to_trace(problem.into());
}

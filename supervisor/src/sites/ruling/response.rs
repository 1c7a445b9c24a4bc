//! What the rules add to a script's input, and to the response.

use std::borrow::Cow;

use bstr::ByteSlice;
use http::header::*;
use http::request::Parts;
use http::{Method, StatusCode};

use crate::compression;
use crate::disk::Found;
use crate::http::{Body, Request, Response, plain};
use crate::php::Adjustments;
use crate::sites::routing::Route;
use crate::sites::rules::context::{Context, Progress};
use crate::sites::rules::scope::Scopes;
use crate::sites::rules::stop::{Stop, is_refusal};
use crate::sites::rules::{expires, header_value, headers};
use crate::static_files::content_type;

#[derive(Clone)]
pub struct Ruling {
    pub(super) progress: Progress,
    pub(super) scopes: Scopes,
    /// Those that a redirect or a request for a password needs.
    pub(super) headers: HeaderMap,
    /// The body for an error.
    pub(super) text: Option<Vec<u8>>,
    /// A file or a script answers.
    pub(super) is_handled: bool,
}

impl Ruling {
    pub(super) fn new(progress: Progress) -> Self {
        Self {
            progress,
            scopes: Scopes::default(),
            headers: HeaderMap::new(),
            text: None,
            is_handled: false,
        }
    }

    /// Each rule that has matched, if that was asked for.
    pub fn trace(&self) -> &[String] {
        self.progress.trace.as_deref().unwrap_or_default()
    }

    pub fn location(&self) -> Option<&HeaderValue> {
        self.headers.get(LOCATION)
    }

    pub fn for_script(&self) -> Adjustments<'_> {
        let progress = &self.progress;
        let settings: Vec<&[u8]> = self
            .scopes
            .iter()
            .map(|it| &it.php_settings[..])
            .filter(|it| !it.is_empty())
            .collect();
        Adjustments {
            target: None,
            query: Some(&progress.query),
            headers: progress.headers.as_ref(),
            variables: &progress.environment.0,
            user: progress.user.as_deref(),
            settings: settings.concat(),
            socket: Vec::new(),
            error: progress.error,
        }
    }

    fn sets(&self, name: &HeaderName) -> bool {
        self.scopes
            .iter()
            .flat_map(|it| &it.response_headers)
            .any(|it| it.name == name)
    }

    /// The request as the sender of a file is to see it.
    pub fn for_file<'a>(&self, head: &'a Parts) -> Cow<'a, Parts> {
        let progress = &self.progress;
        let mut head = Cow::Borrowed(head);
        if let Some(headers) = &progress.headers {
            head.to_mut().headers = headers.clone();
        }
        if progress.error.is_some() {
            let own = head.to_mut();
            own.method = Method::GET;
            for name in [
                IF_MATCH,
                IF_MODIFIED_SINCE,
                IF_NONE_MATCH,
                IF_UNMODIFIED_SINCE,
                RANGE,
            ] {
                own.headers.remove(name);
            }
        }
        let is_encoded = self.sets(&CONTENT_ENCODING)
            || !self
                .scopes
                .typing(progress.location.base_name())
                .encoding()
                .is_empty();
        if is_encoded || progress.environment.get(b"no-gzip").is_some() {
            head.to_mut().headers.remove(ACCEPT_ENCODING);
        }
        head
    }

    pub fn finish(
        mut self: Box<Self>,
        request: &Request,
        route: Option<&Route>,
        response: &mut Response,
    ) {
        let file = match route {
            Some(Route::File(file)) => Some(&**file),
            _ => None,
        };
        if let Err(Stop::Failed(problem)) = self.try_finish(request, file, response) {
            tracing::error!("{problem}");
            *response = plain(StatusCode::INTERNAL_SERVER_ERROR);
        }
    }

    fn try_finish(
        &mut self,
        request: &Request,
        file: Option<&Found>,
        response: &mut Response,
    ) -> Result<(), Stop> {
        let file = file.filter(|_| !is_refusal(response.status()));
        if let Some(status) = self.progress.error.filter(|_| file.is_some()) {
            *response.status_mut() = status;
        }
        if let Some(text) = self.text.take() {
            *response.body_mut() = Body::Full(text.into());
            (response.headers_mut()).insert(
                CONTENT_TYPE,
                HeaderValue::from_static("text/html; charset=utf-8"),
            );
        } else if !self.is_handled && matches!(response.status().as_u16(), 204 | 205 | 304) {
            *response.body_mut() = Body::default();
            response.headers_mut().remove(CONTENT_TYPE);
        }
        let (status, headers) = (response.status(), response.headers_mut());
        if !self.is_handled {
            // A rule's 503 is no overload that will soon be over.
            headers.remove(RETRY_AFTER);
        }
        headers.extend(std::mem::take(&mut self.headers));
        (self.progress.cookies.drain(..)).for_each(|it| _ = headers.append(SET_COOKIE, it));
        let varies_by_coding = file.is_some() && headers.contains_key(VARY);
        if file.is_some() {
            self.describe_file(headers);
        }
        // The server's own choice for a file gives way to any rule's.
        let own_caching = file.and_then(|_| {
            self.has_caching_rules()
                .then(|| headers.remove(CACHE_CONTROL))?
        });
        if self.is_handled
            && !is_refusal(status)
            && !headers.contains_key(EXPIRES)
            && self.has_expiry()
        {
            self.expire(file, headers);
        }
        let known = self.progress.vary.len();
        self.add_vary(0, headers);
        let rules = self.scopes.iter().flat_map(|it| &it.response_headers);
        if rules.clone().next().is_some() {
            let mut context = Context::new(request, &mut self.progress);
            context.response = Some((status, std::mem::take(headers)));
            headers::apply_to_response(rules, self.is_handled, &mut context)?;
            *headers = context.response.unwrap_or_default().1;
            self.add_vary(known, headers);
            if varies_by_coding {
                compression::add_vary(headers);
            }
        }
        if let Some(own) = own_caching.filter(|_| !headers.contains_key(EXPIRES)) {
            headers.entry(CACHE_CONTROL).or_insert(own);
        }
        if file.is_some() && self.progress.is_privileged {
            make_private(headers);
        }
        Ok(())
    }

    fn has_expiry(&self) -> bool {
        self.scopes.last(|it| it.expiry.is_on) == Some(true)
    }

    fn has_caching_rules(&self) -> bool {
        self.has_expiry() || self.sets(&CACHE_CONTROL) || self.sets(&EXPIRES)
    }

    fn add_vary(&self, from: usize, headers: &mut HeaderMap) {
        for name in self.progress.vary[from..]
            .iter()
            .filter(|_| self.is_handled)
        {
            headers::add_item(headers, VARY, name.as_ref());
        }
    }

    fn file_type(&self, own: &[u8]) -> Vec<u8> {
        let typing = self.scopes.typing(self.progress.location.base_name());
        let forced = self
            .progress
            .forced_type
            .clone()
            .filter(|it| !it.is_empty());
        typing.with_default_charset(forced.unwrap_or_else(|| typing.content_type(own)))
    }

    fn describe_file(&self, headers: &mut HeaderMap) {
        let progress = &self.progress;
        if let Some(own) = headers
            .get_mut(CACHE_CONTROL)
            .filter(|_| progress.error.is_some())
        {
            *own = HeaderValue::from_static("private, no-cache");
        }
        let has_rules =
            progress.forced_type.is_some() || self.scopes.iter().any(|it| !it.mappings.is_empty());
        if let Some(own) = headers.get_mut(CONTENT_TYPE).filter(|_| has_rules) {
            *own = header_value(&self.file_type(own.as_bytes()));
            let encoding = self.scopes.typing(progress.location.base_name()).encoding();
            headers.extend(
                (!encoding.is_empty()).then(|| (CONTENT_ENCODING, header_value(&encoding))),
            );
        }
    }

    fn expire(&self, file: Option<&Found>, headers: &mut HeaderMap) {
        // A 304 names no type.
        let kind = match file {
            Some(file) => self.file_type(content_type(&file.path).as_bytes()),
            None => headers
                .get(CONTENT_TYPE)
                .map(|it| it.as_bytes().into())
                .unwrap_or_default(),
        };
        if let Some(lifetime) = expires::lifetime(self.scopes.iter().map(|it| &it.expiry), &kind) {
            let changed = self
                .progress
                .location
                .status
                .as_ref()
                .and_then(|it| it.modified().ok());
            lifetime.apply(changed, headers);
        }
    }
}

/// Keeps a shared cache from giving everyone what only some may have.
fn make_private(headers: &mut HeaderMap) {
    let lines = headers.get_all(CACHE_CONTROL).into_iter();
    let items = lines
        .flat_map(|it| it.as_bytes().split_str(","))
        .map(<[u8]>::trim_ascii);
    let kept = items
        .filter(|it| !it.eq_ignore_ascii_case(b"public") && !it.eq_ignore_ascii_case(b"private"));
    let value = header_value(&bstr::join(", ", [&b"private"[..]].into_iter().chain(kept)));
    headers.insert(CACHE_CONTROL, value);
}

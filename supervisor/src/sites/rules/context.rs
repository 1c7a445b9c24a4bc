//! A request as the rules see it, and what they have made of it so far.

use std::borrow::Cow;
use std::sync::Arc;

use http::header::{COOKIE, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::effort::Effort;
use super::location::DiskPath;
use super::pattern::Groups;
use super::stop::{Excess, RuleSource};
use crate::http::{Client, Forwarding, Peer, Request};

const MAX_VARIABLES: usize = 500;

/// Variables that rules have set. Their names ignore case.
#[derive(Default, Clone)]
pub struct RuleVariables(pub Vec<(Vec<u8>, Vec<u8>)>);

impl RuleVariables {
    pub fn get(&self, name: &[u8]) -> Option<&[u8]> {
        let mut entries = self.0.iter();
        entries.find_map(|(known, value)| known.eq_ignore_ascii_case(name).then_some(&**value))
    }

    pub fn unset(&mut self, name: &[u8]) {
        self.0
            .retain(|(known, _)| !known.eq_ignore_ascii_case(name));
    }

    pub fn set(&mut self, name: &[u8], value: impl Into<Vec<u8>>) {
        self.unset(name);
        self.0.push((name.into(), value.into()));
    }

    /// As `set`, for a name that a rule has chosen.
    pub fn set_by_rule(&mut self, name: &[u8], value: impl Into<Vec<u8>>) -> Result<(), Excess> {
        self.set(name, value);
        (self.0.len() <= MAX_VARIABLES)
            .then_some(())
            .ok_or(Excess("the rules set more than 500 variables"))
    }
}

/// What lasts from the first rule to the response.
#[derive(Clone)]
pub struct Progress {
    pub location: Arc<DiskPath>,
    /// Set while it differs from the location's.
    pub filename: Option<Vec<u8>>,
    pub keeps_path_info: bool,
    pub query: Vec<u8>,
    /// Set once they differ from the request's.
    pub headers: Option<HeaderMap>,
    pub environment: RuleVariables,
    pub user: Option<Vec<u8>>,
    /// Of a path that has been left.
    pub earlier_user: Option<Vec<u8>>,
    /// The client has been let in for its address or its password.
    pub is_privileged: bool,
    /// The error for which a document is being looked for.
    pub error: Option<StatusCode>,
    /// The request headers on which the answer has come to depend.
    pub vary: Vec<HeaderName>,
    pub cookies: Vec<HeaderValue>,
    pub forced_type: Option<Vec<u8>>,
    pub forced_handler: Option<Vec<u8>>,
    /// Each rule that has matched, if anyone asks.
    pub trace: Option<Vec<String>>,
}

impl Progress {
    pub fn new(location: Arc<DiskPath>, query: &[u8]) -> Self {
        Self {
            location,
            filename: None,
            keeps_path_info: true,
            query: query.into(),
            headers: None,
            environment: RuleVariables::default(),
            user: None,
            earlier_user: None,
            is_privileged: false,
            error: None,
            vary: Vec::new(),
            cookies: Vec::new(),
            forced_type: None,
            forced_handler: None,
            trace: None,
        }
    }

    /// Takes over what earlier rules have found.
    pub fn continue_from(&mut self, earlier: Self) {
        self.user = self.user.take().or(earlier.user);
        self.is_privileged |= earlier.is_privileged;
        if let Some((trace, earlier)) = self.trace.as_mut().zip(earlier.trace) {
            trace.splice(..0, earlier);
        }
    }

    /// Begins a pass at another path.
    pub fn move_to(&mut self, location: Arc<DiskPath>) {
        (self.location, self.filename, self.keeps_path_info) = (location, None, true);
        (self.forced_type, self.forced_handler) = (None, None);
    }

    /// Renames each variable to `REDIRECT_*`, and adds those that describe the path being left.
    pub fn record_redirect(&mut self) {
        self.earlier_user = self.user.take().or(self.earlier_user.take());
        let environment = &mut self.environment;
        for (name, _) in &mut environment.0 {
            name.splice(..0, *b"REDIRECT_");
        }
        environment.0.retain(|(name, _)| {
            !matches!(
                &name[..],
                b"REDIRECT_REDIRECT_URL" | b"REDIRECT_REDIRECT_QUERY_STRING"
            )
        });
        environment.set(
            b"REDIRECT_STATUS",
            self.error.unwrap_or(StatusCode::OK).as_str(),
        );
        environment.set(b"REDIRECT_URL", self.location.url_path());
        if !self.query.is_empty() {
            environment.set(b"REDIRECT_QUERY_STRING", &*self.query);
        }
    }

    pub fn filename(&self) -> &[u8] {
        self.filename.as_deref().unwrap_or(self.location.filename())
    }

    pub fn path_info(&self) -> &[u8] {
        if self.keeps_path_info {
            self.location.path_info()
        } else {
            b""
        }
    }

    pub fn note(&mut self, source: &RuleSource, what: impl FnOnce(&Self) -> String) {
        if self.trace.is_some() {
            self.add_to_trace(format!("{source}: {}", what(self)));
        }
    }

    pub fn add_to_trace(&mut self, line: String) {
        if let Some(trace) = self.trace.as_mut().filter(|it| it.last() != Some(&line)) {
            trace.push(line);
        }
    }

    pub fn vary_on(&mut self, name: &HeaderName) {
        if name != HOST && !self.vary.contains(name) {
            self.vary.push(name.clone());
        }
    }
}

pub struct Context<'a> {
    pub head: &'a Parts,
    pub peer: &'a Peer,
    forwarding: &'a Forwarding,
    pub target: Cow<'a, [u8]>,
    pub progress: &'a mut Progress,
    /// Known only to the rules that shape it.
    pub response: Option<(StatusCode, HeaderMap)>,
    /// Only what refuses a request counts.
    pub only_protects: bool,
    /// A redirect that does not count would have led away from the file.
    pub is_diverted: bool,
    /// The path is one that a folder's index or a fallback may be at.
    pub is_lookup: bool,
    /// Of the `RewriteRule` at hand.
    pub rule_groups: Groups,
    /// Of the last other pattern that has matched.
    pub last_groups: Groups,
    /// Whether those were taken from a query, and may thus hold its separators.
    pub last_groups_are_query: bool,
    pub effort: Effort,
}

impl<'a> Context<'a> {
    pub fn new(request: &'a Request, progress: &'a mut Progress) -> Self {
        Self {
            head: &request.head,
            peer: request.peer,
            forwarding: &request.forwarding,
            target: request.target(),
            progress,
            response: None,
            only_protects: false,
            is_diverted: false,
            is_lookup: false,
            rule_groups: Groups::default(),
            last_groups: Groups::default(),
            last_groups_are_query: false,
            effort: Effort::default(),
        }
    }

    pub fn client(&self) -> Client<'a> {
        Client::new(self.peer, &self.head.headers, self.forwarding)
    }

    pub fn client_ip(&self) -> std::net::IpAddr {
        self.forwarding.client.unwrap_or(self.peer.address).ip()
    }

    /// Such as `https://example.com`.
    pub fn origin(&self) -> String {
        let client = self.client();
        let (scheme, name) = (client.scheme(), client.server_name);
        match (client.secure, client.server_port) {
            (true, 443) | (false, 80) => format!("{scheme}://{name}"),
            (_, port) => format!("{scheme}://{name}:{port}"),
        }
    }

    /// For a redirect that does not count. One to HTTPS or another host keeps the file's name, and a
    /// guard's does not.
    pub fn skip_redirect(&mut self, url: &[u8]) {
        let path =
            percent_encoding::percent_decode(url.split(|&it| it == b'?').next().unwrap_or(url));
        self.is_diverted |= self.progress.location.is_file()
            && !self.progress.location.has_stem_of(&Cow::from(path));
    }

    pub fn method(&self) -> &Method {
        match self.progress.error {
            Some(_) => &Method::GET,
            None => &self.head.method,
        }
    }

    pub fn headers(&self) -> &HeaderMap {
        self.progress.headers.as_ref().unwrap_or(&self.head.headers)
    }

    pub fn header(&self, name: &HeaderName) -> Option<Cow<'_, [u8]>> {
        joined(self.headers(), name)
    }
}

/// All lines of a header as one, as a script gets them.
pub(super) fn joined<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, [u8]>> {
    let mut lines = headers.get_all(name).into_iter();
    let mut all = Cow::from(lines.next()?.as_bytes());
    for line in lines {
        all.to_mut()
            .extend(if name == COOKIE { b"; " } else { b", " });
        all.to_mut().extend(line.as_bytes());
    }
    Some(all)
}

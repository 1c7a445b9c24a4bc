//! A page's key: all of a script's input that is the same for everyone who gets the page.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;

use http::header::{CONTENT_LOCATION, HOST, LOCATION};
use http::{HeaderMap, HeaderName, Uri};
use shm_proto::wire::put;

use crate::disk::Script;
use crate::http::{Client, Request};
use crate::php::Adjustments;

/// Each field has its length before it, and each list its end after it, so that no two inputs
/// give the same bytes.
#[derive(Clone)]
pub(super) struct PageKey(pub(super) Vec<u8>);

impl PageKey {
    /// `target` and `query` have no tracking parameters. The site is not in the key, since each
    /// has a store of its own.
    pub(super) fn new(
        request: &Request,
        script: &Script,
        adjustments: &Adjustments,
        target: &[u8],
        query: &[u8],
    ) -> Self {
        let headers = adjustments.headers.unwrap_or(&request.head.headers);
        let client = Client::new(request.peer, headers, &request.forwarding);
        let mut key = Vec::with_capacity(512);
        key.push(client.secure.into());
        key.extend(client.server_port.to_ne_bytes());
        for field in [
            client.server_name.as_bytes(),
            headers.get(HOST).map_or(&[], |it| it.as_bytes()),
            target,
            query,
            script.file.as_os_str().as_bytes(),
            &script.path_info,
            &adjustments.settings,
        ] {
            put(&mut key, field);
        }
        Self(key)
    }

    pub(super) fn add_variable(&mut self, name: &[u8], value: &[u8]) {
        self.0.push(b'v');
        put(&mut self.0, name);
        put(&mut self.0, value);
    }

    pub(super) fn add_header(&mut self, name: &HeaderName, headers: &HeaderMap) {
        self.0.push(b'h');
        put(&mut self.0, name.as_ref());
        for line in headers.get_all(name) {
            self.0.push(b'l');
            put(&mut self.0, line.as_bytes());
        }
    }

    /// The key of the variant that these headers select.
    pub(super) fn variant<'a>(
        &self,
        names: impl Iterator<Item = &'a HeaderName>,
        headers: &HeaderMap,
    ) -> Self {
        let mut key = self.clone();
        key.0.push(b'*');
        names.for_each(|name| key.add_header(name, headers));
        key
    }
}

/// The request's own target, and those on its host that the response names.
pub(super) fn changed_targets<'a>(
    request: &'a Request,
    response: &HeaderMap,
) -> Vec<Cow<'a, [u8]>> {
    let host = request.head.headers.get(HOST);
    let is_local =
        |uri: &Uri| (uri.authority()).is_none_or(|it| host.is_some_and(|host| host == it.as_str()));
    let named = [LOCATION, CONTENT_LOCATION].into_iter().filter_map(|name| {
        let uri = Uri::try_from(response.get(name)?.as_bytes()).ok();
        Some(Vec::from(uri.filter(is_local)?.path_and_query()?.as_str()).into())
    });
    named.chain([request.target()]).collect()
}

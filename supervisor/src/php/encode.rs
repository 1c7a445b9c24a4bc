use std::os::unix::ffi::OsStrExt;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, COOKIE, TRANSFER_ENCODING};
use http::{HeaderMap, StatusCode};
use shm_proto::request::{self, Head};
use shm_proto::wire::{put, put_with};

use super::upload::Received;
use crate::disk::Script;
use crate::http::{Client, Request, protocol, query_of};
use crate::telemetry::observation::Observation;

/// What rules or the page cache have changed of a script's input.
#[derive(Default)]
pub struct Adjustments<'a> {
    pub target: Option<&'a [u8]>,
    pub query: Option<&'a [u8]>,
    pub headers: Option<&'a HeaderMap>,
    /// Further entries of `$_SERVER`.
    pub variables: &'a [(Vec<u8>, Vec<u8>)],
    pub user: Option<&'a [u8]>,
    /// These two are as in [`Head`].
    pub settings: Vec<u8>,
    pub socket: Vec<u8>,
    /// The script is this error's document, and gets a `GET` without a body.
    pub error: Option<StatusCode>,
}

pub(super) fn request(
    request: &Request,
    observation: &Observation,
    script: &Script,
    adjustments: &Adjustments,
    body: &Received,
) -> Vec<u8> {
    let (headers, target) = (
        adjustments.headers.unwrap_or(&request.head.headers),
        adjustments
            .target
            .map_or_else(|| request.target(), Into::into),
    );
    let client = Client::new(request.peer, headers, &request.forwarding);
    let head = Head {
        body_len: body.len(),
        server_port: client.server_port,
        remote_port: client.port,
        status: adjustments.error.map_or(0, |status| status.as_u16()),
        recording: (observation.recording.as_ref()).map_or(0, |it| it.record().purposes),
        id: request.id.as_bytes(),
        method: adjustments
            .error
            .map_or(request.head.method.as_str(), |_| "GET")
            .as_bytes(),
        target: &target,
        query: adjustments.query.unwrap_or_else(|| query_of(&target)),
        protocol: protocol(request.head.version),
        scheme: client.scheme().as_bytes(),
        server_name: client.server_name.as_bytes(),
        server_addr: request.peer.local_ip.as_bytes(),
        remote_addr: client.ip_text.as_bytes(),
        script_name: &script.name,
        script_filename: script.file.as_os_str().as_bytes(),
        script_real_path: script.real_path().as_os_str().as_bytes(),
        path_info: &script.path_info,
        settings: &adjustments.settings,
        socket: &adjustments.socket,
    };
    let put_headers = |out: &mut Vec<u8>| put_headers(out, headers, body.len());
    let variables: &[_] = match &script.denied_by {
        Some(pattern) => &[
            ("OXPHP_DENIED_PATH", head.path_info),
            ("OXPHP_DENIED_PATTERN", pattern.as_bytes()),
        ],
        None => &[],
    };
    let trace = observation.trace.iter().flat_map(|it| it.variables());
    let user = adjustments.user.map(|user| ("REMOTE_USER", user));
    let own = variables.iter().copied().chain(trace).chain(user);
    // The server's own names are not for rules to set.
    let of_rules = (adjustments.variables.iter()).filter(|(name, _)| !name.starts_with(b"OXPHP_"));
    let variables = (of_rules.map(|(name, value)| (&name[..], &value[..])))
        .chain(own.map(|(name, value)| (name.as_bytes(), value)));
    request::Request::encode(&head, variables, put_headers, body.inline())
}

fn put_headers(out: &mut Vec<u8>, headers: &HeaderMap, body_len: u64) {
    let mut announced_body = false;
    // The lines of one name come together.
    let mut lines = headers.iter().peekable();
    while let Some((name, first)) = lines.next() {
        let mut others = std::iter::from_fn(|| Some(lines.next_if(|line| line.0 == name)?.1));
        announced_body |= name == CONTENT_LENGTH || name == TRANSFER_ENCODING;
        if name == CONTENT_LENGTH {
            continue;
        }
        put(out, name.as_ref());
        put_with(out, |out| {
            out.extend_from_slice(first.as_bytes());
            for value in others.by_ref().filter(|_| name != CONTENT_TYPE) {
                out.extend_from_slice(if name == COOKIE { b"; " } else { b", " });
                out.extend_from_slice(value.as_bytes());
            }
        });
    }
    // The body is whole by now, so a chunked one gets a length too.
    if announced_body || body_len > 0 {
        put(out, CONTENT_LENGTH.as_ref());
        put(out, body_len.to_string().as_bytes());
    }
}

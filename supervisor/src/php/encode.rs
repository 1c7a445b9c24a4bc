use std::os::unix::ffi::OsStrExt;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, COOKIE, TRANSFER_ENCODING};
use http::{HeaderMap, Version};
use shm_proto::request::{self, Head};
use shm_proto::wire::{put, put_with};

use super::upload::Received;
use crate::disk::Script;
use crate::http::{Client, Request};
use crate::telemetry::observation::Observation;

pub(super) fn request(
    request: &Request,
    observation: &Observation,
    script: &Script,
    body: &Received,
) -> Vec<u8> {
    let (headers, target) = (&request.head.headers, request.target());
    let client = Client::new(request.peer, headers, &request.forwarding);
    let head = Head {
        body_len: body.len(),
        server_port: client.server_port,
        remote_port: client.port,
        recording: (observation.recording.as_ref()).map_or(0, |it| it.record().purposes),
        id: request.id.as_bytes(),
        method: request.head.method.as_str().as_bytes(),
        target: &target,
        protocol: match request.head.version {
            Version::HTTP_10 => b"HTTP/1.0",
            Version::HTTP_2 => b"HTTP/2.0",
            _ => b"HTTP/1.1",
        },
        scheme: if client.secure { b"https" } else { b"http" },
        server_name: client.server_name.as_bytes(),
        server_addr: request.peer.local_ip.as_bytes(),
        remote_addr: client.ip_text.as_bytes(),
        script_name: &script.name,
        script_filename: script.file.as_os_str().as_bytes(),
        script_real_path: script.real_path().as_os_str().as_bytes(),
        path_info: &script.path_info,
    };
    let put_headers = |out: &mut Vec<u8>| put_headers(out, headers, body.len());
    let variables: &[_] = match &script.denied_by {
        Some(pattern) => &[
            ("OXPHP_DENIED_PATH", head.path_info),
            ("OXPHP_DENIED_PATTERN", pattern.as_bytes()),
        ],
        None => &[],
    };
    let with_trace = (observation.trace.as_ref()).map(|it| [variables, &it.variables()].concat());
    let variables = with_trace.as_deref().unwrap_or(variables);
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

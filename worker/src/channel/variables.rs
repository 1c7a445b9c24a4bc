//! The request as `$_SERVER` shows it.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;

use php_sapi::{RequestInfo, Variables};
use shm_proto::control::{Boot, Resident};
use shm_proto::request::Request;

use crate::config;

const SERVER_SOFTWARE: &str = concat!("OxPHP/", env!("CARGO_PKG_VERSION"));
const GATEWAY_INTERFACE: &[u8] = b"CGI/1.1";
const RESERVED_COOKIE_PREFIX: &[u8] = b"__oxp_";

/// The `Cookie` header without the server's own cookies.
pub(crate) fn visible_cookies(header: &[u8]) -> Cow<'_, [u8]> {
    let cookies = || (header.split(|&byte| byte == b';')).map(<[u8]>::trim_ascii_start);
    let reserved = |cookie: &[u8]| cookie.starts_with(RESERVED_COOKIE_PREFIX);
    if !cookies().any(reserved) {
        return header.into();
    }
    let kept: Vec<_> = cookies().filter(|cookie| !reserved(cookie)).collect();
    kept.join(&b"; "[..]).into()
}

/// Shows `action` what the engine needs to know at the start of the request.
pub(crate) fn with_info<T>(
    request: &Request,
    boot: &Boot,
    action: impl FnOnce(&RequestInfo) -> T,
) -> T {
    let header = |name| request.headers.get(name).unwrap_or_default();
    let if_superglobals = |value| if boot.superglobals { value } else { &[][..] };
    action(&RequestInfo {
        method: request.head.method,
        query: if_superglobals(request.head.query),
        status: request.head.status,
        settings: request.head.settings,
        script_name: request.head.script_name,
        path_info: request.head.path_info,
        script_filename: request.head.script_filename,
        script_real_path: request.head.script_real_path,
        document_root: boot.document_root.as_bytes(),
        server_name: request.head.server_name,
        content_type: header(b"content-type"),
        content_length: request.head.body_len,
        cookies: &visible_cookies(header(b"cookie")),
        authorization: if_superglobals(header(b"authorization")),
    })
}

/// The bootstrap as a request that has no input.
pub(crate) fn bootstrap_info<'a>(boot: &'a Boot, settings: &'a Resident) -> RequestInfo<'a> {
    RequestInfo {
        method: b"GET",
        script_name: settings.script_name.as_bytes(),
        script_filename: settings.script_filename.as_bytes(),
        script_real_path: settings.script_real_path.as_bytes(),
        document_root: boot.document_root.as_bytes(),
        ..RequestInfo::default()
    }
}

/// Leaves out a name such as `x_role`, which PHP could not tell from `x-role`.
pub(crate) fn visible_headers<'a>(
    request: &Request<'a>,
) -> impl Iterator<Item = (&'a [u8], Cow<'a, [u8]>)> {
    (request.headers.iter())
        .filter(|(name, _)| !name.iter().any(|byte| matches!(byte, b'_' | b'.')))
        .filter_map(|(name, value)| Some((name, visible_value(name, value)?)))
}

/// `None` for a `Cookie` header that held only the server's own cookies.
pub(crate) fn visible_value<'a>(name: &[u8], value: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    match name {
        b"cookie" => {
            Some(visible_cookies(value)).filter(|kept| !kept.is_empty() || value.is_empty())
        }
        _ => Some(value.into()),
    }
}

/// Whether a request can set this key of `$_SERVER`, where only the entry file runs.
pub(crate) fn is_request_variable(key: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 3] = [b"HTTP_", b"OXPHP_", b"PHP_AUTH_"];
    // `list` leaves that one out.
    key != b"HTTP_PROXY" && PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        || matches!(
            key,
            b"AUTH_TYPE"
                | b"CONTENT_LENGTH"
                | b"CONTENT_TYPE"
                | b"HTTPS"
                | b"PATH_INFO"
                | b"PHP_SELF"
                | b"QUERY_STRING"
                | b"REMOTE_ADDR"
                | b"REMOTE_PORT"
                | b"REMOTE_USER"
                | b"REQUEST_METHOD"
                | b"REQUEST_SCHEME"
                | b"REQUEST_TIME"
                | b"REQUEST_TIME_FLOAT"
                | b"REQUEST_URI"
                | b"SERVER_ADDR"
                | b"SERVER_NAME"
                | b"SERVER_PORT"
                | b"SERVER_PROTOCOL"
        )
}

/// What a script sees before there is a request.
pub(super) fn list_for_bootstrap(boot: &Boot, resident: &Resident, variables: &mut Variables) {
    let name = resident.script_name.as_bytes();
    let mut add = |key: &str, value: &[u8]| variables.add(key.bytes(), value);
    add("SCRIPT_FILENAME", resident.script_filename.as_bytes());
    add("SCRIPT_NAME", name);
    add("DOCUMENT_ROOT", boot.document_root.as_bytes());
    add("SERVER_SOFTWARE", SERVER_SOFTWARE.as_bytes());
    if config::preset().is_some() {
        // With these, it has each key that is the same for all its requests.
        add("DOCUMENT_URI", name);
        add("GATEWAY_INTERFACE", GATEWAY_INTERFACE);
    } else {
        add("PHP_SELF", name);
        add("REQUEST_URI", b"/");
        // Worker scripts made for FrankenPHP look for it.
        add("FRANKENPHP_WORKER", b"1");
    }
}

pub(super) fn list(request: &Request, boot: &Boot, variables: &mut Variables) {
    let head = &request.head;
    for (name, value) in request.variables.iter() {
        variables.add(name.iter().copied(), value);
    }
    let mut add = |name: &str, value: &[u8]| variables.add(name.bytes(), value);
    add("SCRIPT_FILENAME", head.script_filename);
    add("QUERY_STRING", head.query);
    add("REQUEST_METHOD", head.method);
    let header = |name| request.headers.get(name).unwrap_or_default();
    add("CONTENT_TYPE", header(b"content-type"));
    add("CONTENT_LENGTH", header(b"content-length"));
    add("SCRIPT_NAME", head.script_name);
    add("REQUEST_URI", head.target);
    add("DOCUMENT_URI", head.script_name);
    add("DOCUMENT_ROOT", boot.document_root.as_bytes());
    add("SERVER_PROTOCOL", head.protocol);
    add("REQUEST_SCHEME", head.scheme);
    add("GATEWAY_INTERFACE", GATEWAY_INTERFACE);
    add("SERVER_SOFTWARE", SERVER_SOFTWARE.as_bytes());
    add("REMOTE_ADDR", head.remote_addr);
    add("REMOTE_PORT", head.remote_port.to_string().as_bytes());
    add("SERVER_ADDR", head.server_addr);
    add("SERVER_PORT", head.server_port.to_string().as_bytes());
    add("SERVER_NAME", head.server_name);
    add("PHP_SELF", &[head.script_name, head.path_info].concat());
    if head.scheme == b"https" {
        add("HTTPS", b"on");
    }
    if !head.path_info.is_empty() {
        add("PATH_INFO", head.path_info);
    }
    if let Some(credentials) = request.headers.get(b"authorization") {
        let mut words = credentials.split(|&byte| byte == b' ');
        if let (Some(scheme), Some(_)) = (words.next(), words.next()) {
            add("AUTH_TYPE", scheme);
        }
    }
    for (name, value) in visible_headers(request) {
        // Libraries take HTTP_PROXY for the operator's setting.
        if name == b"proxy" {
            continue;
        }
        let key = b"HTTP_".iter().chain(name).map(|&byte| match byte {
            b'-' => b'_',
            _ => byte.to_ascii_uppercase(),
        });
        variables.add(key, &value);
    }
}

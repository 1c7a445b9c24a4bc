//! What `%{NAME}` stands for.

use std::borrow::Cow;

use http::HeaderName;
use http::header::CONTENT_TYPE;

use super::context::{Context, joined};

type Getter = for<'c> fn(&'c Context) -> Cow<'c, [u8]>;

pub enum Variable {
    Fact(Getter),
    /// The same for a text that has a query's separators in it.
    Query(Getter),
    Header(HeaderName),
    ResponseHeader(HeaderName),
    Environment(Vec<u8>),
    User,
    /// The local time in this `strftime` format.
    Time(&'static str),
}

fn text(value: impl ToString) -> Cow<'static, [u8]> {
    value.to_string().into_bytes().into()
}

fn switch(is_on: bool) -> Cow<'static, [u8]> {
    Cow::Borrowed(if is_on { b"on" } else { b"off" })
}

impl Variable {
    pub const EMPTY: Self = Self::Fact(|_| Cow::default());

    /// As monitoring tools want it in `X-Request-Start`.
    pub const ARRIVAL: Self =
        Self::Fact(|_| text(format!("t={}", chrono::Utc::now().timestamp_micros())));

    pub fn header(name: &[u8]) -> Self {
        HeaderName::from_bytes(name).map_or(Self::EMPTY, Self::Header)
    }

    /// Also in the form `HTTP:Accept`.
    pub fn named(written: &[u8]) -> Option<Self> {
        let name = written.to_ascii_uppercase();
        if let Some(colon) = name.iter().position(|&byte| byte == b':') {
            let argument = &written[colon + 1..];
            return Some(match &name[..colon] {
                b"HTTP" | b"REQ" | b"REQ_NOVARY" => Self::header(argument),
                b"RESP" => {
                    HeaderName::from_bytes(argument).map_or(Self::EMPTY, Self::ResponseHeader)
                }
                b"ENV" | b"REQENV" => Self::Environment(argument.into()),
                b"LA-U" | b"LA-F" if !name[colon + 1..].starts_with(b"LA-") => {
                    Self::named(&name[colon + 1..])?
                }
                // The server's own environment holds secrets.
                b"OSENV" | b"NOTE" | b"SSL" => Self::EMPTY,
                _ => return None,
            });
        }
        Some(match &*name {
            b"HTTP_ACCEPT" | b"HTTP_COOKIE" | b"HTTP_FORWARDED" | b"HTTP_HOST"
            | b"HTTP_REFERER" => Self::header(&name[5..]),
            b"HTTP_USER_AGENT" => Self::header(b"user-agent"),
            b"HTTP_PROXY_CONNECTION" => Self::header(b"proxy-connection"),
            b"QUERY_STRING" => Self::Query(|it| it.progress.query.as_slice().into()),
            b"THE_REQUEST" => Self::Query(|it| {
                let (method, version) = (it.head.method.as_str(), protocol(it));
                [method.as_bytes(), &it.target, version].join(&b' ').into()
            }),
            b"REMOTE_USER" => Self::User,
            b"TIME" => Self::Time("%Y%m%d%H%M%S"),
            b"TIME_YEAR" => Self::Time("%Y"),
            b"TIME_MON" => Self::Time("%m"),
            b"TIME_DAY" => Self::Time("%d"),
            b"TIME_HOUR" => Self::Time("%H"),
            b"TIME_MIN" => Self::Time("%M"),
            b"TIME_SEC" => Self::Time("%S"),
            b"TIME_WDAY" => Self::Time("%w"),
            b"CONTEXT_PREFIX" | b"REMOTE_IDENT" | b"SERVER_ADMIN" => Self::EMPTY,
            name => Self::Fact(fact(name)?),
        })
    }

    pub fn value<'c>(&self, context: &'c Context) -> Cow<'c, [u8]> {
        match self {
            Self::Fact(read) | Self::Query(read) => read(context),
            Self::Header(name) => context.header(name).unwrap_or_default(),
            Self::ResponseHeader(name) => response_header(context, name),
            Self::Environment(name) => context
                .progress
                .environment
                .get(name)
                .unwrap_or_default()
                .into(),
            Self::User => context.progress.user.as_deref().unwrap_or_default().into(),
            Self::Time(format) => text(chrono::Local::now().format(format)),
        }
    }
}

fn protocol(context: &Context) -> &'static [u8] {
    crate::http::protocol(context.head.version)
}

fn response_header<'c>(context: &'c Context, name: &HeaderName) -> Cow<'c, [u8]> {
    (context
        .response
        .as_ref()
        .and_then(|(_, headers)| joined(headers, name)))
    .unwrap_or_default()
}

fn fact(name: &[u8]) -> Option<Getter> {
    Some(match name {
        b"AUTH_TYPE" => |it| text(it.progress.user.as_ref().map_or("", |_| "Basic")),
        b"CONN_REMOTE_ADDR" => |it| it.peer.ip.as_bytes().into(),
        b"CONTENT_TYPE" => |it| response_header(it, &CONTENT_TYPE),
        b"DOCUMENT_ROOT" | b"CONTEXT_DOCUMENT_ROOT" => |it| it.progress.location.root().into(),
        b"HTTP2" => |it| switch(it.head.version == http::Version::HTTP_2),
        b"HTTPS" => |it| switch(it.client().secure),
        b"IPV6" => |it| switch(it.client_ip().is_ipv6()),
        b"IS_SUBREQ" => |it| text(it.is_lookup),
        b"PATH_INFO" => |it| it.progress.path_info().into(),
        b"REMOTE_ADDR" | b"REMOTE_HOST" => |it| text(it.client_ip()),
        b"REMOTE_PORT" => |it| text(it.client().port),
        b"REQUEST_FILENAME" | b"SCRIPT_FILENAME" => |it| it.progress.filename().into(),
        b"REQUEST_METHOD" => |it| it.method().as_str().as_bytes().into(),
        b"REQUEST_SCHEME" => |it| it.client().scheme().as_bytes().into(),
        b"REQUEST_STATUS" => |it| text(it.response.as_ref().map_or(200, |it| it.0.as_u16())),
        b"REQUEST_URI" | b"DOCUMENT_URI" => |it| it.progress.location.url_path().into(),
        b"SERVER_ADDR" => |it| it.peer.local_ip.as_bytes().into(),
        b"SERVER_NAME" => |it| {
            it.client()
                .server_name
                .to_ascii_lowercase()
                .into_bytes()
                .into()
        },
        b"SERVER_PORT" => |it| text(it.client().server_port),
        b"SERVER_PROTOCOL" => |it| protocol(it).into(),
        b"SERVER_SOFTWARE" => |_| text("OxPHP"),
        _ => return None,
    })
}

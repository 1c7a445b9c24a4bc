//! `OxPHP\Http\Request`. It reads the request as the supervisor sent it, never a superglobal.

use std::borrow::Cow;
use std::cell::OnceCell;

use php_sapi::extension::{Array, Call, Class, Declarations, IntoValue, Result, State, Value};
use php_sapi::input;
use shm_proto::fields::is_type;
use shm_proto::request::Request;

use super::attributes::ATTRIBUTES;
use super::fields;
use super::owner::Owner;
use super::session::SESSION;
use super::uploads::Form;
use super::values::{Values, cached};
use crate::channel::visible_value;

static REQUEST: Class = Class::named(r"OxPHP\Http\Request");
static INTERFACE: Class = Class::named(r"OxPHP\Http\RequestInterface");

/// Parsed input holds no object, so there is nothing to trace.
struct View {
    owner: Owner,
    query: OnceCell<Value>,
    payload: OnceCell<Value>,
}

impl State for View {}

fn view(call: &Call) -> Result<&View> {
    let view = call.state::<View>()?;
    view.owner.check()?;
    Ok(view)
}

fn read<T>(call: &Call, read: impl FnOnce(&Request) -> T) -> Result<T> {
    call.state::<View>()?.owner.read(read)
}

/// The body of a method that returns part of the request.
fn text(part: for<'a> fn(&Request<'a>) -> &'a [u8]) -> impl Fn(&Call) -> Result<Vec<u8>> {
    move |call| read(call, |request| part(request).into())
}

fn host<'a>(request: &Request<'a>) -> &'a [u8] {
    match request.head.server_name {
        // What stands in for a missing `Host`.
        b"localhost" if request.headers.get(b"host").is_none() => b"",
        name => name,
    }
}

fn full_uri(Request { head, .. }: &Request) -> Vec<u8> {
    let port = match (head.scheme, head.server_port) {
        (b"http", 80) | (b"https", 443) => Vec::new(),
        (_, port) => format!(":{port}").into(),
    };
    let target = head.target.strip_prefix(b"*").unwrap_or(head.target);
    [head.scheme, b"://", head.server_name, &port, target].concat()
}

fn header(call: &Call, wanted: &[u8]) -> Result<Option<Vec<u8>>> {
    read(call, |request| {
        let (name, value) =
            (request.headers.iter()).find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        visible_value(name, value).map(Cow::into_owned)
    })
}

fn headers(call: &Call) -> Result<Array> {
    let headers: Vec<_> = read(call, |request| {
        (request.headers.iter())
            .filter_map(|(name, value)| {
                Some((name.to_vec(), visible_value(name, value)?.into_owned()))
            })
            .collect()
    })?;
    Array::named(headers)
}

/// For a method whose second parameter is the default.
fn or_default(call: &Call, found: Option<impl AsRef<[u8]>>) -> Result<Value> {
    found.map_or_else(|| call.arg::<&Value>(1).into_value(), Value::string)
}

fn cookie(call: &Call) -> Result<Value> {
    let header = header(call, b"cookie")?.unwrap_or_default();
    let found = fields::cookies(&header).find(|(name, _)| *name == call.arg::<&[u8]>(0));
    or_default(call, found.map(|(_, value)| value))
}

fn cookies(call: &Call) -> Result<Array> {
    let mut cookies = Array::new();
    for (name, value) in fields::cookies(&header(call, b"cookie")?.unwrap_or_default()) {
        if cookies.get(name).is_none() {
            cookies.set(name, &*value)?;
        }
    }
    Ok(cookies)
}

/// For a method whose parameters are an optional key and the default.
fn pick(call: &Call, all: &Value) -> Value {
    let found = match call.arg::<Option<&[u8]>>(0) {
        Some(key) => all.as_array().and_then(|fields| fields.get(key)),
        None => Some(all).filter(|all| !all.is_null()),
    };
    found.unwrap_or(call.arg(1)).clone()
}

fn query(call: &Call) -> Result<Value> {
    let parse =
        || fields::url_encoded(&read(call, |request| request.head.query.to_vec())?)?.into_value();
    Ok(pick(call, cached(&view(call)?.query, parse)?))
}

fn has_type(call: &Call, wanted: &str) -> Result<bool> {
    read(call, |request| {
        (request.headers.get(b"content-type")).is_some_and(|sent| is_type(sent, wanted))
    })
}

/// `None` unless the body is multipart.
fn with_form<T>(call: &Call, action: impl FnOnce(&Form) -> Result<T>) -> Result<Option<T>> {
    if !has_type(call, "multipart/form-data")? {
        return Ok(None);
    }
    let owner = view(call)?.owner;
    action(cached(&Values::of(owner)?.form, || Form::parse(owner))?).map(Some)
}

fn payload(call: &Call) -> Result<Value> {
    let parse = || {
        if has_type(call, "application/json")? {
            input::json_body()
        } else if has_type(call, "application/x-www-form-urlencoded")? {
            fields::url_encoded(input::body()?.as_bytes().unwrap_or_default())?.into_value()
        } else {
            with_form(call, |form| Ok(form.fields.clone()))?.into_value()
        }
    };
    Ok(pick(call, cached(&view(call)?.payload, parse)?))
}

fn file(call: &Call) -> Result<Option<Value>> {
    with_form(call, |form| form.files(call.arg(0)).next().transpose()).map(Option::flatten)
}

fn files(call: &Call) -> Result<Array> {
    let mut files = Array::new();
    with_form(call, |form| {
        form.files(call.arg(0))
            .try_for_each(|file| files.push(file?))
    })?;
    Ok(files)
}

fn start_time(call: &Call) -> Result<Value> {
    view(call)?;
    match call.arg(0) {
        true => php_sapi::request_time().into_value(),
        false => (php_sapi::request_time() as i64).into_value(),
    }
}

/// HTTP/2 and HTTP/3 have no minor version, though `SERVER_PROTOCOL` gives them one.
fn protocol<'a>(request: &Request<'a>) -> &'a [u8] {
    match request.head.protocol {
        b"HTTP/2.0" => b"HTTP/2",
        b"HTTP/3.0" => b"HTTP/3",
        name => name,
    }
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&REQUEST).is_final().with_state())
        .method("method(): string", |call| {
            read(call, |it| it.head.method.to_ascii_uppercase())
        })
        .method("isMethod(string $method): bool", |call| {
            read(call, |it| it.head.method.eq_ignore_ascii_case(call.arg(0)))
        })
        .method("path(): string", text(|it| it.path()))
        .method("fullUri(): string", |call| read(call, full_uri))
        .method("scheme(): string", text(|it| it.head.scheme))
        .method("isSecure(): bool", |call| {
            read(call, |it| it.head.scheme == b"https")
        })
        .method("host(): string", text(host))
        .method("port(): int", |call| {
            read(call, |it| i64::from(it.head.server_port))
        })
        .method("queryString(): ?string", |call| {
            read(call, |it| {
                let has_query = !it.head.query.is_empty() || it.head.target.ends_with(b"?");
                has_query.then(|| it.head.query.to_vec())
            })
        })
        .method("httpProtocol(): string", text(protocol))
        .method(
            "httpProtocolVersion(): string",
            text(|it| protocol(it).strip_prefix(b"HTTP/").unwrap_or_default()),
        )
        .method(
            "query(?string $key = null, mixed $default = null): mixed",
            query,
        )
        .method(
            "payload(?string $key = null, mixed $default = null): mixed",
            payload,
        )
        .method(
            "header(string $name, ?string $default = null): ?string",
            |call| or_default(call, header(call, call.arg(0))?),
        )
        .method("hasHeader(string $name): bool", |call| {
            Ok(header(call, call.arg(0))?.is_some())
        })
        .method("headers(): array", headers)
        .method(
            "cookie(string $name, ?string $default = null): ?string",
            cookie,
        )
        .method("cookies(): array", cookies)
        .method("body(): string", |call| {
            view(call).and_then(|_| input::body())
        })
        .method("contentType(): ?string", |call| {
            header(call, b"content-type")
        })
        .method("file(string $name): ?UploadedFileInterface", file)
        .method("files(?string $name = null): array", files)
        .method("ip(): string", text(|it| it.head.remote_addr))
        .method("startTime(bool $asFloat = false): int|float", start_time)
        .method("attributes(): AttributesInterface", |call| {
            ATTRIBUTES.instance(view(call)?.owner)
        })
        .method("session(): ?SessionInterface", |call| {
            let owner = view(call)?.owner;
            input::session()
                .map(|_| SESSION.instance(owner))
                .transpose()
        })
        .extract_interface(&INTERFACE)
        .declare();

    api.function(r"oxphp_http_request(): OxPHP\Http\Request", |_| {
        REQUEST.instance(View {
            owner: Owner::require_running()?,
            query: OnceCell::new(),
            payload: OnceCell::new(),
        })
    });
}

//! Every environment variable that the server reads. Adding one is one line in the table.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;

use super::Report;
use super::parse::{self, Parsed};
use crate::http::Framing;

/// What a bad value leads to.
#[derive(Clone, Copy)]
enum OnBad {
    Stop,
    Warn,
}

/// `name: Type = "default", parser, OnBad;`. The variable is the name in upper case. Without a
/// default, the field is an `Option`.
macro_rules! variables {
    ($($name:ident: $type:ty $(= $default:literal)?, $parse:expr, $on_bad:ident;)*) => {
        pub struct Variables {
            $(pub $name: variables!(@type $type $(, $default)?),)*
        }

        impl Variables {
            pub fn read(lookup: impl Fn(&str) -> Option<OsString>, report: &mut Report) -> Self {
                Self {$(
                    $name: {
                        let name = stringify!($name).to_ascii_uppercase();
                        let default = [$($default,)? "no value"][0];
                        read(&name, lookup(&name), $parse, OnBad::$on_bad, default, report)
                            $(.unwrap_or_else(|| ($parse)($default).expect("defaults are valid")))?
                    },
                )*}
            }
        }
    };
    (@type $type:ty) => { Option<$type> };
    (@type $type:ty, $default:literal) => { $type };
}

variables! {
    listen_addr: SocketAddr = "0.0.0.0:80", parse::socket_address, Stop;
    document_root: PathBuf, parse::path, Stop;
    entry_file: PathBuf, parse::path, Stop;
    tokio_workers: usize, parse::between::<_, 0, 1024>, Warn;
    executor: Executor = "sapi", executor, Stop;
    php_workers: usize, parse::between::<_, 0, 4096>, Stop;
    superglobals_enabled: bool = "true", parse::boolean, Stop;
    header_timeout_seconds: Duration = "5", parse::seconds::<1>, Stop;
    drain_timeout_seconds: Duration = "25", parse::seconds::<0>, Stop;
    response_buffer_bytes: u64 = "0", parse::bytes_or::<{ 1 << 20 }>, Stop;
    response_spool_max_bytes: u64 = "0", parse::bytes_or::<{ 1 << 30 }>, Stop;
    tmpdir: PathBuf = "/tmp", parse::path, Stop;
    max_body_bytes: u64, parse::bytes, Stop;
    max_query_body: u64 = "524288", parse::bytes, Stop;
    frame_options: Framing = "SAMEORIGIN", Framing::parse, Warn;
    symlink_allow_paths: Vec<PathBuf>, parse::paths, Stop;
    static_max_age: Option<Duration> = "30d", parse::duration_or_off, Stop;
    log_level: Level = "info", log_level, Warn;
    rust_log: Targets, log_filter, Warn;
}

impl Variables {
    pub fn from_environment(report: &mut Report) -> Self {
        Self::read(|name| std::env::var_os(name), report)
    }
}

fn read<T>(
    name: &str,
    value: Option<OsString>,
    parse: fn(&str) -> Parsed<T>,
    on_bad: OnBad,
    default: &str,
    report: &mut Report,
) -> Option<T> {
    let value = value?;
    let lossy = value.to_string_lossy();
    let text = lossy.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let parsed = match value.to_str() {
        _ if text.is_empty() => return None,
        Some(_) => parse(text),
        None => Err("expected UTF-8 text".into()),
    };
    let parsed = parsed.map_err(|expected| format!("{name}={text:?} is invalid: {expected}"));
    match on_bad {
        OnBad::Stop => report.check(parsed),
        OnBad::Warn => {
            (parsed.map_err(|problem| report.warn(format!("{problem}; using {default}")))).ok()
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Executor {
    Sapi,
    /// Answers in place of PHP, to measure the HTTP side alone.
    Stub,
}

fn executor(text: &str) -> Parsed<Executor> {
    parse::word(text, &[("sapi", Executor::Sapi), ("stub", Executor::Stub)])
}

fn log_level(text: &str) -> Parsed<Level> {
    let levels = [
        Level::TRACE,
        Level::DEBUG,
        Level::INFO,
        Level::WARN,
        Level::ERROR,
    ];
    parse::word(text, &levels.map(|level| (level.as_str(), level)))
}

fn log_filter(text: &str) -> Parsed<Targets> {
    let directives: Vec<_> = parse::items(text).collect();
    (directives.join(",").parse()).map_err(|_| "expected a list of level or target=level".into())
}

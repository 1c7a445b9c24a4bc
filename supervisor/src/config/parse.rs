//! Parsers for the kinds of value. Each gets trimmed, non-empty text, and says what it expected.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use shm_proto::control::Hooks;
use shm_proto::shared::LockDiagnostics;
use tracing::Level;
use tracing_subscriber::filter::Targets;

use super::{Coding, Node};

pub type Parsed<T> = Result<T, String>;

pub fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "1" | "yes" => Ok(true),
        "off" | "false" | "0" | "no" => Ok(false),
        _ => Err("expected on, true, 1, yes, off, false, 0 or no".into()),
    }
}

/// An unsigned decimal number in `MIN..=MAX`.
pub fn between<T: TryFrom<u64>, const MIN: u64, const MAX: u64>(text: &str) -> Parsed<T> {
    (text.parse().ok())
        .filter(|number| (MIN..=MAX).contains(number) && !text.starts_with('+'))
        .and_then(|number| T::try_from(number).ok())
        .ok_or_else(|| match MAX {
            u64::MAX => format!("expected a whole number of at least {MIN}"),
            _ => format!("expected a whole number from {MIN} to {MAX}"),
        })
}

pub fn number(text: &str) -> Parsed<u64> {
    between::<_, 0, { u64::MAX }>(text)
}

pub fn count<T: TryFrom<u64>, const MIN: u64>(text: &str) -> Parsed<T> {
    between::<_, MIN, { u32::MAX as u64 }>(text)
}

/// Any number, so that one out of range gets a warning and the nearest bound.
pub fn ratio(text: &str) -> Parsed<f64> {
    (text.parse().ok().filter(|ratio: &f64| !ratio.is_nan()))
        .ok_or_else(|| "expected a number from 0 to 1".into())
}

/// A whole number, times the factor of the unit that follows it. Without one, that is `plain`.
fn with_unit(text: &str, plain: u64, factor: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let factor = match unit.trim() {
        "" => plain,
        unit => factor(&unit.to_ascii_lowercase())?,
    };
    (number(&text[..text.len() - unit.len()]).ok()?).checked_mul(factor)
}

/// A plain number counts `unit`s, of which there must be a whole number, and at least `min`.
fn duration(text: &str, unit: Duration, min: u64) -> Parsed<Duration> {
    const DAY: u64 = 24 * 3_600_000;
    let in_milliseconds = |unit: &str| match unit {
        "ms" => Some(1),
        "s" | "sec" => Some(1000),
        "m" | "min" => Some(60_000),
        "h" => Some(3_600_000),
        "d" => Some(DAY),
        "w" => Some(7 * DAY),
        "y" => Some(365 * DAY),
        _ => None,
    };
    let (unit, max) = (unit.as_millis() as u64, u64::from(u32::MAX));
    let name = if unit == 1 { "milliseconds" } else { "seconds" };
    with_unit(text, unit, in_milliseconds)
        .filter(|time| time.is_multiple_of(unit) && (min..=max).contains(&(time / unit)))
        .map(Duration::from_millis)
        .ok_or_else(|| {
            format!("expected a whole number of {name} from {min} to {max}, or a time such as 30s, 5m or 2h")
        })
}

pub fn seconds<const MIN: u64>(text: &str) -> Parsed<Duration> {
    duration(text, Duration::from_secs(1), MIN)
}

pub fn milliseconds(text: &str) -> Parsed<Duration> {
    duration(text, Duration::from_millis(1), 0)
}

/// At least one.
pub fn some_milliseconds(text: &str) -> Parsed<Duration> {
    duration(text, Duration::from_millis(1), 1)
}

pub fn seconds_or_off(text: &str) -> Parsed<Option<Duration>> {
    match text.eq_ignore_ascii_case("off") {
        true => Ok(None),
        false => (seconds::<0>(text).map(Some)).map_err(|expected| expected + ", or off"),
    }
}

/// Powers of 1024, as in php.ini and nginx.
fn in_bytes(unit: &str) -> Option<u64> {
    let prefix = (unit.strip_suffix("ib").or(unit.strip_suffix(['b', 'i']))).unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|it| *it == prefix)?;
    Some(1 << (10 * power))
}

pub fn bytes_between<T: TryFrom<u64>, const MIN: u64, const MAX: u64>(text: &str) -> Parsed<T> {
    let bytes = with_unit(text, 1, in_bytes).map(|bytes| bytes.to_string());
    between::<T, MIN, MAX>(&bytes.unwrap_or_default())
        .map_err(|expected| expected + ", or a size such as 512K, 64M or 1G")
}

pub fn bytes<T: TryFrom<u64>>(text: &str) -> Parsed<T> {
    bytes_between::<T, 0, { u64::MAX }>(text)
}

/// For variables where 0 asks for the default.
pub fn bytes_or<const DEFAULT: u64>(text: &str) -> Parsed<u64> {
    bytes(text).map(|bytes| if bytes == 0 { DEFAULT } else { bytes })
}

pub fn mebibytes(text: &str) -> Parsed<u64> {
    let bytes = with_unit(text, 1 << 20, in_bytes).filter(|bytes| bytes.is_multiple_of(1 << 20));
    count::<_, 0>(&bytes.map_or(String::new(), |bytes| (bytes >> 20).to_string()))
        .map_err(|expected| expected + ", or a size such as 512M or 1G")
}

/// A port alone is on loopback. Of a name's addresses, an IPv4 one is preferred.
pub fn socket_address(text: &str) -> Parsed<SocketAddr> {
    if let Ok(port) = between::<u16, 0, 65535>(text.strip_prefix(':').unwrap_or(text)) {
        return Ok(([127, 0, 0, 1], port).into());
    }
    (text.to_socket_addrs().ok())
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6))
        .ok_or_else(|| {
            "expected a port, or an address and port such as 0.0.0.0:8080 or localhost:8080".into()
        })
}

/// Addresses and CIDR ranges.
pub fn networks(text: &str) -> Parsed<Vec<IpNet>> {
    let network = |item: &str| {
        (item
            .parse()
            .or_else(|_| item.parse::<IpAddr>().map(|ip| ip.to_canonical().into())))
        .map_err(|_| format!("{item:?} is not an IP address or a CIDR range"))
    };
    items(text).map(network).collect()
}

pub fn text(text: &str) -> Parsed<String> {
    Ok(text.into())
}

pub(super) fn redis_url(text: &str) -> Parsed<String> {
    match redis::Client::open(text) {
        Ok(_) if text.ends_with("#insecure") => Err("certificates are always checked".into()),
        Ok(_) => Ok(text.into()),
        Err(_) => Err("expected a URL such as redis://:password@host:6379/0, rediss://host or unix:///run/redis.sock".into()),
    }
}

pub fn path(text: &str) -> Parsed<PathBuf> {
    Ok(text.into())
}

pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

pub(super) fn existing_path(node: &Node) -> Parsed<PathBuf> {
    match node.path()? {
        path if path.exists() => Ok(path),
        missing => Err(node.invalid(format!("{missing:?} does not exist"))),
    }
}

/// One of a few words, in any case.
pub fn word<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let choice = (choices.iter()).find(|(name, _)| name.eq_ignore_ascii_case(text));
    choice.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!("expected one of {}", names.join(", "))
    })
}

/// Whatever cannot be used is skipped, with a warning.
pub fn hooks(list: &str, mut warn: impl FnMut(String)) -> Hooks {
    let mut hooks = Hooks::default();
    for name in list.split(',').map(str::trim) {
        match name.to_ascii_lowercase().as_str() {
            "" | "0" | "false" => {}
            "1" | "true" | "all" => (hooks.sleep, hooks.streams, hooks.net) = (true, true, true),
            "sleep" => hooks.sleep = true,
            "streams" => hooks.streams = true,
            "net" => hooks.net = true,
            "curl" => (hooks.streams, hooks.net) = (true, true),
            _ => warn(format!(
                "RUNTIME_HOOKS: {name:?} is skipped: expected sleep, streams, net, curl or all"
            )),
        }
    }
    if hooks.net && !hooks.streams {
        warn("RUNTIME_HOOKS: net is not installed, since it needs streams too".into());
        hooks.net = false;
    }
    hooks
}

pub fn log_level(text: &str) -> Parsed<Level> {
    let levels = [
        Level::TRACE,
        Level::DEBUG,
        Level::INFO,
        Level::WARN,
        Level::ERROR,
    ];
    // Laravel reads the same variable, and has the names of PSR-3.
    let synonyms = [
        ("notice", Level::INFO),
        ("warning", Level::WARN),
        ("critical", Level::ERROR),
        ("alert", Level::ERROR),
        ("emergency", Level::ERROR),
    ];
    word(text, &synonyms).or_else(|_| word(text, &levels.map(|level| (level.as_str(), level))))
}

pub fn log_filter(text: &str) -> Parsed<Targets> {
    let directives: Vec<_> = items(text).collect();
    (directives.join(",").parse()).map_err(|_| "expected a list of level or target=level".into())
}

pub fn codings(text: &str) -> Parsed<Vec<Coding>> {
    if word(text, &[("off", ()), ("none", ())]).is_ok() {
        return Ok(Vec::new());
    }
    let names = [
        ("br", Coding::Brotli),
        ("brotli", Coding::Brotli),
        ("zstd", Coding::Zstd),
        ("gzip", Coding::Gzip),
    ];
    (items(text)
        .map(|name| word(name, &names))
        .collect::<Parsed<_>>())
    .map_err(|_| "expected a list of br, zstd and gzip, or off alone".into())
}

pub fn lock_diagnostics(text: &str) -> Parsed<LockDiagnostics> {
    word(text, &LockDiagnostics::ALL.map(|it| (it.name(), it)))
}

/// `k=v,k2=v2`, with percent-encoded values.
pub fn pairs(text: &str) -> Parsed<Vec<(String, String)>> {
    let pair = |item: &str| {
        let (key, value) = item.split_once('=').filter(|pair| !pair.0.is_empty())?;
        Some((key.trim().into(), decoded(value.trim())))
    };
    let pairs: Option<_> = items(text).map(pair).collect();
    pairs.ok_or_else(|| "expected a list of key=value".into())
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub fn tags(text: &str) -> Parsed<BTreeMap<String, String>> {
    let mut tags = BTreeMap::new();
    for item in items(text) {
        let (key, value) = (item.split_once('=').filter(|pair| !pair.0.is_empty()))
            .ok_or_else(|| format!("{item:?} is not key=value"))?;
        if tags
            .insert(key.trim().into(), value.trim().into())
            .is_some()
        {
            return Err(format!("the key {:?} is repeated", key.trim()));
        }
    }
    Ok(tags)
}

//! Parsers for the kinds of value. Each gets trimmed, non-empty text, and says what it expected.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;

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

pub fn seconds<const MIN: u64>(text: &str) -> Parsed<Duration> {
    count::<_, MIN>(text).map(Duration::from_secs)
}

pub fn milliseconds(text: &str) -> Parsed<Duration> {
    count::<_, 0>(text).map(Duration::from_millis)
}

/// At least one.
pub fn some_milliseconds(text: &str) -> Parsed<Duration> {
    count::<_, 1>(text).map(Duration::from_millis)
}

/// For variables where 0 asks for the default.
pub fn number_or<const DEFAULT: u64>(text: &str) -> Parsed<u64> {
    number(text).map(|number| if number == 0 { DEFAULT } else { number })
}

pub fn socket_address(text: &str) -> Parsed<SocketAddr> {
    (text.parse()).map_err(|_| "expected an IP address and port, such as 0.0.0.0:8080".into())
}

/// A port alone is on loopback.
pub fn socket_address_or_port(text: &str) -> Parsed<SocketAddr> {
    let port = between::<u16, 0, 65535>(text.strip_prefix(':').unwrap_or(text));
    port.map(|port| ([127, 0, 0, 1], port).into())
        .or_else(|_| socket_address(text))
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

pub fn path(text: &str) -> Parsed<PathBuf> {
    Ok(text.into())
}

pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

pub fn paths(text: &str) -> Parsed<Vec<PathBuf>> {
    items(text).map(path).collect()
}

pub fn existing_paths(text: &str) -> Parsed<Vec<PathBuf>> {
    let paths = paths(text)?;
    match paths.iter().find(|path| !path.exists()) {
        Some(missing) => Err(format!("{missing:?} does not exist")),
        None => Ok(paths),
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

/// Seconds with an optional unit, or `None` for `off`.
pub fn duration_or_off(text: &str) -> Parsed<Option<Duration>> {
    const DAY: u64 = 24 * 3600;
    if text.eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = count::<u64, 0>(&text[..text.len() - unit.len()]);
    let units = [
        ("", 1),
        ("s", 1),
        ("m", 60),
        ("h", 3600),
        ("d", DAY),
        ("w", 7 * DAY),
        ("y", 365 * DAY),
    ];
    match (number, word(unit.trim(), &units)) {
        (Ok(number), Ok(unit)) => Ok(Some(Duration::from_secs(number * unit))),
        _ => Err("expected off, or a whole number with an optional unit s, m, h, d, w or y".into()),
    }
}

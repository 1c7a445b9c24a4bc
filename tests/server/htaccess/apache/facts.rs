//! What is compared in two responses.

use std::collections::BTreeMap;

use test_support::{Response, Value};

use super::exchange::HOST;

/// `status`, `answer` (the script or file that answered, or else where a redirect leads), the
/// headers by their lower-case names, and what `report.php` prints.
pub type Facts = BTreeMap<String, String>;

/// Each server has its own, whatever the rules say.
const OWN_HEADERS: &[&str] = &[
    "accept-ranges",
    "connection",
    "content-length",
    "date",
    "etag",
    "keep-alive",
    "last-modified",
    "server",
    "transfer-encoding",
    "x-request-id",
];

/// What we add with or without rule files. It is no difference where Apache has no such fact.
const OUR_DEFAULTS: &[(&str, &str)] = &[
    ("cache-control", "no-cache"),
    ("cache-control", "private, no-cache"),
    ("content-security-policy", "frame-ancestors 'self'"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "SAMEORIGIN"),
];

pub fn facts_of(response: &Response) -> Facts {
    let mut facts = Facts::from([("status".into(), response.status.to_string())]);
    for (name, _) in &response.headers {
        if !OWN_HEADERS.contains(&name.as_str()) {
            facts.insert(name.clone(), header_fact(response, name));
        }
    }
    let body = response.text();
    if let Ok(Value::Object(report)) = serde_json::from_str(&body) {
        let text = |value: Value| value.as_str().unwrap().to_owned();
        facts.extend(report.into_iter().map(|(name, it)| (name, text(it))));
    } else if let Some(name) = body.strip_prefix("file ") {
        facts.insert("answer".into(), name.trim_end().into());
    } else if body.starts_with("<?php") {
        facts.insert("answer".into(), "source".into());
    } else if body.contains("<title>Index of") {
        facts.insert("answer".into(), "listing".into());
    } else if response.status >= 300 {
        // The server's own page.
        facts.remove("content-type");
        let location = facts.remove("location");
        facts.extend(location.map(|it| ("answer".into(), it)));
    }
    facts
}

/// Takes from our facts what we would add without any rule file.
pub fn remove_our_defaults(ours: &mut Facts, apache: &Facts) {
    for &(name, value) in OUR_DEFAULTS {
        if !apache.contains_key(name) && ours.get(name).is_some_and(|it| it == value) {
            ours.remove(name);
        }
    }
    // We compress without being told to.
    let varies = |facts: &Facts| facts.get("vary").cloned().unwrap_or_default();
    if !varies(apache).contains("accept-encoding") {
        let names = varies(ours);
        let others = Vec::from_iter(names.split(',').filter(|it| *it != "accept-encoding"));
        match others.join(",") {
            others if others.is_empty() => ours.remove("vary"),
            others => ours.insert("vary".into(), others),
        };
    }
    // Like PHP-FPM, we tell scripts about any credentials. mod_php needs a rule for that.
    for name in ["AUTH_TYPE", "HTTP_AUTHORIZATION"] {
        if !apache.contains_key(name) {
            ours.remove(name);
        }
    }
}

fn header_fact(response: &Response, name: &str) -> String {
    let value = response.header_values(name).join(" & ");
    match name {
        "location" => match value.strip_prefix(&format!("http://{HOST}")) {
            Some(path) if path.starts_with('/') => path.to_owned(),
            _ => value,
        },
        "content-type" => value.to_lowercase().replace("; ", ";"),
        "vary" => {
            let names = value.to_lowercase();
            let mut names: Vec<_> = names.split([',', '&']).map(str::trim).collect();
            names.sort_unstable();
            names.dedup();
            names.join(",")
        }
        "expires" => lifetime(response).map_or(value, |it| format!("in {} s", rounded(it))),
        "cache-control" => {
            let round = |part: &str| match part.split_once("max-age=") {
                Some((before, age)) if age.parse::<u64>().is_ok() => {
                    format!("{before}max-age={}", rounded(age.parse().unwrap()))
                }
                _ => part.to_owned(),
            };
            value.split(',').map(round).collect::<Vec<_>>().join(",")
        }
        _ => value,
    }
}

/// The seconds from `Date` to `Expires`, unless that is a fixed date in the past.
fn lifetime(response: &Response) -> Option<u64> {
    let time = |name| httpdate::parse_http_date(response.header_values(name).first()?).ok();
    let (date, expires) = (time("date")?, time("expires")?);
    match expires.duration_since(date) {
        Ok(ahead) => Some(ahead.as_secs()),
        Err(behind) => (behind.duration().as_secs() < 60).then_some(0),
    }
}

/// The two servers are not asked in the same second. Long times may count from a file's date.
fn rounded(seconds: u64) -> u64 {
    let step = if seconds > 24 * 3600 { 3600 } else { 60 };
    (seconds + step / 2) / step * step
}

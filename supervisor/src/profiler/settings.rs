//! The `PROFILER_*` variables, checked and described.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde_json::{Value, json};

use super::{Destination, Format};
use crate::config::parse::{self, Parsed};
use crate::config::{Report, Variables};

pub fn parse_tags(text: &str) -> Parsed<BTreeMap<String, String>> {
    let mut tags = BTreeMap::new();
    for item in parse::items(text) {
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

/// `None` while the profiler is off.
pub fn for_workers(variables: &Variables) -> Option<shm_proto::control::Profiler> {
    (variables.profiler_enabled).then_some(shm_proto::control::Profiler {
        records_builtins: variables.profiler_internal,
        max_spans: variables.profiler_max_spans,
        max_depth: NonZeroU32::new(variables.profiler_max_depth),
    })
}

pub(super) fn formats(variables: &Variables, mut warn: impl FnMut(String)) -> Vec<Format> {
    let (mut formats, mut says_none) = (Vec::new(), false);
    for name in parse::items(&variables.profiler_output_formats) {
        match Format::parse(name) {
            Ok(format) => formats.extend((!formats.contains(&format)).then_some(format)),
            Err(_) if name.eq_ignore_ascii_case("none") => says_none = true,
            Err(expected) => warn(format!(
                "PROFILER_OUTPUT_FORMATS: {name:?} is skipped: {expected}"
            )),
        }
    }
    if formats.is_empty() && !says_none {
        warn("PROFILER_OUTPUT_FORMATS names no format; using xhprof,speedscope".into());
        formats = vec![Format::Xhprof, Format::Speedscope];
    }
    formats
}

/// Returns where runs are pushed to, if anywhere.
pub fn check(variables: &Variables, report: &mut Report) -> Option<Destination> {
    formats(variables, |warning| report.warn(warning));
    if variables.profiler_enabled {
        if variables.profiler_auth_token.is_none() {
            report.warn("PROFILER_AUTH_TOKEN is unset, so no header, cookie or query parameter triggers the profiler");
        }
        let path = &variables.profiler_output_dir;
        if path.is_relative() {
            let problem =
                format!("PROFILER_OUTPUT_DIR={path:?} is invalid: expected an absolute path");
            report.errors.push(problem);
        }
    }
    Destination::new(variables, report)
}

/// For `/__profiler/config`.
pub(super) fn describe(variables: &Variables, destination: Option<&Destination>) -> Value {
    let redacted = |secret: &Option<String>| secret.as_ref().map(|_| "<redacted>");
    let formats = formats(variables, drop).into_iter().map(Format::name);
    let mut config = json!({
        "enabled": variables.profiler_enabled,
        "auth_token": redacted(&variables.profiler_auth_token),
        "sample_rate": variables.profiler_sample_rate,
        "exclude_paths": variables.profiler_exclude_paths.as_ref().map_or(&[][..], |it| it.patterns()),
        "internal": variables.profiler_internal,
        "max_spans": variables.profiler_max_spans,
        "max_depth": variables.profiler_max_depth,
        "output_dir": variables.profiler_output_dir.to_string_lossy(),
        "output_formats": formats.collect::<Value>(),
        "retention_count": variables.profiler_retention_count,
        "disk_max_per_sec": variables.profiler_disk_max_per_sec,
        "export_auth_token": redacted(&variables.profiler_export_auth_token),
        "export_app_name": variables.profiler_export_app_name,
        "export_tags": variables.profiler_export_tags.clone().unwrap_or_default(),
    });
    for (key, value) in Destination::describe(destination, variables) {
        config[key] = value;
    }
    config
}

//! The `PROFILER_*` variables, checked and described.

use std::num::NonZeroU32;

use serde_json::{Value, json};

use super::{Destination, ProfileFormat};
use crate::config::{ProfilerSettings, Report, parse};

/// `None` while the profiler is off.
pub fn for_workers(settings: &ProfilerSettings) -> Option<shm_proto::control::Profiler> {
    (settings.profiler_enabled).then_some(shm_proto::control::Profiler {
        records_builtins: settings.profiler_internal,
        max_spans: settings.profiler_max_spans,
        max_depth: NonZeroU32::new(settings.profiler_max_depth),
    })
}

pub(super) fn formats(
    settings: &ProfilerSettings,
    mut warn: impl FnMut(String),
) -> Vec<ProfileFormat> {
    let (mut formats, mut says_none) = (Vec::new(), false);
    for name in parse::items(&settings.profiler_output_formats) {
        match ProfileFormat::parse(name) {
            Ok(format) => formats.extend((!formats.contains(&format)).then_some(format)),
            Err(_) if name.eq_ignore_ascii_case("none") => says_none = true,
            Err(expected) => warn(format!(
                "PROFILER_OUTPUT_FORMATS: {name:?} is skipped: {expected}"
            )),
        }
    }
    if formats.is_empty() && !says_none {
        warn("PROFILER_OUTPUT_FORMATS names no format; using xhprof,speedscope".into());
        formats = vec![ProfileFormat::Xhprof, ProfileFormat::Speedscope];
    }
    formats
}

/// Returns where runs are pushed to, if anywhere.
pub fn check(settings: &ProfilerSettings, report: &mut Report) -> Option<Destination> {
    formats(settings, |warning| report.warn(warning));
    if settings.profiler_enabled {
        if settings.profiler_auth_token.is_none() {
            report.warn("PROFILER_AUTH_TOKEN is unset, so no header, cookie or query parameter triggers the profiler");
        }
        let path = &settings.profiler_output_dir;
        if path.is_relative() {
            let problem =
                format!("PROFILER_OUTPUT_DIR={path:?} is invalid: expected an absolute path");
            report.errors.push(problem);
        }
    }
    Destination::new(settings, report)
}

/// For `/__profiler/config`.
pub(super) fn describe(settings: &ProfilerSettings, destination: Option<&Destination>) -> Value {
    let redacted = |secret: &Option<String>| secret.as_ref().map(|_| "<redacted>");
    let formats = formats(settings, drop).into_iter().map(ProfileFormat::name);
    let mut config = json!({
        "enabled": settings.profiler_enabled,
        "auth_token": redacted(&settings.profiler_auth_token),
        "sample_rate": settings.profiler_sample_rate,
        "exclude_paths": settings.profiler_exclude_paths.as_ref().map_or(&[][..], |it| it.patterns()),
        "internal": settings.profiler_internal,
        "max_spans": settings.profiler_max_spans,
        "max_depth": settings.profiler_max_depth,
        "output_dir": settings.profiler_output_dir.to_string_lossy(),
        "output_formats": formats.collect::<Value>(),
        "retention_count": settings.profiler_retention_count,
        "disk_max_per_sec": settings.profiler_disk_max_per_sec,
        "export_auth_token": redacted(&settings.profiler_export_auth_token),
        "export_app_name": settings.profiler_export_app_name,
        "export_tags": settings.profiler_export_tags.clone().unwrap_or_default(),
    });
    for (key, value) in Destination::describe(destination, settings) {
        config[key] = value;
    }
    config
}

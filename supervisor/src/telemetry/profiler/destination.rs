//! Where runs are pushed to, and in which envelope. No message here repeats the URL, which may hold
//! a key.

use http::HeaderValue;
use serde_json::{Value, json};

use super::ProfileFormat;
use super::run::Run;
use crate::config::parse::Parsed;
use crate::config::{ProfilerSettings, Report};
use crate::telemetry::outbound::{self, Endpoint};

pub(super) enum Envelope {
    None(ProfileFormat),
    Xhgui,
    /// With the fields that are the same for every run.
    Buggregator(Value),
}

pub struct Destination {
    pub(super) endpoint: Endpoint,
    pub(super) envelope: Envelope,
}

fn envelope(settings: &ProfilerSettings, path: &str) -> Parsed<Envelope> {
    let choices = [
        (settings.profiler_export_xhgui, "/run/import"),
        (settings.profiler_export_buggregator, "/api/profiler/store"),
    ];
    // An envelope that was asked for overrides the detection of the other as well.
    let detects = choices.iter().all(|choice| choice.0 != Some(true));
    let path = path.trim_end_matches('/');
    match choices.map(|(chosen, ending)| chosen.unwrap_or(detects && path.ends_with(ending))) {
        [true, true] => {
            Err("PROFILER_EXPORT_XHGUI and PROFILER_EXPORT_BUGGREGATOR cannot both be on".into())
        }
        [true, false] => Ok(Envelope::Xhgui),
        [false, true] => {
            let system = || {
                nix::sys::utsname::uname()
                    .ok()
                    .map(|it| it.nodename().to_owned())
            };
            let hostname =
                (std::env::var_os("HOSTNAME").filter(|it| !it.is_empty())).or_else(system);
            Ok(Envelope::Buggregator(json!({
                "app_name": settings.profiler_export_app_name.as_deref().unwrap_or("oxphp"),
                "tags": settings.profiler_export_tags.clone().unwrap_or_default(),
                "hostname": hostname.unwrap_or_default().to_string_lossy(),
            })))
        }
        [false, false] => Ok(Envelope::None(settings.profiler_export_format)),
    }
}

impl Destination {
    /// `None` if nothing is pushed, or after an error in the report.
    pub(super) fn new(settings: &ProfilerSettings, report: &mut Report) -> Option<Self> {
        let url = settings.profiler_export_url.as_deref();
        let located = url.and_then(outbound::split_credentials);
        if url.is_some() && located.is_none() {
            report.warn("PROFILER_EXPORT_URL is invalid: expected an http:// or https:// URL; pushing nothing");
        }
        let path = located.as_ref().map_or("", |(uri, _)| uri.path());
        let envelope = report.check(envelope(settings, path))?;
        let format = settings.profiler_export_format;
        if !matches!(envelope, Envelope::None(_)) && format != ProfileFormat::Xhprof {
            let name = format.name();
            report.warn(format!("PROFILER_EXPORT_FORMAT={name:?} does not fit an XHGui or Buggregator envelope; using xhprof"));
        }
        let bearer = (settings.profiler_export_auth_token.as_ref())
            .map(|token| HeaderValue::try_from(format!("Bearer {token}")))
            .transpose()
            .map_err(|_| {
                "PROFILER_EXPORT_AUTH_TOKEN holds a character that HTTP does not allow".into()
            });
        let bearer = report.check(bearer)?;
        let (uri, basic) = located.filter(|_| settings.profiler_enabled)?;
        let tls = outbound::trusting_the_system(uri.scheme_str() == Some("https"))
            .map_err(|error| format!("PROFILER_EXPORT_URL needs trusted certificates, and the system has none ({error}); set SSL_CERT_FILE"));
        let endpoint = Endpoint {
            tls: report.check(tls)?.with_no_client_auth(),
            uri,
            authorization: bearer.or(basic),
            timeout: super::push::TIME_LIMIT,
        };
        Some(Self { endpoint, envelope })
    }

    pub(super) fn describe(
        it: Option<&Self>,
        settings: &ProfilerSettings,
    ) -> [(&'static str, Value); 4] {
        let unwrapped = Envelope::None(settings.profiler_export_format);
        let envelope = it.map_or(&unwrapped, |it| &it.envelope);
        let url = it.map(|it| {
            it.endpoint
                .uri
                .to_string()
                .split('?')
                .next()
                .map(String::from)
        });
        [
            ("export_url", url.flatten().into()),
            ("export_format", envelope.format().name().into()),
            ("export_xhgui", matches!(envelope, Envelope::Xhgui).into()),
            (
                "export_buggregator",
                matches!(envelope, Envelope::Buggregator(_)).into(),
            ),
        ]
    }
}

impl Envelope {
    pub(super) fn format(&self) -> ProfileFormat {
        match self {
            Self::None(format) => *format,
            _ => ProfileFormat::Xhprof,
        }
    }

    pub(super) fn body(&self, run: &Run) -> Vec<u8> {
        let record = &run.record;
        let time = record
            .began_at
            .duration_since(std::time::UNIX_EPOCH)
            .unwrap_or_default();
        let mut body = match self {
            Self::None(format) => return run.profile.encode(*format),
            Self::Xhgui => json!({"meta": {
                "url": record.path,
                "simple_url": record.path,
                "get": {},
                "env": {},
                "SERVER": {
                    "REQUEST_METHOD": record.method.as_str(),
                    "REQUEST_URI": record.path,
                    "REQUEST_TIME": time.as_secs(),
                    "REQUEST_TIME_FLOAT": time.as_secs_f64(),
                },
                "request_ts": {"sec": time.as_secs(), "usec": 0},
                "request_ts_micro": {"sec": time.as_secs(), "usec": time.subsec_micros()},
            }}),
            Self::Buggregator(fields) => {
                let mut fields = fields.clone();
                fields["date"] = time.as_secs().into();
                fields
            }
        };
        body["profile"] = json!(super::formats::xhprof::edges(&run.profile));
        body.to_string().into()
    }
}

//! The `OTEL_*` variables, checked. No message here repeats a header or the endpoint.

use std::path::Path;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Uri};
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use serde_json::{Value, json};
use shm_proto::control::Apm;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::config::parse::{self, Parsed};
use crate::config::{Report, TraceSettings};
use crate::telemetry::outbound::{self, Endpoint};

const TRACES_PATH: &str = "/v1/traces";
/// Stands for a timeout of 0. It is about the longest that a socket's own can be.
const NO_TIMEOUT: Duration = Duration::from_secs(24 * 24 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Grpc,
    Http,
}

/// The value of `OTEL_EXPORTER_OTLP_TRACES_<option>` or else of the general variable, with the
/// name of the one that it is from.
fn option<'a, T>(
    option: &str,
    traces: &'a Option<T>,
    general: Option<&'a T>,
) -> (String, Option<&'a T>) {
    let signal = traces.as_ref().map_or("", |_| "TRACES_");
    let name = format!("OTEL_EXPORTER_OTLP_{signal}{option}");
    (name, traces.as_ref().or(general))
}

fn written_protocol(settings: &TraceSettings) -> (String, &str) {
    let general = &settings.otel_exporter_otlp_protocol;
    let (name, text) = option(
        "PROTOCOL",
        &settings.otel_exporter_otlp_traces_protocol,
        None,
    );
    (name, text.unwrap_or(general))
}

/// Checked only with export on: the application's own SDK reads the same variable, and knows more.
fn protocol(settings: &TraceSettings) -> Parsed<Protocol> {
    let (name, text) = written_protocol(settings);
    parse::word(
        text,
        &[("grpc", Protocol::Grpc), ("http/protobuf", Protocol::Http)],
    )
    .map_err(|expected| format!("{name}={text:?} is invalid: {expected}"))
}

/// `None` unless APM is on.
pub fn apm(settings: &TraceSettings) -> Option<Apm> {
    (settings.otel_enabled && settings.otel_apm_enabled).then_some(Apm {
        slow_query: settings.otel_apm_slow_query_ms,
        captures_parameters: settings.otel_apm_db_capture_params_enabled,
        message_bytes: settings.otel_apm_message_max_bytes,
        stacktrace_bytes: settings.otel_apm_stacktrace_max_bytes,
    })
}

fn service_name(settings: &TraceSettings) -> &str {
    let mut attributes = settings.otel_resource_attributes.iter().flatten();
    let listed = attributes.rfind(|(key, _)| key == "service.name");
    (settings
        .otel_service_name
        .as_ref()
        .or(listed.map(|pair| &pair.1)))
    .map_or("oxphp", |name| name)
}

pub(super) fn resource(settings: &TraceSettings) -> Resource {
    let listed = settings.otel_resource_attributes.iter().flatten().cloned();
    let version = settings.otel_service_version.clone();
    (Resource::builder_empty().with_detector(Box::new(TelemetryResourceDetector)))
        .with_attributes(listed.map(|(key, value)| KeyValue::new(key, value)))
        .with_attributes(version.map(|version| KeyValue::new("service.version", version)))
        .with_service_name(service_name(settings).to_owned())
        .build()
}

/// For `/config`, by name of plugin.
pub fn describe(settings: &TraceSettings, hooks: usize) -> [(&'static str, Value); 2] {
    let otel = json!({
        "enabled": settings.otel_enabled,
        "protocol": written_protocol(settings).1.to_ascii_lowercase(),
        "service_name": service_name(settings),
    });
    let apm = json!({
        "enabled": apm(settings).is_some(),
        "slow_query_ms": settings.otel_apm_slow_query_ms.as_millis() as u64,
        "db_capture_params": settings.otel_apm_db_capture_params_enabled,
        "hooks_registered": hooks,
    });
    [("otel", otel), ("apm", apm)]
}

/// Where spans go.
pub struct Collector {
    pub(super) protocol: Protocol,
    pub(super) endpoint: Endpoint,
}

impl Collector {
    /// `None` without export, or after an error in the report. Call it while still root.
    pub fn new(settings: &TraceSettings, report: &mut Report) -> Option<Self> {
        if !settings.otel_enabled {
            if settings.otel_apm_enabled {
                report.warn("OTEL_APM_ENABLED has no effect without OTEL_ENABLED");
            }
            return None;
        }

        if apm(settings).is_some_and(|apm| apm.captures_parameters) {
            report.warn("OTEL_APM_DB_CAPTURE_PARAMS_ENABLED sends the values of SQL parameters, which may be personal data, to the collector");
        }
        // The exporter reads this variable itself, and would skip a bad header in silence.
        let is_valid = |(name, value): &(String, String)| {
            HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
        };
        let (name, headers) = option(
            "HEADERS",
            &settings.otel_exporter_otlp_traces_headers,
            settings.otel_exporter_otlp_headers.as_ref(),
        );
        if !headers.into_iter().flatten().all(is_valid) {
            (report.errors).push(format!(
                "{name} holds a name or value that HTTP does not allow"
            ));
        }
        let protocol = report.check(protocol(settings))?;
        let (uri, authorization) = report.check(endpoint(settings, protocol))?;
        let timeout = (settings.otel_exporter_otlp_traces_timeout)
            .unwrap_or(settings.otel_exporter_otlp_timeout);
        let timeout = Some(timeout).filter(|it| !it.is_zero());
        let endpoint = Endpoint {
            tls: report.check(tls(settings, uri.scheme_str() == Some("https")))?,
            timeout: timeout.unwrap_or(NO_TIMEOUT),
            uri,
            authorization,
        };
        Some(Self { protocol, endpoint })
    }
}

fn endpoint(settings: &TraceSettings, protocol: Protocol) -> Parsed<(Uri, Option<HeaderValue>)> {
    let for_traces = &settings.otel_exporter_otlp_traces_endpoint;
    let (name, written) = option(
        "ENDPOINT",
        for_traces,
        settings.otel_exporter_otlp_endpoint.as_ref(),
    );
    let insecure = (settings.otel_exporter_otlp_traces_insecure)
        .unwrap_or(settings.otel_exporter_otlp_insecure);
    let url = written.map(|url| match (protocol, url.contains("://"), insecure) {
        (Protocol::Grpc, false, true) => format!("http://{url}"),
        (Protocol::Grpc, false, false) => format!("https://{url}"),
        _ => url.clone(),
    });
    locate(url.as_deref(), protocol, for_traces.is_none())
        .ok_or_else(|| format!("{name} is invalid: expected an http:// or https:// URL"))
}

/// A base URL serves all signals, so the path of traces is added to it.
fn locate(
    endpoint: Option<&str>,
    protocol: Protocol,
    is_base: bool,
) -> Option<(Uri, Option<HeaderValue>)> {
    let default = ["http://localhost:4317", "http://localhost:4318"][protocol as usize];
    let (base, authorization) = outbound::split_credentials(endpoint.unwrap_or(default))?;
    let mut uri = format!("{}://{}", base.scheme()?, base.authority()?);
    if protocol == Protocol::Http {
        let path = base.path().trim_end_matches('/');
        uri.extend(match is_base {
            true => [path.strip_suffix(TRACES_PATH).unwrap_or(path), TRACES_PATH],
            false => [base.path(), ""],
        });
        uri.extend(base.query().into_iter().flat_map(|query| ["?", query]));
    }
    Some((uri.parse().ok()?, authorization))
}

fn certificates(variable: &str, path: &Path) -> Parsed<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match read {
        Ok(none) if none.is_empty() => Err(format!("{variable}={path:?} holds no certificate")),
        read => read.map_err(|error| format!("{variable}={path:?} cannot be read: {error}")),
    }
}

fn tls(settings: &TraceSettings, is_used: bool) -> Parsed<ClientConfig> {
    let (ca_name, ca) = option(
        "CERTIFICATE",
        &settings.otel_exporter_otlp_traces_certificate,
        settings.otel_exporter_otlp_certificate.as_ref(),
    );
    let (chain_name, chain) = option(
        "CLIENT_CERTIFICATE",
        &settings.otel_exporter_otlp_traces_client_certificate,
        settings.otel_exporter_otlp_client_certificate.as_ref(),
    );
    let (key_name, key) = option(
        "CLIENT_KEY",
        &settings.otel_exporter_otlp_traces_client_key,
        settings.otel_exporter_otlp_client_key.as_ref(),
    );
    let mut roots = RootCertStore::empty();
    let builder = match ca {
        Some(path) => {
            (certificates(&ca_name, path)?
                .into_iter()
                .try_for_each(|root| roots.add(root)))
            .map_err(|error| format!("{ca_name}={path:?} cannot be used: {error}"))?;
            outbound::tls_builder().with_root_certificates(roots)
        }
        None => outbound::trusting_the_system(is_used).map_err(|error| {
            format!("The system has no trusted certificates ({error}); set {ca_name}")
        })?,
    };
    match (chain, key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(chain), Some(key)) => {
            let private_key = PrivateKeyDer::from_pem_file(key).map_err(|_| {
                format!("{key_name}={key:?} is no readable, unencrypted PEM private key")
            })?;
            (builder.with_client_auth_cert(certificates(&chain_name, chain)?, private_key)).map_err(
                |error| format!("{key_name}={key:?} cannot be used with {chain_name}: {error}"),
            )
        }
        _ => Err(format!("{chain_name} and {key_name} must be set together")),
    }
}

#[cfg(test)]
mod tests {
    use super::Protocol::{Grpc, Http};
    use super::*;

    #[test]
    fn endpoints_become_the_url_that_is_called() {
        for (endpoint, protocol, expected) in [
            (None, Grpc, Some("http://localhost:4317/")),
            (None, Http, Some("http://localhost:4318/v1/traces")),
            (Some("https://a/b/"), Http, Some("https://a/b/v1/traces")),
            (
                Some("http://a/v1/traces/"),
                Http,
                Some("http://a/v1/traces"),
            ),
            (
                Some("http://u:p@a?k=1"),
                Http,
                Some("http://a/v1/traces?k=1"),
            ),
            (Some("http://u:p@[::1]:1"), Grpc, Some("http://[::1]:1/")),
            (Some("a:4317"), Grpc, None),
            (Some("ftp://a"), Http, None),
        ] {
            let located = locate(endpoint, protocol, true).map(|(uri, _)| uri.to_string());
            assert_eq!(located.as_deref(), expected, "{endpoint:?}");
        }
    }
}

//! The `OTEL_*` variables, checked. No message here repeats a header or the endpoint.

use std::path::Path;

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
use crate::config::{Report, Variables};
use crate::outbound::{self, decoded};

const TRACES_PATH: &str = "/v1/traces";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Grpc,
    Http,
}

/// Checked only with export on: the application's own SDK reads the same variable, and knows more.
fn protocol(text: &str) -> Parsed<Protocol> {
    parse::word(
        text,
        &[("grpc", Protocol::Grpc), ("http/protobuf", Protocol::Http)],
    )
    .map_err(|expected| format!("OTEL_EXPORTER_OTLP_PROTOCOL={text:?} is invalid: {expected}"))
}

/// `k=v,k2=v2`, with percent-encoded values.
pub fn parse_pairs(text: &str) -> Parsed<Vec<(String, String)>> {
    let pair = |item: &str| {
        let (key, value) = item.split_once('=').filter(|pair| !pair.0.is_empty())?;
        Some((key.trim().into(), decoded(value.trim())))
    };
    let pairs: Option<_> = parse::items(text).map(pair).collect();
    pairs.ok_or_else(|| "expected a list of key=value".into())
}

/// `None` unless APM is on.
pub fn apm(variables: &Variables) -> Option<Apm> {
    (variables.otel_enabled && variables.otel_apm_enabled).then_some(Apm {
        slow_query: variables.otel_apm_slow_query_ms,
        captures_parameters: variables.otel_apm_db_capture_params_enabled,
        message_bytes: variables.otel_apm_message_max_bytes,
        stacktrace_bytes: variables.otel_apm_stacktrace_max_bytes,
    })
}

fn service_name(variables: &Variables) -> &str {
    let mut attributes = variables.otel_resource_attributes.iter().flatten();
    let listed = attributes.rfind(|(key, _)| key == "service.name");
    (variables
        .otel_service_name
        .as_ref()
        .or(listed.map(|pair| &pair.1)))
    .map_or("oxphp", |name| name)
}

pub(super) fn resource(variables: &Variables) -> Resource {
    let listed = variables.otel_resource_attributes.iter().flatten().cloned();
    let version = variables.otel_service_version.clone();
    (Resource::builder_empty().with_detector(Box::new(TelemetryResourceDetector)))
        .with_attributes(listed.map(|(key, value)| KeyValue::new(key, value)))
        .with_attributes(version.map(|version| KeyValue::new("service.version", version)))
        .with_service_name(service_name(variables).to_owned())
        .build()
}

/// For `/config`, by name of plugin.
pub fn describe(variables: &Variables, hooks: usize) -> [(&'static str, Value); 2] {
    let otel = json!({
        "enabled": variables.otel_enabled,
        "protocol": variables.otel_exporter_otlp_protocol.to_ascii_lowercase(),
        "service_name": service_name(variables),
    });
    let apm = json!({
        "enabled": apm(variables).is_some(),
        "slow_query_ms": variables.otel_apm_slow_query_ms.as_millis() as u64,
        "db_capture_params": variables.otel_apm_db_capture_params_enabled,
        "hooks_registered": hooks,
    });
    [("otel", otel), ("apm", apm)]
}

/// Where spans go.
pub struct Collector {
    pub(super) protocol: Protocol,
    /// Without credentials.
    pub(super) uri: Uri,
    /// From the credentials in the endpoint.
    pub(super) authorization: Option<HeaderValue>,
    pub(super) tls: ClientConfig,
}

impl Collector {
    /// `None` without export, or after an error in the report. Call it while still root.
    pub fn new(variables: &Variables, report: &mut Report) -> Option<Self> {
        if !variables.otel_enabled {
            if variables.otel_apm_enabled {
                report.warn("OTEL_APM_ENABLED has no effect without OTEL_ENABLED");
            }
            return None;
        }

        if apm(variables).is_some_and(|apm| apm.captures_parameters) {
            report.warn("OTEL_APM_DB_CAPTURE_PARAMS_ENABLED sends the values of SQL parameters, which may be personal data, to the collector");
        }
        // The exporter reads this variable itself, and would skip a bad header in silence.
        let is_valid = |(name, value): &(String, String)| {
            HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
        };
        if !(variables.otel_exporter_otlp_headers.iter().flatten()).all(is_valid) {
            let problem =
                "OTEL_EXPORTER_OTLP_HEADERS holds a name or value that HTTP does not allow";
            report.errors.push(problem.into());
        }
        let protocol = report.check(protocol(&variables.otel_exporter_otlp_protocol))?;
        let endpoint = variables.otel_exporter_otlp_endpoint.as_deref();
        let (uri, authorization) = report.check(locate(endpoint, protocol).ok_or_else(|| {
            "OTEL_EXPORTER_OTLP_ENDPOINT is invalid: expected an http:// or https:// URL".into()
        }))?;
        Some(Self {
            tls: report.check(tls(variables, uri.scheme_str() == Some("https")))?,
            protocol,
            uri,
            authorization,
        })
    }
}

fn locate(endpoint: Option<&str>, protocol: Protocol) -> Option<(Uri, Option<HeaderValue>)> {
    let default = ["http://localhost:4317", "http://localhost:4318"][protocol as usize];
    let (base, authorization) = outbound::split_credentials(endpoint.unwrap_or(default))?;
    let mut uri = format!("{}://{}", base.scheme()?, base.authority()?);
    if protocol == Protocol::Http {
        let path = base.path().trim_end_matches('/');
        uri.extend([path.strip_suffix(TRACES_PATH).unwrap_or(path), TRACES_PATH]);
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

fn tls(variables: &Variables, is_used: bool) -> Parsed<ClientConfig> {
    const CA: &str = "OTEL_EXPORTER_OTLP_CERTIFICATE";
    const CHAIN: &str = "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE";
    const KEY: &str = "OTEL_EXPORTER_OTLP_CLIENT_KEY";
    let mut roots = RootCertStore::empty();
    let builder = match &variables.otel_exporter_otlp_certificate {
        Some(path) => {
            (certificates(CA, path)?
                .into_iter()
                .try_for_each(|root| roots.add(root)))
            .map_err(|error| format!("{CA}={path:?} cannot be used: {error}"))?;
            outbound::tls_builder().with_root_certificates(roots)
        }
        None => outbound::trusting_the_system(is_used).map_err(|error| {
            format!("The system has no trusted certificates ({error}); set {CA}")
        })?,
    };
    match (
        &variables.otel_exporter_otlp_client_certificate,
        &variables.otel_exporter_otlp_client_key,
    ) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(chain), Some(key)) => {
            let private_key = PrivateKeyDer::from_pem_file(key).map_err(|_| {
                format!("{KEY}={key:?} is no readable, unencrypted PEM private key")
            })?;
            (builder.with_client_auth_cert(certificates(CHAIN, chain)?, private_key))
                .map_err(|error| format!("{KEY}={key:?} cannot be used with {CHAIN}: {error}"))
        }
        _ => Err(format!("{CHAIN} and {KEY} must be set together")),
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
            let located = locate(endpoint, protocol).map(|(uri, _)| uri.to_string());
            assert_eq!(located.as_deref(), expected, "{endpoint:?}");
        }
    }
}

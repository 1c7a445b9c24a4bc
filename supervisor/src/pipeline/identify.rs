//! The first phase: a request's id, its real client, and whether it is traced or profiled.

use std::sync::Arc;

use shm_proto::spans::{PROFILED, SAMPLED};

use super::request_id::RequestIds;
use crate::config::{AccessLog, Config, ProxyHeader, TrustedProxies};
use crate::http::Request;
use crate::telemetry::Telemetry;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::observation::Observation;
use crate::telemetry::profiler::Triggers;
use crate::telemetry::recording::{Consumers, Recording};
use crate::telemetry::trace_context::{Sampler, TraceContext};

pub(super) struct Identifier {
    request_ids: RequestIds,
    proxies: Option<(TrustedProxies, ProxyHeader)>,
    /// `None` if requests have no trace context.
    sampler: Option<Sampler>,
    /// `None` while the profiler is off.
    triggers: Option<Triggers>,
    consumers: Consumers,
    access_log: AccessLog,
}

impl Identifier {
    pub(super) fn new(config: &Config, telemetry: &Telemetry) -> Self {
        Self {
            request_ids: RequestIds::new(),
            proxies: (config.listener.trusted_proxies.clone())
                .filter(TrustedProxies::names_any)
                .map(|proxies| (proxies, config.listener.trusted_proxy_header)),
            sampler: Sampler::new(&config.server.traces),
            triggers: Triggers::new(&config.server.profiler),
            consumers: telemetry.consumers(),
            access_log: config.server.log.access_log,
        }
    }

    pub(super) fn identify(&self, request: &mut Request, metrics: &'static Metrics) -> Observation {
        let (head, peer) = (&mut request.head, request.peer.address.ip());
        let trigger = self.triggers.as_ref().and_then(|it| it.take(head));
        let trace = (self.sampler.as_ref()).map(|it| Arc::new(TraceContext::of(&head.headers, it)));
        let exported =
            (trace.as_deref()).filter(|_| self.sampler.as_ref().is_some_and(|it| it.exports));
        let purposes = exported.map_or(0, |trace| u8::from(trace.sampled) * SAMPLED)
            | trigger.map_or(0, |_| PROFILED);
        request.id = match exported {
            Some(trace) => trace.request_id(),
            None => self.request_ids.assign(&head.headers),
        };
        if let Some((proxies, family)) = &self.proxies {
            request.forwarding = proxies.resolve(*family, peer, &mut head.headers);
        }
        let mut observation = Observation::begin(request, self.access_log, metrics);
        // Any script may start a run of the profiler.
        if purposes != 0 || self.triggers.is_some() {
            let recording = Recording::begin(&self.consumers, purposes, request, trace.clone());
            recording.record().trigger = trigger;
            observation.recording = Some(recording);
        }
        observation.trace = trace;
        observation
    }
}

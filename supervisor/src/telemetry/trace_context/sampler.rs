//! Which requests are traced.

use opentelemetry::trace::{SpanKind, TraceId};
use opentelemetry_sdk::trace::{self as sdk, SamplingDecision, ShouldSample};

use crate::config::{SamplerRule, TraceSettings};

pub struct Sampler {
    follows_caller: bool,
    ratio: f64,
    /// Without export the decision only goes into headers.
    pub exports: bool,
}

impl Sampler {
    /// `None` if requests have no trace context.
    pub fn new(settings: &TraceSettings) -> Option<Self> {
        use SamplerRule::*;
        let (rule, exports) = (settings.otel_traces_sampler, settings.otel_enabled);
        let ratio = match rule {
            On | ParentOn => 1.0,
            Off | ParentOff => 0.0,
            Ratio | ParentRatio => settings.otel_traces_sampler_arg,
        };
        (exports || settings.trace_context).then_some(Self {
            follows_caller: matches!(rule, ParentOn | ParentOff | ParentRatio) || !exports,
            ratio: if exports { ratio } else { 1.0 },
            exports,
        })
    }

    pub(super) fn decide(&self, trace_id: TraceId, by_caller: Option<bool>) -> bool {
        by_caller
            .filter(|_| self.follows_caller)
            .unwrap_or_else(|| {
                let by_ratio = sdk::Sampler::TraceIdRatioBased(self.ratio);
                let result =
                    by_ratio.should_sample(None, trace_id, "", &SpanKind::Server, &[], &[]);
                result.decision == SamplingDecision::RecordAndSample
            })
    }
}

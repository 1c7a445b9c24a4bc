//! Which requests are traced.

use opentelemetry::trace::{SpanKind, TraceId};
use opentelemetry_sdk::trace::{self as sdk, SamplingDecision, ShouldSample};

use crate::config::Variables;
use crate::config::parse::{self, Parsed};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SamplerRule {
    follows_caller: bool,
    /// `None` leaves it to `OTEL_TRACES_SAMPLER_ARG`.
    ratio: Option<f64>,
}

impl SamplerRule {
    pub fn parse(text: &str) -> Parsed<Self> {
        let rule = |follows_caller, ratio| Self {
            follows_caller,
            ratio,
        };
        let rules = [
            ("always_on", rule(false, Some(1.0))),
            ("always_off", rule(false, Some(0.0))),
            ("traceidratio", rule(false, None)),
            ("parentbased_always_on", rule(true, Some(1.0))),
            ("parentbased_always_off", rule(true, Some(0.0))),
            ("parentbased_traceidratio", rule(true, None)),
        ];
        parse::word(text, &rules)
    }
}

pub struct Sampler {
    follows_caller: bool,
    ratio: f64,
    /// Without export the decision only goes into headers.
    pub exports: bool,
}

impl Sampler {
    /// `None` if requests have no trace context.
    pub fn new(variables: &Variables) -> Option<Self> {
        let (rule, exports) = (variables.otel_traces_sampler, variables.otel_enabled);
        let ratio = rule.ratio.unwrap_or(variables.otel_traces_sampler_arg);
        (exports || variables.trace_context).then_some(Self {
            follows_caller: rule.follows_caller || !exports,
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

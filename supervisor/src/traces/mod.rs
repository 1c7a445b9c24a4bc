//! W3C trace context, and the export of spans over OTLP.

mod context;
mod convert;
mod exporter;
mod sampler;
mod settings;
mod transport;

pub use context::TraceContext;
pub use exporter::Exporter;
pub use sampler::{Sampler, SamplerRule};
pub use settings::{Collector, apm, describe, heed_opt_out, parse_pairs};

//! The export of spans over OTLP.

mod convert;
mod exporter;
mod settings;
mod transport;

pub use exporter::Exporter;
pub use settings::{Collector, apm, describe};

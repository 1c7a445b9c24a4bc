//! APM and the profiler, which record into the same tree of spans.

pub(crate) mod profiler;

pub(crate) mod apm;

pub(crate) mod spans;

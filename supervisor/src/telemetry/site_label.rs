//! Puts the site's name into each log line that is written on its behalf.

use std::fmt;

use tokio::task::futures::TaskLocalFuture;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// `None` unless the file lists sites.
pub type Label = Option<&'static str>;

tokio::task_local! {
    static SITE: Label;
}

pub fn during<F: Future>(site: Label, work: F) -> TaskLocalFuture<Label, F> {
    SITE.scope(site, work)
}

pub fn within<T>(site: Label, work: impl FnOnce() -> T) -> T {
    SITE.sync_scope(site, work)
}

pub(super) struct WithSite<F> {
    pub(super) format: F,
    pub(super) is_json: bool,
}

impl<S, N, F> FormatEvent<S, N> for WithSite<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut out: Writer,
        event: &Event,
    ) -> fmt::Result {
        let Ok(Some(site)) = SITE.try_get() else {
            return self.format.format_event(context, out, event);
        };
        let mut line = String::new();
        (self.format).format_event(context, Writer::new(&mut line), event)?;
        // A site's name has no character that JSON would escape.
        match line.split_once(r#""fields":{"#).filter(|_| self.is_json) {
            Some((head, rest)) => write!(out, r#"{head}"fields":{{"site":"{site}",{rest}"#),
            None => writeln!(out, "{} site={site}", line.trim_end()),
        }
    }
}

//! `HTACCESS=protect`: the rules may refuse a request, and the site's own routing does the rest.

use http::StatusCode;

use super::passes::{Arrival, Walk};
use crate::sites::path::is_php;
use crate::sites::routing::{Route, Routed};
use crate::sites::rules::context::RuleVariables;
use crate::sites::rules::stop::Stop;

impl Walk<'_> {
    pub(super) async fn protect(&mut self) -> Result<Routed, Stop> {
        let (place, query) = (self.place.clone(), self.context.progress.query.clone());
        let arrival = match self.follow().await {
            // The rewriting is not applied, so its faults harm nobody.
            Err(Stop::Endless(_) | Stop::Misdirected(_)) => None,
            arrival => Some(arrival?),
        };
        let location = &self.context.progress.location;
        let ends_at_file = matches!(arrival, Some(Arrival::AtPlace))
            && location.is_file()
            && !is_php(location.name());
        let is_diverted = (self.is_rewritten || arrival.is_none()) && !ends_at_file;
        let routed = match self.router.route(&place) {
            // A rule that puts a script in front of a file is what guards that file.
            Ok(Route::File(_)) if is_diverted && self.router.location(&place).is_file() => self
                .router
                .route_to_entry()
                .unwrap_or(Err(StatusCode::NOT_FOUND)),
            routed => routed,
        };
        let routed = self.admit(routed).await;
        let progress = &mut *self.context.progress;
        (progress.query, progress.headers, progress.environment) =
            (query, None, RuleVariables::default());
        (progress.vary, progress.cookies, progress.forced_type) = Default::default();
        routed
    }
}

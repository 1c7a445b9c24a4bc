//! `HTACCESS=protect`: the rules may refuse a request, and the site's own routing does the rest.

use http::StatusCode;

use super::passes::{Arrival, Walk};
use crate::sites::path::is_php;
use crate::sites::routing::{Place, Route, Routed};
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
        let has_arrived = matches!(arrival, Some(Arrival::AtPlace));
        let routed = match self.router.route(&place) {
            Ok(route) if self.is_guarded(&route, &place, has_arrived) => self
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

    /// A rule that leads away from a file is often all that guards that file.
    fn is_guarded(&self, route: &Route, asked: &Place, has_arrived: bool) -> bool {
        let Some(name) = self.router.name_of(route) else {
            return false;
        };
        let (end, is_static) = (
            &self.context.progress.location,
            matches!(route, Route::File(_)),
        );
        let is_fallback = match self.router.is_traditional() {
            true => !self.router.location(asked).is_file() && !name[1..].contains(&b'/'),
            false => {
                !is_static && self.router.runs_only_entry()
                    || !self.router.location(asked).is_file()
            }
        };
        let is_copy = is_static && end.is_file() && !is_php(end.name()) && end.has_stem_of(name);
        let leads_away = !has_arrived || (self.is_rewritten && end.name() != name && !is_copy);
        !is_fallback && (leads_away || (is_static && self.context.is_diverted))
    }
}

//! Takes a request through its site's rules and the rule files of its path,
//! to the file, script or status that answers.

mod site_rules;

mod errors;
mod protection;

mod passes;

mod admission;
mod response;

use std::sync::Arc;

use crate::http::{Request, query_of};
use crate::sites::routing::{Place, Route, Routed, Router};
use crate::sites::rules::context::{Context, Progress};
use passes::Walk;
pub use response::Ruling;
pub use site_rules::SiteRules;

/// The route, and what any rules have to add to the script's input and to the response.
pub type Resolved = (Routed, Option<Box<Ruling>>);

pub async fn by_rule_files(router: &Router, request: &Request<'_>, is_traced: bool) -> Resolved {
    match router.locate(request.head.uri.path().as_bytes()) {
        // Boxed, to keep the future of every other request small.
        Ok(place) if !place.rule_files.is_empty() || router.entry_has_rule_files() => {
            Box::pin(apply(router, place, request, is_traced)).await
        }
        Ok(place) => (router.route(&place), None),
        Err(denial) => (denial, None),
    }
}

async fn apply(
    router: &Router,
    place: Arc<Place>,
    request: &Request<'_>,
    is_traced: bool,
) -> Resolved {
    let progress = Progress::new(router.location(&place).clone(), query_of(&request.target()));
    let mut ruling = Box::new(Ruling::new(progress));
    ruling.progress.trace = is_traced.then(Vec::new);
    let mut context = Context::new(request, &mut ruling.progress);
    context.only_protects = router.only_protects();
    let mut walk = Walk::new(router, context, place);
    let routed = match walk.context.only_protects {
        true => walk.protect().await,
        false => walk.route().await,
    };
    let routed = match routed {
        Ok(routed) => routed,
        // Boxed, to keep the future of every other request small.
        Err(stop) => Box::pin(walk.answer(stop, &mut ruling.headers, &mut ruling.text)).await,
    };
    if !walk.context.only_protects {
        ruling.scopes = walk.scopes;
        let progress = &mut ruling.progress;
        if let (None, Some(user)) = (&progress.user, progress.earlier_user.take()) {
            progress.environment.set(b"REDIRECT_REMOTE_USER", user);
        }
    }
    ruling.is_handled = matches!(routed, Ok(Route::File(_) | Route::Script(_)));
    (routed, Some(ruling))
}

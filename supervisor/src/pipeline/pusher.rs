//! The phase in which the server itself answers Pusher's clients and libraries.

use super::{Origin, Sourced};
use crate::http::Request;
use crate::realtime::pusher::{self, PusherPath};
use crate::sites::Release;

pub(super) async fn answer(
    path: PusherPath,
    request: &mut Request<'_>,
    release: &Release,
) -> Sourced {
    let (hub, settings) = (&release.hub, &release.site.settings.realtime);
    Ok(match path {
        PusherPath::Socket => (pusher::upgrade(request, hub, settings)?, Origin::Server),
        // As a script's, so that no error page hides the reason for a refusal.
        PusherPath::Api => (pusher::call(request, hub, settings).await, Origin::Script),
    })
}

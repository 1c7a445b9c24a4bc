//! The HTTP API under `/apps/{id}/`. No body is read before the request's signature has held.

use std::future::poll_fn;
use std::time::UNIX_EPOCH;

use headers::{CacheControl, ContentType, HeaderMapExt};
use http::{Method, StatusCode};
use md5::{Digest, Md5};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::signatures::{Parameters, check_request, decoded};
use super::triggers::{counts, send_batch, send_event};
use crate::config::RealtimeSettings;
use crate::http::{Body, Request, RequestBody, Response, STALL_TIMEOUT};
use crate::topics::{ChannelKind, Hub};

/// With the text that Pusher's libraries put into their exceptions.
type Rejection = (StatusCode, String);

pub async fn call(request: &mut Request<'_>, hub: &Hub, settings: &RealtimeSettings) -> Response {
    let (status, kind, text) = match answer(request, hub, settings).await {
        Ok(json) => (StatusCode::OK, ContentType::json(), json.to_string()),
        Err((status, text)) => (status, ContentType::text_utf8(), text),
    };
    let mut response = Response::new(Body::Full(text.into()));
    *response.status_mut() = status;
    response.headers_mut().typed_insert(kind);
    (response.headers_mut()).typed_insert(CacheControl::new().with_no_store());
    response
}

async fn answer(
    request: &mut Request<'_>,
    hub: &Hub,
    settings: &RealtimeSettings,
) -> Result<Value, Rejection> {
    let unauthorised = |text: &str| (StatusCode::UNAUTHORIZED, text.into());
    let app = (hub.broadcast_app()).ok_or_else(|| unauthorised("The site has no credentials"))?;
    let (head, now) = (&request.head, UNIX_EPOCH.elapsed().unwrap_or_default());
    let parameters =
        check_request(&app, &head.method, &head.uri, now.as_secs()).map_err(unauthorised)?;
    let body = receive(request.body, settings.realtime_max_message_bytes).await?;
    (hub.metrics().request_bytes_total).inc_by(body.len() as u64);
    let digest = parameters.get("body_md5");
    if !digest.map_or(body.is_empty(), |it| *it == hex::encode(Md5::digest(&body))) {
        return Err(unauthorised("body_md5 does not match the body"));
    }
    let segments = Vec::from_iter(head.uri.path().split('/').skip(3).map(decoded));
    let segments = Vec::from_iter(segments.iter().map(|it| &**it));
    let outcome = match (&head.method, &segments[..]) {
        (&Method::POST, ["events"]) => send_event(hub, &body),
        (&Method::POST, ["batch_events"]) => send_batch(hub, &body),
        (&Method::POST, ["users", user, "terminate_connections"]) => {
            hub.terminate(user);
            Ok(json!({}))
        }
        (&Method::GET, ["channels"]) => Ok(list_channels(hub, &parameters)),
        (&Method::GET, ["channels", name]) => Ok(describe(hub, name, &parameters)),
        (&Method::GET, ["channels", name, "users"]) => list_users(hub, name),
        _ => return Err((StatusCode::NOT_FOUND, "The API has no such call".into())),
    };
    outcome.map_err(|text| (StatusCode::BAD_REQUEST, text))
}

async fn receive(body: &mut dyn RequestBody, limit: usize) -> Result<Vec<u8>, Rejection> {
    let broken = |status| (status, "The body has not arrived".into());
    let mut bytes = Vec::new();
    while body.announced_len().max(bytes.len() as u64) <= limit as u64 {
        let chunk = timeout(STALL_TIMEOUT, poll_fn(|cx| body.poll_chunk(cx))).await;
        match chunk.map_err(|_| broken(StatusCode::REQUEST_TIMEOUT))? {
            Some(chunk) => bytes.extend_from_slice(&chunk.map_err(broken)?),
            None => return Ok(bytes),
        }
    }
    let text = format!("The body is over REALTIME_MAX_MESSAGE_BYTES, which is {limit}");
    Err((StatusCode::PAYLOAD_TOO_LARGE, text))
}

fn parameter<'a>(parameters: &'a Parameters, name: &str) -> &'a str {
    parameters.get(name).map_or("", String::as_str)
}

fn list_channels(hub: &Hub, parameters: &Parameters) -> Value {
    let channels = hub.occupied_channels(parameter(parameters, "filter_by_prefix"));
    let info = parameter(parameters, "info");
    let channels = (channels.iter()).map(|(name, it)| (&**name, counts(name, *it, info)));
    Value::from_iter([("channels", Value::from_iter(channels))])
}

fn describe(hub: &Hub, channel: &str, parameters: &Parameters) -> Value {
    let occupancy = hub.occupancy(channel);
    let mut answer = counts(channel, occupancy, parameter(parameters, "info"));
    answer["occupied"] = (occupancy.sockets > 0).into();
    answer
}

fn list_users(hub: &Hub, channel: &str) -> Result<Value, String> {
    if ChannelKind::of(channel) != Some(ChannelKind::Presence) {
        return Err("Only a presence channel has users".into());
    }
    let users = hub.users_of(channel).into_iter();
    Ok(json!({ "users": Value::from_iter(users.map(|id| json!({ "id": *id }))) }))
}

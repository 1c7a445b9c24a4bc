//! The life of a Pusher client's WebSocket, from its upgrade to its close.

use std::future::ready;
use std::sync::Arc;

use http::StatusCode;
use serde_json::json;
use shm_proto::realtime::connection_id;

use super::client::PusherClient;
use crate::config::{BroadcastApp, RealtimeSettings};
use crate::http::{Answer, OVERLOADED, Request, Response, query_parameter};
use crate::realtime::{Conversation, Handshake};
use crate::topics::{Closing, Hub, PusherSocket, Subscription};

/// After so many quiet seconds, a client checks with a ping that we are still there.
const ACTIVITY_TIMEOUT: u32 = 30;

/// Clients do not reconnect after these.
const UNKNOWN_KEY: Closing = Closing::new(4001, "No application has this key");
const BAD_VERSION: Closing = Closing::new(4007, "The version of the protocol is not supported");
const NO_VERSION: Closing = Closing::new(4008, "The version of the protocol is missing");

fn random<const N: usize>() -> Result<[u8; N], StatusCode> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(bytes)
}

/// A signature holds for one socket id, so none may come twice, on any server.
fn new_socket_id() -> Result<String, StatusCode> {
    let half = || random().map(|it| u64::from_ne_bytes(it) >> 16);
    Ok(format!("{}.{}", half()?, half()?))
}

pub fn upgrade(request: &Request, hub: &Arc<Hub>, settings: &RealtimeSettings) -> Answer {
    let handshake = match Handshake::check(request, &settings.websocket_origins) {
        Ok(handshake) => handshake,
        Err(refusal) => return Ok(*refusal),
    };
    let connection = connection_id(random()?).into();
    let socket = PusherSocket {
        id: new_socket_id()?.into(),
        subscription: Subscription::open(hub, connection, &[], None).ok_or(OVERLOADED)?,
    };
    // Browsers hide the status of a refused upgrade, so the protocol's errors come after it.
    let app = greet(&socket, request).inspect_err(|closing| {
        let error = json!({ "code": closing.code, "message": closing.reason });
        socket.reply("pusher:error", None, &error);
        socket.close(closing.clone());
    });
    let (app, settings) = (app.ok(), Box::new(settings.clone()));
    let hold = async move |io| {
        let mut conversation = Conversation::new(io, &socket.subscription, &settings);
        let mut client = app.map(|app| PusherClient::new(&socket, app, &settings));
        drop(settings);
        let holding = conversation.hold(|data, _| {
            client.iter_mut().for_each(|it| it.handle(&data));
            Box::pin(ready(Ok(())))
        });
        holding.await;
    };
    let mut response = Response::default();
    handshake.accept(
        &mut response,
        None,
        Box::new(|io| _ = tokio::spawn(hold(io))),
    );
    Ok(response)
}

fn greet(socket: &PusherSocket, request: &Request) -> Result<Arc<BroadcastApp>, Closing> {
    let uri = &request.head.uri;
    match query_parameter(uri.query().unwrap_or_default(), "protocol").as_deref() {
        // Some of Pusher's own clients announce an earlier one, and understand this.
        Some("5" | "6" | "7") => {}
        Some(_) => return Err(BAD_VERSION),
        None => return Err(NO_VERSION),
    }
    let key = uri.path().strip_prefix("/app/").unwrap_or_default();
    let app = socket.admit(key).ok_or(UNKNOWN_KEY)?;
    let greeting = json!({ "socket_id": *socket.id, "activity_timeout": ACTIVITY_TIMEOUT });
    socket.reply("pusher:connection_established", None, &greeting);
    Ok(app)
}

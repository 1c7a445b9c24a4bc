//! A Pusher client and an application, written from the protocol's description.

use std::time::UNIX_EPOCH;

use test_support::Response;

use super::*;

pub(super) const SECRET: &str = "hush-hush";
pub(super) const SUCCEEDED: &str = "pusher_internal:subscription_succeeded";

pub(super) fn broadcasting() -> ServerBuilder {
    (realtime().env("BROADCAST_APP_ID", "7"))
        .env("BROADCAST_APP_KEY", "key")
        .env("BROADCAST_APP_SECRET", SECRET)
}

/// The key and the signature, with a colon between them.
pub(super) fn sign(server: &Server, text: &str) -> String {
    server.request("/sign.php").body(text).send().text()
}

/// For a request that was made `age` seconds ago. `query` sorts after `body_md5`.
pub(super) fn signed_target(server: &Server, call: &str, body: &str, age: i64) -> String {
    let (path, query) = call.split_once('?').unwrap_or((call, ""));
    let time = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - age;
    let mut signed = format!("auth_key=key&auth_timestamp={time}&auth_version=1.0");
    if !body.is_empty() {
        let digest = in_request(server, &format!("return md5(<<<'END'\n{body}\nEND);"));
        signed += &format!("&body_md5={}", digest.as_str().unwrap());
    }
    signed.extend((!query.is_empty()).then(|| format!("&{query}")));
    let method = if body.is_empty() { "GET" } else { "POST" };
    let signature = sign(server, &format!("{method}\n/apps/7/{path}\n{signed}"));
    format!("/apps/7/{path}?{signed}&auth_signature={}", &signature[4..])
}

pub(super) fn post(server: &Server, call: &str, body: Value) -> Response {
    let target = signed_target(server, call, &body.to_string(), 0);
    server.request(&target).body(body.to_string()).send()
}

#[track_caller]
pub(super) fn ask(server: &Server, call: &str) -> Value {
    let target = signed_target(server, call, "", 0);
    server.get(&target).assert_status(200).json()
}

#[track_caller]
pub(super) fn trigger(server: &Server, channel: &str, name: &str) {
    let event = json!({ "name": name, "channel": channel, "data": "{}" });
    post(server, "events", event).assert_status(200);
}

pub(super) struct Client {
    pub socket: WebSocket,
    pub id: String,
}

impl Client {
    #[track_caller]
    pub fn connect(server: &Server) -> Self {
        Self::greeted(WebSocket::open(server, "/app/key?protocol=7"))
    }

    #[track_caller]
    pub fn greeted(socket: WebSocket) -> Self {
        let id = String::new();
        let mut client = Self { socket, id };
        let greeting = client.expect("pusher:connection_established");
        client.id = greeting["socket_id"].as_str().unwrap().into();
        client
    }

    pub fn send(&mut self, event: &str, data: Value) -> &mut Self {
        (self.socket).send(&json!({ "event": event, "data": data }).to_string());
        self
    }

    pub fn whisper(&mut self, channel: &str, data: Value) -> &mut Self {
        let event = json!({ "event": "client-x", "channel": channel, "data": data });
        self.socket.send(&event.to_string());
        self
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        self.socket.text().parse().unwrap()
    }

    /// The data of the next event, which must have this name.
    #[track_caller]
    pub fn expect(&mut self, name: &str) -> Value {
        let event = self.next();
        assert_eq!(event["event"], name, "{event}");
        (event["data"].as_str()).map_or(event["data"].clone(), |it| it.parse().unwrap())
    }

    #[track_caller]
    pub fn expect_member(&mut self, change: &str, user: &str) {
        let data = self.expect(&format!("pusher_internal:member_{change}"));
        assert_eq!(data["user_id"], user);
    }

    /// Checks that it is open, and that no event waits for it.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.send("pusher:ping", json!({})).expect("pusher:pong");
    }

    /// Asks with the application's signature, and `user` as the channel's data.
    pub fn subscribe(&mut self, server: &Server, channel: &str, user: Option<Value>) -> &mut Self {
        let data = user.map(|it| it.to_string());
        let suffix = data.as_ref().map_or(String::new(), |it| format!(":{it}"));
        let auth = sign(server, &format!("{}:{channel}{suffix}", self.id));
        let claim = json!({ "channel": channel, "auth": auth, "channel_data": data });
        self.send("pusher:subscribe", claim)
    }

    #[track_caller]
    pub fn on(server: &Server, channel: &str) -> Self {
        let mut client = Self::connect(server);
        client.subscribe(server, channel, None).expect(SUCCEEDED);
        client
    }

    /// Joins `presence-room`, and returns the ids of its users too.
    #[track_caller]
    pub fn present(server: &Server, user: &str) -> (Self, Value) {
        let mut client = Self::connect(server);
        let user = json!({ "user_id": user, "user_info": { "name": user } });
        let list = (client.subscribe(server, "presence-room", Some(user))).expect(SUCCEEDED);
        (client, list["presence"]["ids"].clone())
    }

    pub fn sign_in(&mut self, server: &Server, user: &str) -> &mut Self {
        let data = json!({ "id": user }).to_string();
        let auth = sign(server, &format!("{}::user::{data}", self.id));
        self.send("pusher:signin", json!({ "auth": auth, "user_data": data }))
    }
}

//! One site's WebSockets and event streams, which all subscribe to one topic.
//!
//! The script publishes each message of a talker to the topic, and then echoes it. A WebSocket that
//! sends nothing, and so must never close, is the witness whose order all others must share.

mod message;
mod stream;
mod talker;
mod topic;

use std::convert::Infallible;
use std::time::Instant;

use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use http_body_util::{BodyExt, Empty};
use hyper::Request;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use test_support::{Protocol, UPGRADE_HEADERS};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role as Side;

use crate::journal::Role;
use crate::link::{Answer, Link};
use crate::losses::Loss;
use crate::pattern::Token;
use crate::tally::Count;
use crate::tenant::Tenant;
use crate::traffic::{Traffic, in_time};
use message::Heard;
use topic::Topic;

const TALKERS: usize = 2;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

struct Room<'a> {
    traffic: &'a Traffic<'a>,
    tenant: &'a Tenant,
    topic: Topic,
}

/// Until the traffic is over, or the first fault.
pub async fn hold(traffic: &Traffic<'_>, tenant: &Tenant, mut rng: Rng) -> Result<(), String> {
    let room = &Room {
        traffic,
        tenant,
        topic: Topic::default(),
    };
    let (witness, stream) = (room.open_socket(&mut rng).await?, rng.fork());
    let talk = async {
        room.topic.stream_has_begun().await?;
        try_join_all((0..TALKERS).map(|_| room.talk(rng.fork()))).await?;
        room.topic.stream_has_caught_up().await
    };
    let outcome = tokio::select! {
        outcome = talk => outcome.map_err(|fault| format!("a talker: {fault}")),
        Err(fault) = room.witness(witness) => Err(format!("the silent WebSocket: {fault}")),
        Err(fault) = room.follow_stream(stream) => Err(format!("the event stream: {fault}")),
    };
    outcome.map_err(|fault| format!("{}, {fault}", tenant.host))
}

impl Room<'_> {
    async fn witness(&self, mut socket: Socket) -> Result<Infallible, String> {
        loop {
            match message::read(self.tenant.number, socket.next().await)? {
                Heard::Broadcast(token) => self.topic.witness(token)?,
                Heard::Nothing => continue,
                other => return Err(format!("it got {other:?}")),
            }
            self.traffic.tally().add(Count::Broadcasts);
        }
    }

    async fn open_socket(&self, rng: &mut Rng) -> Result<Socket, String> {
        let headers = UPGRADE_HEADERS.map(|line| line.split_once(": ").unwrap());
        let (_link, answer) = self.subscribe(rng, Protocol::Http1, &headers, 101).await?;
        let upgraded = in_time("an upgrade", hyper::upgrade::on(answer)).await?;
        let io = TokioIo::new(upgraded.map_err(|error| format!("no upgrade: {error}"))?);
        Ok(Socket::from_raw_socket(io, Side::Client, None).await)
    }

    /// Asks again whenever the request is lost.
    async fn subscribe(
        &self,
        rng: &mut Rng,
        protocol: Protocol,
        headers: &[(&str, &str)],
        status: u16,
    ) -> Result<(Link, Answer), String> {
        let (host, mut rng) = (self.tenant.host, rng.fork());
        loop {
            let (token, pause, start) = (Token(rng.u64(..)), rng.u32(..5000), Instant::now());
            let request = Request::get(format!("/live?live&token={token}&pause={pause}"));
            let request =
                (headers.iter()).fold(request, |it, &(name, value)| it.header(name, value));
            let request = request.body(Empty::new().boxed_unsync()).unwrap();
            let mut link =
                in_time("a handshake", self.traffic.dialer().open(protocol, host)).await??;
            let symptom = match in_time("a subscription", link.send(host, request)).await? {
                Ok(answer) if answer.status() == status => return Ok((link, answer)),
                Ok(answer) if answer.status() == 500 => "status 500".into(),
                Ok(answer) => return Err(format!("a subscription got {}", answer.status())),
                Err(error) => error.to_string(),
            };
            let label = format!("the subscription {token} ({protocol:?}): {symptom}");
            self.note_loss(token, None, start, label);
        }
    }

    fn note_loss(&self, token: Token, earlier: Option<Token>, start: Instant, label: String) {
        self.traffic.tally().losses.push(Loss {
            role: Role::Request,
            token,
            earlier,
            can_overlap: self.tenant.can_overlap,
            time: start..Instant::now(),
            label: format!("{}, {label}", self.tenant.host),
        });
    }
}

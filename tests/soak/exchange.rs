//! Sending one request and reading its answer, in the manner of a good or a bad client.

use std::time::Duration;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::Request;
use hyper::body::Frame;
use hyper::http::response::Parts;
use tokio::time::{sleep, timeout};

use crate::link::{Body, Failure, Link};
use crate::order::{Order, draw_size};

/// How a client behaves in one exchange.
#[derive(Clone, Copy, Debug)]
pub struct Manner {
    /// How long it stands still half way through its body, and twice while it reads.
    stall: Duration,
    announces_length: bool,
    /// It vanishes after this time, or else after this much of the answer.
    leaves_after: Option<(Duration, usize)>,
}

impl Manner {
    pub fn draw(rng: &mut Rng, order: &Order) -> Self {
        let size = order.expected.body.len();
        // It takes a large body for a bad client to make a difference.
        let odds = if size > 100_000 { 4 } else { 25 };
        let stall = Duration::from_millis(rng.u64(20..400));
        let time = Duration::from_millis(draw_size(rng, 1000) as u64);
        Self {
            stall: stall * u32::from(rng.u8(..odds) == 0),
            announces_length: rng.bool(),
            leaves_after: (rng.u8(..odds) == 0).then(|| (time, rng.usize(..size))),
        }
    }

    pub fn is_slow(self) -> bool {
        !self.stall.is_zero()
    }

    async fn stall(self) {
        if self.is_slow() {
            sleep(self.stall).await;
        }
    }
}

pub enum Ending {
    Complete,
    Left,
    Cut(String),
}

pub struct Received {
    pub head: Option<Parts>,
    pub body: Vec<u8>,
    pub ending: Ending,
}

pub async fn exchange(link: &mut Link, order: &Order<'_>, manner: Manner) -> Received {
    let (mut head, mut body) = (None, Vec::new());
    let (patience, enough) = manner.leaves_after.unwrap_or((Duration::MAX, usize::MAX));
    let talk = async {
        let answer = link.send(order.tenant.host, request(order, manner)).await?;
        let (parts, mut incoming) = answer.into_parts();
        head = Some(parts);
        let mut stalls = [0, order.expected.body.len() / 2].into_iter().peekable();
        while body.len() <= enough {
            if stalls.next_if(|&at| body.len() >= at).is_some() {
                manner.stall().await;
            }
            let Some(frame) = incoming.frame().await else {
                return Ok(Ending::Complete);
            };
            body.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        Ok::<_, Failure>(Ending::Left)
    };
    let ending = match timeout(patience, talk).await {
        Ok(result) => result.unwrap_or_else(|error| Ending::Cut(format!("{error:?}"))),
        Err(_) => Ending::Left,
    };
    Received { head, body, ending }
}

fn request(order: &Order, manner: Manner) -> Request<Body> {
    let mut request = Request::get(&order.target);
    for (name, value) in &order.headers {
        request = request.header(name, value);
    }
    if order.body.is_empty() {
        return request.body(Empty::new().boxed_unsync()).unwrap();
    }
    if manner.announces_length {
        request = request.header("content-length", order.body.len());
    }
    let mut first = order.body.clone();
    let second = first.split_off(first.len() / 2);
    let halves = stream::iter([first]).chain(stream::once(async move {
        manner.stall().await;
        second
    }));
    let body = StreamBody::new(halves.map(|half| Ok(Frame::data(half))));
    request.method("POST").body(body.boxed_unsync()).unwrap()
}

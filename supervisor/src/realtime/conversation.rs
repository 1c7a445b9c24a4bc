//! An open WebSocket: it sends what its subscription gets, and has one message handled at a time.
//!
//! Nothing is read while a message is being handled, or while the client has not taken what it was
//! sent. So a client that floods, or that only writes, is slowed by TCP and fills no memory here.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, OptionFuture, join};
use futures_util::{SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, Sleep, sleep, sleep_until, timeout};
use tokio_websockets::{Error, Limits, Message as Frame, ServerBuilder, WebSocketStream};

use super::Counted;
use super::rate::PerSecond;
use super::wire::Wire;
use crate::config::RealtimeSettings;
use crate::http::Upgraded;
use crate::telemetry::metrics::{Dropped, Metrics};
use crate::topics::{Closing, Message, Subscription};

/// Shorter than the minute after which proxies close a quiet connection.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const MAX_UNANSWERED_PINGS: u8 = 2;

/// For the last messages and the closing handshake.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// How much of the backlog goes into one write.
const BATCH: usize = 64 * 1024;

/// What is done with one message. An error closes the connection.
pub type Handling<'a> = BoxFuture<'a, Result<(), Closing>>;

type Codec = WebSocketStream<Wire>;

/// A codec has 8 KB of buffers, so an idle connection has none.
enum Link {
    Idle(Wire),
    Busy(Box<Codec>),
    Changing,
}

impl Link {
    fn codec(&mut self, max_message_bytes: usize) -> &mut Codec {
        if let Self::Idle(_) = self
            && let Self::Idle(wire) = std::mem::replace(self, Self::Changing)
        {
            let limits = Limits::default().max_payload_len(Some(max_message_bytes));
            *self = Self::Busy(ServerBuilder::new().limits(limits).serve(wire).into());
        }
        let Self::Busy(codec) = self else {
            unreachable!("made above")
        };
        codec
    }

    /// The codec must have nothing to write, and no whole frame to hand out.
    fn rest(&mut self) {
        if matches!(self, Self::Busy(codec) if codec.get_ref().is_between_messages())
            && let Self::Busy(codec) = std::mem::replace(self, Self::Changing)
        {
            let mut wire = codec.into_inner();
            wire.release_memory();
            *self = Self::Idle(wire);
        }
    }
}

pub struct Conversation<'a> {
    link: Link,
    subscription: &'a Subscription,
    handling: Option<Handling<'a>>,
    max_message_bytes: usize,
    /// Frames a second. 0 means no limit.
    rate_limit: u32,
    frames: PerSecond,
    unanswered_pings: u8,
    /// What the client sends can no longer be read as frames.
    is_garbled: bool,
    metrics: &'static Metrics,
}

fn queue(codec: &mut Codec, message: &Message) {
    let frame = match message.is_binary {
        true => Frame::binary(message.data.clone()),
        false => Frame::text(message.data.clone()),
    };
    // It fails only once a close frame has been queued.
    let _ = codec.start_send_unpin(frame);
}

impl<'a> Conversation<'a> {
    pub fn new(
        io: Box<dyn Upgraded>,
        subscription: &'a Subscription,
        settings: &RealtimeSettings,
    ) -> Self {
        let (hub, max_message_bytes) = (subscription.hub(), settings.realtime_max_message_bytes);
        Self {
            link: Link::Idle(Wire::new(io, max_message_bytes, hub.message_memory.clone())),
            subscription,
            handling: None,
            max_message_bytes,
            rate_limit: settings.websocket_rate_limit,
            frames: PerSecond::new(),
            unanswered_pings: 0,
            is_garbled: false,
            metrics: hub.metrics(),
        }
    }

    /// `handle` gets each message, and whether it is binary. Returns when the connection has closed
    /// and the last handling has ended. It counts against `MAX_CONNECTIONS` until it is dropped.
    pub async fn hold(&mut self, mut handle: impl FnMut(Bytes, bool) -> Handling<'a>) -> Closing {
        let _counted = Counted::new(&self.metrics.websocket_connections);
        let mut ping_timer = pin!(sleep(PING_INTERVAL));
        let closing = poll_fn(|cx| match self.is_alive(cx, ping_timer.as_mut()) {
            true => self.poll(cx, &mut handle),
            false => Poll::Ready(self.give_up(Dropped::Silent, Closing::LOST)),
        });
        let closing = closing.await;
        let handling = OptionFuture::from(self.handling.take());
        // Boxed, to keep an idle connection small.
        let _ = Box::pin(join(handling, timeout(CLOSING_TIME, self.close(&closing)))).await;
        closing
    }

    fn poll(
        &mut self,
        cx: &mut Context,
        handle: &mut impl FnMut(Bytes, bool) -> Handling<'a>,
    ) -> Poll<Closing> {
        loop {
            if let Some(handling) = &mut self.handling
                && let Poll::Ready(outcome) = handling.as_mut().poll(cx)
            {
                self.handling = None;
                if let Err(closing) = outcome {
                    return Poll::Ready(closing);
                }
            }
            if let Err(closing) = ready!(self.poll_send(cx)) {
                return Poll::Ready(closing);
            }
            if self.handling.is_some() {
                return Poll::Pending;
            }
            let frame = match ready!(self.poll_receive(cx)) {
                Ok(frame) => frame,
                Err(closing) => return Poll::Ready(closing),
            };
            if frame.is_text() || frame.is_binary() {
                self.metrics.websocket_messages_total.inc();
                let is_binary = frame.is_binary();
                self.handling = Some(handle(frame.into_payload().into(), is_binary));
            }
            self.keep_to_rate();
        }
    }

    fn codec(&mut self) -> &mut Codec {
        self.link.codec(self.max_message_bytes)
    }

    fn give_up(&mut self, cause: Dropped, closing: Closing) -> Closing {
        self.metrics.dropped(cause);
        self.is_garbled = true;
        closing
    }

    /// Sends a ping if one is due.
    fn is_alive(&mut self, cx: &mut Context, mut timer: Pin<&mut Sleep>) -> bool {
        while timer.as_mut().poll(cx).is_ready() {
            timer.as_mut().reset(Instant::now() + PING_INTERVAL);
            // A pong cannot be seen while a message is being handled.
            if std::mem::take(&mut self.codec().get_mut().has_stirred) || self.handling.is_some() {
                self.unanswered_pings = 0;
            }
            self.unanswered_pings += 1;
            let _ = self.codec().start_send_unpin(Frame::ping(Bytes::new()));
        }
        self.unanswered_pings <= MAX_UNANSWERED_PINGS
    }

    /// Ready once the socket has taken everything that waits.
    fn poll_send(&mut self, cx: &mut Context) -> Poll<Result<(), Closing>> {
        let codec = self.link.codec(self.max_message_bytes);
        loop {
            let flushed = codec.poll_flush_unpin(cx).map_err(|_| Closing::LOST)?;
            let (room, mut has_more) = (if flushed.is_ready() { BATCH } else { 0 }, false);
            let closing = self.subscription.take(cx.waker(), room, |message| {
                queue(codec, message);
                has_more = true;
            });
            match closing {
                Some(closing) => return Poll::Ready(Err(closing)),
                None if has_more => {}
                None => return flushed.map(Ok),
            }
        }
    }

    /// The codec answers pings and close frames itself. Call this only with nothing left to send.
    fn poll_receive(&mut self, cx: &mut Context) -> Poll<Result<Frame, Closing>> {
        let (cause, closing) = match self.codec().poll_next_unpin(cx) {
            // The codec misses a character that is cut short by an empty last fragment.
            Poll::Ready(Some(Ok(frame)))
                if frame.is_text() && str::from_utf8(frame.as_payload()).is_err() =>
            {
                (Dropped::Protocol, Closing::NOT_UTF8)
            }
            // The read that has completed it was over the budget.
            Poll::Ready(Some(Ok(_)))
                if self.codec().get_ref().refusal == Some(Closing::OVERLOADED) =>
            {
                (Dropped::Overloaded, Closing::OVERLOADED)
            }
            Poll::Ready(Some(Ok(frame))) => {
                let closing = frame.as_close().map(|(code, reason)| Closing {
                    code: code.into(),
                    reason: reason.to_owned().into(),
                });
                return Poll::Ready(closing.map_or(Ok(frame), Err));
            }
            Poll::Ready(None | Some(Err(Error::Io(_)))) => return Poll::Ready(Err(Closing::LOST)),
            Poll::Ready(Some(Err(Error::PayloadTooLong { .. }))) => {
                (Dropped::TooBig, Closing::TOO_BIG)
            }
            Poll::Ready(Some(Err(_))) => (Dropped::Protocol, Closing::MALFORMED),
            Poll::Pending => match self.codec().get_ref().refusal.clone() {
                Some(closing) if closing == Closing::TOO_BIG => (Dropped::TooBig, closing),
                Some(closing) => (Dropped::Overloaded, closing),
                None => {
                    self.link.rest();
                    return Poll::Pending;
                }
            },
        };
        Poll::Ready(Err(self.give_up(cause, closing)))
    }

    /// Counts a frame. After the last that a second allows, the next is read when that has ended.
    fn keep_to_rate(&mut self) {
        if self.frames.count() == self.rate_limit {
            let (handling, end) = (OptionFuture::from(self.handling.take()), self.frames.ends);
            self.handling = Some(Box::pin(async move {
                handling.await.unwrap_or(Ok(()))?;
                sleep_until(end).await;
                Ok(())
            }));
        }
    }

    async fn close(&mut self, closing: &Closing) {
        let codec = self.link.codec(self.max_message_bytes);
        if *closing != Closing::LOST {
            (self.subscription).take(Waker::noop(), usize::MAX, |it| queue(codec, it));
            // Of the codes that may not be sent, only a client's empty close frame brings one.
            let code = closing.code.try_into().ok();
            let code = code.filter(|it: &tokio_websockets::CloseCode| !it.is_reserved());
            let _ = codec.start_send_unpin(Frame::close(code, &closing.reason));
            let _ = codec.flush().await;
            while !self.is_garbled && matches!(codec.next().await, Some(Ok(_))) {}
        }
        let io = &mut codec.get_mut().io;
        // Closing with unread bytes would reset the connection, and the close frame could be lost.
        if io.shutdown().await.is_ok() && *closing != Closing::LOST {
            let _ = tokio::io::copy(io, &mut tokio::io::sink()).await;
        }
    }
}

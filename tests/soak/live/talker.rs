//! A WebSocket that sends bursts of messages, and expects each one's broadcast and then its echo.

use std::collections::VecDeque;
use std::time::Instant;

use fastrand::Rng;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::Message;

use super::message::{self, Heard};
use super::{Room, Socket};
use crate::order::draw_size;
use crate::pattern::Token;
use crate::tally::Count;
use crate::traffic::in_time;

const SCRIPT_FAILED: u16 = 1011;

/// Messages, each with the time at which it was sent.
#[derive(Default)]
struct Progress {
    unanswered: VecDeque<(Token, Instant)>,
    answered: Option<(Token, Instant)>,
}

type Shared = watch::Sender<Progress>;

impl Room<'_> {
    /// One connection after another.
    pub(super) async fn talk(&self, mut rng: Rng) -> Result<(), String> {
        while !self.traffic.is_over() {
            let (mut sink, stream) = self.open_socket(&mut rng).await?.split();
            let (progress, says_goodbye) = (Shared::default(), rng.bool());
            tokio::select! {
                outcome = self.speak(&mut sink, &progress, rng.fork()) => outcome?,
                outcome = self.hear(stream, &progress) => outcome?,
            }
            if says_goodbye {
                let _ = in_time("a close", sink.close()).await?;
            }
        }
        Ok(())
    }

    async fn speak(
        &self,
        sink: &mut SplitSink<Socket, Message>,
        progress: &Shared,
        mut rng: Rng,
    ) -> Result<(), String> {
        for _ in (0..draw_size(&mut rng, 2000)).take_while(|_| !self.traffic.is_over()) {
            let burst = Vec::from_iter((0..rng.u8(1..4)).map(|_| Token(rng.u64(..))));
            let exchange = async {
                for &token in &burst {
                    progress.send_modify(|it| it.unanswered.push_back((token, Instant::now())));
                    // If it fails, the other half learns why.
                    let _ = sink.send(message::of(token)).await;
                }
                let mut progress = progress.subscribe();
                let _ = progress.wait_for(|it| it.unanswered.is_empty()).await;
            };
            in_time("an echo", exchange).await?;
            // Going on could push what the stream has missed out of the server's memory.
            self.topic.stream_has_caught_up().await?;
            self.traffic.pause(&mut rng).await;
        }
        Ok(())
    }

    /// Until the server closes the connection for a lost event.
    async fn hear(&self, mut stream: SplitStream<Socket>, progress: &Shared) -> Result<(), String> {
        // The place of the next broadcast, and the same as it was at the last echo.
        let (mut next, mut at_last_echo) = (None, None);
        loop {
            match message::read(self.tenant.number, stream.next().await)? {
                Heard::Broadcast(token) => self.topic.follow(&mut next, token).await?,
                Heard::Echo(token) => {
                    progress.send_modify(|it| it.answered = it.unanswered.pop_front());
                    let place = self.topic.place(token);
                    if progress.borrow().answered.map(|it| it.0) != Some(token) {
                        return Err(format!("the echo of {token} came out of turn"));
                    } else if place.is_none() || !(at_last_echo..next).contains(&place) {
                        return Err(format!("the echo of {token} follows no broadcast of it"));
                    }
                    at_last_echo = next;
                    self.traffic.tally().add(Count::Echoes);
                }
                Heard::Closed(SCRIPT_FAILED) => return self.note_close(&progress.borrow()),
                Heard::Closed(code) => return Err(format!("it was closed with {code}")),
                Heard::Nothing => {}
            }
        }
    }

    /// The lost event is the first without an echo, unless its worker died just after an echo.
    fn note_close(&self, progress: &Progress) -> Result<(), String> {
        let suspect = progress.unanswered.front().copied().or(progress.answered);
        let suspect = suspect.ok_or("it was closed before any message")?;
        let (earlier, start) = progress.answered.unwrap_or(suspect);
        let label = format!("the WebSocket that sent {}", suspect.0);
        self.note_loss(suspect.0, Some(earlier), start, label);
        self.traffic.tally().add(Count::ClosedSockets);
        Ok(())
    }
}

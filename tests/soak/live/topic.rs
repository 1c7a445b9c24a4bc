//! The one order in which all subscribers must get a topic's messages.

use std::collections::HashMap;

use tokio::sync::watch;

use crate::pattern::Token;
use crate::traffic::in_time;

#[derive(Default)]
struct Record {
    /// Where each message stands among those that the witness has heard.
    places: HashMap<Token, usize>,
    /// How many the event stream has had, once it has begun.
    streamed: Option<usize>,
}

#[derive(Default)]
pub struct Topic(watch::Sender<Record>);

impl Topic {
    async fn until(&self, what: &str, holds: impl FnMut(&Record) -> bool) -> Result<(), String> {
        (in_time(what, self.0.subscribe().wait_for(holds)).await).map(drop)
    }

    pub fn witness(&self, token: Token) -> Result<(), String> {
        let mut former = None;
        (self.0).send_modify(|record| former = record.places.insert(token, record.places.len()));
        former.map_or(Ok(()), |_| Err(format!("{token} came twice")))
    }

    pub fn place(&self, token: Token) -> Option<usize> {
        self.0.borrow().places.get(&token).copied()
    }

    /// Checks that a subscriber has heard `token` at the place that is `next` for it, and advances
    /// that. One that has just joined may begin anywhere.
    pub async fn follow(&self, next: &mut Option<usize>, token: Token) -> Result<(), String> {
        let is_decided = |record: &Record| {
            record.places.contains_key(&token) || next.is_some_and(|it| it < record.places.len())
        };
        self.until("the witness", is_decided).await?;
        match self.place(token) {
            Some(place) if next.is_none_or(|it| it == place) => *next = Some(place + 1),
            place => {
                return Err(format!(
                    "{token} came at {next:?}, and elsewhere at {place:?}"
                ));
            }
        }
        Ok(())
    }

    pub fn note_streamed(&self, count: Option<usize>) {
        self.0.send_modify(|record| record.streamed = count);
    }

    pub async fn stream_has_had(&self, count: usize) -> Result<(), String> {
        (self.until("the event stream", |record| record.streamed >= Some(count))).await
    }

    pub async fn stream_has_begun(&self) -> Result<(), String> {
        self.stream_has_had(0).await
    }

    pub async fn stream_has_caught_up(&self) -> Result<(), String> {
        let count = self.0.borrow().places.len();
        self.stream_has_had(count).await
    }
}

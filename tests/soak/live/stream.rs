//! An event stream whose client leaves now and then, and must miss nothing when it resumes.

use std::convert::Infallible;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use http_body_util::BodyExt;

use super::Room;
use super::message::{self, Heard};
use crate::order::draw_size;
use crate::pattern::Token;
use crate::tally::Count;

impl Room<'_> {
    pub(super) async fn follow_stream(&self, mut rng: Rng) -> Result<Infallible, String> {
        let (mut next, mut last_id) = (Some(0), None::<String>);
        // The first visit is short, so that even a short run resumes.
        let mut stay = 3;
        loop {
            let protocol = *rng.choice(self.traffic.stage.protocols()).unwrap();
            let headers = Vec::from_iter(last_id.as_deref().map(|id| ("last-event-id", id)));
            let (link, mut answer) = self.subscribe(&mut rng, protocol, &headers, 200).await?;
            let mut unread = String::new();
            while stay > 0 {
                let Some((event, rest)) = unread.split_once("\n\n") else {
                    match answer.body_mut().frame().await {
                        Some(Ok(frame)) => {
                            unread += &String::from_utf8_lossy(&frame.into_data().unwrap());
                            continue;
                        }
                        end => return Err(format!("over {protocol:?}, it ended with {end:?}")),
                    }
                };
                if let Some(token) = self.read_event(event)? {
                    self.topic.follow(&mut next, token).await?;
                    stay -= 1;
                }
                last_id = field(event, "id").map(String::from).or(last_id);
                self.topic.note_streamed(next);
                unread = rest.into();
            }
            drop((link, answer));
            self.traffic.pause(&mut rng).await;
            self.traffic.tally().add(Count::ResumedStreams);
            stay = draw_size(&mut rng, 5000);
        }
    }

    /// `None` for a comment.
    fn read_event(&self, event: &str) -> Result<Option<Token>, String> {
        let site = self.tenant.number;
        let heard = match (field(event, "event"), field(event, "data")) {
            (None, None) => return Ok(None),
            (None, Some(data)) => message::parse(site, data.as_bytes(), false)?,
            (Some("binary"), Some(data)) => message::parse(
                site,
                &BASE64_STANDARD.decode(data).unwrap_or_default(),
                true,
            )?,
            _ => return Err(format!("it got {event:.80}")),
        };
        match heard {
            Heard::Broadcast(token) => Ok(Some(token)),
            other => Err(format!("it got {other:?}")),
        }
    }
}

fn field<'a>(event: &'a str, name: &str) -> Option<&'a str> {
    (event.lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

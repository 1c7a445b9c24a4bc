//! Each site's topics, and the connections that subscribe to them. They outlast every reload.

mod pusher_socket;
mod sharing;

mod subscription;

mod hub;

mod table;

mod channels;

mod channel;

mod outbox;
mod roster;

mod history;
mod inbox;
mod pusher_event;

mod message;
mod news;
mod pacer;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::SiteSettings;
use crate::disk::Budget;
use crate::telemetry::metrics::Metrics;
pub use channel::Occupancy;
pub use hub::Hub;
pub use message::{Closing, Message};
pub use news::{News, Teller};
use outbox::SiteOutbox;
pub use outbox::{NewsBatch, NewsOutbox};
pub use pusher_event::{
    ChannelKind, MAX_NAME_BYTES, MAX_USER_BYTES, MAX_USER_ID_BYTES, PusherEvent, from_json_object,
};
pub use pusher_socket::PusherSocket;
pub use roster::PresentUser;
pub use subscription::{Opened, Subscription};

const MESSAGE_MEMORY: u64 = 256 << 20;

/// The hubs of all sites, by name. A mount uses its site's.
pub struct Hubs {
    by_site: Mutex<HashMap<String, Arc<Hub>>>,
    /// What each hub gets its part of: places for connections, and memory for messages.
    budgets: [Budget; 2],
    /// `None` for a server that is alone.
    pub outbox: Option<Arc<NewsOutbox>>,
}

impl Hubs {
    pub fn new(max_connections: usize) -> Self {
        // No subscriber is ever closed to make room, so they must leave some for pages.
        let places = max_connections - max_connections.div_ceil(10);
        Self {
            by_site: Mutex::default(),
            budgets: [places as u64, MESSAGE_MEMORY].map(Budget::new),
            outbox: None,
        }
    }

    pub fn of_site(&self, site: &SiteSettings, metrics: &'static Metrics) -> Arc<Hub> {
        let budgets = || self.budgets.each_ref().map(Budget::for_another_site);
        let new = || {
            // The site may have members on the other servers.
            let outbox = self.outbox.clone().inspect(|it| it.ask());
            let outbox = outbox.map(|it| SiteOutbox(it, site.owner().into()));
            Hub::new(budgets(), outbox, &site.realtime, metrics)
        };
        let mut by_site = self.by_site.lock();
        by_site
            .entry(site.owner().into())
            .or_insert_with(new)
            .clone()
    }

    /// Applies these sites' settings, and closes the connections of any other site.
    pub fn keep_only<'a>(&self, sites: impl Iterator<Item = (&'a SiteSettings, &'static Metrics)>) {
        let mut by_site = self.by_site.lock();
        let mut removed = std::mem::take(&mut *by_site);
        for (site, metrics) in sites {
            if let Some((name, hub)) = removed.remove_entry(site.name()) {
                hub.configure(&site.realtime, metrics);
                by_site.insert(name, hub);
            }
        }
        (self.budgets.iter()).for_each(|it| it.set_rivals(by_site.len() > 1));
        removed.values().for_each(|hub| hub.shut_down());
    }

    pub fn by_name(&self, site: &str) -> Option<Arc<Hub>> {
        self.by_site.lock().get(site).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Hub>> {
        self.by_site.lock().values().cloned().collect()
    }

    pub fn shut_down(&self) {
        self.all().iter().for_each(|hub| hub.shut_down());
    }
}

//! Each site's topics, and the connections that subscribe to them. They outlast every reload.

mod subscription;

mod hub;

mod history;
mod inbox;

mod message;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::SiteSettings;
use crate::disk::Budget;
use crate::telemetry::metrics::Metrics;
pub use hub::Hub;
pub use message::{Closing, Message};
pub use subscription::{Opened, Subscription};

const MESSAGE_MEMORY: u64 = 256 << 20;

/// The hubs of all sites, by name. A mount uses its site's.
pub struct Hubs {
    by_site: Mutex<HashMap<String, Arc<Hub>>>,
    /// What each hub gets its part of: places for connections, and memory for messages.
    budgets: [Budget; 2],
}

impl Hubs {
    pub fn new(max_connections: usize) -> Self {
        // No subscriber is ever closed to make room, so they must leave some for pages.
        let places = max_connections - max_connections.div_ceil(10);
        Self {
            by_site: Mutex::default(),
            budgets: [places as u64, MESSAGE_MEMORY].map(Budget::new),
        }
    }

    pub fn of_site(&self, site: &SiteSettings, metrics: &'static Metrics) -> Arc<Hub> {
        let budgets = || self.budgets.each_ref().map(Budget::for_another_site);
        let new = || Hub::new(budgets(), &site.realtime, metrics);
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

    pub fn shut_down(&self) {
        self.by_site.lock().values().for_each(|hub| hub.shut_down());
    }
}

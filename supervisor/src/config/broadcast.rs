//! The credentials with which a site speaks the Pusher protocol.

use super::parse::Parsed;
use super::{RealtimeSettings, Report};

const VARIABLES: [&str; 3] = [
    "BROADCAST_APP_ID",
    "BROADCAST_APP_KEY",
    "BROADCAST_APP_SECRET",
];

#[derive(PartialEq, Eq)]
pub struct BroadcastApp {
    pub id: String,
    pub key: String,
    pub secret: String,
}

/// It stands in paths and signatures as it is.
pub(super) fn word(text: &str) -> Parsed<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    match text.bytes().all(is_allowed) {
        true => Ok(text.into()),
        false => Err("expected letters, digits, - and _".into()),
    }
}

pub(super) fn is_variable(name: &str) -> bool {
    VARIABLES.contains(&name)
}

impl RealtimeSettings {
    pub fn broadcast_app(&self) -> Option<BroadcastApp> {
        Some(BroadcastApp {
            id: self.broadcast_app_id.clone()?,
            key: self.broadcast_app_key.clone()?,
            secret: self.broadcast_app_secret.clone()?,
        })
    }

    /// Those that are set. The site's PHP gets them, since it signs with the secret.
    pub fn broadcast_variables(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let (id, key) = (&self.broadcast_app_id, &self.broadcast_app_key);
        let values = VARIABLES
            .into_iter()
            .zip([id, key, &self.broadcast_app_secret]);
        values.filter_map(|(name, value)| Some((name, value.as_ref()?)))
    }

    pub(super) fn check_broadcast(&self, report: &mut Report) {
        if matches!(self.broadcast_variables().count(), 1 | 2) {
            let [id, key, secret] = VARIABLES;
            (report.errors).push(format!("set all of {id}, {key} and {secret}, or none"));
        }
    }
}

//! What the application signs with its secret: a client's rights, and its own requests.

use std::borrow::Cow;
use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use http::{Method, Uri};

use crate::config::BroadcastApp;

/// How far a request's time may be from ours, in seconds. Pusher's own service allows the same.
const TIME_WINDOW: u64 = 600;

pub(super) type Parameters = BTreeMap<String, String>;

/// The comparison takes constant time.
fn is_signed(app: &BroadcastApp, text: &str, signature: &str) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA256, app.secret.as_bytes());
    hex::decode(signature).is_ok_and(|it| hmac::verify(&key, text.as_bytes(), &it).is_ok())
}

/// `auth` is the key and the signature, with a colon between them.
pub(super) fn is_authorised(app: &BroadcastApp, text: &str, auth: &str) -> bool {
    (auth.split_once(':')).is_some_and(|(key, it)| key == app.key && is_signed(app, text, it))
}

pub(super) fn decoded(path: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(path).decode_utf8_lossy()
}

/// Returns the query's parameters, all of which are signed. The error is for the caller.
pub(super) fn check_request(
    app: &BroadcastApp,
    method: &Method,
    uri: &Uri,
    now: u64,
) -> Result<Parameters, &'static str> {
    let mut parameters = Parameters::new();
    for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
        // Either would let two requests have one signature.
        if name.contains(['&', '=']) || value.contains('&') {
            return Err("A parameter contains a separator");
        }
        if parameters.insert(name.into(), value.into()).is_some() {
            return Err("A parameter is given twice");
        }
    }
    let signature = (parameters.remove("auth_signature")).ok_or("auth_signature is missing")?;
    let pairs = Vec::from_iter(parameters.iter().map(|(name, it)| format!("{name}={it}")));
    let text = format!("{method}\n{}\n{}", decoded(uri.path()), pairs.join("&"));
    if parameters.get("auth_key") != Some(&app.key) || !is_signed(app, &text, &signature) {
        return Err("The key or the signature is wrong");
    }
    let time = (parameters.get("auth_timestamp")).and_then(|it| it.parse::<u64>().ok());
    match time.is_some_and(|it| it.abs_diff(now) <= TIME_WINDOW) {
        true => Ok(parameters),
        false => Err("auth_timestamp is over 600 seconds from the server's time"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_signature_fits_one_set_of_parameters() {
        let pieces = [
            "b=1&c=2",
            "c=2&b=1",
            "b=1",
            "c=2",
            "b=1%26c=2",
            "&",
            "=",
            "%31",
        ];
        fuzz::check(3000, &pieces, |input| {
            let [id, key, secret] = ["1", "k", "s"].map(String::from);
            let app = BroadcastApp { id, key, secret };
            let text = b"GET\n/apps/1/channels\nauth_key=k&auth_timestamp=9&b=1&c=2";
            let signature = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"s"), text));
            let query = format!("auth_timestamp=9&auth_key=k&auth_signature={signature}&");
            let target = [b"/apps/1/channels?", query.as_bytes(), input].concat();
            let check = |uri| check_request(&app, &Method::GET, &uri, 9).ok();
            let Some(parameters) = Uri::try_from(target).ok().and_then(check) else {
                return false;
            };
            assert!(parameters.values().eq(["k", "9", "1", "2"]));
            true
        });
    }
}

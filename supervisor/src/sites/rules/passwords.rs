//! Checks a Basic password against a file that `htpasswd` has written.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use aws_lc_rs::{constant_time, digest};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use bstr::ByteSlice;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::disk::{self, Owners, Version, links};

const MAX_FILE: u64 = 16 << 20;
/// The work of some hashes grows with the square of this.
const MAX_CREDENTIALS: usize = 512;
/// The most that `htpasswd` offers.
const MAX_BCRYPT_COST: u32 = 17;
const MAX_ROUNDS: u32 = 1_000_000;
const MAX_WAIT: Duration = Duration::from_secs(10);

const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 10_000;

/// Good credentials, as digests, with the version of the file that has accepted them.
type Remembered = HashMap<(Version, Vec<u8>), Instant>;
static REMEMBERED: LazyLock<Mutex<Remembered>> = LazyLock::new(Mutex::default);

/// Guessing must leave CPUs for everyone else.
static THREADS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(1, |it| it.get().div_ceil(2)))
});

pub(super) enum Trouble {
    Busy,
    File(io::Error),
}

/// `user:password`, if the request has that.
pub(super) fn credentials(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, text) = headers.get(AUTHORIZATION)?.as_bytes().split_once_str(" ")?;
    let decoded = STANDARD_PAD_INDIFFERENT.decode(text.trim_ascii()).ok()?;
    let is_usable = decoded.len() <= MAX_CREDENTIALS && !decoded.contains(&0);
    (scheme.eq_ignore_ascii_case(b"basic") && is_usable).then_some(decoded)
}

/// The user's name, if the password is right.
pub(super) async fn user(
    file: &Path,
    owners: Owners,
    credentials: Vec<u8>,
) -> Result<Option<Vec<u8>>, Trouble> {
    let (name, password) = credentials
        .split_once_str(":")
        .unwrap_or((&credentials, b""));
    let version_of = move |file: Metadata| owners.check(&file).map(|()| Version::of(&file));
    let version = file
        .metadata()
        .and_then(version_of)
        .map_err(Trouble::File)?;
    let key = (
        version,
        digest::digest(&digest::SHA256, &credentials)
            .as_ref()
            .to_vec(),
    );
    let is_known =
        || (REMEMBERED.lock().get(&key)).is_some_and(|since| since.elapsed() < REMEMBERED_FOR);
    if is_known() {
        return Ok(Some(name.into()));
    }
    let permit = tokio::time::timeout(MAX_WAIT, THREADS.acquire())
        .await
        .map_err(|_| Trouble::Busy)?;
    // A page's other requests have waited behind its first.
    if is_known() {
        return Ok(Some(name.into()));
    }
    let (file, owner, password, is_settled) = (
        file.to_owned(),
        name.to_vec(),
        password.to_vec(),
        version.is_settled(),
    );
    let check = move || {
        let file = links::open_for_site(&file)?;
        // The path may have led to another site's file before, for which this must not vouch.
        let is_same = version_of(file.metadata()?)? == version;
        let text = disk::read_within(file, MAX_FILE)?;
        let is_right = hash_of(&text, &owner).map_or(Ok(false), |hash| verify(&password, hash));
        Ok((is_right.map_err(io::Error::other)?, is_same, permit))
    };
    let (is_right, is_same, _permit) = disk::off_loop(check).await.map_err(Trouble::File)?;
    if is_right && is_same && is_settled {
        let mut remembered = REMEMBERED.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(key, Instant::now());
    }
    Ok(is_right.then(|| name.into()))
}

fn hash_of<'a>(file: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let lines = file
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(file)
        .lines();
    let mut entries = lines
        .map(<[u8]>::trim_ascii)
        .filter(|it| !it.starts_with(b"#"));
    entries.find_map(|line| {
        line.strip_prefix(name)?
            .strip_prefix(b":")?
            .split_str(":")
            .next()
    })
}

fn verify(password: &[u8], hash: &[u8]) -> Result<bool, &'static str> {
    if let Some(stored) = hash.strip_prefix(b"{SHA}") {
        let own = STANDARD.encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, password));
        return Ok(constant_time::verify_slices_are_equal(own.as_bytes(), stored).is_ok());
    }
    // The library's decoder can panic at any other character.
    let is_printable = |text: &&str| text.bytes().all(|it| it.is_ascii_graphic());
    let Some(hash) = hash.to_str().ok().filter(is_printable) else {
        return Ok(false);
    };
    let is_above =
        |count: &str, limit: u32| count.parse::<u128>().is_ok_and(|it| it > limit.into());
    match hash.split('$').collect::<Vec<_>>()[..] {
        ["", "2a" | "2b" | "2y", cost, _] if is_above(cost, MAX_BCRYPT_COST) => {
            Err("a bcrypt cost is above 17")
        }
        ["", "2a" | "2b" | "2y", _, _] => Ok(bcrypt::verify(password, hash).unwrap_or(false)),
        ["", "5" | "6", rounds, ..]
            if is_above(rounds.trim_start_matches("rounds="), MAX_ROUNDS)
                && rounds.contains('=') =>
        {
            Err("a hash has more than a million rounds")
        }
        ["", "apr1" | "1" | "5" | "6", _, _, ..] => Ok(crypt3_rs::unix::verify(password, hash)),
        [traditional] if traditional.len() == 13 => Ok(crypt3_rs::unix::verify(password, hash)),
        ["", _, _, ..] => Err("a hash is not of the kinds bcrypt, apr1, SHA-1 or crypt"),
        _ => Ok(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_with_a_control_character_accepts_nothing() {
        assert_eq!(verify(b"secret", b"$5$sa\0lt$abc"), Ok(false));
    }

    #[test]
    fn fuzz_a_damaged_hash_accepts_nothing() {
        let pieces = [
            "$apr1$",
            "$1$",
            "$2y$04$",
            "$5$rounds=1000$",
            "$6$rounds=",
            "$",
            "{SHA}",
            "salt",
            "abcdefghijklm",
            "é",
            "=",
            "-1",
        ];
        fuzz::check(300, &pieces, |hash| {
            // A valid cost would only make the test slow.
            let is_costly = hash.contains_str("$2") && !hash.contains_str("$04$");
            !is_costly && {
                assert_ne!(verify(b"secret", hash), Ok(true));
                true
            }
        });
    }
}

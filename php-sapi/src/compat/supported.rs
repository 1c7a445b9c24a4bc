//! The versions of PHP whose internals this folder describes. Build scripts include this file too.

/// As in `PHP_VERSION_ID`, less the patch release.
pub const SUPPORTED: std::ops::RangeInclusive<u32> = 802..=806;

/// Such as `8.2`, for a `PHP_VERSION_ID`.
pub fn minor_version(id: u32) -> String {
    format!("{}.{}", id / 10000, id / 100 % 100)
}

/// Each version changes structures that PHP keeps private, so an unknown one might compile and
/// still show one request the state of another.
pub fn refusal(id: u32) -> Option<String> {
    let [first, last] = [SUPPORTED.start(), SUPPORTED.end()].map(|it| minor_version(it * 100));
    (!SUPPORTED.contains(&(id / 100))).then(|| {
        format!(
            "this oxphp supports PHP {first} to {last}, and php-config reports PHP {}. \
             Set PHP_CONFIG to the php-config of a supported version",
            minor_version(id)
        )
    })
}

//! What the WordPress preset knows about the paths of a site.

use std::io::Read;
use std::path::Path;

use bstr::ByteSlice;
use http::header::CACHE_CONTROL;
use http::{HeaderValue, Uri};

use crate::config::SiteSettings;
use crate::disk::links;
use crate::http::Response;

const UPLOADS: [&str; 2] = ["/wp-content/uploads/", "/wp-content/blogs.dir/"];
const CORE: [&str; 2] = ["/wp-admin/", "/wp-includes/"];
const ARCHIVES: [&str; 6] = ["gz", "bz2", "xz", "zst", "zip", "bak"];

fn is_below(path: &[u8], folders: &[&str]) -> bool {
    folders.iter().any(|folder| path.contains_str(folder))
}

/// The configuration, and whatever has got into the uploads.
pub fn is_closed_script(path: &[u8]) -> bool {
    let path = [b"/", &*path.to_ascii_lowercase()].concat();
    path.ends_with(b"/wp-config.php") || is_below(&path, &UPLOADS)
}

/// Also one that has been rotated or compressed, as `debug.log.1` and `site.sql.gz` have.
pub fn is_log_or_dump(path: &[u8]) -> bool {
    let name = path.rsplit_str("/").next().unwrap_or_default();
    let name = name.to_ascii_lowercase();
    let is_added = |part: &[u8]| {
        part.iter().all(u8::is_ascii_digit) || ARCHIVES.iter().any(|it| it.as_bytes() == part)
    };
    let mut parts = name.rsplit_str(".");
    match parts.find(|part| !is_added(part)) {
        Some(b"error_log" | b"php_errorlog") => true,
        Some(b"log" | b"sql" | b"sqlite" | b"wpress") => parts.next().is_some(),
        _ => false,
    }
}

/// The sites of a network share WordPress's files: `/shop/wp-admin/` is `/wp-admin/`.
/// Returns the site's folder and the shared path.
pub fn split_network_path(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let (site, shared) = path.split_at(path.get(1..)?.find_byte(b'/')? + 1);
    let first = shared[1..].split_str("/").next()?;
    let is_shared = matches!(
        first,
        b"wp-admin" | b"wp-content" | b"wp-includes" | b"xmlrpc.php"
    ) || (first.starts_with(b"wp-") && first.ends_with(b".php"));
    is_shared.then_some((site, shared))
}

/// On any other site, a second URL for `/wp-admin/` would only get around the rules for the first.
pub fn is_network(root: &Path) -> bool {
    const LONGEST_CONFIG: u64 = 1 << 16;
    let mut files = root.ancestors().take(2).map(|it| it.join("wp-config.php"));
    let mut text = Vec::new();
    (files.find_map(|file| links::open_for_site(&file).ok()))
        .is_some_and(|file| file.take(LONGEST_CONFIG).read_to_end(&mut text).is_ok())
        && text.lines().any(turns_network_on)
}

fn turns_network_on(line: &[u8]) -> bool {
    let mut line = line.to_ascii_lowercase();
    line.retain(|byte| !b" \t'\"".contains(byte));
    line.starts_with(b"define(multisite,true") || line.starts_with(b"constmultisite=true")
}

/// WordPress changes `ver` with each release, and gives each upload a new name.
pub fn extend_lifetime(settings: &SiteSettings, uri: &Uri, response: &mut Response) {
    if !settings.pool.is_wordpress() || settings.files.static_max_age.is_some() {
        return;
    }
    let path = uri.path().as_bytes();
    let has_version =
        || (uri.query().unwrap_or_default().split('&')).any(|it| it.starts_with("ver="));
    // Plugins write pages, styles and data to the uploads, and change them in place.
    let is_media = || {
        let kind = crate::static_files::content_type(uri.path().as_ref());
        (["image/", "video/", "audio/", "font/", "application/pdf"].iter())
            .any(|it| kind.starts_with(it))
    };
    let lifetime = match () {
        _ if is_below(path, &CORE) && has_version() => "public, max-age=31536000",
        _ if is_below(path, &UPLOADS) && is_media() => "public, max-age=2592000",
        _ => return,
    };
    if let Some(value) = response.headers_mut().get_mut(CACHE_CONTROL) {
        *value = HeaderValue::from_static(lifetime);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_networks_path_is_closed_if_the_shared_one_is() {
        let pieces = [
            "/",
            "/",
            "a",
            ".",
            "wp-content",
            "uploads",
            "wp-config.php",
            ".log",
            ".1",
        ];
        fuzz::check(3000, &pieces, |input| {
            let path = [b"/shop/", input].concat();
            let Some((site, shared)) = split_network_path(&path) else {
                return false;
            };
            assert_eq!((site, &shared[1..]), (&b"/shop"[..], input));
            assert_eq!(is_closed_script(&path), is_closed_script(shared));
            assert_eq!(is_log_or_dump(&path), is_log_or_dump(shared));
            true
        });
    }
}

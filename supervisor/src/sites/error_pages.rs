//! The operator's own pages for error statuses.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, LAST_MODIFIED};

use crate::config::Report;
use crate::disk;
use crate::http::{Body, Response};

const MAX_PAGE: u64 = 16 << 20;

#[derive(Default)]
pub struct ErrorPages(BTreeMap<u16, Bytes>);

impl ErrorPages {
    pub fn load(directory: &Path, report: &mut Report) -> Self {
        let mut pages = BTreeMap::new();
        let mut defect = |problem| {
            report
                .defects
                .push(format!("ERROR_PAGES_DIR={directory:?} {problem}"))
        };
        if let Err(error) = directory.read_dir() {
            defect(format!("cannot be read, so errors are plain text: {error}"));
            return Self(pages);
        }
        for status in 400..600 {
            let file = directory.join(format!("{status}.html"));
            match disk::read_small(&file, MAX_PAGE) {
                Ok(page) => {
                    tracing::info!(status, file = %file.display(), "Loaded custom error page");
                    pages.insert(status, page.into());
                }
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => defect(format!("has an unreadable {status}.html: {error}")),
            }
        }
        Self(pages)
    }

    pub fn apply(&self, response: &mut Response, from_script: bool) {
        let Some(page) = self.0.get(&response.status().as_u16()) else {
            return;
        };
        let headers = response.headers_mut();
        // An API's error, in JSON for instance, is meant for a program.
        let is_html = |kind: &HeaderValue| shm_proto::fields::is_type(kind.as_bytes(), "text/html");
        if from_script && !headers.get(CONTENT_TYPE).is_none_or(is_html) {
            return;
        }
        for name in [CONTENT_ENCODING, CONTENT_LENGTH, ETAG, LAST_MODIFIED] {
            headers.remove(name);
        }
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static("text/html; charset=utf-8"),
        );
        *response.body_mut() = Body::Full(page.clone());
    }
}

//! Serves files from disk.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use http::header::{ALLOW, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

use crate::config::Variables;
use crate::disk;
use crate::http::{Answer, Body, Response, plain};
use crate::routing::Found;

pub struct StaticFiles;

impl StaticFiles {
    pub fn new(_variables: &Variables) -> Self {
        Self
    }

    pub async fn serve(&self, head: &Parts, found: Found) -> Answer {
        if !matches!(head.method, Method::GET | Method::HEAD) {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED);
            (response.headers_mut()).insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return Ok(response);
        }
        let file = Arc::new(open(found.real_path()).map_err(|_| StatusCode::NOT_FOUND)?);
        let len = found.metadata.len();
        let chunks =
            futures_util::stream::try_unfold((file, 0), move |(file, offset)| async move {
                let count = (len - offset).min(256 * 1024);
                let chunk = disk::read(&file, offset, count as usize).await?;
                Ok((count > 0).then_some((chunk, (file, offset + count))))
            });
        let mut response = Response::new(Body::stream(chunks));
        let kind = mime_guess::from_path(&found.path).first_raw();
        let kind = HeaderValue::from_static(kind.unwrap_or("application/octet-stream"));
        (response.headers_mut()).extend([(CONTENT_TYPE, kind), (CONTENT_LENGTH, len.into())]);
        Ok(response)
    }
}

/// The path was free of links when it was routed. Refusing them now defeats a later swap.
fn open(real_path: &Path) -> io::Result<File> {
    let how = OpenHow::new()
        .flags(OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    Ok(openat2(AT_FDCWD, real_path, how)?.into())
}

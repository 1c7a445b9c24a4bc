//! Everything that is read from the application's tree when the server starts.

use super::error_pages::ErrorPages;
use crate::config::{Report, Variables};
use crate::routing::{Root, Router, directory};
use crate::static_files::StaticFiles;

pub struct Site {
    pub router: Router,
    pub(super) static_files: StaticFiles,
    pub(super) error_pages: ErrorPages,
    pub(super) accel_root: Option<Root>,
}

impl Site {
    pub fn load(variables: &Variables, report: &mut Report) -> Option<Self> {
        let router = Router::new(variables, report);
        let accel_root = (variables.accel_redirect_root.as_ref())
            .and_then(|path| report.check(directory("ACCEL_REDIRECT_ROOT", path)));
        let error_pages =
            (variables.error_pages_dir.as_ref()).map(|path| ErrorPages::load(path, report));
        Some(Self {
            router: router?,
            static_files: StaticFiles::new(variables),
            error_pages: error_pages.unwrap_or_default(),
            accel_root: accel_root
                .map(|path| Root::new(path, Vec::new(), "keep it inside ACCEL_REDIRECT_ROOT")),
        })
    }
}

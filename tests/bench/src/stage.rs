//! The site and the request of one workload, which all servers share.

use std::path::{Path, PathBuf};

use test_support::{
    Certificate, Endpoint, MariaDb, Peer, PeerOptions, Request, Site, SiteBuilder, WordPress,
};

use crate::application;
use crate::workloads::{Content, Workload};

pub struct Stage {
    pub workload: &'static Workload,
    pub site: Site,
    pub certificate: Option<Certificate>,
    /// The path and query to request.
    pub target: &'static str,
    /// The file to post, if any.
    pub upload: Option<PathBuf>,
    _database: Option<MariaDb>,
}

impl Stage {
    pub fn set_up(workload: &'static Workload) -> Self {
        let scripts = scripts().ini("post_max_size = 128M");
        let (mut upload, mut database) = (None, None);
        let (site, target) = match workload.content {
            Content::Script(target) => (scripts.build(), target),
            Content::File(size) => (scripts.file("file.bin", filler(size)).build(), "/file.bin"),
            Content::Upload(size) => {
                let site = scripts.build();
                upload = Some(site.write("../upload.bin", filler(size)));
                (site, "/upload.php")
            }
            Content::Application { target, observes } => {
                (application::deploy(workload.name, target, observes), target)
            }
            Content::WordPress => {
                let wordpress = WordPress::unpack();
                WordPress::install(&Peer::nginx_fpm(&wordpress.site, &PeerOptions::default()));
                // The installer turns pretty permalinks on only if its trial of them succeeds.
                wordpress.database.sql(
                    "UPDATE wordpress.wp_options SET option_value = ''
                    WHERE option_name IN ('permalink_structure', 'rewrite_rules')",
                );
                database = Some(wordpress.database);
                (wordpress.site, "/?p=1")
            }
        };
        let certificate = workload.tls.then(|| Certificate::generate(&site));
        Self {
            workload,
            site,
            certificate,
            target,
            upload,
            _database: database,
        }
    }

    pub fn headers(&self) -> impl Iterator<Item = &'static str> {
        let gzip = self.workload.gzip_level.map(|_| "Accept-Encoding: gzip");
        let body_type = self
            .upload
            .as_ref()
            .map(|_| "Content-Type: application/octet-stream");
        gzip.into_iter().chain(body_type)
    }

    /// The request that the load generator repeats.
    pub fn request(&self, server: &dyn Endpoint) -> Request {
        let request = self
            .headers()
            .fold(server.request(self.target), Request::header);
        match &self.upload {
            Some(file) => request
                .arg("--data-binary")
                .arg(format!("@{}", file.display())),
            None => request,
        }
    }
}

/// A site that holds the `scripts` folder.
pub fn scripts() -> SiteBuilder {
    Site::builder().copy_to_root(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts"))
}

fn filler(size: usize) -> Vec<u8> {
    b"0123456789".repeat(size / 10)
}

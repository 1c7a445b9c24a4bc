//! A throwaway TLS identity.

use std::path::PathBuf;
use std::process::Command;

use crate::{Site, program, run};

/// A self-signed certificate and its key, as PEM files.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
}

impl Certificate {
    /// Writes a new ECDSA pair beside the document root of `site`.
    pub fn generate(site: &Site) -> Self {
        Self::with_key(
            site,
            "ecdsa",
            &["ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
        )
    }

    /// Writes a pair called `name`, whose key `openssl req -newkey` makes from `key_options`.
    pub fn with_key(site: &Site, name: &str, key_options: &[&str]) -> Self {
        let chain = site.dir().join(format!("{name}-cert.pem"));
        let key = site.dir().join(format!("{name}-key.pem"));
        run(Command::new(program("openssl"))
            .args(["req", "-x509", "-nodes", "-subj", "/CN=localhost"])
            .arg("-newkey")
            .args(key_options)
            .arg("-out")
            .arg(&chain)
            .arg("-keyout")
            .arg(&key));
        Self { chain, key }
    }
}

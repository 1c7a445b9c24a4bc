//! A throwaway TLS identity.

use std::path::PathBuf;
use std::process::Command;

use crate::{Site, program, run};

/// A self-signed ECDSA certificate and its key, as PEM files.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
}

impl Certificate {
    /// Writes a new pair beside the document root of `site`.
    pub fn generate(site: &Site) -> Self {
        let (chain, key) = (site.dir().join("cert.pem"), site.dir().join("key.pem"));
        run(Command::new(program("openssl"))
            .args(["req", "-x509", "-nodes", "-subj", "/CN=localhost"])
            .args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"])
            .arg("-out")
            .arg(&chain)
            .arg("-keyout")
            .arg(&key));
        Self { chain, key }
    }
}

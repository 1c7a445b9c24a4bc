//! A certificate and a key that the operator keeps in files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::Current;
use crate::disk::off_loop;
use crate::launcher::Launcher;
use crate::tls::{Certificate, Unusable};

/// The files are read and compared, since they may lie where only root can look.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How long a change must last before it counts, as the two files do not change at one moment.
const SETTLING_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct KeyFiles {
    pub(super) chain: PathBuf,
    pub(super) key: PathBuf,
}

/// What the chain and the key held, or why they could not be read.
type Contents = Result<[Vec<u8>; 2], String>;

impl KeyFiles {
    /// Blocks.
    pub(super) fn load(&self, launcher: &Launcher) -> Result<Arc<Certificate>, String> {
        self.parse(&self.read(launcher))
    }

    /// Serves each usable pair that appears in the files.
    pub(super) async fn watch(self, launcher: Launcher, served: Arc<Current>) {
        let read = async || {
            let (files, launcher) = (self.clone(), launcher.clone());
            (off_loop(move || Ok(files.read(&launcher))).await).map_err(|it| it.to_string())?
        };
        let mut judged = None;
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let contents = read().await;
            if judged.as_ref() == Some(&contents) {
                continue;
            }
            tokio::time::sleep(SETTLING_TIME).await;
            if read().await == contents {
                self.serve(self.parse(&contents), &served);
                judged = Some(contents);
            }
        }
    }

    /// A pair that cannot be used leaves the old one in service.
    pub(super) fn serve(&self, loaded: Result<Arc<Certificate>, String>, served: &Current) {
        match loaded {
            Ok(new) => {
                if (served.swap(Some(new.clone()))).is_some_and(|old| old.leaf() != new.leaf()) {
                    tracing::info!(file = %self.chain.display(), "Certificate changed");
                }
            }
            Err(error) => {
                tracing::error!("Cannot reload the TLS certificate, keeping the old one: {error}")
            }
        }
    }

    fn read(&self, launcher: &Launcher) -> Contents {
        let read = |variable, path: &Path| {
            (launcher.read_key(path))
                .map_err(|error| format!("{variable}={path:?} cannot be read: {error}"))
        };
        Ok([read("TLS_CERT", &self.chain)?, read("TLS_KEY", &self.key)?])
    }

    fn parse(&self, contents: &Contents) -> Result<Arc<Certificate>, String> {
        let [chain_pem, key_pem] = contents.as_ref()?;
        let Self { chain, key } = self;
        match Certificate::parse(chain_pem, key_pem) {
            Ok(certificate) => Ok(certificate.into()),
            Err(Unusable::Pair(error)) => Err(format!(
                "TLS_KEY={key:?} cannot be used with TLS_CERT={chain:?}: {error}"
            )),
            Err(fault @ Unusable::Key) => Err(format!("TLS_KEY={key:?} {fault}")),
            Err(fault) => Err(format!("TLS_CERT={chain:?} {fault}")),
        }
    }
}

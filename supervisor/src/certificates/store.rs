//! What is kept in the state directory. This is a stored format, which `docs/https.md` describes.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::backoff::RetrySchedule;
use crate::disk::off_loop;
use crate::launcher::Launcher;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredAccount {
    pub(super) url: String,
    pub(super) email: String,
    pub(super) key: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredHost {
    pub(super) certificate: Option<PemPair>,
    pub(super) retry: Option<RetrySchedule>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PemPair {
    pub(super) key: String,
    pub(super) chain: String,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    directory: String,
    #[serde(flatten)]
    content: T,
}

/// One file of the store.
pub(super) struct StoreFile {
    launcher: Launcher,
    directory: String,
    name: String,
}

impl StoreFile {
    pub(super) fn account(launcher: &Launcher, directory: &str) -> Self {
        Self::new(launcher, directory, "account", directory)
    }

    pub(super) fn host(launcher: &Launcher, directory: &str, host: &str) -> Self {
        // A host can be longer than a file name. The hash tells those apart that start alike.
        let label = format!("host-{host:.100}");
        Self::new(launcher, directory, &label, &format!("{directory} {host}"))
    }

    fn new(launcher: &Launcher, directory: &str, label: &str, identity: &str) -> Self {
        Self {
            launcher: launcher.clone(),
            directory: directory.into(),
            name: format!("{label}-{}.json", short_hash(identity.as_bytes())),
        }
    }

    /// A file that cannot be understood, or that `check` refuses, is copied aside and then counts
    /// as missing. After an error the caller must not write, since the file may be a good one.
    pub(super) async fn load<T: DeserializeOwned, Checked>(
        &self,
        check: impl FnOnce(T) -> Result<Checked>,
    ) -> Result<Option<Checked>> {
        let Some(bytes) = self.read().await? else {
            return Ok(None);
        };
        match decode(&bytes).and_then(check) {
            Ok(checked) => Ok(Some(checked)),
            Err(fault) => {
                let (file, copy) = (&self.name, self.copy_aside(bytes).await?);
                tracing::error!(
                    file,
                    copy,
                    "A stored file is unusable, and will be replaced: {fault:#}"
                );
                Ok(None)
            }
        }
    }

    pub(super) async fn save(&self, content: &impl Serialize) -> Result<()> {
        let mut bytes = serde_json::to_vec_pretty(&Versioned {
            version: VERSION,
            directory: self.directory.clone(),
            content,
        })?;
        bytes.push(b'\n');
        self.write(self.name.clone(), bytes).await
    }

    /// Keeps a copy of a file that is about to be replaced.
    pub(super) async fn set_aside(&self) -> Result<String> {
        (self.copy_aside(self.read().await?.unwrap_or_default())).await
    }

    /// The copy is named for its content, so that it overwrites no other and is made only once.
    async fn copy_aside(&self, bytes: Vec<u8>) -> Result<String> {
        let name = format!("{}.unusable-{}", self.name, short_hash(&bytes));
        self.write(name.clone(), bytes).await.map(|()| name)
    }

    async fn read(&self) -> Result<Option<Vec<u8>>> {
        let (launcher, name) = (self.launcher.clone(), self.name.clone());
        (off_loop(move || launcher.read_state(&name)).await)
            .with_context(|| format!("Cannot read acme/{} in STATE_DIR", self.name))
    }

    async fn write(&self, name: String, bytes: Vec<u8>) -> Result<()> {
        let (launcher, failure) = (
            self.launcher.clone(),
            format!("Cannot write acme/{name} in STATE_DIR"),
        );
        (off_loop(move || launcher.write_state(&name, &bytes)).await).context(failure)
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let Head { version } = serde_json::from_slice(bytes)?;
    ensure!(
        version == VERSION,
        "its format is version {version}, and this server knows {VERSION}"
    );
    Ok(serde_json::from_slice::<Versioned<T>>(bytes)?.content)
}

fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..8])
}

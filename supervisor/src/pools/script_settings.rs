//! Asks a generation's prototype what only PHP knows about one script's settings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shm_proto::control::Command;
use tokio::sync::oneshot;

use super::GenerationHandle;

const ANSWER_TIME: Duration = Duration::from_secs(30);
/// Each answer costs a fork, which no client should be able to cause at will.
const LIFETIME: Duration = Duration::from_secs(1);
const MAX_HOST_NAME: usize = 255;

/// Recent answers, by directory, host and the settings of rules.
pub(super) type Known = Mutex<HashMap<(PathBuf, String, Vec<u8>), (u64, Instant)>>;

impl GenerationHandle {
    /// The setting as it is for this script. `None` if the prototype cannot tell.
    pub async fn post_max_size(
        &self,
        script: &Path,
        server_name: &str,
        settings: &[u8],
    ) -> Option<u64> {
        let matters = self.engine.has_host_sections && server_name.len() <= MAX_HOST_NAME;
        let server_name = if matters { server_name } else { "" };
        let key = (
            script.parent()?.to_owned(),
            server_name.to_owned(),
            settings.to_vec(),
        );
        let recall = || {
            let mut known = self.post_max_sizes.lock();
            known.retain(|_, (_, since)| since.elapsed() < LIFETIME);
            known.get(&key).map(|(size, _)| *size)
        };
        let asking = async {
            loop {
                let permit = self.pool.questions.clone().acquire_owned().await.ok()?;
                if let Some(size) = recall() {
                    return Some(size);
                }
                let (answer, answered) = oneshot::channel();
                let question = Command::ReadPostMaxSize {
                    script_filename: script.into(),
                    server_name: server_name.into(),
                    settings: settings.into(),
                };
                (self.pool.generations.lock().iter_mut())
                    .find(|it| it.id == self.generation)?
                    .question = Some((question, answer, permit));
                self.pool.dispatcher.wake();
                // If the prototype dies first, its successor is asked.
                if let Ok(size) = answered.await {
                    (self.post_max_sizes.lock()).insert(key.clone(), (size?, Instant::now()));
                    return size;
                }
            }
        };
        tokio::time::timeout(ANSWER_TIME, asking).await.ok()?
    }
}

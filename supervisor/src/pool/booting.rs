//! Starting a generation.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use shm_proto::control::{Boot, Resident};
use shm_proto::queue::{MAX_SLOTS, Publisher};
use shm_proto::script::Options;
use shm_proto::shared::Heap;
use tokio::sync::oneshot;

use super::generation::{Generation, Phase};
use super::{Entrance, Pool, now};
use crate::routing::Router;

/// How long the first bootstrap may keep the server from answering at all.
const FIRST_BOOT_TIME: Duration = Duration::from_secs(5);

impl Pool {
    /// Starts a generation beside any others, and returns once its workers are ready. The first
    /// has no other to fall back on, so it also returns if its bootstrap fails or is slow.
    pub async fn boot(self: &Arc<Self>, router: &Router) -> Result<Entrance> {
        let boot = Boot {
            document_root: router.document_root().into(),
            resident: router.bootstrap().map(|script| Resident {
                script_real_path: script.real_path().into(),
                script_name: script.name.to_string(),
                script_filename: script.file.into(),
                max_concurrency: self.rules.concurrency,
                max_memory_bytes: self.rules.max_memory_bytes,
                snapshot: self.rules.snapshot,
                preset: self.rules.preset.map(Into::into),
                report_statics: self.rules.snapshot.is_none()
                    && tracing::enabled!(tracing::Level::DEBUG),
            }),
            tasks: self.task_settings(router.document_root(), router.document_root(), None),
            ..self.boot.clone()
        };
        self.start_generation(boot).await
    }

    /// For a command-line script, which works in `root` and lies at `start`.
    pub async fn boot_for_script(
        self: &Arc<Self>,
        root: &Path,
        start: &Path,
        options: Options,
    ) -> Result<Entrance> {
        let boot = Boot {
            document_root: root.into(),
            tasks: self.task_settings(root, start, Some(options)),
            ..self.boot.clone()
        };
        self.start_generation(boot).await
    }

    fn task_settings(
        &self,
        root: &Path,
        start: &Path,
        options: Option<Options>,
    ) -> Option<shm_proto::tasks::TaskBoot> {
        let crew = self.async_crew.as_ref()?;
        Some(shm_proto::tasks::TaskBoot {
            queue_slots: crew.limits.in_flight.min(MAX_SLOTS),
            resident: Resident {
                max_memory_bytes: crew.rules.max_memory_bytes,
                ..crate::tasks::bootstrap(crew.bootstrap.as_deref(), root, start, crew.limits)
            },
            options,
        })
    }

    async fn start_generation(self: &Arc<Self>, boot: Boot) -> Result<Entrance> {
        let (queue, handles) =
            Publisher::create(boot.queue_slots).context("Cannot create the request queue")?;
        let mut handles = Vec::from(handles);
        handles.extend(self.heap.as_ref().map(Heap::share).transpose()?);
        let id = self.last_generation.fetch_add(1, Relaxed) + 1;
        let ((waiter, booted), in_use) = (oneshot::channel(), Arc::new(()));
        if let (Some(crew), Some(tasks)) = (&self.async_crew, &boot.tasks) {
            let (queue, more) =
                Publisher::create(tasks.queue_slots).context("Cannot create the task queue")?;
            crew.flights.lock().open_lane(id, queue, tasks.queue_slots);
            handles.extend(more);
        }
        self.flights.lock().open_lane(id, queue, boot.queue_slots);
        let generation = Generation::new(
            id,
            Phase::Booting {
                waiter,
                serve_by: (self.rules.resident && id == 1).then(|| now() + FIRST_BOOT_TIME),
            },
            Arc::downgrade(&in_use),
            boot,
            handles,
        );
        self.generations.lock().push(generation);
        self.dispatcher.wake();
        let engine = booted
            .await?
            .map_err(|cause| anyhow!("PHP failed to start ({cause})"))?;
        Ok(Entrance {
            pool: self.clone(),
            generation: id,
            engine,
            post_max_sizes: Default::default(),
            _in_use: in_use,
        })
    }
}

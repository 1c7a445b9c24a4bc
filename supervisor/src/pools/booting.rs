//! Starting a generation.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use shm_proto::control::{Boot, Resident};
use shm_proto::queue::{MAX_SLOTS, Publisher};
use shm_proto::script::Options;
use shm_proto::site_socket::{SITE_SOCKET_PREFIX, SiteRoute};
use shm_proto::tasks::TaskBoot;
use tokio::sync::oneshot;

use super::generation::{Generation, Phase};
use super::group::{REQUESTS, TASKS, WorkerGroup};
use super::{GenerationHandle, Pool, now};
use crate::config::{ServerSettings, SiteConfig, parse};
use crate::disk::Script;
use crate::telemetry::{profiler, traces};

/// How long the first bootstrap may keep the server from answering at all.
const FIRST_BOOT_TIME: Duration = Duration::from_secs(5);

/// The address to which PHP reports the files that it writes.
pub fn write_reports() -> &'static str {
    static ADDRESS: LazyLock<String> =
        LazyLock::new(|| format!("oxphp-writes-{:x}", fastrand::u128(..)));
    &ADDRESS
}

/// The address at which PHP purges pages, and publishes without a ring.
pub fn site_address() -> &'static str {
    static ADDRESS: LazyLock<String> =
        LazyLock::new(|| format!("{SITE_SOCKET_PREFIX}{:x}", fastrand::u128(..)));
    &ADDRESS
}

pub(super) fn common_settings(
    server: &ServerSettings,
    site: &SiteConfig,
    requests: &WorkerGroup,
) -> Boot {
    let pool = &site.settings.pool;
    // A request keeps its memory from the queue until its last frame has been read.
    let held = site.sizing.queue_capacity + requests.max_workers * requests.concurrency;
    Boot {
        queue_slots: (2 * held).min(MAX_SLOTS),
        document_root: Default::default(),
        superglobals: pool.superglobals_enabled,
        response_buffer_bytes: server.buffers.response_buffer_bytes,
        request_timeout_seconds: pool.request_timeout_seconds.map(|it| it.as_secs()),
        write_reports: (server.watch_paths.as_ref()).map(|_| write_reports().into()),
        site_route: SiteRoute {
            address: site_address().into(),
            site: site.settings.owner().into(),
        },
        has_page_cache: site.settings.has_page_cache(),
        max_message_bytes: site.settings.realtime.realtime_max_message_bytes,
        is_wordpress: pool.is_wordpress(),
        hooks: parse::hooks(&pool.runtime_hooks, drop),
        shared: site.settings.shared.for_heap(),
        apm: traces::apm(&server.traces),
        profiler: profiler::for_workers(&server.profiler),
        resident: None,
        tasks: None,
    }
}

impl Pool {
    /// Starts a generation beside any others, and returns once its workers are ready. One at the
    /// server's start has no other to fall back on, so it also returns if its bootstrap fails or is slow.
    pub async fn boot(
        self: &Arc<Self>,
        root: &Path,
        bootstrap: Option<Script>,
        is_first: bool,
    ) -> Result<GenerationHandle> {
        let group = &self.groups[REQUESTS];
        let resident = bootstrap.map(|script| Resident {
            script_real_path: script.real_path().into(),
            script_name: script.name.to_string(),
            script_filename: script.file.into(),
            max_concurrency: group.concurrency,
            max_memory_bytes: group.max_memory_bytes,
            snapshot: group.snapshot,
            preset: self.settings.pool.app_preset.map(|it| it.name().into()),
            report_statics: group.snapshot.is_none() && tracing::enabled!(tracing::Level::DEBUG),
        });
        let tasks = self.task_boot(root, root, None);
        self.start_generation(root, resident, tasks, is_first).await
    }

    /// For a command-line script, which works in `root` and lies at `start`.
    pub async fn boot_for_script(
        self: &Arc<Self>,
        root: &Path,
        start: &Path,
        options: Options,
    ) -> Result<GenerationHandle> {
        let tasks = self.task_boot(root, start, Some(options));
        self.start_generation(root, None, tasks, true).await
    }

    /// Async processes work in `root`, and look for Composer from `start` upwards.
    fn task_boot(&self, root: &Path, start: &Path, options: Option<Options>) -> Option<TaskBoot> {
        let (group, settings) = (self.groups.get(TASKS)?, &self.settings.tasks);
        let mut autoloaders = start.ancestors().map(|it| it.join("vendor/autoload.php"));
        let file = (settings.async_bootstrap.clone())
            .or_else(|| autoloaders.find(|file| file.is_file()))
            .map(|file| file.canonicalize().unwrap_or(file));
        Some(TaskBoot {
            queue_slots: settings.max_in_flight().min(MAX_SLOTS),
            resident: Resident {
                script_filename: root.join("").into(),
                script_real_path: file.unwrap_or_default().into(),
                max_concurrency: group.concurrency,
                max_memory_bytes: group.max_memory_bytes,
                ..Resident::default()
            },
            options,
        })
    }

    async fn start_generation(
        self: &Arc<Self>,
        root: &Path,
        resident: Option<Resident>,
        tasks: Option<TaskBoot>,
        is_first: bool,
    ) -> Result<GenerationHandle> {
        let boot = Boot {
            document_root: root.into(),
            resident,
            tasks,
            ..self.boot.clone()
        };
        let (queue, handles) =
            Publisher::create(boot.queue_slots).context("Cannot create the request queue")?;
        let mut handles = Vec::from(handles);
        handles.extend(self.heap.as_ref().map(|heap| heap.share()).transpose()?);
        let id = self.last_generation.fetch_add(1, Relaxed) + 1;
        let ((waiter, booted), in_use) = (oneshot::channel(), Arc::new(()));
        if let Some(tasks) = &boot.tasks {
            let (queue, more) =
                Publisher::create(tasks.queue_slots).context("Cannot create the task queue")?;
            self.table(TASKS).open_lane(id, queue, tasks.queue_slots);
            handles.extend(more);
        }
        self.table(REQUESTS).open_lane(id, queue, boot.queue_slots);
        let serve_by = (boot.resident.is_some() && is_first).then(|| now() + FIRST_BOOT_TIME);
        let phase = Phase::Booting {
            waiter,
            serve_by,
            is_first,
        };
        let generation = Generation::new(id, phase, Arc::downgrade(&in_use), boot, handles);
        self.generations.lock().push(generation);
        self.dispatcher.wake();
        let engine = booted
            .await?
            .map_err(|cause| anyhow!("PHP failed to start ({cause})"))?;
        Ok(GenerationHandle {
            pool: self.clone(),
            generation: id,
            engine,
            post_max_sizes: Default::default(),
            _in_use: in_use,
        })
    }
}

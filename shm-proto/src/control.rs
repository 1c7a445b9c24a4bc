//! Messages between the supervisor and the prototype. Requests never travel this way.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::notice::LogLine;

/// The argument that makes `oxphp-worker` a prototype, with the control socket as standard input.
pub const PROTOTYPE_ARGUMENT: &str = "--prototype";

pub const DEFAULT_REQUEST_TIMEOUT_SECONDS: u64 = 600;

/// The first message to the prototype. It carries the queue's handles, then the shared heap's if
/// there is one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Boot {
    pub queue_slots: usize,
    pub document_root: OsString,
    pub superglobals: bool,
    /// Output beyond this is streamed to the client, with or without a flush.
    pub response_buffer_bytes: u64,
    /// `REQUEST_TIMEOUT_SECONDS`, if it is set.
    pub request_timeout_seconds: Option<u64>,
    /// Where to [report](crate::writes) the files that PHP writes, if any paths are watched.
    pub write_reports: Option<String>,
    pub site_route: crate::site_socket::SiteRoute,
    pub has_page_cache: bool,
    /// `REALTIME_MAX_MESSAGE_BYTES`.
    pub max_message_bytes: usize,
    /// The site has that preset, which keeps classic mode.
    pub is_wordpress: bool,
    pub hooks: Hooks,
    pub shared: crate::shared::Settings,
    /// Present if APM is on.
    pub apm: Option<Apm>,
    /// Present if the profiler is on.
    pub profiler: Option<Profiler>,
    /// Present in worker mode.
    pub resident: Option<Resident>,
    /// Present with an async pool, whose queue's handles then come last.
    pub tasks: Option<crate::tasks::TaskBoot>,
}

/// Which of PHP's blocking calls park their fiber.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hooks {
    pub sleep: bool,
    pub streams: bool,
    /// Only together with `streams`.
    pub net: bool,
}

impl Hooks {
    pub fn any(self) -> bool {
        self.sleep || self.streams
    }

    pub fn names(self) -> Vec<&'static str> {
        let all = [
            (self.sleep, "sleep"),
            (self.streams, "streams"),
            (self.net, "net"),
        ];
        (all.into_iter().filter_map(|(on, name)| on.then_some(name))).collect()
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Apm {
    pub slow_query: std::time::Duration,
    pub captures_parameters: bool,
    /// For these two, 0 means no limit.
    pub message_bytes: usize,
    pub stacktrace_bytes: usize,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Profiler {
    pub records_builtins: bool,
    pub max_spans: u32,
    pub max_depth: Option<std::num::NonZeroU32>,
}

/// How workers keep an application in memory.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Resident {
    /// The bootstrap, named as in a [`crate::request::Head`].
    pub script_name: String,
    pub script_filename: OsString,
    pub script_real_path: OsString,
    pub max_concurrency: usize,
    /// 0 means no limit.
    pub max_memory_bytes: u64,
    /// Whether to name the statics that requests change.
    pub report_statics: bool,
    /// Present in snapshot mode.
    pub snapshot: Option<Snapshot>,
    /// A framework's name. The script is then its front controller, and no bootstrap.
    pub preset: Option<String>,
}

/// How a worker returns to its booted state after each request.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Snapshot {
    /// Compare all restorable memory with the snapshot after each restore.
    pub verify: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// Carries the worker's channel handles. With an async pool, its task socket comes last.
    Spawn {
        /// Unique among the living workers of a generation. It is recorded in their claims.
        worker: usize,
        /// The id that users see. A replacement shares it with the worker that is leaving.
        slot: usize,
        /// Before it is ready, it takes the engine's locks once, to show that no dead worker holds one.
        check_locks: bool,
    },
    /// Asks for an [`Event::Occupied`].
    Diagnose {
        worker: usize,
    },
    /// Makes the worker check its running request for a timeout or a cancellation. Signals go
    /// through the parent, which alone knows that the process id has not been reused.
    Interrupt {
        worker: usize,
    },
    Kill {
        worker: usize,
    },
    /// Asks for an [`Event::PostMaxSize`].
    ReadPostMaxSize {
        script_filename: OsString,
        server_name: String,
        /// As in [`crate::request::Head`].
        settings: Vec<u8>,
    },
}

impl Command {
    pub fn worker_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::Spawn { worker, .. }
            | Self::Diagnose { worker }
            | Self::Interrupt { worker }
            | Self::Kill { worker } => Some(worker),
            Self::ReadPostMaxSize { .. } => None,
        }
    }
}

/// The php.ini values that the supervisor acts on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct EngineInfo {
    pub php_version: String,
    /// 0 means no limit.
    pub post_max_size: u64,
    /// Whether php.ini has a `[HOST=]` section.
    pub has_host_sections: bool,
    /// `opcache.force_restart_timeout` in seconds; 0 means never.
    pub opcache_restart_patience: u64,
    /// How many built-in functions APM has wrapped.
    pub apm_hooks: usize,
    /// Those of `RUNTIME_HOOKS` that are in place.
    pub runtime_hooks: Hooks,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Occupation {
    /// In a system call that a signal would end, such as a wait for a lock.
    Asleep,
    /// Waiting for the disk, or stopped.
    HeldUp,
    NativeCall,
    PhpCode,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Booted(EngineInfo),
    Log(LogLine),
    /// As it is for that script. `None` if that could not be found out.
    PostMaxSize(Option<u64>),
    Occupied {
        worker: usize,
        with: Occupation,
    },
    Exited {
        worker: usize,
        pid: i32,
        /// `None` for an orderly exit.
        failure: Option<String>,
    },
}

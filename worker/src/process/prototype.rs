//! Starts the engine once, then forks, signals and reaps workers for the supervisor.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, dup2_stdin, fork, getpid, getppid};
use php_sapi::{Engine, IniOverrides};
use shm_proto::channel::Sender;
use shm_proto::control::{Boot, Command, EngineInfo, Event, Occupation};
use shm_proto::notice::Level;
use shm_proto::process::{self, ProcState, reap_child};
use shm_proto::queue::Claimer;
use shm_proto::socket::Socket;
use shm_proto::tasks::FIRST_TASK_WORKER;

use super::sapi::ServerHost;
use super::{script_settings, session_cleaner, worker};
use crate::channel::{self, Exchange, Role};
use crate::features::telemetry::apm;
use crate::features::{hooks, shared, tasks};
use crate::modes::callbacks::AllModes;
use crate::modes::script;
use crate::os::{self, interrupts};
use crate::{config, lifecycle};

pub(crate) fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            channel::log(Level::Error, format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    set_pdeathsig(Signal::SIGKILL)?;
    let control = Socket::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    dup2_stdin(File::open("/dev/null")?)?;
    let (boot, mut handles) = (control.receive::<Boot>()?).context("the supervisor has gone")?;
    channel::assume(Role::Prototype(control));
    let boot = config::set_boot(boot);
    let task_queue = (boot.tasks.as_ref())
        .map(|tasks| {
            let last_two = handles.split_off(handles.len().saturating_sub(2));
            anyhow::Ok(Claimer::open(exactly(last_two)?, tasks.queue_slots)?)
        })
        .transpose()?;
    shared::attach(boot.shared, handles.pop_if(|_| boot.shared.enabled))?;
    let queue = Claimer::open(exactly(handles)?, boot.queue_slots)?;

    interrupts::install_signal_handlers()?;
    let ini = match (boot.tasks.as_ref()).and_then(|tasks| tasks.options.clone()) {
        Some(options) => IniOverrides::OfCommandLine(script::setup(options)),
        None => IniOverrides::OfSite(config::site_defines()),
    };
    let extension = lifecycle::extension::<AllModes>();
    // SAFETY: the module entry is never freed, and has a start-up function.
    let engine = unsafe { Engine::start(&ServerHost, extension, os::php_binary()?, ini) }
        .map_err(|_| anyhow!("PHP could not start; check php.ini and opcache.preload"))?;
    check_fitness(&engine, boot)?;
    let settings = engine.settings();
    channel::tell_supervisor(&Event::Booted(EngineInfo {
        php_version: settings.php_version.into(),
        post_max_size: settings.post_max_size,
        has_host_sections: settings.has_host_sections,
        opcache_restart_patience: settings.opcache_force_restart_timeout,
        apm_hooks: apm::hook_count(),
        runtime_hooks: hooks::installed(),
    }));

    match fork_workers(&engine, boot)? {
        Some(mut new) => {
            let is_async = new.id >= FIRST_TASK_WORKER;
            if let Some(socket) = boot.tasks.as_ref().and_then(|_| new.channel.pop()) {
                tasks::connect(socket, is_async);
            }
            let queue = task_queue.filter(|_| is_async).unwrap_or(queue);
            let sender = Sender::open(exactly(new.channel)?)?;
            let exchange = Exchange::new(boot, new.id % FIRST_TASK_WORKER, new.slot, queue, sender);
            worker::run(engine, exchange, new.check_locks)
        }
        None => Ok(()),
    }
}

/// Fails if this PHP, as it is set up, would give wrong results in this mode.
fn check_fitness(engine: &Engine, boot: &Boot) -> Result<()> {
    if let Err(mismatch) = php_sapi::compat::check() {
        ensure!(
            boot.resident.is_none() && boot.tasks.is_none(),
            "{mismatch}, so requests and tasks could not be kept apart; update oxphp and build again"
        );
        channel::log(
            Level::Warn,
            format!("{mismatch}; update oxphp and build again before using any but classic mode"),
        );
    }
    if let Some(problem) = session_cleaner::problem() {
        channel::log(Level::Warn, problem);
    }
    match config::resident() {
        Some(bootstrap) => script_settings::check_bootstrap(engine, boot, bootstrap),
        None => Ok(()),
    }
}

struct NewWorker {
    id: usize,
    slot: usize,
    channel: Vec<OwnedFd>,
    check_locks: bool,
}

fn exactly<const N: usize>(handles: Vec<OwnedFd>) -> Result<[OwnedFd; N]> {
    (handles.try_into()).map_err(|_| anyhow!("a control message lacks its descriptors"))
}

/// Returns in each new worker. In the prototype, it returns `None` at the end.
fn fork_workers(engine: &Engine, boot: &Boot) -> Result<Option<NewWorker>> {
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block()?;
    let exits = SignalFd::with_flags(
        &child_signal,
        SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
    )?;
    let mut workers = HashMap::new();
    let prototype = getpid();
    loop {
        let command_waits = channel::with_control(|control| {
            let mut fds =
                [control.as_fd(), exits.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(
                &mut fds,
                PollTimeout::from(shared::millis_between_patrols()),
            ) {
                Ok(_) | Err(Errno::EINTR) => Ok(fds[0].any() == Some(true)),
                Err(error) => Err(error),
            }
        })?;
        while exits.read_signal()?.is_some() {}
        reap(&mut workers, false);
        shared::patrol();
        if !command_waits {
            continue;
        }
        let Ok(Some((command, channel))) = channel::with_control(Socket::receive) else {
            break;
        };
        let signal = |worker, signal| workers.get(&worker).map(|&pid| kill(pid, signal));
        match command {
            Command::Interrupt { worker } => _ = signal(worker, interrupts::SIGNAL),
            Command::Kill { worker } => _ = signal(worker, Signal::SIGKILL),
            Command::Diagnose { worker } => {
                if let Some(with) = workers
                    .get(&worker)
                    .and_then(|&pid| occupation(engine, pid))
                {
                    channel::tell_supervisor(&Event::Occupied { worker, with });
                }
            }
            Command::ReadPostMaxSize {
                script_filename,
                server_name,
                settings,
            } => {
                let script = script_filename.as_encoded_bytes();
                let size =
                    script_settings::post_max_size(engine, boot, script, &server_name, &settings);
                channel::tell_supervisor(&Event::PostMaxSize(size));
            }
            Command::Spawn {
                worker,
                slot,
                check_locks,
            } => {
                // SAFETY: the prototype has one thread, so the child inherits no lock that is held.
                match unsafe { fork() } {
                    Ok(ForkResult::Parent { child }) => _ = workers.insert(worker, child),
                    Ok(ForkResult::Child) => {
                        set_pdeathsig(Signal::SIGKILL)?;
                        if getppid() != prototype {
                            // It has died since the fork, which the supervisor will report.
                            os::exit_at_once(0);
                        }
                        SigSet::empty().thread_set_mask()?;
                        engine.after_fork();
                        return Ok(Some(NewWorker {
                            id: worker,
                            slot,
                            channel,
                            check_locks,
                        }));
                    }
                    Err(error) => channel::tell_supervisor(&Event::Exited {
                        worker,
                        pid: 0,
                        failure: Some(format!("fork failed: {error}")),
                    }),
                }
            }
        }
    }
    for &pid in workers.values() {
        let _ = kill(pid, Signal::SIGKILL);
    }
    reap(&mut workers, true);
    shared::patrol();
    Ok(None)
}

fn occupation(engine: &Engine, worker: Pid) -> Option<Occupation> {
    Some(match process::state(worker.as_raw())? {
        ProcState::Running if engine.is_in_native_call(worker.as_raw()).unwrap_or(false) => {
            Occupation::NativeCall
        }
        ProcState::Running => Occupation::PhpCode,
        ProcState::Sleeping => Occupation::Asleep,
        _ => Occupation::HeldUp,
    })
}

fn reap(workers: &mut HashMap<usize, Pid>, block: bool) {
    while !workers.is_empty()
        && let Some((pid, status)) = reap_child(block)
    {
        for (worker, _) in workers.extract_if(|_, known| known.as_raw() == pid) {
            let failure = (!status.success()).then(|| status.to_string());
            channel::tell_supervisor(&Event::Exited {
                worker,
                pid,
                failure,
            });
        }
    }
}

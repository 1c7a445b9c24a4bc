//! An async pool for `oxphp run`, supervised by a process beside the script's.

use std::os::fd::{IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream as StdStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setpgid};
use shm_proto::script::{Invocation, Source};
use shm_proto::shared::Heap;
use shm_proto::tasks::{HEADER_LEN, Order, Prefix};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;

use crate::children;
use crate::config::{Settings, SiteConfig};
use crate::launcher::{SiteLauncher, WorkerExecutable};
use crate::pools::{Pool, create_heap, tasks};
use crate::telemetry::metrics::Metrics;
use crate::topics::Hubs;

fn keep_across_exec(descriptor: OwnedFd) -> Result<RawFd> {
    fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(descriptor.into_raw_fd())
}

/// Adds the script's socket and heap to its options. This process must have only one thread.
pub fn start_beside_script(
    settings: Settings,
    invocation: &mut Invocation,
    executable: &Arc<WorkerExecutable>,
) -> Result<()> {
    let heap = create_heap(&settings.sites[0].shared)?;
    let (ours, theirs) = StdStream::pair()?;
    // Twice, so that a script which waits for its children does not find this one among them.
    // SAFETY: there is only one thread, so the children inherit no lock that is held.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        waitpid(child, None)?;
        let options = &mut invocation.options;
        options.task_socket = Some(keep_across_exec(theirs.into())?);
        options.heap = (heap.map(|heap| keep_across_exec(heap.share()?))).transpose()?;
        return Ok(());
    }
    drop(theirs);
    // Ctrl-C is for the script to handle.
    let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
    // SAFETY: as above.
    let supervised = (unsafe { fork() }.map_err(Into::into)).and_then(|side| match side {
        ForkResult::Parent { .. } => Ok(()),
        ForkResult::Child => (tokio::runtime::Builder::new_current_thread().enable_all())
            .build()?
            .block_on(supervise(ours, heap, settings, invocation, executable)),
    });
    if let Err(error) = supervised {
        eprintln!("oxphp: the async pool has failed: {error:#}");
    }
    std::process::exit(0)
}

async fn supervise(
    socket: StdStream,
    heap: Option<Heap>,
    settings: Settings,
    invocation: &Invocation,
    executable: &Arc<WorkerExecutable>,
) -> Result<()> {
    socket.set_nonblocking(true)?;
    // Keeps the socket open until the pool has gone, which the script waits for.
    let _open = socket.try_clone()?;
    let (reader, writer) = UnixStream::from_std(socket)?.into_split();
    let mut reader = BufReader::new(reader);
    // A script that dispatches nothing starts no pool.
    let first = reader.fill_buf().await?.first_chunk::<HEADER_LEN>();
    if !first.is_some_and(|it| Prefix::decode(it).is_ok_and(|it| Order::Dispatch == it.kind)) {
        return Ok(());
    }
    (tracing_subscriber::fmt().with_max_level(tracing::Level::WARN))
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false)
        .without_time()
        .init();
    children::start_reaping()?;
    let site = SiteConfig::for_script(settings.sites[0].clone());
    // Its tasks publish as the script does, so these topics stay empty.
    let metrics = Metrics::new();
    let hub = Hubs::new(0).of_site(&site.settings, metrics);
    let pool = Pool::new(
        &settings.server,
        &site,
        SiteLauncher::for_script(executable.clone()),
        heap.map(Arc::new),
        hub,
        metrics,
    )?;
    let root = std::env::current_dir().context("the working directory has gone")?;
    let script = match &invocation.source {
        Source::File(file) => Path::new(file).canonicalize().ok(),
        Source::Code(_) | Source::Stdin => None,
    };
    let start: PathBuf = script.unwrap_or(root.clone());
    let generation = (pool.boot_for_script(&root, &start, invocation.options.clone())).await?;
    let submitter = generation.submitter().context("it has no processes")?;
    // A script that has been killed takes its tasks with it.
    if let Some(tasks) = tasks::serve_socket(&submitter, &mut reader, writer).await {
        tokio::select! {
            () = tasks.wait() => {
                drop(generation);
                pool.stop().await;
            }
            _ = reader.read_u8() => {}
        }
    }
    Ok(())
}

//! The presets: a classic request whose script has begun before the request arrives.
//!
//! The front controller runs up to its first observation, and the snapshot is taken there. Each
//! request goes on from that point. While there is no snapshot, requests run as in classic mode.

mod files;
mod script;
mod status;
mod warmth;

use std::time::{Duration, Instant};

use anyhow::Result;
use php_sapi::Engine;
use shm_proto::control::{Boot, Snapshot as Settings};
use shm_proto::notice::{Holds, Standing};

use super::cycle::{Snapshot, prepare_process};
use crate::channel::{InFlight, with_exchange};
use crate::features::recycling;
use crate::modes::classic::Classic;
pub(super) use files::install;
use script::{Script, Started};
use warmth::Warmth;

/// A snapshot that lasts less than this, or than its boot took, has not paid for that boot. After
/// each such one, the worker waits twice as long before it boots again.
const SHORT_LIFE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Why there is no snapshot.
enum NoSnapshot {
    /// The worker must leave.
    Closed,
    /// None could be taken, as the supervisor has been told.
    Impossible,
    /// The request has found that a snapshot of this age is out of date.
    Outdated(Box<InFlight>, Duration),
}

/// Serves requests until this process must end.
pub(crate) fn serve(mut engine: Engine, boot: &'static Boot, settings: Settings) -> Result<()> {
    super::before_bootstrap();
    let mut classic = Classic::default();
    let mut pause = Duration::ZERO;
    loop {
        let began = Instant::now();
        let reason;
        (engine, reason) = boot_and_serve(engine, boot, settings)?;
        pause = match reason {
            NoSnapshot::Outdated(_, age) if age > SHORT_LIFE.max(began.elapsed() - age) => {
                Duration::ZERO
            }
            _ => (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE),
        };
        let next_boot = Instant::now() + pause;
        let mut has_request = match reason {
            NoSnapshot::Closed => false,
            NoSnapshot::Impossible => begin_next(),
            NoSnapshot::Outdated(request, _) => {
                with_exchange(|it| it.switch_to(Some(*request))).is_some()
            }
        };
        while has_request {
            classic.run(&mut engine, boot)?;
            if Instant::now() >= next_boot {
                break;
            }
            has_request = begin_next();
        }
        if !has_request {
            return Ok(());
        }
        // A snapshot cannot hold them.
        engine.close_persistent_connections();
    }
}

/// Waits for a request. Returns false if this process must end instead.
fn begin_next() -> bool {
    !recycling::announce_exit() && with_exchange(|it| it.begin_next(|| ())) == Some(true)
}

fn boot_and_serve(
    engine: Engine,
    boot: &'static Boot,
    settings: Settings,
) -> Result<(Engine, NoSnapshot)> {
    let preset = crate::frameworks::presets::chosen().expect("only a preset is served here");
    let (mut script, observation) = match Script::start(engine, boot, preset)? {
        Started::Paused(script, observation) => (script, observation),
        Started::Refused(engine, obstacle) => {
            status::report(status::without_snapshot(obstacle));
            return Ok((engine, NoSnapshot::Impossible));
        }
    };
    let standing = status::of(observation, boot, preset);
    let served = match standing.holds {
        Holds::Nothing => Err(standing),
        _ => (serve_from_snapshot(&mut script, settings, &standing))
            .map_err(|error| status::without_snapshot(format!("{error:#}"))),
    };
    let reason = served.unwrap_or_else(|standing| {
        status::report(standing);
        NoSnapshot::Impossible
    });
    php_sapi::snapshot::warmth::forget();
    Ok((script.abandon(), reason))
}

/// Returns with the script where it has paused.
fn serve_from_snapshot(
    script: &mut Script,
    settings: Settings,
    standing: &Standing,
) -> Result<NoSnapshot> {
    prepare_process()?;
    let mut warmth = Warmth::new()?;
    let mut checks = files::Checks::new();
    let take = || Snapshot::take(settings, php_sapi::snapshot::warmth::settle);
    let mut snapshot = take()?;
    let taken = Instant::now();
    status::report(standing.clone());
    loop {
        snapshot.generators.reseed();
        if !begin_next() {
            return Ok(NoSnapshot::Closed);
        }
        if checks.find_change() {
            let request = with_exchange(|exchange| exchange.switch_to(None)).flatten();
            return Ok(request.map_or(NoSnapshot::Closed, |it| {
                NoSnapshot::Outdated(Box::new(it), taken.elapsed())
            }));
        }
        script.serve();
        let has_lessons = warmth.learn();
        snapshot.restore_after_request();
        if has_lessons {
            while !script.aside(|| warmth.apply()) {
                snapshot.restore();
            }
            drop(snapshot);
            snapshot = take()?;
        }
    }
}

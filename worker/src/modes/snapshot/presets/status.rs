//! Tells the supervisor where the snapshot stands, for its log and for `/__workers`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use php_sapi::sensing::{Observation, StackFrame, Subject};
use shm_proto::control::Boot;
use shm_proto::notice::{Holds, Notice, Standing, log_text};

use crate::channel::with_exchange;
use crate::frameworks::presets;

pub(super) fn of(observation: Observation, boot: &Boot, preset: &presets::Preset) -> Standing {
    let Observation {
        subject,
        through,
        frames,
    } = observation;
    let is_handler = |frame: &StackFrame| preset.handlers.contains(&&*frame.function);
    let place = place(&frames, Path::new(&boot.document_root));
    let observed = match subject {
        Subject::Request => "the request, through ",
        Subject::Output => "the output, through ",
        Subject::Clock => "a clock, through ",
        Subject::Randomness => "randomness, through ",
        Subject::Process => "the process, through ",
        Subject::Outside => "the outside, through ",
        Subject::Failure => "an error: ",
        Subject::Nothing => "",
    };
    Standing {
        holds: match subject {
            Subject::Failure => Holds::Nothing,
            _ if frames.iter().any(is_handler) => Holds::WholeBoot,
            _ => Holds::PartOfBoot,
        },
        stopped_by: log_text(format!("{observed}{through}").as_bytes()),
        file: place.map(|frame| log_text(&frame.file)),
        line: place.map(|frame| frame.line),
    }
}

/// The code that a user can move: the innermost of the application's own, or else that of the
/// package whose `boot` or `register` runs, or else the innermost of all.
fn place<'a>(frames: &'a [StackFrame], public: &Path) -> Option<&'a StackFrame> {
    let base = public.parent().unwrap_or(public);
    let is_own = |frame: &&StackFrame| {
        let file = Path::new(OsStr::from_bytes(&frame.file));
        // Symfony generates the code in `var`.
        let is_written = |file: &Path| !file.starts_with("vendor") && !file.starts_with("var");
        file.strip_prefix(base).is_ok_and(is_written)
    };
    let is_booting = |frame: &&StackFrame| {
        frame.function.ends_with("::boot") || frame.function.ends_with("::register")
    };
    // The outermost frame is the front controller, beneath everything.
    let inner = || frames.iter().take(frames.len().saturating_sub(1));
    (inner().find(is_own).or_else(|| inner().find(is_booting))).or(frames.first())
}

pub(super) fn without_snapshot(obstacle: String) -> Standing {
    Standing {
        holds: Holds::Nothing,
        stopped_by: obstacle,
        file: None,
        line: None,
    }
}

/// With or without a snapshot, the worker can now serve.
pub(super) fn report(standing: Standing) {
    with_exchange(|exchange| {
        exchange.notify(&Notice::Standing(standing));
        exchange.report_ready();
    });
}

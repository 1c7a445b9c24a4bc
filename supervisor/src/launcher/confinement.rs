//! Closes the certificate store to PHP where both belong to one user, and permissions cannot.
//!
//! Landlock only allows, and never denies. So everything beside the store, and beside each folder
//! above it, is allowed one by one.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr,
};
use nix::errno::Errno;
use nix::sys::prctl::{get_no_new_privs, set_no_new_privs};
use nix::unistd::geteuid;

use super::state;

const SENDMAIL: [&str; 2] = ["/usr/sbin/sendmail", "/usr/lib/sendmail"];

/// What to tell the operator if `close_store` cannot work here.
pub(super) fn warning(state_dir: &Path) -> Option<String> {
    empty_ruleset(state_dir)
        .err()
        .map(|reason| exposed(&reason))
}

/// Applies to the command and to all that it starts. It does nothing where there is a `warning`.
pub(super) fn close_store(command: &mut Command, state_dir: &Path) {
    let Ok(ruleset) = empty_ruleset(state_dir) else {
        return;
    };
    let rules = match allow_all_but_the_store(ruleset, state_dir) {
        Ok(rules) => rules,
        Err(reason) => return tracing::warn!("{}", exposed(&reason)),
    };
    // SAFETY: the closure makes two system calls, which take no pointer, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            set_no_new_privs()?;
            let result = libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0);
            Ok(Errno::result(result).map(drop)?)
        })
    };
}

fn exposed(reason: &anyhow::Error) -> String {
    format!(
        "PHP can read the keys in STATE_DIR, since it runs as the user who started the server, \
         and {reason:#}. Start the server as root, with another user for PHP"
    )
}

fn empty_ruleset(state_dir: &Path) -> Result<RulesetCreated> {
    ensure!(!geteuid().is_root(), "that user is root");
    // Nothing could be created there any more, not even OPcache's lock.
    let is_temporary = |it| std::path::absolute(state_dir).is_ok_and(|path| path.starts_with(it));
    ensure!(
        !is_temporary("/tmp".into()) && !is_temporary(std::env::temp_dir()),
        "STATE_DIR lies among the temporary files"
    );
    // Landlock needs no_new_privs, under which a setgid program gains nothing.
    ensure!(
        get_no_new_privs()? || !SENDMAIL.iter().any(|path| Path::new(path).exists()),
        "confining it would break sendmail"
    );
    // The first version forbids every rename from one folder to another.
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    (required.handle_access(AccessFs::Refer))
        .and_then(|it| {
            it.set_compatibility(CompatLevel::BestEffort)
                .handle_access(guarded())
        })
        .and_then(Ruleset::create)
        .ok()
        .context("the kernel lacks the Landlock of Linux 5.19")
}

/// Listing stays free, or `/` could not be listed.
fn guarded() -> landlock::BitFlags<AccessFs> {
    AccessFs::from_all(ABI::V3) & !(AccessFs::ReadDir | AccessFs::Execute)
}

fn allow_all_but_the_store(mut ruleset: RulesetCreated, state_dir: &Path) -> Result<OwnedFd> {
    let store = state::store_path(state_dir)?;
    for (closed, parent) in store.ancestors().zip(store.ancestors().skip(1)) {
        for entry in fs::read_dir(parent).with_context(|| format!("{parent:?} cannot be listed"))? {
            let path = entry?.path();
            let mut options = File::options();
            // A link's target is allowed, or not, where it lies.
            options
                .read(true)
                .custom_flags(libc::O_PATH | libc::O_NOFOLLOW);
            if path != closed
                && let Ok(beside) = options.open(&path)
            {
                ruleset = ruleset.add_rule(PathBeneath::new(beside, guarded()))?;
            }
        }
    }
    Option::from(ruleset).context("Landlock is off")
}

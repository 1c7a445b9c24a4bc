//! Who can change the configuration file. Whoever can, can have root start a process as any user.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::config::{Config, Report};
use crate::privileges::Account;

pub(super) fn check(config: &Config, supervisor: &Account, sites: &[Account], report: &mut Report) {
    let Some(path) = &config.file else { return };
    if let Ok(file) = path.metadata() {
        report.check(check_file(path, &file, supervisor, sites));
        let has_secrets = config.sites.iter().any(|site| site.settings.env.is_some());
        if file.uid() != 0 || file.mode() & 0o020 != 0 || (has_secrets && file.mode() & 0o004 != 0)
        {
            report.warn(format!(
                "{path:?} chooses the sites' users and may hold their secrets, but is open to \
                 others than root; run chown root and chmod 600 on it"
            ));
        }
    }
    let state_dir = config.lists_sites.then_some(&config.server.state_dir);
    for path in [path].into_iter().chain(state_dir) {
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let mut folders = path.ancestors().skip(1).chain(real.ancestors().skip(1));
        let open = folders.find_map(|folder| {
            let status = folder.metadata().ok()?;
            let mut accounts = sites.iter().chain([supervisor]);
            Some((folder, accounts.find(|it| can_change(it, &status))?))
        });
        if let Some((folder, account)) = open {
            report.warn(format!(
                "The user {account} can replace {path:?}, and so take over every site, since it \
                 can change {folder:?}; move it to a folder of root's"
            ));
        }
    }
}

pub(super) fn check_file(
    path: &Path,
    file: &Metadata,
    supervisor: &Account,
    sites: &[Account],
) -> Result<(), String> {
    let writer = match sites.iter().find(|it| can_change(it, file)) {
        _ if can_change(supervisor, file) => "the supervisor".into(),
        Some(account) => format!("the user {account}"),
        None => return Ok(()),
    };
    Err(format!(
        "{path:?} chooses the sites' users, so {writer} must be unable to change it; run chown \
         root and chmod 600 on it"
    ))
}

fn can_change(account: &Account, file: &Metadata) -> bool {
    let is_writable = file.mode() & 0o002 != 0
        || (file.mode() & 0o020 != 0 && account.groups.contains(&file.gid()));
    // In such a folder, as in /tmp, a user can replace only what is that user's.
    let is_sticky = file.is_dir() && file.mode() & libc::S_ISVTX != 0;
    file.uid() == account.uid || (is_writable && !is_sticky)
}

//! Which account a site's processes get.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::{Uid, getegid, geteuid};

use crate::config::{Config, Report, SiteSettings};
use crate::privileges::{Account, Privileges};

/// `None` if they keep the supervisor's.
pub(super) fn account_of(site: &SiteSettings, privileges: &Privileges) -> Result<Option<Account>> {
    choose(site, privileges).map_err(|error| {
        let user = match &site.user {
            Some(user) => format!("user = {user:?}"),
            None => format!("The site {} has no user, and the default one", site.name()),
        };
        let problem = format!("{user} cannot be used: {error:#}");
        anyhow!(site.written.line_of("user").say(problem))
    })
}

/// `None` if the account cannot be found.
pub fn user_of(site: &SiteSettings, privileges: &Privileges) -> Option<Uid> {
    let account = choose(site, privileges).ok()?;
    Some(account.map_or_else(geteuid, |it| Uid::from_raw(it.uid)))
}

fn choose(site: &SiteSettings, privileges: &Privileges) -> Result<Option<Account>> {
    let find = |user: &String| Account::find(&user.parse().ok().context("it is malformed")?);
    let named = site.user.as_ref().map(find).transpose()?;
    let Some((supervisor, default)) = privileges.separate_accounts() else {
        let is_ours = |it: Account| (it.uid, it.gid) == (geteuid().as_raw(), getegid().as_raw());
        ensure!(
            named.is_none_or(is_ours),
            "only a server that starts as root, and gives it up, can run a site as another user"
        );
        return Ok(None);
    };
    let account = named.unwrap_or_else(|| default.clone());
    ensure!(account.uid != 0, "a site never runs as root");
    ensure!(
        account.uid != supervisor.uid && !account.groups.contains(&supervisor.gid),
        "it shares the user or the group of the supervisor ({supervisor}), which reads every \
         site's files"
    );
    Ok(Some(account))
}

pub(super) fn check(config: &Config, privileges: &Privileges, report: &mut Report) {
    let mut first_sites = HashMap::new();
    for site in config.sites.iter().map(|site| &site.settings) {
        let account = account_of(site, privileges).map_err(|error| error.to_string());
        if let Some(Some(account)) = report.check(account)
            && let Some(other) = first_sites.insert(account.uid, site.owner())
            && other != site.owner()
        {
            report.warn(site.written.line_of("user").say(format!(
                "the sites {other} and {} both run as {account}, so each can read the other's \
                 secrets; give each its own user",
                site.name()
            )));
        }
    }
    if let Some(path) = config
        .file
        .as_ref()
        .filter(|_| privileges.separates_sites())
        && let Ok(file) = path.metadata()
    {
        report.check(check_writers(path, &file, privileges));
        let has_secrets = config.sites.iter().any(|site| site.settings.env.is_some());
        if file.uid() != 0 || file.mode() & 0o020 != 0 || (has_secrets && file.mode() & 0o004 != 0)
        {
            report.warn(format!(
                "{path:?} chooses the sites' users and may hold their secrets, but is open to \
                 others than root; run chown root and chmod 600 on it"
            ));
        }
    }
}

/// Whoever can change the file can have root start a process as any user.
pub(super) fn check_writers(
    path: &Path,
    file: &Metadata,
    privileges: &Privileges,
) -> Result<(), String> {
    let can_write = |(supervisor, _): (&Account, _)| {
        file.uid() == supervisor.uid
            || (file.mode() & 0o020 != 0 && supervisor.groups.contains(&file.gid()))
            || file.mode() & 0o002 != 0
    };
    match privileges.separate_accounts().is_some_and(can_write) {
        false => Ok(()),
        true => Err(format!(
            "{path:?} chooses the sites' users, so the supervisor must be unable to change it; \
             run chown root and chmod 600 on it"
        )),
    }
}

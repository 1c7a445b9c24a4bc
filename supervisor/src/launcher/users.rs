//! Which account a site's processes get.

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use nix::unistd::{Uid, getegid, geteuid};

use super::writers;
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
    let named = site.user.as_deref().map(Account::named).transpose()?;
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
    let (mut first_sites, mut accounts) = (HashMap::new(), Vec::new());
    for site in config.sites.iter().map(|site| &site.settings) {
        let account = account_of(site, privileges).map_err(|error| error.to_string());
        let Some(Some(account)) = report.check(account) else {
            continue;
        };
        let (line, name) = (site.written.line_of("user"), site.owner());
        if let Some(other) = first_sites.insert(account.uid, name)
            && other != name
        {
            report.warn(line.say(format!(
                "the sites {other} and {name} both run as {account}, so each can read the other's \
                 secrets; give each its own user"
            )));
        }
        if account.groups.contains(&0) {
            report.warn(line.say(format!(
                "the site {name} is in root's group, so it can read whatever is open to that"
            )));
        }
        accounts.push(account);
    }
    if let Some((supervisor, _)) = privileges.separate_accounts() {
        writers::check(config, supervisor, &accounts, report);
    }
}

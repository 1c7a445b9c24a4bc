//! Giving up root, for `--user` or by default.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Gid, Group, Uid, User, geteuid, initgroups, setgid, setgroups, setuid};

const DEFAULT_USER: &str = "www-data";

/// `user` or `user:group`, each a name or a number.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UserSpec {
    user: String,
    group: Option<String>,
}

impl FromStr for UserSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.split(':').map(str::to_owned);
        match (parts.next(), parts.next(), parts.next()) {
            (Some(user), group, None) if !user.is_empty() && group.as_deref() != Some("") => {
                Ok(Self { user, group })
            }
            _ => Err("--user takes name, name:group, uid or uid:gid"),
        }
    }
}

impl fmt::Display for UserSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.user)?;
        (self.group.iter()).try_for_each(|group| write!(f, ":{group}"))
    }
}

/// Who this process is going to be. The default is to stay as it is.
#[derive(Default)]
pub struct Privileges {
    target: Option<Account>,
    /// For the caller to show.
    pub warning: Option<String>,
}

impl Privileges {
    /// Chooses the account. Call it before the first thread starts: it changes the environment.
    pub fn prepare(wanted: Option<&UserSpec>) -> Result<Self> {
        let mut privileges = Self::default();
        match wanted {
            Some(spec) => {
                ensure!(
                    geteuid().is_root(),
                    "--user={spec} works only when oxphp is started as root"
                );
                let account = Account::find(spec).with_context(|| format!("--user={spec}"))?;
                // Staying root must work without the capability to set groups.
                let stays = account.uid.is_root() && spec.group.is_none();
                privileges.target = (!stays).then_some(account);
            }
            None if geteuid().is_root() => {
                let user = User::from_name(DEFAULT_USER)
                    .with_context(|| format!("Cannot look up the user {DEFAULT_USER}"))?;
                privileges.target = user.map(Account::from);
                privileges.warning = privileges.target.is_none().then(|| {
                    format!(
                        "Running as root, because there is no user {DEFAULT_USER}; \
                         choose another with --user"
                    )
                });
            }
            None => {}
        }
        match &privileges.target {
            Some(account) => account.introduce(true),
            None => (User::from_uid(geteuid()).into_iter().flatten())
                .for_each(|user| Account::from(user).introduce(false)),
        }
        Ok(privileges)
    }

    /// Whether `apply` gives up root.
    pub fn will_drop(&self) -> bool {
        (self.target.as_ref()).is_some_and(|account| !account.uid.is_root())
    }

    /// Switches every thread to the account, for good.
    pub fn apply(&self) -> Result<()> {
        let Some(account) = &self.target else {
            return Ok(());
        };
        let Account { uid, gid, .. } = account;
        account.assume().with_context(|| {
            format!("Cannot switch to user {uid} and group {gid}; --user=root stays root")
        })?;
        ensure!(
            !self.will_drop() || setuid(Uid::from_raw(0)).is_err(),
            "Root is still within reach after the switch to user {uid}"
        );
        Ok(())
    }
}

struct Account {
    /// Absent for a number that the user database does not list.
    name: Option<String>,
    home: Option<PathBuf>,
    uid: Uid,
    gid: Gid,
}

impl From<User> for Account {
    fn from(user: User) -> Self {
        Self {
            name: Some(user.name),
            home: Some(user.dir),
            uid: user.uid,
            gid: user.gid,
        }
    }
}

impl Account {
    fn find(spec: &UserSpec) -> Result<Self> {
        let mut account = match spec.user.parse() {
            // An unlisted user must not keep root's group, so it gets the group of its own number.
            Ok(id) => User::from_uid(Uid::from_raw(id))?.map_or_else(
                || Self {
                    name: None,
                    home: None,
                    uid: Uid::from_raw(id),
                    gid: Gid::from_raw(id),
                },
                Self::from,
            ),
            Err(_) => (User::from_name(&spec.user)?.context("no such user")?).into(),
        };
        if let Some(group) = &spec.group {
            account.gid = match group.parse() {
                Ok(id) => Gid::from_raw(id),
                Err(_) => Group::from_name(group)?.context("no such group")?.gid,
            };
        }
        Ok(account)
    }

    /// Sets the variables that a login would. With `replace`, those there are describe another user.
    fn introduce(&self, replace: bool) {
        let owns =
            |path: OsString| fs::metadata(path).is_ok_and(|it| it.uid() == self.uid.as_raw());
        let keeps_home = env::var_os("HOME").is_some_and(owns);
        let name = self.name.as_ref().map(OsStr::new);
        for (variable, value, replace) in [
            (
                "HOME",
                self.home.as_ref().map(|home| home.as_os_str()),
                replace && !keeps_home,
            ),
            ("USER", name, replace),
            ("LOGNAME", name, replace),
        ] {
            if replace || env::var_os(variable).is_none() {
                // SAFETY: no other thread has started, as `Privileges::prepare` requires.
                unsafe {
                    match value {
                        Some(value) => env::set_var(variable, value),
                        None => env::remove_var(variable),
                    }
                }
            }
        }
    }

    /// The user goes last, since only root may change groups.
    fn assume(&self) -> Result<()> {
        match &self.name {
            Some(name) => initgroups(&CString::new(name.as_str())?, self.gid)?,
            None => setgroups(&[self.gid])?,
        }
        setgid(self.gid)?;
        Ok(setuid(self.uid)?)
    }
}

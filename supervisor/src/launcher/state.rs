//! `state_dir`: the certificate store, and each site's directories for sessions and temporary files.
//!
//! Below it, each step starts from the descriptor of a directory that only this process's user can
//! change, so no link and no rename can lead root elsewhere.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg, OFlag, openat, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{Gid, Uid, geteuid};

use crate::disk::links;

const STORE: &str = "acme";
/// The next write reuses what a kill has left of it.
const DRAFT: &str = ".draft";
const SITES: &str = "sites";
const MAX_ENTRY: usize = 64 << 10;
const PRIVATE: u32 = 0o700;
/// Others may reach their own directories below it, but list nothing.
const PASSABLE: u32 = 0o711;
const FLAGS: OFlag = OFlag::O_CLOEXEC.union(OFlag::O_NOFOLLOW);

/// `None` if the store has no such entry.
pub(super) fn open_entry(state_dir: &Path, name: &str) -> io::Result<Option<OwnedFd>> {
    let name = plain(name)?;
    let (store, _) = own_directory(state_dir, &[STORE], PRIVATE)?;
    match openat(&store, name, FLAGS | OFlag::O_NONBLOCK, Mode::empty()) {
        Err(Errno::ENOENT) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

pub(super) fn write_entry(state_dir: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let name = plain(name)?;
    check_length(content)?;
    let (store, _) = own_directory(state_dir, &[STORE], PRIVATE)?;
    // Two writers would share the draft.
    let store = Flock::lock(store, FlockArg::LockExclusive).map_err(|(_, error)| error)?;
    let flags = FLAGS | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC;
    let mode = Mode::S_IRUSR | Mode::S_IWUSR;
    let mut file = File::from(openat(&*store, DRAFT, flags, mode)?);
    file.write_all(content)?;
    file.sync_all()?;
    renameat(&*store, DRAFT, &*store, name)?;
    store.sync_all()
}

/// Makes the store if it is missing. The path has no link in it.
pub(super) fn store_path(state_dir: &Path) -> io::Result<PathBuf> {
    own_directory(state_dir, &[STORE], PRIVATE).map(|(_, path)| path)
}

pub(super) fn check_length(content: &[u8]) -> io::Result<()> {
    match content.len() {
        ..=MAX_ENTRY => Ok(()),
        len => Err(io::Error::other(format!(
            "{len} bytes are too many to store"
        ))),
    }
}

pub(super) struct SiteDirectories {
    pub(super) sessions: PathBuf,
    pub(super) temporary: PathBuf,
}

/// The path has the user in it, since a site's old and new users both run during a reload.
pub(super) fn site_directories(
    state_dir: &Path,
    site: &str,
    (uid, gid): (Uid, Gid),
) -> io::Result<SiteDirectories> {
    let folder = format!("{}.{uid}", plain(site)?);
    let (parent, path) = own_directory(state_dir, &[SITES, &folder], PASSABLE)?;
    let is_closed = |folder: &&Path| folder.metadata().is_ok_and(|it| it.mode() & 0o011 == 0);
    if let Some(closed) = path
        .ancestors()
        .find(is_closed)
        .filter(|_| uid != geteuid())
    {
        return Err(io::Error::other(format!(
            "the site could not reach its sessions in STATE_DIR; run chmod go+x on {closed:?}"
        )));
    }
    let give = |name| {
        let directory = subdirectory(&parent, name)?;
        fchown(&directory, Some(uid.as_raw()), Some(gid.as_raw()))?;
        directory.set_permissions(Permissions::from_mode(PRIVATE))?;
        io::Result::Ok(path.join(name))
    };
    Ok(SiteDirectories {
        sessions: give("sessions")?,
        temporary: give("tmp")?,
    })
}

/// A name that cannot lead out of its directory, or be a draft's.
fn plain(name: &str) -> io::Result<&str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match !name.is_empty() && !name.starts_with('.') && name.bytes().all(allowed) {
        true => Ok(name),
        false => Err(io::Error::other(format!("{name:?} is no plain file name"))),
    }
}

/// Makes and opens the directory that `names` lead to from `state_dir`.
fn own_directory(state_dir: &Path, names: &[&str], mode: u32) -> io::Result<(File, PathBuf)> {
    let open = || {
        let is_new = !state_dir.exists();
        (DirBuilder::new().recursive(true).mode(0o755)).create(state_dir)?;
        let mut path = links::resolve(state_dir)?;
        let mut directory = File::from(shm_proto::routed::open(&path)?);
        // PHP reaches its directories by their paths, so nobody else may be able to swap those.
        if mode == PASSABLE {
            check_own(&directory, &path)?;
        }
        if is_new {
            directory.set_permissions(Permissions::from_mode(PASSABLE))?;
        }
        for name in names {
            directory = subdirectory(&directory, name)?;
            path.push(name);
            check_own(&directory, &path)?;
            directory.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok((directory, path))
    };
    open().map_err(|error: io::Error| {
        io::Error::other(format!("STATE_DIR={state_dir:?} cannot be used: {error}"))
    })
}

fn subdirectory(parent: &File, name: &str) -> io::Result<File> {
    match mkdirat(parent, name, Mode::S_IRWXU) {
        Ok(()) | Err(Errno::EEXIST) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(openat(parent, name, FLAGS | OFlag::O_DIRECTORY, Mode::empty())?.into())
}

fn check_own(directory: &File, path: &Path) -> io::Result<()> {
    let (metadata, uid) = (directory.metadata()?, geteuid());
    match metadata.uid() == uid.as_raw() && metadata.mode() & 0o022 == 0 {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "another user can change {path:?}; run chown {uid} and chmod go-w on it"
        ))),
    }
}

//! Resolving a path for a process that can read more than the owners of the links on the way.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2, readlinkat};

/// As in the kernel.
const MAX_LINKS: usize = 40;

/// The user of a site that names none. It is set only if the sites are separate.
static DEFAULT_USER: OnceLock<u32> = OnceLock::new();

/// From now on, this process reads for sites that must not read each other's files.
pub fn distrust_sites(default_user: u32) {
    DEFAULT_USER.get_or_init(|| default_user);
}

pub fn sites_are_separate() -> bool {
    default_user().is_some()
}

pub(super) fn default_user() -> Option<u32> {
    DEFAULT_USER.get().copied()
}

/// The real path of something that a site can replace with a link.
pub fn resolve_for_site(path: &Path) -> io::Result<PathBuf> {
    match sites_are_separate() {
        true => resolve(path),
        false => path.canonicalize(),
    }
}

/// Opens a regular file that a site can replace with a link.
pub fn open_for_site(path: &Path) -> io::Result<File> {
    open_real(&resolve_for_site(path)?)
}

/// Like `canonicalize`, but a link that is not root's may lead only to what its owner owns.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    walk(PathBuf::new(), &std::path::absolute(path)?, &mut 0)
}

/// Opens a regular file for reading, by the rule of [`resolve`].
pub fn open(path: &Path) -> io::Result<File> {
    open_real(&resolve(path)?)
}

fn open_real(path: &Path) -> io::Result<File> {
    let file = File::from(shm_proto::routed::open(path)?);
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("not a regular file")),
    }
}

/// Whatever is at a path, even a link. It fails if a folder on the way has become one.
pub(super) fn hold(real: &Path) -> io::Result<File> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    Ok(openat2(AT_FDCWD, real, how)?.into())
}

fn walk(mut real: PathBuf, rest: &Path, followed: &mut usize) -> io::Result<PathBuf> {
    for part in rest.components() {
        match part {
            Component::CurDir => continue,
            Component::ParentDir => _ = real.pop(),
            _ => real.push(part),
        }
        // The owner and the text come from one descriptor, so that a swap cannot mix two links.
        let entry = hold(&real)?;
        let link = entry.metadata()?;
        if !link.is_symlink() {
            continue;
        }
        *followed += 1;
        if *followed > MAX_LINKS {
            return Err(io::Error::from_raw_os_error(libc::ELOOP));
        }
        let folder = real.parent().unwrap_or(&real).to_owned();
        let target = walk(folder, readlinkat(&entry, "")?.as_ref(), followed)?;
        if link.uid() != 0 && link.uid() != hold(&target)?.metadata()?.uid() {
            return Err(io::Error::other(format!(
                "the link {real:?} leads to {target:?}, which has another owner; \
                 give both one owner, or make the link root's"
            )));
        }
        real = target;
    }
    Ok(real)
}

//! Resolving a path for a process that can read more than the owners of the links on the way.

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::fcntl::readlinkat;

/// As in the kernel.
const MAX_LINKS: usize = 40;

static SITES_ARE_SEPARATE: AtomicBool = AtomicBool::new(false);

/// From now on, this process reads for sites that must not read each other's files.
pub fn distrust_sites() {
    SITES_ARE_SEPARATE.store(true, Relaxed);
}

/// The real path of something that a site can replace with a link.
pub fn resolve_for_site(path: &Path) -> io::Result<PathBuf> {
    match SITES_ARE_SEPARATE.load(Relaxed) {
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

fn walk(mut real: PathBuf, rest: &Path, followed: &mut usize) -> io::Result<PathBuf> {
    for part in rest.components() {
        match part {
            Component::CurDir => continue,
            Component::ParentDir => _ = real.pop(),
            _ => real.push(part),
        }
        // The owner and the text come from one descriptor, so that a swap cannot mix two links.
        let entry = (File::options().read(true))
            .custom_flags(libc::O_PATH | libc::O_NOFOLLOW)
            .open(&real)?;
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
        if link.uid() != 0 && link.uid() != target.symlink_metadata()?.uid() {
            return Err(io::Error::other(format!(
                "the link {real:?} leads to {target:?}, which has another owner; \
                 give both one owner, or make the link root's"
            )));
        }
        real = target;
    }
    Ok(real)
}

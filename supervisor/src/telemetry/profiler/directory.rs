//! The directory of profiles and its index, whose format `docs/profiler.md` fixes.
//!
//! Nothing about it is remembered, so several servers can share it, and it may be deleted.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use serde_json::Value;

use super::ProfileFormat;
use super::run::is_run_id;

const INDEX: &str = "index.json";

/// Ends the name of a file that is still being written.
const DRAFT: &str = ".tmp";

const PATIENCE: Duration = Duration::from_secs(5);

/// The run and the format that a file's name stands for.
pub(super) fn parse_file_name(name: &str) -> Option<(&str, ProfileFormat)> {
    let (id, suffix) = name.split_once('.').filter(|(id, _)| is_run_id(id))?;
    Some((
        id,
        ProfileFormat::ALL
            .iter()
            .copied()
            .find(|it| it.suffix() == suffix)?,
    ))
}

pub(super) fn id_of(entry: &Value) -> &str {
    entry["run_id"].as_str().unwrap_or_default()
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(super) struct Directory(pub(super) PathBuf);

impl Directory {
    fn check_owner(&self) -> io::Result<()> {
        let own = nix::unistd::geteuid().as_raw();
        // Whoever owns a link to the directory can point it elsewhere.
        let owners = [
            fs::symlink_metadata(&self.0)?.uid(),
            fs::metadata(&self.0)?.uid(),
        ];
        match owners.into_iter().find(|&owner| owner != own && owner != 0) {
            Some(owner) => Err(io::Error::other(format!("it belongs to the user {owner}"))),
            None => Ok(()),
        }
    }

    /// Creates it if need be. Fails with `TimedOut` if another holds the lock for too long.
    pub(super) fn lock(&self) -> io::Result<Locked<'_>> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)?;
        self.check_owner()?;
        let (mut file, began) = (File::open(&self.0)?, Instant::now());
        loop {
            file = match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
                Ok(_lock) => {
                    return Ok(Locked {
                        directory: self,
                        _lock,
                    });
                }
                Err((file, Errno::EAGAIN)) if began.elapsed() < PATIENCE => file,
                Err((_, Errno::EAGAIN)) => {
                    return Err(io::Error::new(ErrorKind::TimedOut, "the index is busy"));
                }
                Err((_, error)) => return Err(error.into()),
            };
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn open(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        options
            .mode(0o600)
            .custom_flags(flags)
            .open(self.0.join(name))
    }

    pub(super) fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let (mut contents, mut options) = (Vec::new(), File::options());
        let file = self
            .check_owner()
            .and_then(|()| self.open(name, options.read(true)));
        let read = file.and_then(|mut file| file.read_to_end(&mut contents));
        Ok(unless_missing(read)?.map(|_| contents))
    }

    /// The index, oldest first.
    pub(super) fn entries(&self) -> io::Result<Vec<Value>> {
        Ok(parse_index(&self.read(INDEX)?.unwrap_or_default()))
    }
}

/// Skips what is no entry, such as a line that a power cut has torn.
fn parse_index(index: &[u8]) -> Vec<Value> {
    (index.split(|&byte| byte == b'\n'))
        .filter_map(|line| serde_json::from_slice(line).ok())
        .filter(|entry| is_run_id(id_of(entry)))
        .collect()
}

pub(super) struct Locked<'a> {
    directory: &'a Directory,
    _lock: Flock<File>,
}

impl Locked<'_> {
    fn path(&self) -> &Path {
        &self.directory.0
    }

    pub(super) fn check_writable(&self) -> io::Result<()> {
        tempfile::tempfile_in(self.path()).map(drop)
    }

    /// The file appears whole or not at all.
    pub(super) fn write(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let draft_name = format!("{name}{DRAFT}");
        let draft = self.path().join(&draft_name);
        unless_missing(fs::remove_file(&draft))?;
        (self
            .directory
            .open(&draft_name, File::options().write(true).create_new(true)))
        .and_then(|mut file| file.write_all(contents))
        .and_then(|()| fs::rename(&draft, self.path().join(name)))
        .inspect_err(|_| _ = fs::remove_file(&draft))
    }

    pub(super) fn append(&self, entry: &Value) -> io::Result<()> {
        let mut index = (self.directory).open(INDEX, File::options().append(true).create(true))?;
        let len = index.metadata()?.len();
        // A full disk may take half of the line.
        (index.write_all(format!("{entry}\n").as_bytes())).inspect_err(|_| _ = index.set_len(len))
    }

    /// Keeps the entries that `choose` leaves, and the files of those alone.
    pub(super) fn retain(&self, choose: impl FnOnce(&mut Vec<Value>)) -> io::Result<()> {
        let old = self.directory.read(INDEX)?.unwrap_or_default();
        let mut entries = parse_index(&old);
        choose(&mut entries);
        // Files first, since a full disk has no room for a new index before.
        let kept: HashSet<_> = entries.iter().map(id_of).collect();
        for file in fs::read_dir(self.path())? {
            let file = file?;
            let name = file.file_name();
            let name = name.to_str().unwrap_or_default();
            let is_stray = match name.strip_suffix(DRAFT) {
                Some(unfinished) => parse_file_name(unfinished).is_some(),
                None => parse_file_name(name).is_some_and(|(id, _)| !kept.contains(id)),
            };
            if is_stray && !file.file_type()?.is_dir() {
                unless_missing(fs::remove_file(file.path()))?;
            }
        }
        let new: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
        if new.as_bytes() != old {
            self.write(INDEX, new.as_bytes())?;
        }
        Ok(())
    }
}

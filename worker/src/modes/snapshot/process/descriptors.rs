//! Closes the descriptors that a request opened, and puts the bootstrap's back as they were.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use anyhow::{Result, bail};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl, open};
use nix::sys::stat::Mode;

use super::connections;
use crate::os::process_changes::{Change, Changes};

/// The numbers of the open descriptors, in order.
pub(crate) fn list() -> io::Result<Vec<RawFd>> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir("/proc/self/fd")? {
        numbers.extend(entry?.file_name().to_string_lossy().parse::<RawFd>());
    }
    // SAFETY: it only asks. The listing's own descriptor is closed by now.
    numbers.retain(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } != -1);
    numbers.sort_unstable();
    Ok(numbers)
}

fn details(fd: RawFd) -> io::Result<String> {
    std::fs::read_to_string(format!("/proc/self/fdinfo/{fd}"))
}

/// A file that the bootstrap left open.
struct BootFile {
    number: RawFd,
    /// Outlives an `fclose` in a request. It shares the position and the lock, unless the file is
    /// opened anew for each request.
    spare: File,
    /// The spare's path, for a file that is only read and has no lock. A lock that a request takes
    /// on it then ends with that request's `fclose`.
    reopen_from: Option<CString>,
    flags: OFlag,
    /// Position and length, if it can be read.
    reading: Option<(u64, u64)>,
    /// The `flock` operation that gives the bootstrap's state.
    lock: Option<i32>,
}

impl BootFile {
    fn record(number: RawFd) -> Result<Self> {
        let details = details(number)?;
        let flags = (details.lines().find_map(|line| line.strip_prefix("flags:")))
            .and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok());
        let flags = OFlag::from_bits_retain(flags.unwrap_or(0));
        // SAFETY: the descriptor was just listed, and nothing has run that could close it.
        let mut spare = File::from(unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned()?);
        if let Some(connection) = connections::describe(&spare, flags) {
            bail!(
                "the bootstrap left {connection} open, and a connection cannot be rolled back: \
                 close it before oxphp_worker(), and open it in the request instead"
            );
        }
        let metadata = spare.metadata()?;
        // The position and lock of a standard stream are shared with other processes.
        let own =
            (metadata.is_file() || metadata.is_dir()) && !connections::is_standard_stream(&spare);
        let readable = own && flags & OFlag::O_ACCMODE != OFlag::O_WRONLY;
        let lock = match details.lines().find(|line| line.contains("FLOCK")) {
            Some(line) if line.contains("WRITE") => libc::LOCK_EX,
            Some(_) => libc::LOCK_SH,
            None => libc::LOCK_UN,
        };
        let reading =
            (spare.stream_position().ok().filter(|_| readable)).map(|at| (at, metadata.len()));
        let path_of = |file: &File| format!("/proc/self/fd/{}", file.as_raw_fd());
        let only_reads =
            own && flags & OFlag::O_ACCMODE == OFlag::O_RDONLY && lock == libc::LOCK_UN;
        let separate = only_reads
            .then(|| File::open(path_of(&spare)))
            .and_then(Result::ok);
        let reopen_from = (separate.as_ref()).and_then(|file| CString::new(path_of(file)).ok());
        let spare = separate.unwrap_or(spare);
        Ok(Self {
            number,
            reading,
            reopen_from,
            lock: own.then_some(lock),
            spare,
            flags,
        })
    }

    fn restore(&self, changes: Changes) -> io::Result<()> {
        let flags = self.flags & OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let reopened = match &self.reopen_from {
            Some(path) => Some(File::from(open(path.as_c_str(), flags, Mode::empty())?)),
            None => None,
        };
        let mut spare = reopened.as_ref().unwrap_or(&self.spare);
        if changes.include(Change::Blocking) {
            fcntl(spare, FcntlArg::F_SETFL(self.flags))?;
        }
        if let Some((position, length)) = self.reading {
            // In a log opened as "w+", the next line must go after the last one.
            let is_log = self.flags & (OFlag::O_ACCMODE | OFlag::O_APPEND) == OFlag::O_RDWR
                && position == length
                && spare.metadata()?.len() > length;
            spare.seek(if is_log {
                SeekFrom::End(0)
            } else {
                SeekFrom::Start(position)
            })?;
        }
        let close_on_exec = (self.flags & OFlag::O_CLOEXEC).bits();
        // SAFETY: the number belongs to the bootstrap's stream, which is about to be restored.
        unsafe {
            if let Some(lock) = self.lock {
                Errno::result(libc::flock(spare.as_raw_fd(), lock | libc::LOCK_NB))?;
            }
            if spare.as_raw_fd() != self.number {
                Errno::result(libc::dup3(spare.as_raw_fd(), self.number, close_on_exec))?;
                return Ok(());
            }
        }
        // The request had closed it, and the new one has taken its number.
        let flags = FdFlag::from_bits_retain((close_on_exec != 0).into());
        fcntl(spare, FcntlArg::F_SETFD(flags))?;
        std::mem::forget(reopened);
        Ok(())
    }
}

pub(crate) struct Descriptors {
    boot_files: Vec<BootFile>,
    opcache_lock: Option<RawFd>,
    /// The numbers that were free.
    free: Vec<RangeInclusive<u32>>,
}

impl Descriptors {
    /// Takes on every open descriptor but those in `servers`. Fails if one is a connection.
    pub(crate) fn record(servers: &[RawFd]) -> Result<Self> {
        let bootstraps = list()?.into_iter().filter(|fd| !servers.contains(fd));
        // OPcache holds a read lock on the second byte of its lock file while a script runs.
        let holds_opcache = |line: &str| line.contains("POSIX") && line.ends_with(" 1 1");
        Ok(Self {
            boot_files: bootstraps.map(BootFile::record).collect::<Result<_>>()?,
            opcache_lock: (servers.iter().copied())
                .find(|&fd| details(fd).is_ok_and(|text| text.lines().any(holds_opcache))),
            free: Vec::new(),
        })
    }

    /// From now on, a restore closes whatever is not open at this moment.
    pub(crate) fn seal(&mut self) -> io::Result<()> {
        let mut next = 0;
        for open in list()?.into_iter().map(|fd| fd as u32) {
            self.free.extend((next < open).then(|| next..=open - 1));
            next = open + 1;
        }
        self.free.push(next..=u32::MAX);
        Ok(())
    }

    /// A descriptor that is open and should not be.
    pub(crate) fn first_surplus(&self) -> Option<RawFd> {
        let is_free = |fd: &RawFd| self.free.iter().any(|range| range.contains(&(*fd as u32)));
        list().unwrap_or_default().into_iter().find(is_free)
    }

    /// # Safety
    /// Whatever owns a descriptor opened since `seal` must never use or close it again.
    pub(crate) unsafe fn restore(&self, changes: Changes) -> io::Result<()> {
        for range in &self.free {
            // SAFETY: the caller vouches for it.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_close_range, *range.start(), *range.end(), 0)
            })?;
        }
        if let Some(fd) = self.opcache_lock {
            // A fatal error can strike while OPcache stores a script under the first byte's lock.
            // It would let go at the end of the PHP request, which here never comes.
            let first_byte = libc::flock {
                l_type: libc::F_UNLCK as _,
                l_whence: libc::SEEK_SET as _,
                l_start: 0,
                l_len: 1,
                l_pid: 0,
            };
            // SAFETY: it reads `first_byte`.
            Errno::result(unsafe { libc::fcntl(fd, libc::F_SETLK, &first_byte) })?;
        }
        (self.boot_files.iter()).try_for_each(|file| file.restore(changes))
    }
}

//! Stands in for the functions that change mappings, and notes whether a call reaches any of the
//! snapshot's addresses. libc's calls to itself are not seen here.
//!
//! They go straight to the kernel, because an allocator may call them while a symbol is looked up.

use std::ffi::{c_int, c_long, c_void};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{MAP_FAILED, off_t, syscall};
use nix::errno::Errno;

use crate::os::process_changes::{Change, note};

/// The start and end of each range that the snapshot leaves unmapped, or of the lowest ones.
static GAPS: [[AtomicUsize; 2]; 256] = [const { [const { AtomicUsize::new(0) }; 2] }; 256];

pub(super) fn set_gaps(mut gaps: impl Iterator<Item = Range<usize>>) {
    for [start, end] in &GAPS {
        let gap = gaps.next().unwrap_or_default();
        start.store(gap.start, Relaxed);
        end.store(gap.end, Relaxed);
    }
}

fn note_range(start: *const c_void, len: usize) {
    let (first, last) = (start as usize, (start as usize).saturating_add(len));
    let in_gap = (GAPS.iter())
        .map(|gap| gap.each_ref().map(|edge| edge.load(Relaxed)))
        .take_while(|&[_, end]| end != 0)
        .any(|[start, end]| start <= first && last <= end);
    note(Change::Mappings, true);
    note(Change::SnapshotMappings, !in_gap);
}

fn note_result(result: c_long, len: usize) -> *mut c_void {
    let start = result as *mut c_void;
    if start != MAP_FAILED {
        note_range(start, len);
    }
    start
}

/// Defines each function as a system call on a range. One that fails may have done a part.
macro_rules! on_a_range {
    ($($name:ident($($argument:ident),*) = $number:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(start: *mut c_void, len: usize $(, $argument: c_int)*) -> c_int {
            note_range(start, len);
            // SAFETY: these are the caller's own arguments.
            unsafe { syscall(libc::$number, start, len $(, c_long::from($argument))*) as c_int }
        }
    )*};
}

on_a_range! {
    munmap() = SYS_munmap;
    mprotect(protection) = SYS_mprotect;
    madvise(advice) = SYS_madvise;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    start: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    if flags & libc::MAP_FIXED != 0 {
        note_range(start, len);
    }
    let [protection, flags, fd] = [protection, flags, fd].map(c_long::from);
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { syscall(libc::SYS_mmap, start, len, protection, flags, fd, offset) };
    note_result(result, len)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    start: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: these are the caller's own arguments.
    unsafe { mmap(start, len, protection, flags, fd, offset) }
}

/// In C the last argument is optional. Linux passes it in the same register either way.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(
    start: *mut c_void,
    len: usize,
    new_len: usize,
    flags: c_int,
    target: usize,
) -> *mut c_void {
    note_range(start, len);
    let has_target = flags & (libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP) != 0;
    let (flags, target) = (c_long::from(flags), if has_target { target } else { 0 });
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { syscall(libc::SYS_mremap, start, len, new_len, flags, target) };
    note_result(result, new_len)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmat(id: c_int, start: *const c_void, flags: c_int) -> *mut c_void {
    // The length is the segment's, so a call that replaces mappings may have reached any.
    note(Change::SnapshotMappings, flags & libc::SHM_REMAP != 0);
    let [id, flags] = [id, flags].map(c_long::from);
    // SAFETY: these are the caller's own arguments.
    note_result(unsafe { syscall(libc::SYS_shmat, id, start, flags) }, 1)
}

/// `madvise` for a capture or a restore, in which a note would change the memory being handled.
///
/// # Safety
/// The process must be able to go on with the advice's effect on the contents.
pub(super) unsafe fn advise(range: Range<usize>, advice: c_int) -> io::Result<()> {
    let advice = c_long::from(advice);
    // SAFETY: the caller vouches for it.
    Errno::result(unsafe { syscall(libc::SYS_madvise, range.start, range.len(), advice) })?;
    Ok(())
}

//! The kernel's count of the process's own pages: those in memory that are no file's.
//!
//! The first write to a page of a view adds one. So the count tells how many have been written, as
//! long as it is exact and the kernel takes none away by itself.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::calls::advise;
use super::maps::Mapping;

pub(super) struct PageCounter {
    statm: File,
    is_usable: bool,
}

impl PageCounter {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            statm: File::open("/proc/self/statm")?,
            is_usable: false,
        })
    }

    /// Writes and drops one page a few times, and uses the count only if it shows that each time.
    /// Most kernels before 6.16 update it in batches. Call it once memory consists of views.
    pub(super) fn calibrate(&mut self) {
        #[repr(align(65536))]
        struct OwnPage(AtomicBool);
        static PAGE: OwnPage = OwnPage(AtomicBool::new(false));
        let follows = || {
            let start = &raw const PAGE as usize;
            let before = self.read()?;
            std::hint::black_box(&PAGE).0.store(false, SeqCst);
            let with_page = self.read()?;
            // SAFETY: the page holds only zeros, as does the image.
            unsafe { advise(start..start + size_of::<OwnPage>(), libc::MADV_DONTNEED) }.ok()?;
            Some(with_page == before + 1 && self.read()? == before)
        };
        // The first trial may be the first use of a page of the stack, too.
        follows();
        self.is_usable = (0..3).all(|_| follows() == Some(true));
    }

    /// `None` if it cannot be relied on.
    pub(super) fn count(&self) -> Option<usize> {
        self.is_usable.then(|| self.read())?
    }

    fn read(&self) -> Option<usize> {
        let mut line = [0; 160];
        let len = self.statm.read_at(&mut line, 0).ok()?;
        let mut fields = str::from_utf8(&line[..len]).ok()?.split(' ').skip(1);
        let mut next = || fields.next()?.parse::<usize>().ok();
        let (resident, of_files) = (next()?, next()?);
        // A page that has gone to swap would make up for a newly written one.
        has_no_swap().then_some(resident.checked_sub(of_files)?)
    }
}

fn has_no_swap() -> bool {
    nix::sys::sysinfo::sysinfo().is_ok_and(|system| system.swap_total() == 0)
}

/// The kernel takes the unused parts of a huge page away when memory is short.
pub(super) fn avoid_huge_pages(stack: &Mapping) {
    // The stack may have grown since it was listed, and advice for a part would split it. The call
    // reports the unmapped range below as an error, but has its effect.
    let lowest = stack.start - (1 << 20);
    // SAFETY: the advice changes no contents.
    let _ = unsafe { advise(lowest..stack.end, libc::MADV_NOHUGEPAGE) };
}

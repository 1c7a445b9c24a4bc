//! The list of the pages that have been written, and the search for more of them.

use std::ffi::c_char;
use std::io;
use std::ops::Range;

use super::calls::advise;
use super::image::Image;
use super::maps::Mapping;
use super::pagemap::Pagemap;
use crate::modes::snapshot::kept::Kept;

const WINDOW_PAGES: usize = u128::BITS as usize;

unsafe extern "C" {
    /// Does nothing on processors whose instruction cache follows writes.
    fn __clear_cache(start: *mut c_char, end: *mut c_char);
}

/// A part of a view, which is searched in one system call.
#[derive(Clone, Copy)]
struct Window {
    part: Mapping,
    /// One bit for each page.
    listed: u128,
}

pub(super) struct Written {
    /// All views, with the latest finds first. Only the first `active` have ever had a page listed.
    windows: Kept<Window>,
    active: usize,
    page_size: usize,
    /// How many own pages the process has outside the views, or fewer.
    elsewhere: Option<usize>,
}

impl Window {
    /// The addresses of each run of neighbours among `pages`.
    fn runs(&self, mut pages: u128, page_size: usize) -> impl Iterator<Item = Range<usize>> {
        let address = move |page: u32| self.part.start + page as usize * page_size;
        std::iter::from_fn(move || {
            let first = pages.trailing_zeros();
            let end = first + pages.checked_shr(first)?.trailing_ones();
            pages &= u128::MAX.unbounded_shl(end);
            Some(address(first)..address(end))
        })
    }

    /// # Safety
    /// As for `Written::restore`. The window must be writable.
    unsafe fn copy(&self, pages: u128, image: &Image, page_size: usize) {
        for run in self.runs(pages, page_size) {
            let saved = image.contents(self.part.offset + (run.start - self.part.start), run.len());
            // SAFETY: the run lies in the window, and the caller vouches for the effect.
            unsafe {
                (run.start as *mut u8).copy_from_nonoverlapping(saved.as_ptr(), saved.len());
                if self.part.allows(b'x') {
                    __clear_cache(run.start as *mut _, run.end as *mut _);
                }
            }
        }
    }

    /// Drops the view's own copies of `pages`, so that the image shows again.
    ///
    /// # Safety
    /// As for `Written::restore`.
    unsafe fn discard(&self, pages: u128, page_size: usize) -> io::Result<()> {
        // SAFETY: the runs lie in a view, and the caller vouches for the effect.
        (self.runs(pages, page_size))
            .try_for_each(|run| unsafe { advise(run, libc::MADV_DONTNEED) })
    }
}

impl Written {
    pub(super) fn new(views: &[Mapping], page_size: usize) -> io::Result<Self> {
        let step = WINDOW_PAGES * page_size;
        let count = views.iter().map(|view| view.size().div_ceil(step)).sum();
        let mut windows = Kept::with_capacity(count)?;
        for view in views {
            for start in (view.start..view.end).step_by(step) {
                let part = Mapping {
                    start,
                    end: view.end.min(start + step),
                    offset: view.offset + (start - view.start),
                    ..*view
                };
                windows.push(Window { part, listed: 0 })?;
            }
        }
        Ok(Self {
            windows,
            active: 0,
            page_size,
            elsewhere: None,
        })
    }

    pub(super) fn pages(&self) -> usize {
        let active = self.windows[..self.active].iter();
        active.map(|it| it.listed.count_ones() as usize).sum()
    }

    /// Copies the image over the listed pages, each of which is then an own page.
    ///
    /// # Safety
    /// As for `Memory::restore`. The layout must be the snapshot's.
    pub(super) unsafe fn restore(&self, image: &Image) {
        for window in &self.windows[..self.active] {
            // SAFETY: only writable pages are listed, and the caller vouches for the rest.
            unsafe { window.copy(window.listed, image, self.page_size) };
        }
    }

    /// Lists and restores the written pages that are not listed yet. `own_pages` is the process's
    /// count of them since `restore`, with which the search can end as soon as all are found.
    ///
    /// # Safety
    /// As for `restore`.
    pub(super) unsafe fn restore_unlisted(
        &mut self,
        image: &Image,
        pagemap: &Pagemap,
        own_pages: Option<usize>,
    ) -> io::Result<()> {
        let mut unexplained = own_pages.and_then(|count| count.checked_sub(self.pages()));
        for index in 0..self.windows.len() {
            if unexplained.is_some() && unexplained == self.elsewhere {
                return Ok(());
            }
            let window = &mut self.windows[index];
            let (start, mut found) = (window.part.start, 0u128);
            pagemap.each_page(start..window.part.end, |page, is_own| {
                found |= u128::from(is_own) << ((page - start) / self.page_size);
                Ok(())
            })?;
            found &= !window.listed;
            unexplained = unexplained.and_then(|it| it.checked_sub(found.count_ones() as usize));
            if !window.part.allows(b'w') {
                // SAFETY: the caller vouches for it. The pages were writable for a moment.
                unsafe { window.discard(found, self.page_size) }?;
            } else if found != 0 {
                // SAFETY: the window is writable, and the caller vouches for the rest.
                unsafe { window.copy(found, image, self.page_size) };
                window.listed |= found;
                self.windows[..=index].rotate_right(1);
                self.active += usize::from(index >= self.active);
            }
        }
        self.elsewhere = unexplained;
        Ok(())
    }

    /// Call it if own pages outside the views may have gone. The next search is then a full one.
    pub(super) fn recount(&mut self) {
        self.elsewhere = None;
    }

    /// Empties the list. A page that stays, being locked, is for the next search to find.
    ///
    /// # Safety
    /// As for `restore`.
    pub(super) unsafe fn forget(&mut self) {
        for window in &mut self.windows[..self.active] {
            let listed = std::mem::take(&mut window.listed);
            // SAFETY: the caller vouches for it.
            let _ = unsafe { window.discard(listed, self.page_size) };
        }
    }
}

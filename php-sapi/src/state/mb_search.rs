//! The state of `mb_ereg_search()`. mbstring hides it, so the calls that led to it are repeated.

use std::cell::RefCell;

use super::{Part, call, call_with_texts, integer, is_switching, release};
use crate::builtin;
use crate::engine::catch_bailout;
use crate::wrap::{WrappedCall, Wrapping};

/// A pattern cannot be unset. This one is valid in every encoding.
const NO_PATTERN: &[u8] = &[0; 4];

#[derive(Default)]
struct Search {
    subject: Vec<u8>,
    /// With its options, if it has any.
    pattern: Vec<Vec<u8>>,
    /// Where the search began whose groups can still be asked for.
    last_start: Option<i64>,
    position: i64,
}

thread_local! {
    /// `None` while mbstring's state is blank.
    static SEARCH: RefCell<Option<Search>> = const { RefCell::new(None) };
}

unsafe fn position() -> i64 {
    // SAFETY: the callers keep the rule of `Part`. The function returns an integer.
    unsafe { call(c"mb_ereg_search_getpos", &[]).value.lval }
}

impl Search {
    unsafe fn move_to(&self, position: i64) {
        let argument = integer(position.min(self.subject.len() as i64));
        // SAFETY: the callers keep the rule of `Part`.
        unsafe { release(&mut call(c"mb_ereg_search_setpos", &[argument])) }
    }
}

/// `pattern_at` is the place of the pattern among the arguments. The subject may come before it.
fn note(call: &WrappedCall, pattern_at: usize, start: Option<i64>) {
    if is_switching() || builtin::is_throwing() {
        return;
    }
    let text = |index| Some(call.text_argument(index)?.to_vec());
    SEARCH.with_borrow_mut(|search| {
        let search = search.get_or_insert_default();
        if pattern_at > 0 {
            search.subject = text(0).unwrap_or_default();
        }
        if let Some(pattern) = text(pattern_at) {
            search.pattern = [pattern].into_iter().chain(text(pattern_at + 1)).collect();
        }
        search.last_start = start;
    });
}

#[derive(Default)]
pub(super) struct MbSearch(Option<Search>);

impl Part for MbSearch {
    fn watch(functions: &Wrapping) {
        functions.wrap("mb_ereg_search_init", |call| {
            call.proceed().map(|()| note(call, 1, None))
        });
        for name in [
            "mb_ereg_search",
            "mb_ereg_search_pos",
            "mb_ereg_search_regs",
        ] {
            functions.wrap(name, |call| {
                let start = &std::cell::Cell::new(0);
                // SAFETY: the engine calls this on its thread, and the closure owns nothing.
                unsafe { catch_bailout(|| start.set(position())) }?;
                call.proceed().map(|()| note(call, 0, Some(start.get())))
            });
        }
    }

    unsafe fn take(&mut self) {
        self.0 = SEARCH.take();
        if let Some(search) = &mut self.0 {
            // SAFETY: the caller keeps the rule of `Part`.
            unsafe {
                search.position = position();
                call_with_texts(c"mb_ereg_search_init", &[b"", NO_PATTERN]);
            }
        }
    }

    unsafe fn put(&mut self) {
        let Some(search) = &self.0 else { return };
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            let begin = || call_with_texts(c"mb_ereg_search_init", &[&search.subject]);
            begin();
            search.move_to(search.last_start.unwrap_or(i64::MAX));
            call_with_texts(c"mb_ereg_search", &search.pattern);
            if search.last_start.is_none() {
                begin();
            }
            search.move_to(search.position);
        }
        SEARCH.set(self.0.take());
    }

    unsafe fn reset() {
        if SEARCH.take().is_some() {
            // SAFETY: the caller keeps the rule of `Part`.
            unsafe { call_with_texts(c"mb_ereg_search_init", &[b"", NO_PATTERN]) };
        }
    }
}

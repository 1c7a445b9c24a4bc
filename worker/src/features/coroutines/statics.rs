//! At the debug level, names once each static that a resident worker's request has changed.
//!
//! All statics are compared with their last values whenever another scope's code is about to run.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};

use php_sapi::extension::Value;
use php_sapi::statics::{self, Static};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use shm_proto::notice::Level;

use crate::{channel, config};

thread_local! {
    /// Fingerprints by `Static::id`.
    static LAST_SEEN: RefCell<FxHashMap<(usize, usize), u64>> = RefCell::default();
    static NAMED: RefCell<FxHashSet<String>> = RefCell::default();
}

/// Call it when the code of a request, or that of the bootstrap, stops running.
#[inline]
pub(crate) fn review(by_request: bool) {
    if config::resident().is_some_and(|settings| settings.report_statics) {
        compare_all(by_request);
    }
}

#[cold]
fn compare_all(by_request: bool) {
    statics::for_each(&mut |item: &Static| {
        let last = LAST_SEEN.with_borrow(|seen| seen.get(&item.id()).copied());
        // A closure that a request has made mostly ends with it.
        if by_request && last.is_none() && item.is_in_closure() {
            return;
        }
        let now = fingerprint(item.value());
        LAST_SEEN.with_borrow_mut(|seen| seen.insert(item.id(), now));
        let before = last.or_else(|| item.initial().map(fingerprint));
        if by_request && before.is_some_and(|before| before != now) {
            let name = item.name();
            if NAMED.with_borrow_mut(|named| named.insert(name.clone())) {
                let message = format!("A request changed {name}, which later requests will see");
                channel::log(Level::Debug, message);
            }
        }
    });
}

/// An object counts by its identity, and an array by its contents.
fn fingerprint(value: &Value) -> u64 {
    let mut hasher = FxHasher::default();
    let (mut pending, mut entered) = (vec![value], FxHashSet::default());
    while let Some(value) = pending.pop() {
        match value.as_array() {
            // One that contains itself is entered once.
            Some(array) if entered.insert(value.address()) => {
                (array.len() + 1).hash(&mut hasher);
                for (key, element) in array.iter() {
                    (key.as_int(), key.as_bytes()).hash(&mut hasher);
                    pending.push(element);
                }
            }
            Some(_) => {}
            None => {
                let scalars = (value.as_bool(), value.as_int(), value.as_bytes());
                let float = value.as_float().map(f64::to_bits);
                (value.is_null(), scalars, float, value.address()).hash(&mut hasher);
            }
        }
    }
    hasher.finish()
}

//! Remembers which database each mysqli connection has chosen, since mysqlnd need not.

use std::cell::RefCell;
use std::collections::BTreeMap;

use php_sapi::Bailout;
use php_sapi::connection::origin;
use php_sapi::wrap::{WrappedCall, Wrapping};

/// Each function that chooses one, with the place of that argument.
const CHOOSERS: [(&str, usize); 11] = [
    // These have none, and so forget the last connection at that address.
    ("mysqli_init", 0),
    ("mysqli::init", 0),
    ("mysqli::__construct", 3),
    ("mysqli::connect", 3),
    ("mysqli::real_connect", 3),
    ("mysqli::change_user", 2),
    ("mysqli::select_db", 0),
    ("mysqli_connect", 3),
    ("mysqli_real_connect", 4),
    ("mysqli_change_user", 3),
    ("mysqli_select_db", 1),
];

thread_local! {
    /// By the connection's address. The next one at that address replaces the entry.
    static CHOSEN: RefCell<BTreeMap<usize, Vec<u8>>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn watch(functions: &Wrapping) {
    for (name, place) in CHOOSERS {
        functions.wrap(name, move |call| note(call, place));
    }
}

fn note(call: &WrappedCall, place: usize) -> Result<(), Bailout> {
    call.proceed()?;
    let has_failed = php_sapi::builtin::is_throwing() || call.result().as_bool() == Some(false);
    let holders = [call.this(), Some(call.result()), call.argument(0)];
    let link = holders.into_iter().flatten().find_map(origin::of_mysqli);
    if let (false, Some((address, ..))) = (has_failed, link) {
        let name = call.text_argument(place);
        CHOSEN.with_borrow_mut(|chosen| chosen.insert(address, name.unwrap_or_default().into()));
    }
    Ok(())
}

pub(super) fn of(address: usize) -> Vec<u8> {
    CHOSEN.with_borrow(|chosen| chosen.get(&address).cloned().unwrap_or_default())
}

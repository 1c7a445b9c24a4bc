//! The connections that `pg_connect()` returns again, and the one that `pg_*` functions use when
//! given none. A request starts with the bootstrap's default, and finds only what it has opened.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use super::{Part, call, integer, is_watching, release, share};
use crate::compat::{self, PgsqlGlobals, connection_of};
use crate::engine::catch_bailout;
use crate::ffi::ObjectPtr;
use crate::wrap::{WrappedCall, Wrapping, object_zval};
use crate::{Bailout, ffi, table};

#[derive(Clone, Copy)]
enum Chooser {
    Script,
    /// A destructor of garbage, which may be any request's.
    Collector,
}

#[derive(Default, Clone, Copy)]
struct Connects {
    /// Tells this request's from all others. 0 until it needs one.
    tag: i64,
    /// From the first that is not persistent on.
    count: u32,
    /// Who made the last, and so chose the default.
    chooser: Option<Chooser>,
}

thread_local! {
    /// With a reference, or null.
    static BASELINE: Cell<ObjectPtr> = const { Cell::new(null_mut()) };
    static CONNECTS: Cell<Connects> = Cell::default();
    static LAST_TAG: Cell<i64> = const { Cell::new(0) };
    /// The newest object of each persistent connection, with a reference. libpq passes notices to
    /// that one, even if it has been freed.
    static NOTICE_TAKERS: RefCell<BTreeMap<*mut c_void, ObjectPtr>> = RefCell::default();
    static GLOBALS: Option<*mut PgsqlGlobals> = compat::PGSQL.find();
}

/// It holds a reference, or null.
pub(crate) fn default_link() -> Option<&'static Cell<ObjectPtr>> {
    let globals = GLOBALS.with(|globals| *globals)?;
    // SAFETY: the globals live for ever, and finding them has checked the thread.
    Some(unsafe { &*(&raw mut (*globals).default_link).cast() })
}

fn note_connect(mut own: Connects, persistent: bool) {
    own.count = (own.count).saturating_add(u32::from(!persistent || own.count > 0));
    own.chooser = Some(match crate::collector::runs() {
        0 => Chooser::Script,
        _ => Chooser::Collector,
    });
    CONNECTS.set(own);
}

/// PHP looks an open connection up by its string and its flags, and ignores flags that it does not
/// know. So the call is made again, with the request's tag among those.
fn connect(outer: &WrappedCall, name: &CStr) -> Result<(), Bailout> {
    const TAG_SHIFT: u32 = 8;
    let mut own = CONNECTS.get();
    if own.tag == 0 {
        own.tag = LAST_TAG.get() + 1;
        LAST_TAG.set(own.tag);
    }
    let flags = outer.argument(1).and_then(|flags| flags.as_int());
    if flags.is_some_and(|flags| flags >> TAG_SHIFT == own.tag) {
        return outer.proceed();
    }
    note_connect(own, false);
    // SAFETY: the engine calls this on its thread, in the frame whose arguments are parsed. That
    // converts the first to a string in place. The closure owns nothing.
    unsafe {
        catch_bailout(|| {
            let (count, mut text) = (outer.argument_count(), null_mut::<ffi::zend_string>());
            let mut flags: ffi::zend_long = 0;
            let parsed =
                ffi::zend_parse_parameters(count, c"S|l".as_ptr(), &raw mut text, &raw mut flags);
            if let (0, Some(text)) = (parsed, outer.argument(0)) {
                let tagged = integer(own.tag << TAG_SHIFT | flags & ((1 << TAG_SHIFT) - 1));
                *outer.result = call(name, &[*text.as_ptr(), tagged]);
            }
        })
    }
}

fn pconnect(call: &WrappedCall) -> Result<(), Bailout> {
    let allowed = table::ini_entry("pgsql.allow_persistent").map(|entry| entry.value);
    // SAFETY: it only reads the setting's value.
    if allowed.is_some_and(|value| value.is_null() || !unsafe { ffi::zend_ini_parse_bool(value) }) {
        return connect(call, c"pg_pconnect");
    }
    note_connect(CONNECTS.get(), true);
    call.proceed()?;
    // SAFETY: the engine calls this on its thread, an object that this function returns has its
    // connection as its first field, and the closure owns nothing.
    unsafe {
        if (*call.result).kind() != ffi::IS_OBJECT {
            return Ok(());
        }
        let new = share(*call.result).value.obj;
        let connection = connection_of(new);
        match NOTICE_TAKERS.with_borrow_mut(|takers| takers.insert(connection, new)) {
            Some(old) => catch_bailout(|| release(&mut object_zval(old))),
            None => Ok(()),
        }
    }
}

/// Gives `slot` a reference to `link`, or null if that is closed: PHP never checks its default.
unsafe fn assign(slot: &Cell<ObjectPtr>, link: ObjectPtr) {
    // SAFETY: the callers keep the rule of `Part`, and each link is alive or null.
    unsafe {
        let is_open = !link.is_null() && !connection_of(link).is_null();
        let old = slot.replace(match is_open {
            true => share(object_zval(link)).value.obj,
            false => null_mut(),
        });
        if !old.is_null() {
            release(&mut object_zval(old));
        }
    }
}

#[derive(Default)]
pub(crate) struct Pgsql(Option<ObjectPtr>, Connects);

impl Pgsql {
    /// # Safety
    /// As for [`Part`], while this part is blank.
    pub(crate) unsafe fn install() {
        // SAFETY: as the caller guarantees.
        default_link().inspect(|slot| unsafe { assign(slot, BASELINE.get()) });
    }

    /// Closes the connections that only garbage holds. No later request would find them.
    ///
    /// # Safety
    /// As for [`Part`]. It may run destructors.
    pub(crate) unsafe fn collect() {
        // SAFETY: as the caller guarantees.
        unsafe {
            let default = || default_link()?.get().as_ref();
            let may_be_held = match CONNECTS.get().count {
                0 => false,
                1 => default().is_some_and(|link| link.gc.refcount > 1),
                _ => true,
            };
            if may_be_held {
                call(c"gc_collect_cycles", &[]);
            }
        }
    }
}

impl Part for Pgsql {
    fn watch(functions: &Wrapping) {
        functions.wrap_when("pg_connect", is_watching, |call| {
            connect(call, c"pg_connect")
        });
        functions.wrap_when("pg_pconnect", is_watching, pconnect);
    }

    unsafe fn commit() {
        let Connects { tag, chooser, .. } = CONNECTS.get();
        CONNECTS.set(Connects {
            tag,
            ..Connects::default()
        });
        let (Some(chooser), Some(slot)) = (chooser, default_link()) else {
            return;
        };
        // SAFETY: the caller keeps the rule of `Part`.
        BASELINE.with(|baseline| unsafe {
            match chooser {
                Chooser::Script => assign(baseline, slot.get()),
                Chooser::Collector => assign(slot, baseline.get()),
            }
        });
    }

    unsafe fn take(&mut self) {
        let link = default_link().map(|slot| slot.replace(null_mut()));
        *self = Self(link, CONNECTS.take());
    }

    unsafe fn put(&mut self) {
        CONNECTS.set(self.1);
        if let (Some(link), Some(slot)) = (self.0, default_link()) {
            slot.set(link);
            // SAFETY: the caller keeps the rule of `Part`. Another request may have closed it.
            unsafe { assign(slot, link) };
        }
    }

    unsafe fn reset() {
        CONNECTS.take();
        // SAFETY: the caller keeps the rule of `Part`.
        default_link().inspect(|slot| unsafe { assign(slot, null_mut()) });
    }
}

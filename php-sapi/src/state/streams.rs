//! What PHP keeps for streams that are opened with no context of their own. It may hold credentials.

use std::cell::Cell;
use std::ptr::null_mut;

use super::{Part, call, directory, release, share};
use crate::engine::global;
use crate::ffi;
use crate::wrap::Wrapping;

thread_local! {
    /// The parameters of the bootstrap's default context, if it has any, and libxml's context.
    static BASELINE: Cell<[ffi::zval; 2]> = Cell::default();
    static XML_CONTEXT: Option<*mut ffi::zval> = crate::compat::LIBXML.find();
}

/// That of `libxml_set_streams_context()`, which is the first of the extension's globals.
fn xml_context() -> Option<*mut ffi::zval> {
    XML_CONTEXT.with(|slot| *slot)
}

#[derive(Default)]
pub(crate) struct Streams {
    default_context: *mut ffi::php_stream_context,
    xml_context: ffi::zval,
    /// Why an opening has failed. They wait for the next warning about the same wrapper.
    errors: *mut ffi::HashTable,
    directory: *mut ffi::zend_resource,
}

impl Streams {
    /// Gives the running code a default context of its own, with the baseline's parameters.
    ///
    /// # Safety
    /// As for [`Part`], while this part is blank.
    pub(crate) unsafe fn install() {
        let [parameters, for_xml] = BASELINE.get();
        // SAFETY: as the caller guarantees.
        unsafe {
            if parameters.kind() == ffi::IS_ARRAY {
                let mut context = call(c"stream_context_get_default", &[]);
                call(c"stream_context_set_params", &[context, parameters]);
                release(&mut context);
            }
            xml_context().inspect(|slot| slot.write(share(for_xml)));
        }
    }

    unsafe fn swap(&mut self) {
        self.directory = directory::DEFAULT.replace(self.directory);
        // SAFETY: the callers keep the rule of `Part`.
        unsafe {
            (&raw mut global!(file_globals.default_context)).swap(&mut self.default_context);
            crate::compat::wrapper_errors().swap(&mut self.errors);
            xml_context().inspect(|slot| slot.swap(&mut self.xml_context));
        }
    }
}

impl Part for Streams {
    fn watch(functions: &Wrapping) {
        directory::watch(functions);
    }

    unsafe fn commit() {
        // SAFETY: the caller keeps the rule of `Part`. A context's options are an array.
        unsafe {
            let mut parameters = ffi::zval::default();
            if let Some(default) = global!(file_globals.default_context).as_ref()
                && (!default.notifier.is_null() || (*default.options.value.arr).nNumOfElements > 0)
            {
                let mut context = call(c"stream_context_get_default", &[]);
                parameters = call(c"stream_context_get_params", &[context]);
                release(&mut context);
            }
            let for_xml = xml_context().map(|slot| share(*slot)).unwrap_or_default();
            for mut old in BASELINE.replace([parameters, for_xml]) {
                release(&mut old);
            }
        }
    }

    unsafe fn take(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { self.swap() }
    }

    unsafe fn put(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { self.swap() }
    }

    /// It may run destructors. A stream that outlives the request has a reference of its own.
    unsafe fn reset() {
        let mut last = Self::default();
        // SAFETY: the caller keeps the rule of `Part`. The table is on the heap, with one owner.
        unsafe {
            // A stream wrapper may open another as it closes one.
            while !directory::DEFAULT.get().is_null() {
                directory::replace_default(null_mut());
            }
            last.swap();
            if !last.errors.is_null() {
                ffi::ox_free_table(last.errors);
            }
            if let Some(context) = last.default_context.as_ref() {
                ffi::zend_list_delete(context.res);
            }
            release(&mut last.xml_context);
        }
    }
}

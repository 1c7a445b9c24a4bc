//! Globals that are moved byte for byte, and are all zero when blank.

use super::{Part, last_errors};
use crate::compat::fields::{self, Region, region, url_rewriters};
use crate::engine::global;
use crate::ffi;
use crate::request::CURRENT;

fn list() -> Vec<Region> {
    let mut regions = fields::of_request();
    regions.push(region(CURRENT.with(std::cell::Cell::as_ptr)));
    regions.sort();
    regions.dedup_by(|next, previous| {
        let adjacent = previous.0.wrapping_add(previous.1) == next.0;
        previous.1 += if adjacent { next.1 } else { 0 };
        adjacent
    });
    regions
}

fn regions() -> &'static [Region] {
    thread_local! {
        static REGIONS: &'static [Region] = list().leak();
    }
    REGIONS.with(|regions| *regions)
}

#[derive(Default)]
pub(super) struct Fields(Vec<std::mem::MaybeUninit<u8>>);

impl Fields {
    unsafe fn blank() {
        for &(start, len) in regions() {
            // SAFETY: each region is a field of plain data, for which zero is valid.
            unsafe {
                // Most are a word or two, for which a call of `memset` is the larger cost.
                match len {
                    4 => start.cast::<u32>().write_unaligned(0),
                    8 => start.cast::<u64>().write_unaligned(0),
                    16 => start.cast::<u128>().write_unaligned(0),
                    _ => start.write_bytes(0, len),
                }
            }
        }
    }
}

impl Part for Fields {
    fn watch(functions: &crate::wrap::Wrapping) {
        // It overwrites two of the fields, and leaves the old values to the heap's end.
        // SAFETY: the engine calls this on its thread, and the closure owns nothing.
        functions.wrap("request_parse_body", |call| unsafe {
            let body = global!(sapi_globals.request_info).request_body;
            let content_type = global!(sapi_globals.request_info).content_type_dup;
            call.proceed()?;
            crate::engine::catch_bailout(|| ffi::ox_free_replaced_input(body, content_type))
        });
    }

    unsafe fn take(&mut self) {
        // SAFETY: the regions are readable, and nothing else runs meanwhile.
        unsafe {
            self.0
                .reserve(regions().iter().map(|region| region.1).sum());
            for &(start, len) in regions() {
                (self.0).extend_from_slice(std::slice::from_raw_parts(start.cast(), len));
            }
            Self::blank();
        }
    }

    unsafe fn put(&mut self) {
        // Another request's cached answer would get past this one's `open_basedir` and directory.
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { ffi::php_clear_stat_cache(false, std::ptr::null(), 0) };
        let mut source = self.0.as_ptr().cast::<u8>();
        // SAFETY: `take` has stored the same regions in the same order.
        unsafe {
            for &(start, len) in regions() {
                start.copy_from_nonoverlapping(source, len);
                source = source.add(len);
            }
        }
    }

    unsafe fn reset() {
        // SAFETY: this follows the engine's own request shutdown, for the same fields.
        unsafe {
            ffi::sapi_deactivate_module();
            ffi::sapi_deactivate_destroy();
            ffi::ox_release_string(ffi::core_globals.last_error_message);
            ffi::ox_release_string(ffi::core_globals.last_error_file);
            ffi::ox_release_string(ffi::basic_globals.strtok_string);
            for state in url_rewriters() {
                ffi::ox_free_url_rewriter(state);
            }
            last_errors::release();
            Self::blank();
        }
    }
}

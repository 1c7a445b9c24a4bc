//! Finds OpenSSL's generators. Each library context has its own, and PHP makes one from 8.5 on.

use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::Mutex;

use super::libraries::function;
use crate::os::original;

type Pointer = *mut c_void;

/// The addresses of the live contexts, but for the default one.
static CONTEXTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn with_contexts<T>(action: impl FnOnce(&mut Vec<usize>) -> T) -> T {
    action(&mut CONTEXTS.lock().expect("a panic aborts"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OSSL_LIB_CTX_new() -> Pointer {
    // SAFETY: it takes no arguments.
    let context = unsafe { original!(OSSL_LIB_CTX_new: fn() -> Pointer)() };
    with_contexts(|all| all.extend(Some(context.addr()).filter(|&address| address != 0)));
    context
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OSSL_LIB_CTX_free(context: Pointer) {
    with_contexts(|all| all.retain(|&address| address != context.addr()));
    // SAFETY: the caller's argument.
    unsafe { original!(OSSL_LIB_CTX_free: fn(Pointer) -> ())(context) }
}

type Reseed = unsafe extern "C" fn(Pointer, c_int, *const u8, usize, *const u8, usize) -> c_int;

/// The functions of the loaded library.
#[derive(Clone, Copy)]
pub(super) struct Openssl {
    seed_default: unsafe extern "C" fn(*const u8, c_int),
    /// A version that lacks these has no contexts either.
    for_contexts: Option<(unsafe extern "C" fn(Pointer) -> Pointer, Reseed)>,
}

impl Openssl {
    pub(super) fn find() -> Option<Self> {
        // SAFETY: the types are those of OpenSSL's headers.
        unsafe {
            Some(Self {
                seed_default: function(c"RAND_seed")?,
                for_contexts: function(c"RAND_get0_primary").zip(function(c"EVP_RAND_reseed")),
            })
        }
    }

    pub(super) fn reseed(self, seed: &[u8]) {
        // SAFETY: each only reads the seed, and the contexts are alive. The other generators of a
        // context follow its primary one.
        unsafe {
            (self.seed_default)(seed.as_ptr(), seed.len() as c_int);
            let Some((primary_of, reseed)) = self.for_contexts else {
                return;
            };
            for address in with_contexts(|all| all.clone()) {
                let primary = primary_of(address as Pointer);
                // Without a primary generator, a context gives no random bytes at all.
                let is_fresh = primary.is_null()
                    || reseed(primary, 0, null(), 0, seed.as_ptr(), seed.len()) == 1;
                assert!(is_fresh, "OpenSSL takes no new seed");
            }
        }
    }
}

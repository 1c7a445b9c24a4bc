//! Gives each request generators that no other request has had.
//!
//! `random_bytes` and the like ask the kernel, and need nothing.

use std::ffi::{c_int, c_uint, c_void};
use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use php_sapi::wrap::Wrapping;

use super::kept::shared_memory;
use super::libraries::function;
use super::openssl::Openssl;

/// The reseeding functions of the libraries that this process has loaded.
#[derive(Clone, Copy)]
pub(super) struct Generators {
    openssl: Option<Openssl>,
    gnutls: Option<unsafe extern "C" fn()>,
}

unsafe extern "C" {
    fn initstate(seed: c_uint, state: *mut c_void, len: usize) -> *mut c_void;
}

/// The state of `rand` and `random`: a word of libc's own, and then the table. `srandom` would fill
/// that from 32 bits, too few to keep 10,000 requests apart.
static LIBC_STATE: [AtomicU32; 32] = [const { AtomicU32::new(0) }; 32];

impl Generators {
    /// Call it just before a snapshot. Generators that seed themselves on first use are put back
    /// to before that use, which costs a request nothing.
    pub(super) fn prepare() -> Self {
        php_sapi::snapshot::forget_seeds();
        // SAFETY: the types are those of the libraries' headers. libc may write to the atomics.
        let generators = unsafe {
            let state = LIBC_STATE.as_ptr().cast_mut().cast();
            initstate(1, state, size_of_val(&LIBC_STATE));
            if let Some(reset) =
                function::<unsafe extern "C" fn(c_int, *mut c_void)>(c"sqlite3_randomness")
            {
                reset(0, std::ptr::null_mut());
            }
            Self {
                openssl: Openssl::find(),
                gnutls: function(c"gnutls_rnd_refresh"),
            }
        };
        // OpenSSL sets itself up on first use.
        generators.reseed();
        generators
    }

    pub(super) fn reseed(self) {
        let mut seeds = [0u64; 6];
        // SAFETY: it fills in `seeds`.
        let filled = unsafe { libc::getrandom(seeds.as_mut_ptr().cast(), size_of_val(&seeds), 0) };
        let is_full = filled == size_of_val(&seeds) as isize;
        assert!(is_full, "the kernel gives no random bytes");
        let [own, libc_seed, openssl_seed @ ..] = seeds;
        fastrand::seed(own);
        (LIBC_STATE[1..].iter()).for_each(|word| word.store(fastrand::u32(..), Relaxed));
        let mut seed48 = [0, 16, 32].map(|shift| (libc_seed >> shift) as u16);
        // SAFETY: each only reads its seed.
        unsafe {
            libc::seed48(seed48.as_mut_ptr());
            if let Some(openssl) = self.openssl {
                openssl.reseed(openssl_seed.map(u64::to_ne_bytes).as_flattened());
            }
            if let Some(refresh) = self.gnutls {
                refresh();
            }
        }
    }
}

/// PHP would seed `mt_rand` with 32 bits and `lcg_value` with 20, too few to keep 10,000 requests
/// apart. Call it at the start of a request.
pub(crate) fn seed_php() {
    php_sapi::snapshot::seed_lcg(fastrand::u32);
    php_sapi::snapshot::fill_mt_rand(fastrand::fill);
    php_sapi::snapshot::fill_session_generator(fastrand::fill);
}

/// `uniqid` is the time in microseconds, which two processes can read at once. So each claims its
/// microsecond in memory that all share, or tries again. Call it in the prototype.
pub(super) fn keep_uniqid_unique(functions: &Wrapping) -> io::Result<()> {
    const SLOTS: usize = 4096;
    let memory = Box::leak(Box::new(shared_memory(SLOTS * size_of::<AtomicU64>())?));
    // SAFETY: the memory is aligned, zeroed, never unmapped, and used in no other way.
    let claims: &[AtomicU64; SLOTS] = unsafe { &*memory.as_mut_ptr().cast() };
    functions.wrap("uniqid", move |call| {
        loop {
            call.proceed()?;
            match php_sapi::snapshot::time_in_uniqid(call) {
                Some(time) if claims[time as usize % SLOTS].swap(time, Relaxed) == time => {
                    php_sapi::snapshot::discard_uniqid(call);
                }
                _ => return Ok(()),
            }
        }
    });
    Ok(())
}

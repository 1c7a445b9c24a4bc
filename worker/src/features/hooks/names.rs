//! Name look-ups. glibc's resolver waits out of our reach, so each runs on a thread of its own.
//!
//! An interrupted fiber leaves its thread behind, which therefore uses none of the caller's memory.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use libc::{addrinfo, hostent, sockaddr, socklen_t};
use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, SigmaskHow};

use super::polling::{await_any, entry};
use super::waiting::keep_trying;
use super::{Category, parks};
use crate::os::{original, unhooked};

/// `h_errno`'s value for a failure that may pass.
const TRY_AGAIN: c_int = 2;

/// `None` if the fiber is interrupted, or there is no room for a thread.
fn on_thread<T: Send + 'static>(look_up: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let done = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC).ok()?);
    let signal = done.clone();
    // Signals must go on reaching the engine's thread.
    let mask = SigSet::all()
        .thread_swap_mask(SigmaskHow::SIG_SETMASK)
        .ok()?;
    let thread = std::thread::Builder::new().spawn(move || {
        let found = look_up();
        let _ = signal.write(1);
        found
    });
    let _ = mask.thread_set_mask();
    let thread = thread.ok()?;
    await_any(&mut [entry(done.as_fd().as_raw_fd(), libc::POLLIN)], None).ok()?;
    thread.join().ok()
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn copy(text: *const c_char) -> Option<CString> {
    // SAFETY: as the caller guarantees.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_owned())
}

fn pointer(text: &Option<CString>) -> *const c_char {
    text.as_ref().map_or(null(), |text| text.as_ptr())
}

/// # Safety
/// As for `copy`.
unsafe fn needs_look_up(host: *const c_char) -> bool {
    let is_address = |host: &str| host.parse::<std::net::IpAddr>().is_ok();
    // SAFETY: as the caller guarantees.
    !host.is_null() && !unsafe { CStr::from_ptr(host).to_str() }.is_ok_and(is_address)
}

struct Addresses(*mut addrinfo);

// SAFETY: the list is plain heap memory with one owner.
unsafe impl Send for Addresses {}

impl Drop for Addresses {
    fn drop(&mut self) {
        // SAFETY: it is null or came from `getaddrinfo`.
        unsafe { libc::freeaddrinfo(self.0) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    result: *mut *mut addrinfo,
) -> c_int {
    let original = original!(getaddrinfo: fn(*const c_char, *const c_char, *const addrinfo, *mut *mut addrinfo) -> c_int);
    // SAFETY: the caller's arguments, or copies. The pointers in hints must be null.
    unsafe {
        if !parks(Category::Net) || !needs_look_up(host) {
            return unhooked(|| original(host, service, hints, result));
        }
        let (host, service) = (copy(host), copy(service));
        let hints =
            (hints.as_ref()).map(|it| (it.ai_flags, it.ai_family, it.ai_socktype, it.ai_protocol));
        let answer = on_thread(move || {
            let hints = hints.map(|(ai_flags, ai_family, ai_socktype, ai_protocol)| addrinfo {
                ai_flags,
                ai_family,
                ai_socktype,
                ai_protocol,
                ..std::mem::zeroed()
            });
            let hints = hints.as_ref().map_or(null(), std::ptr::from_ref);
            let mut found = Addresses(null_mut());
            let code = original(pointer(&host), pointer(&service), hints, &mut found.0);
            (code, Errno::last_raw(), found)
        });
        let Some((code, errno, mut found)) = answer else {
            return libc::EAI_AGAIN;
        };
        if code == 0 {
            *result = std::mem::replace(&mut found.0, null_mut());
        }
        Errno::set_raw(errno);
        code
    }
}

/// `gethostbyaddr()`.
#[unsafe(no_mangle)]
unsafe extern "C" fn getnameinfo(
    address: *const sockaddr,
    length: socklen_t,
    host: *mut c_char,
    host_room: socklen_t,
    service: *mut c_char,
    service_room: socklen_t,
    flags: c_int,
) -> c_int {
    let original = original!(getnameinfo: fn(*const sockaddr, socklen_t, *mut c_char, socklen_t, *mut c_char, socklen_t, c_int) -> c_int);
    // SAFETY: the caller's arguments, or copies of the same sizes.
    unsafe {
        let look_up = move |address, host, service, room| {
            original(address, length, host, host_room, service, room, flags)
        };
        if host.is_null() || flags & libc::NI_NUMERICHOST != 0 || !parks(Category::Net) {
            return unhooked(|| look_up(address, host, service, service_room));
        }
        let address = std::slice::from_raw_parts(address.cast::<u8>(), length as usize).to_vec();
        let service_room = if service.is_null() { 0 } else { service_room };
        let answer = on_thread(move || {
            let mut names = [host_room, service_room].map(|room| vec![0; room as usize]);
            let [host, service] = names.each_mut().map(|name| name.as_mut_ptr());
            let code = look_up(address.as_ptr().cast(), host, service, service_room);
            (code, names)
        });
        let Some((code, names)) = answer else {
            return libc::EAI_AGAIN;
        };
        for (name, target) in names.iter().zip([host, service]) {
            if !name.is_empty() {
                target.copy_from_nonoverlapping(name.as_ptr(), name.len());
            }
        }
        code
    }
}

struct Host {
    entry: hostent,
    /// What the entry points into.
    _storage: Vec<c_char>,
    is_found: bool,
    error: c_int,
}

// SAFETY: its pointers lead into its own storage.
unsafe impl Send for Host {}

thread_local! {
    static LAST_HOST: RefCell<Option<Host>> = const { RefCell::new(None) };
}

/// PHP passes one global buffer, and frees it at the next look-up, which may be another fiber's. So
/// the answer lies in memory of ours. It lasts until the next answer, as it does in PHP's buffer.
#[unsafe(no_mangle)]
unsafe extern "C" fn gethostbyname_r(
    name: *const c_char,
    entry: *mut hostent,
    storage: *mut c_char,
    room: usize,
    result: *mut *mut hostent,
    error: *mut c_int,
) -> c_int {
    let original = original!(gethostbyname_r: fn(*const c_char, *mut hostent, *mut c_char, usize, *mut *mut hostent, *mut c_int) -> c_int);
    // SAFETY: the caller's arguments, or memory of ours with its own size.
    unsafe {
        if !parks(Category::Net) || !needs_look_up(name) {
            return unhooked(|| original(name, entry, storage, room, result, error));
        }
        let name = copy(name);
        let answer = on_thread(move || {
            let (mut entry, mut found, mut error) = (std::mem::zeroed(), null_mut(), 0);
            let mut storage = vec![0; 1024];
            while libc::ERANGE
                == original(
                    pointer(&name),
                    &mut entry,
                    storage.as_mut_ptr(),
                    storage.len(),
                    &mut found,
                    &mut error,
                )
            {
                storage.resize(2 * storage.len(), 0);
            }
            Host {
                entry,
                _storage: storage,
                is_found: !found.is_null(),
                error,
            }
        });
        *error = answer.as_ref().map_or(TRY_AGAIN, |host| host.error);
        *result = LAST_HOST.with_borrow_mut(|last| {
            *last = answer.filter(|host| host.is_found);
            last.as_mut().map_or(null_mut(), |host| &raw mut host.entry)
        });
        0
    }
}

/// glibc's `struct __res_state` on 64-bit Linux.
#[repr(C)]
struct Resolver {
    settings: [u64; 62],
    res_h_errno: c_int,
    sockets: [u32; 17],
}

unsafe extern "C" {
    fn __res_ninit(resolver: *mut Resolver) -> c_int;
    fn __res_nclose(resolver: *mut Resolver);
}

/// `dns_get_record()` and its kin, which pass a resolver with the system's settings.
#[unsafe(no_mangle)]
unsafe extern "C" fn res_nsearch(
    resolver: *mut Resolver,
    name: *const c_char,
    class: c_int,
    kind: c_int,
    answer: *mut u8,
    room: c_int,
) -> c_int {
    let original = original!(res_nsearch: fn(*mut Resolver, *const c_char, c_int, c_int, *mut u8, c_int) -> c_int);
    // SAFETY: the caller's arguments, or copies of the same sizes. A new resolver starts as zeroes.
    unsafe {
        if !parks(Category::Net) || !super::is_called_by("standard") {
            return original(resolver, name, class, kind, answer, room);
        }
        let name = copy(name);
        let found = on_thread(move || {
            let (mut resolver, mut packet) = (std::mem::zeroed(), vec![0; room as usize]);
            (__res_ninit(&mut resolver) == 0).then(|| {
                let (name, out) = (pointer(&name), packet.as_mut_ptr());
                let length = original(&mut resolver, name, class, kind, out, room);
                let error = resolver.res_h_errno;
                __res_nclose(&mut resolver);
                (length, error, packet)
            })
        });
        let (length, error, packet) = found.flatten().unwrap_or((-1, TRY_AGAIN, Vec::new()));
        answer.copy_from_nonoverlapping(packet.as_ptr(), packet.len());
        (*resolver).res_h_errno = error;
        length
    }
}

/// libcurl has a look-up thread of its own, and waits for it even after a transfer has timed out.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_join(thread: libc::pthread_t, result: *mut *mut c_void) -> c_int {
    let original = original!(pthread_join: fn(libc::pthread_t, *mut *mut c_void) -> c_int);
    // SAFETY: the caller's arguments.
    let attempt = || match unsafe { libc::pthread_tryjoin_np(thread, result) } {
        libc::EBUSY => Err(Errno::EAGAIN),
        code => Ok(code),
    };
    let parked = (parks(Category::Net) && super::is_called_by("curl"))
        .then(|| keep_trying(None, None, attempt).ok());
    // SAFETY: as above. Even an interrupted fiber must wait, as the thread's memory is freed next.
    (parked.flatten()).unwrap_or_else(|| unsafe { original(thread, result) })
}

//! Adapts libc to memory that will be put back.

use std::ffi::{c_char, c_uint};
use std::sync::Once;

/// Room on the C heap. A request that stays inside the snapshot's mappings needs no scan.
const HEAP_ROOM: usize = 2 << 20;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

pub(super) fn prepare() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        move_environment_off_the_stack();
        stop_restartable_sequences();
    });
    // SAFETY: these only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 * HEAP_ROOM as i32);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
    drop(std::hint::black_box(Vec::<u8>::with_capacity(HEAP_ROOM)));
}

/// `putenv` changes the list in place, and the first list lies on the main stack.
fn move_environment_off_the_stack() {
    // SAFETY: there is one thread, the list ends with a null pointer, and its copy is never freed.
    unsafe {
        if !environ.is_null() {
            let count = (0..).take_while(|&i| !(*environ.add(i)).is_null()).count();
            let copy = std::slice::from_raw_parts(environ, count + 1).to_vec();
            environ = copy.leak().as_mut_ptr();
        }
    }
}

/// The kernel keeps the processor's number in an area of the thread's memory, and may end a process
/// that writes there. Without the area, glibc asks the kernel instead.
fn stop_restartable_sequences() {
    const UNREGISTER: i32 = 1;
    const MIN_SIZE: c_uint = 32;
    let signature: u32 = if cfg!(target_arch = "aarch64") {
        0xd428_bc00
    } else {
        0x5305_3053
    };
    // SAFETY: glibc declares the two symbols with these types, if it registers an area at all. The
    // kernel refuses any address but the registered one.
    unsafe {
        let offset = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_offset".as_ptr()).cast::<isize>();
        let size = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_size".as_ptr()).cast::<c_uint>();
        if !offset.is_null() && !size.is_null() && *size > 0 {
            let area = thread_pointer().wrapping_add_signed(*offset);
            let len = MIN_SIZE.max(*size);
            libc::syscall(libc::SYS_rseq, area, len, UNREGISTER, signature);
        }
    }
}

fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: each reads the register that the platform's ABI sets aside for it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            pointer = 0;
        }
    }
    pointer
}

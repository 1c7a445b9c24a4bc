//! Exports the functions of libc that `oxphp-worker` stands in for. By itself the linker would
//! export only those that libphp calls, and miss the ones that an extension does.

const STAND_INS: &[&str] = &[
    "dlopen",
    // Hooks.
    "__poll_chk accept close connect flock getaddrinfo gethostbyname_r getnameinfo nanosleep poll",
    "pthread_join read recv recvfrom recvmsg res_nsearch select send sendmsg sendto sleep usleep",
    "write",
];

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    for name in STAND_INS.iter().flat_map(|names| names.split(' ')) {
        println!("cargo:rustc-link-arg-bin=oxphp-worker=-Wl,--export-dynamic-symbol={name}");
    }
}

//! Exports the functions of libc that `oxphp-worker` stands in for. By itself the linker would
//! export only those that libphp calls, and miss the ones that an extension does.

#[path = "php-sapi/php_config.rs"]
mod php_config;

const STAND_INS: &[&str] = &[
    "dlopen",
    // Hooks.
    "__poll_chk accept accept4 close connect flock getaddrinfo gethostbyname_r getnameinfo",
    "nanosleep poll pthread_join read recv recvfrom recvmsg res_nsearch select send sendmsg sendto",
    "sleep usleep getgrnam getpwnam getpwnam_r getpwuid getpwuid_r write",
    // Snapshots.
    "alarm chdir chroot fchdir initgroups nice prlimit prlimit64 sched_setaffinity setegid",
    "seteuid setgid setns setpgid setpriority setrlimit setrlimit64 setsid setuid sigaction signal",
    "semop timer_create umask unshare",
    "madvise mmap mmap64 mprotect mremap munmap shmat OSSL_LIB_CTX_free OSSL_LIB_CTX_new",
    // Reports of writes.
    "chmod chown fopen fopen64 link mkdir mkstemp mkstemp64 open open64 remove rename rmdir",
    "symlink unlink utime",
];

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    // For the tests of what only a newer PHP has.
    php_config::declare_version();
    // The loader does not look under every prefix, and knows /usr/local only after ldconfig.
    let prefix = php_config::php_config("--prefix");
    if prefix != "/usr" {
        println!("cargo:rustc-link-arg-bin=oxphp-worker=-Wl,-rpath,{prefix}/lib");
    }
    for name in STAND_INS.iter().flat_map(|names| names.split(' ')) {
        println!("cargo:rustc-link-arg-bin=oxphp-worker=-Wl,--export-dynamic-symbol={name}");
    }
}

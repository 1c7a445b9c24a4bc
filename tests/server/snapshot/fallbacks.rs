//! A process that cannot be restored exactly is replaced.

use test_support::{Endpoint, Server};

use super::{fallbacks, one_worker};

const BOOT: &str = "$libc = FFI::cdef('
    int pthread_create(unsigned long *, void *, void *, void *);
    int pthread_join(unsigned long, void *);
    void *dlsym(void *, const char *);
    void *dlopen(const char *, int);
    int dup(int);
    void *mmap(void *, size_t, int, int, int, long);
    int munmap(void *, size_t);');
    $shared = $libc->mmap(null, 4096, 3, 0x21, -1, 0);
    function start_thread(string $function) {
        global $libc;
        $thread = $libc->new('unsigned long');
        $libc->pthread_create(FFI::addr($thread), null, $libc->dlsym(null, $function), null);
        return $thread->cdata;
    }";

/// Runs the statements in a request, and returns whether the next request met the same process.
fn survives(server: &Server, statements: &str) -> bool {
    let before = server
        .request("/")
        .body(statements)
        .send()
        .assert_status(200)
        .text();
    before == server.get("/").assert_status(200).text()
}

fn evaluating() -> Server {
    let handler = "global $libc, $shared; eval(file_get_contents('php://input')); echo getmypid();";
    one_worker()
        .ini("ffi.enable = 1")
        .worker_after(BOOT, handler)
        .start()
}

#[test]
fn each_lasting_change_replaces_the_process_and_is_counted() {
    let server = evaluating();
    let rows = [
        ("thread", "start_thread('pause');"),
        ("library", "$libc->dlopen('libBrokenLocale.so.1', 1);"),
        ("mapping", "$libc->munmap($shared, 4096);"),
        ("attribute", "proc_nice(1);"),
    ];
    for (reason, statements) in rows {
        assert!(!survives(&server, statements), "{reason}");
    }
    assert_eq!(fallbacks(&server), rows.map(|(reason, _)| (reason, 1)));
    let warning = server.wait_for_log("a restore cannot undo");
    assert_eq!(warning.field("reason"), "thread");
}

#[test]
fn what_can_be_undone_replaces_nothing() {
    let server = evaluating();
    for statements in [
        "$libc->pthread_join(start_thread('getpid'), null);",
        "$libc->dup(2);",
        "$libc->mmap(null, 1 << 30, 0, 0x22, -1, 0);",
        "if ($child = pcntl_fork()) { pcntl_waitpid($child, $status); } else { exit; }",
    ] {
        assert!(survives(&server, statements), "{statements}");
    }
    assert_eq!(fallbacks(&server), []);
}

#[test]
fn a_library_that_loads_on_first_use_costs_one_process_only() {
    let server = evaluating();
    let convert = "iconv('UTF-8', 'KOI8-R', 'text');";
    assert!(!survives(&server, convert));
    assert!(survives(&server, convert));
    assert_eq!(fallbacks(&server), [("library", 1)]);
}

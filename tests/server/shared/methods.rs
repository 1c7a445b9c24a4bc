//! Every method and exception, from two processes. The checks are in the fixture's scripts.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use test_support::{Endpoint, assert_all, run};

use super::{builder, script};

/// Those that count entries come first, since a fatal error in a resident worker can leak a handle.
const SCRIPTS: [&str; 9] = [
    "deaths", "values", "registry", "atomics", "map", "channel", "mutex", "once", "pool",
];

#[test]
fn the_classes_work_across_workers_in_every_mode() {
    let builder = (builder().ini("display_errors=1"))
        .expect_error("on purpose")
        .expect_crashes();
    for server in builder.classic_and_resident() {
        for name in SCRIPTS {
            let answer = server.get(&format!("/{name}.php")).text();
            assert_eq!(answer, "passed", "{name}");
        }
        assert_eq!(server.wait_for_log("only logged").level, "WARN");
    }
}

#[test]
fn the_classes_work_across_the_forks_of_a_script() {
    let builder = builder().ini("display_errors=stderr").arg("run");
    let site = builder.build_site();
    assert_all(SCRIPTS, "passed", |name| {
        run(builder
            .command(&site)
            .arg(site.root().join(format!("{name}.php"))))
    });
}

#[test]
fn a_mutex_whose_value_is_damaged_stays_corrupted() {
    const TEXT: &str = "a value to be found";
    /// With the limits below, the heap's first blocks lie within this.
    const SEARCHED_BYTES: usize = 2 << 20;
    let read = format!(
        "$mutex = Registry::mutex('m', fn () => new Mutex('{TEXT}'));
        try {{ echo $mutex->withLock(fn ($it) => $it); }} catch (CorruptedMutexException) {{ echo 'corrupted'; }}"
    );
    let server = (builder()
        .env("SHARED_MAX_ENTRIES", "4")
        .file("read.php", script(&read)))
    .start();
    assert_eq!(server.get("/read.php").text(), TEXT);

    // The heap is by far the largest of the supervisor's files.
    let descriptors = fs::read_dir(format!("/proc/{}/fd", server.supervisor().pid)).unwrap();
    let heap = (descriptors.map(|entry| entry.unwrap().path()))
        .max_by_key(|path| fs::metadata(path).map_or(0, |it| it.len()));
    let heap = File::options()
        .read(true)
        .write(true)
        .open(heap.unwrap())
        .unwrap();
    let mut bytes = vec![0; SEARCHED_BYTES];
    heap.read_exact_at(&mut bytes, 0).unwrap();
    let text = bytes
        .windows(TEXT.len())
        .position(|it| it == TEXT.as_bytes());
    let length = text.unwrap() - 1;
    for byte in [0xFF, bytes[length]] {
        heap.write_all_at(&[byte], length as u64).unwrap();
        assert_eq!(server.get("/read.php").text(), "corrupted");
    }
}

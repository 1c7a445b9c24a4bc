//! What a worker saves between requests that follow each other at once must not show.

use std::fs;

use test_support::{Endpoint, Server, wait_until};

use crate::scenes::{enqueue, hold, php, pool};

/// Has the only worker run these requests with no pause between them.
fn answers<const N: usize>(server: &Server, targets: [&str; N]) -> [String; N] {
    let held = hold(server, "first");
    let pending = targets.map(|target| enqueue(server, server.request(target)));
    held.release();
    pending.map(|response| response.finish().assert_status(200).text())
}

#[test]
fn each_script_starts_in_its_own_directory() {
    let script = "<?php echo basename(getcwd()); isset($_GET['leave']) && chdir('/');";
    let server = (pool(1).file("a/x.php", script).file("b/x.php", script)).start();
    let targets = ["/a/x.php", "/a/x.php?leave", "/a/x.php", "/b/x.php"];
    assert_eq!(answers(&server, targets), ["a", "a", "a", "b"]);
}

#[test]
fn a_request_sees_a_directory_that_was_replaced_before_it_arrived() {
    let script = php("wait_at_gate('go'); readfile('./name');");
    let server = (pool(1).file("app/x.php", &*script).file("app/name", "old")).start();
    let site = server.site();
    let first = server.request("/app/x.php").spawn();
    site.wait_for_arrival("go");
    fs::rename(site.root().join("app"), site.root().join("former")).unwrap();
    site.write("app/x.php", script);
    site.write("app/name", "new");
    let second = enqueue(&server, server.request("/app/x.php"));
    site.open_gate("go");
    assert_eq!(first.finish().text(), "old");
    assert_eq!(second.finish().text(), "new");
}

#[test]
fn a_directory_that_was_missing_is_entered_once_it_is_back() {
    let restore = "<?php echo basename(getcwd()); is_dir(__DIR__) || rename('away', __DIR__);";
    let server = (pool(1).file("app/x.php", restore))
        .file("remove.php", "<?php rename('app', 'away');")
        // So that the script runs without its file.
        .ini("opcache.validate_timestamps = 0\nopcache.file_update_protection = 0")
        .start();
    server.get("/app/x.php").assert_status(200);
    let [_, missing, back] = answers(&server, ["/remove.php", "/app/x.php", "/app/x.php"]);
    assert_ne!(missing, "app");
    assert_eq!(back, "app");
}

#[test]
fn opcache_is_locked_during_each_cached_request_and_not_while_the_worker_sleeps() {
    let script = r"<?php
        $files = implode(array_map(fn ($path) => @file_get_contents($path), glob('/proc/self/fdinfo/*')));
        echo preg_match('/POSIX +ADVISORY +READ +\d+ \S+ 1 1$/m', $files) ? getmypid() : 'unlocked';";
    let server = (pool(1).file("x.php", script).file("off/x.php", script))
        .file("off/.user.ini", "opcache.enable = 0")
        .start();
    let [pid, second, off, third] = answers(&server, ["/x.php", "/x.php", "/off/x.php", "/x.php"]);
    assert_eq!(off, "unlocked");
    assert!(pid.parse::<u32>().is_ok(), "{pid}");
    assert_eq!([&second, &third], [&pid; 2]);
    wait_until("the lock to be released", || {
        let files = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
        (files.flat_map(|file| fs::read_to_string(file?.path())))
            .all(|about| !about.contains(&format!(" READ {pid} ")))
    });
}

#[test]
fn a_request_that_runs_uncached_does_not_delay_the_restart() {
    let status = "<?php echo opcache_get_status(false)['opcache_statistics']['manual_restarts'];";
    let server = (pool(3).file("status.php", status))
        .file("reset.php", "<?php opcache_reset();")
        .start();
    let [busy, delaying] = ["busy", "delaying"].map(|gate| hold(&server, gate));
    server.get("/reset.php").assert_status(200);
    let third = hold(&server, "third");
    // It starts while the restart is pending, straight after a request that used the cache.
    let uncached = enqueue(&server, server.request("/hold.php?gate=uncached"));
    busy.release();
    server.site().wait_for_arrival("uncached");
    delaying.release();
    wait_until("the restart", || server.get("/status.php").text() == "1");
    third.release();
    server.site().open_gate("uncached");
    uncached.finish().assert_status(200);
}

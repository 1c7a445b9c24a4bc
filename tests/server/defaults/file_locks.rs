//! No file lock outlives the request that took it.

use std::process::Command;

use test_support::{Endpoint, Server, program};

use crate::scenes::{php, running};

fn is_locked(server: &Server, path: &str) -> bool {
    let mut attempt = Command::new(program("flock"));
    attempt.args(["--nonblock", "--conflict-exit-code=7"]);
    let status = attempt
        .arg(server.site().dir().join(path))
        .arg("true")
        .status();
    match status.unwrap().code() {
        Some(code @ (0 | 7)) => code == 7,
        other => panic!("flock ended with {other:?}"),
    }
}

/// As Symfony's strict handler does.
const READS_TO_VALIDATE: &str = "
    session_set_save_handler(new class extends SessionHandler implements SessionUpdateTimestampHandlerInterface {
        function validateId(string $id): bool {
            $data = $this->read($id);
            isset($_GET['late']) && set_time_limit(1);
            while (isset($_GET['late']));
            return $data !== '';
        }
        function updateTimestamp(string $id, string $data): bool { return true; }
    });
    session_id('visitor');
    session_start(['use_strict_mode' => true]);
    echo $_SESSION['name'];";

#[test]
fn a_timeout_while_a_session_starts_leaves_it_unlocked() {
    let builder = running(READS_TO_VALIDATE)
        .file("../sessions/sess_visitor", r#"name|s:3:"ann";"#)
        .expect_error("Maximum execution time");
    for server in builder.classic_and_resident() {
        server.get("/test.php?late").assert_status(504);
        assert!(!is_locked(&server, "sessions/sess_visitor"));
        assert_eq!(server.get("/test.php").text(), "ann");
    }
}

#[test]
fn a_lock_on_the_bootstraps_file_goes_with_its_request_and_the_bootstraps_own_stays() {
    let boot =
        "[$own, $shared] = [fopen('../own', 'c'), fopen('../shared', 'c')]; flock($own, LOCK_EX);";
    let handler = "global $own, $shared; flock($own, LOCK_EX); flock($shared, LOCK_EX);";
    let server = Server::builder()
        .workers(1)
        .worker_after(boot, handler)
        .start();
    server.get("/").assert_status(200);
    assert_eq!(
        ["own", "shared"].map(|it| is_locked(&server, it)),
        [true, false]
    );
}

#[test]
fn a_lock_that_was_handed_to_a_child_process_stays() {
    let child = "$lock = fopen('../job', 'c'); flock($lock, LOCK_EX);
        exec('while [ ! -e ../done ]; do sleep 0.05; done > /dev/null 2>&1 &');";
    let server = Server::builder().file("job.php", php(child)).start();
    server.get("/job.php").assert_status(200);
    let was_locked = is_locked(&server, "job");
    server.site().write("../done", "");
    assert!(was_locked);
    test_support::wait_until("the child to end", || !is_locked(&server, "job"));
}

//! `max_execution_time` in CPU time, and `REQUEST_TIMEOUT_SECONDS` in wall-clock time.

use test_support::{Endpoint, Server, ServerBuilder};

use crate::scenes::{assert_serves, end_of, running};
use crate::twins::small_site;

const OUT_OF_CPU: &str = "Maximum execution time of 1 second exceeded";
const OVERDUE: &str = "took longer than REQUEST_TIMEOUT_SECONDS";

fn classic_and_snapshot(builder: ServerBuilder) -> impl Iterator<Item = Server> {
    let snapshot = builder.clone().worker_for_scripts("").snapshot();
    [builder, snapshot].into_iter().map(|it| it.start())
}

#[test]
fn waiting_is_free_and_no_signal_cuts_it_short() {
    let builder = running("echo time_nanosleep(1, 400_000_000) === true ? 'rested' : 'woken';");
    for server in classic_and_snapshot(builder.ini("max_execution_time = 1")) {
        assert_eq!(server.get("/test.php").assert_status(200).text(), "rested");
    }
}

#[test]
fn each_request_has_its_own_cpu_time() {
    let code = "$cpu = fn () => ($u = getrusage()) ? $u['ru_utime.tv_sec'] + $u['ru_stime.tv_sec']
            + ($u['ru_utime.tv_usec'] + $u['ru_stime.tv_usec']) / 1e6 : 0;
        for ($end = $cpu() + 0.6; $cpu() < $end;); usleep(600_000); echo 'done';";
    let server = running(code).ini("max_execution_time = 1").start();
    for _ in 0..2 {
        assert_eq!(server.get("/test.php").text(), "done");
    }
}

#[test]
fn the_request_timeout_ends_a_wait_whatever_php_ini_says() {
    for limit in [0, 30] {
        let builder = running("mark_end('slow'); sleep(600);")
            .ini(&format!(
                "max_execution_time = {limit}\nmax_input_time = -1"
            ))
            .env("REQUEST_TIMEOUT_SECONDS", "1")
            .expect_error(OVERDUE);
        for server in classic_and_snapshot(builder) {
            server.get("/test.php").assert_status(504);
            assert!(
                end_of(&server, "slow")["error"]
                    .to_string()
                    .contains(OVERDUE)
            );
            assert_serves(&server);
        }
    }
}

#[test]
fn a_script_that_asks_for_more_time_gets_it() {
    for configured in [0, 30] {
        let builder = running("set_time_limit($_GET['limit']); usleep(1_300_000); echo 'done';")
            .ini(&format!("max_execution_time = {configured}"))
            .env("REQUEST_TIMEOUT_SECONDS", "1");
        for server in classic_and_snapshot(builder) {
            for target in ["/test.php?limit=0", "/test.php?limit=50"] {
                assert_eq!(server.get(target).text(), "done");
            }
        }
    }
}

#[test]
fn a_preset_has_the_same_limits() {
    let boot = "$later = function () { while (isset($_GET['spin'])); usleep($_GET['us']); return 'done'; };";
    let site = small_site(boot).ini("max_execution_time = 1").build();
    let server = (Server::builder().env("REQUEST_TIMEOUT_SECONDS", "60"))
        .expect_error(OUT_OF_CPU)
        .start_preset("laravel", &site);
    assert_eq!(server.get("/?us=1400000").json(), "done");
    server.get("/?spin").assert_status(504);
    server.wait_for_log(OUT_OF_CPU);
}

#[test]
fn the_request_timeout_is_ten_minutes() {
    let config = running("").start().internal().get("/config").json();
    assert_eq!(config["request_timeout_seconds"], 600);
}

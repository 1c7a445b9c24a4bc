//! A request ends as in classic mode, and the bootstrap's objects end with the process.

use std::fs;

use test_support::{CookieJar, Endpoint, Server, Signal, json};

use super::{fallbacks, one_worker};

const NOISY: &str = "class Noisy {
    public $other;
    public function __construct(public string $name) {}
    public function __destruct() {
        file_put_contents(SIGNALS . '/../ends', \"$this->name \", FILE_APPEND);
        echo \"[$this->name]\";
    }
}";

fn ends(server: &Server) -> String {
    fs::read_to_string(server.site().dir().join("ends")).unwrap_or_default()
}

#[test]
fn the_order_of_the_end_is_that_of_classic_mode() {
    let script = format!(
        "<?php require_once 'helpers.php'; {NOISY}
        class Holder {{ public static $held; }}
        session_start();
        ob_start(fn ($output) => \"<$output>\");
        echo json_encode($_SESSION);
        Holder::$held = new Noisy('static');
        $GLOBALS['a'] = new Noisy('first global');
        $GLOBALS['b'] = new Noisy('second global');
        (function () {{ $cycle = new Noisy('cycle'); $cycle->other = $cycle; }})();
        Holder::$held->other = new class {{ function __destruct() {{ $_SESSION['late'] = true; }} }};
        register_shutdown_function(fn () => print '[shutdown]');
        match ($_GET['end']) {{
            'exit' => exit, 'throw' => throw new Exception('on purpose'), 'return' => null,
            'fatal' => trigger_error('on purpose', E_USER_ERROR),
        }};"
    );
    let builder = Server::builder()
        .file("a.php", script)
        .expect_error("on purpose");
    let transcript = |server: Server| {
        let jar = CookieJar::default();
        let get = |end| {
            server
                .request(&format!("/a.php?end={end}"))
                .cookies(&jar)
                .send()
        };
        let responses = ["return", "exit", "throw", "fatal", "return"].map(get);
        (
            responses.map(|response| (response.status, response.text())),
            ends(&server),
        )
    };
    let classic = transcript(builder.start());
    assert!(
        classic.0[1]
            .1
            .starts_with(r#"<{"late":true}[shutdown][second global]"#),
        "{classic:?}"
    );
    assert_eq!(
        transcript(builder.worker_for_scripts("").snapshot().start()),
        classic
    );
}

#[test]
fn objects_of_the_bootstrap_are_destructed_once_when_the_process_ends() {
    let mut server = one_worker()
        .bootstrap(&format!(
            "<?php require_once 'helpers.php'; {NOISY}
            $service = new Noisy('service');
            oxphp_worker(function () {{
                $GLOBALS['service']->other = new Noisy('request');
                $GLOBALS['service']->name = 'changed';
                unset($GLOBALS['service']);
            }});
            new Noisy('after');"
        ))
        .start();
    for _ in 0..2 {
        assert_eq!(server.get("/").text(), "[request]");
    }
    server.signal(Signal::SIGTERM);
    assert!(server.wait_for_exit().success());
    assert_eq!(ends(&server), "request request after service ");
}

#[test]
fn streams_are_flushed_and_uploads_and_temporary_files_removed() {
    let handler = "$GLOBALS['packed'] = gzopen(SIGNALS . '/../packed.gz', 'w');
        gzwrite($GLOBALS['packed'], 'buffered');
        $GLOBALS['scratch'] = tmpfile();
        reply(count(glob(sys_get_temp_dir() . '/php*')));";
    let server = one_worker().worker(handler).start();
    let site = server.site();
    let upload = site.write("../upload", "contents");
    assert_eq!(
        server.request("/").upload("file", &upload).send().json(),
        json!(2)
    );
    assert_eq!(fs::read_dir(site.tmp()).unwrap().count(), 0);
    let unpacked =
        test_support::run(std::process::Command::new("zcat").arg(site.dir().join("packed.gz")));
    assert_eq!(unpacked, "buffered");
}

#[test]
fn fatal_errors_and_deadlines_cost_a_restore_and_no_new_boot() {
    let handler = "match ($_GET['end'] ?? null) {
            'fatal' => trigger_error('on purpose', E_USER_ERROR),
            'deadline' => set_time_limit(1) && sleep(10),
            null => print getmypid(),
        };";
    let builder = one_worker()
        .env("REQUEST_TIMEOUT_SECONDS", "1")
        .expect_error("on purpose")
        .expect_error("Maximum execution time");
    let server = builder.worker(handler).start();
    let pid = server.get("/").text();
    for _ in 0..5 {
        server.get("/?end=fatal").assert_status(500);
    }
    server.get("/?end=deadline").assert_status(504);
    assert_eq!(server.get("/").text(), pid);
    assert_eq!(fallbacks(&server), []);
}

#[test]
fn a_scheduled_exit_survives_the_restore() {
    let server = one_worker()
        .bootstrap(
            r"<?php require_once 'helpers.php';
            $worker = OxPHP\Server\Worker::current();
            oxphp_worker(function () use ($worker) { echo getmypid(); $worker->scheduleExit(); });
            $worker->requestCount() && mark('after', $worker->exitReason() . $worker->requestCount());",
        )
        .start();
    assert_ne!(server.get("/").text(), server.get("/").text());
    assert_eq!(server.site().wait_for_mark("after"), "scheduled1");
}

#[test]
fn a_semaphore_of_the_bootstrap_is_released_with_the_request_that_acquired_it() {
    let handler = "global $semaphore;
        echo (int) sem_acquire($semaphore, true);
        match ($_GET['then']) {
            'keep' => null, 'release' => sem_release($semaphore), 'remove' => sem_remove($semaphore),
        };";
    let server = (one_worker().worker_after("$semaphore = sem_get(0);", handler)).start();
    let acquired = ["keep", "release", "keep", "remove"]
        .map(|then| server.get(&format!("/?then={then}")).text());
    assert_eq!(acquired, ["1"; 4]);
    assert_eq!(fallbacks(&server), []);
}

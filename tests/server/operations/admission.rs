//! Which requests wait for a busy pool, which are refused, and how each is counted.

use test_support::{
    Endpoint, Load, Protocol, Request, Response, Server, ServerBuilder, Signal, wait_until,
};

use crate::scenes::{assert_serves, cancelled, enqueue, health, hold, php, pool, records, refused};

/// One worker, one slot, and room for two more requests with 100 bytes between them.
fn cramped() -> ServerBuilder {
    pool(1)
        .env("QUEUE_CAPACITY", "1")
        .env("QUEUE_MAX_WAITING", "2")
        .env("QUEUE_MAX_WAITING_BYTES", "100")
}

fn job(server: &Server, id: &str) -> Request {
    server.request(&format!("/record.php?id={id}"))
}

fn jobs_run(server: &Server) -> Vec<String> {
    // With one worker, everything admitted earlier has then had its turn.
    assert_serves(server);
    records(server).into_iter().map(|(id, _)| id).collect()
}

#[track_caller]
fn assert_shed(response: Response) -> Response {
    response
        .assert_status(529)
        .assert_header("retry-after", "3")
}

/// Checks every reason: those not listed must not have been counted.
#[track_caller]
fn assert_refusals(server: &Server, expected: &[(&str, u64)]) {
    let reasons =
        "queue_full wait_timeout waiting_full waiting_bytes shutting_down pool_unavailable";
    let counted: Vec<_> = (reasons.split(' '))
        .filter_map(|reason| Some((reason, server.find_metric(&refused(reason))? as u64)))
        .filter(|(_, count)| *count > 0)
        .collect();
    assert_eq!(counted, expected);
}

/// Slots taken and slots free.
fn slots(server: &Server) -> [u64; 2] {
    ["oxphp_queue_depth", "oxphp_admission_slots_available"].map(|name| server.metric(name))
}

#[test]
fn requests_queue_then_wait_in_order_and_the_rest_is_refused() {
    let server = cramped().start();
    let busy = hold(&server, "busy");
    server.wait_for_metric("oxphp_admission_slots_available", 1);
    let ids = ["queued", "first-waiter", "second-waiter"];
    let admitted = ids.map(|id| enqueue(&server, job(&server, id)));
    assert_eq!(slots(&server), [1, 0]);

    // A full waiting set comes before the byte cap.
    assert_shed(job(&server, "surplus").body([0; 500]).send());
    assert_refusals(&server, &[("waiting_full", 1)]);
    busy.release();
    assert_eq!(admitted.map(|request| request.finish().text()), ids);
    assert_eq!(jobs_run(&server), ids);
    assert_eq!(slots(&server), [0, 1]);
}

#[test]
fn only_the_bodies_of_waiters_count_toward_the_byte_cap() {
    let server = cramped().start();
    let busy = hold(&server, "busy");
    let queued = enqueue(&server, job(&server, "queued").body([0; 500]));
    assert_shed(job(&server, "too-large").body([0; 101]).send());
    let exact = enqueue(&server, job(&server, "exact").body([0; 100]));
    assert_shed(job(&server, "one-more").body("x").send());
    let bodiless = enqueue(&server, job(&server, "bodiless"));

    assert_refusals(&server, &[("waiting_bytes", 2)]);
    busy.release();
    for request in [queued, exact, bodiless] {
        request.finish().assert_status(200);
    }
    assert_eq!(jobs_run(&server), ["queued", "exact", "bodiless"]);
}

#[test]
fn full_queue_refuses_at_once_while_all_else_answers_and_shows_why() {
    let server = cramped()
        .env("QUEUE_WAIT_TIMEOUT_MS", "0")
        .file("logo.txt", "static")
        .start();
    let busy = hold(&server, "busy");
    let queued = enqueue(&server, job(&server, "queued"));
    for protocol in Protocol::OVER_TCP {
        assert_shed(job(&server, "surplus").protocol(protocol).send());
    }
    assert_refusals(&server, &[("queue_full", 2)]);

    assert_eq!(health(&server), [200; 4]);
    assert_eq!(server.get("/logo.txt").text(), "static");
    server.get("/missing.php").assert_status(404);
    assert_eq!(slots(&server), [1, 0]);
    assert_eq!(server.metric("oxphp_admission_wait_budget_us"), 0);
    assert_eq!(server.metric("oxphp_admission_wait_budget_ceiling_us"), 0);
    server
        .internal()
        .get("/__workers")
        .assert_contains("/hold.php");

    busy.release();
    assert_eq!(queued.finish().text(), "queued");
    server.wait_for_metric("oxphp_queue_wait_us_count", 2);
    assert!(server.find_metric("oxphp_queue_wait_us_sum") > Some(0.0));
}

#[test]
fn deadline_answers_queued_and_waiting_requests_and_they_never_run() {
    let server = cramped().env("QUEUE_WAIT_TIMEOUT_MS", "1000").start();
    let busy = hold(&server, "busy");
    for request in ["a", "b"].map(|id| job(&server, id).body("x").spawn()) {
        assert_shed(request.finish());
    }
    assert_eq!(slots(&server), [0, 1]);
    assert_eq!(server.metric("oxphp_pending_requests"), 1);

    // It has outlived its own deadline, which does not limit a running script.
    busy.release();
    assert_eq!(jobs_run(&server), [""; 0]);
    assert_refusals(&server, &[("wait_timeout", 2)]);
    assert_eq!(server.metric("oxphp_admission_wait_wasted_total"), 2);
    server.wait_for_metric("oxphp_queue_wait_us_count", 2);
}

#[test]
fn waiter_that_leaves_frees_its_place_and_bytes_at_once() {
    for protocol in Protocol::OVER_TCP {
        let server = cramped()
            .env("QUEUE_MAX_WAITING", "1")
            .protocol(protocol)
            .start();
        let busy = hold(&server, "busy");
        let queued = enqueue(&server, job(&server, "queued"));
        drop(enqueue(&server, job(&server, "leaver").body([0; 100])));
        server.wait_for_metric(&cancelled("client_abort"), 1);
        server.wait_for_metric("oxphp_pending_requests", 2);
        let successor = enqueue(&server, job(&server, "successor").body([0; 100]));

        busy.release();
        queued.finish().assert_status(200);
        successor.finish().assert_status(200);
        assert_eq!(jobs_run(&server), ["queued", "successor"]);
        assert_eq!(server.metric("oxphp_abandoned_work_total"), 0);
        assert_refusals(&server, &[]);
    }
}

#[test]
fn queued_request_whose_client_left_runs_unless_it_is_get_or_head() {
    for protocol in Protocol::OVER_TCP {
        let server = pool(1)
            .env("ACCESS_LOG", "error")
            .protocol(protocol)
            .start();
        let busy = hold(&server, "busy");
        let methods = ["GET", "HEAD", "POST", "DELETE"];
        drop(methods.map(|method| enqueue(&server, job(&server, method).method(method))));
        server.wait_for_metric("oxphp_active_connections", 1);

        busy.release();
        assert_eq!(jobs_run(&server), ["POST", "DELETE"]);
        server.wait_for_metric(&cancelled("client_abort"), 4);
        server.wait_for_metric("oxphp_abandoned_work_total", 4);
        assert_eq!(
            server.wait_for_log("request completed").fields["status"],
            499
        );
        assert_refusals(&server, &[]);
    }
}

#[test]
fn queued_request_whose_client_left_and_that_expires_is_only_cancelled() {
    for method in ["GET", "POST"] {
        let server = pool(1).env("QUEUE_WAIT_TIMEOUT_MS", "2000").start();
        let busy = hold(&server, "busy");
        drop(enqueue(&server, job(&server, "leaver").method(method)));
        // This one expires later, so afterwards the deadline of the first has passed.
        assert_shed(job(&server, "stayer").send());

        busy.release();
        assert_eq!(jobs_run(&server), [""; 0]);
        assert_eq!(server.metric(&cancelled("client_abort")), 1, "{method}");
        assert_eq!(server.metric("oxphp_abandoned_work_total"), 0, "{method}");
        assert_refusals(&server, &[("wait_timeout", 1)]);
    }
}

#[test]
fn client_that_leaves_a_running_script_counts_as_abandoned_work() {
    let server = pool(1).start();
    drop(hold(&server, "left"));
    server.wait_for_metric("oxphp_active_connections", 0);
    server.site().open_gate("left");
    server.wait_for_metric("oxphp_abandoned_work_total", 1);
    server.wait_for_metric(&cancelled("client_abort"), 1);
}

#[test]
fn drain_deadline_refuses_those_still_waiting() {
    // Its shutdown function keeps the internal server up for the two seconds of unwinding.
    let lingers = "register_shutdown_function('wait_at_gate', 'unwinding'); wait_at_gate('busy');";
    let server = cramped()
        .file("lingers.php", php(lingers))
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .expect_error("Request cancelled (shutdown)")
        .start();
    let _busy = server.request("/lingers.php").spawn();
    server.site().wait_for_arrival("busy");
    let unanswered = ["queued", "waiting"].map(|id| enqueue(&server, job(&server, id)));

    server.signal(Signal::SIGTERM);
    for request in unanswered {
        request
            .finish()
            .assert_status(503)
            .assert_header("retry-after", "5");
    }
    assert!(server.metric(&refused("shutting_down")) >= 1);
    server.site().open_gate("unwinding");
    assert_eq!(records(&server), []);
}

#[test]
fn refusals_have_their_reason_text_and_page_and_one_log_line_in_all() {
    let server = pool(1)
        .env("QUEUE_WAIT_TIMEOUT_MS", "0")
        .env("QUEUE_CAPACITY", "1")
        .file("../errors/529.html", "Come back soon")
        .env("ERROR_PAGES_DIR", "errors")
        .start();
    let busy = hold(&server, "busy");
    let _queued = enqueue(&server, job(&server, "queued"));
    let mut connection = server.connect();
    connection.send_head("GET /hello.php", &["Connection: close"]);
    let raw = String::from_utf8(connection.read_until_closed()).unwrap();
    assert!(
        raw.starts_with("HTTP/1.1 529 Site is overloaded\r\n"),
        "{raw}"
    );
    assert!(raw.ends_with("Come back soon"), "{raw}");

    let line = server.wait_for_log("PHP admission has started shedding requests under overload");
    assert_eq!(line.level, "WARN");
    for (field, value) in [
        ("refused", 1),
        ("refused_queue_full", 1),
        ("refused_wait_timeout", 0),
        ("refused_waiting_full", 0),
        ("refused_waiting_bytes", 0),
        ("queue_depth", 1),
        ("queue_capacity", 1),
        ("admission_slots_available", 0),
        ("wait_budget_us", 0),
        ("wait_budget_ceiling_us", 0),
    ] {
        assert_eq!(line.fields[field], value, "{field}");
    }

    // Two more seconds on the server's clock hold at least one more scan.
    let uptime = || server.find_metric("oxphp_uptime_seconds").unwrap();
    let later = uptime() + 2.0;
    wait_until("another scan", || {
        assert_shed(server.connect().get("/hello.php"));
        uptime() >= later
    });
    server.wait_for_log_count("shedding", 1);
    busy.release();
}

#[test]
fn with_several_threads_each_request_runs_once_or_is_refused() {
    let server = cramped().env("TOKIO_WORKERS", "4").start();
    let client = || {
        let mut connection = server.connect();
        move |turn: usize| {
            (
                turn,
                connection.get(&format!("/record.php?id={turn}")).status,
            )
        }
    };
    let turns = Load::run(16, client, |load| load.advance(3000));
    let with_status = |status| turns.iter().filter(move |turn| turn.1 == status);
    let mut answered: Vec<_> = with_status(200).map(|turn| turn.0.to_string()).collect();
    let (mut run, shed) = (jobs_run(&server), with_status(529).count());
    answered.sort();
    run.sort();
    assert_eq!(run, answered);
    assert_eq!(run.len() + shed, turns.len());
    assert_refusals(&server, &[("waiting_full", shed as u64)]);
    assert_eq!(slots(&server), [0, 1]);
}

//! Scripts that outlive their response or their client.

use std::net::Shutdown;
use std::thread::sleep;
use std::time::Duration;

use test_support::{Endpoint, Server, ServerBuilder, Signal, Value};

fn single_worker() -> ServerBuilder {
    Server::builder().fixture("lifetime").workers(1)
}

#[test]
fn events_arrive_one_by_one_and_the_script_ends_with_its_client() {
    single_worker().in_every_mode_over_tcp(|server| {
        let site = server.site();
        let mut stream = server.request("/events.php").arg("--compressed").spawn();
        // The script writes nothing more until the gate opens, so nothing pushed an event out.
        for event in 1..=3 {
            assert_eq!(stream.read_line(), format!("data: {event}"));
            assert_eq!(stream.read_line(), "");
            if event < 3 {
                site.open_gate(&format!("after-event-{event}"));
            }
        }
        drop(stream);
        site.open_gate("after-event-3");

        let end: Value = site.wait_for_mark("shutdown").parse().unwrap();
        assert_eq!(end["aborted"], 1);
        // Event 4 races with the news of the disconnection. Two writes follow it at most.
        assert!(end["last_event"].as_u64().unwrap() <= 6, "{end}");
        server.get("/report-background.php").assert_status(200);
    });
}

#[test]
fn finishing_early_answers_at_once_and_keeps_the_worker_busy() {
    single_worker().in_every_mode(|server| {
        assert_eq!(server.get("/finish-early.php").text(), "A");
        server.site().wait_for_arrival("background");

        let mut next = server.connect();
        next.send_head("GET /report-background.php", &[]);
        // A round trip through the supervisor, which has then seen the request above.
        server.get("/../private").assert_status(404);
        server.site().open_gate("background");
        assert_eq!(next.read_response().text(), "after the background work");
    });
}

#[test]
fn work_after_the_response_counts_as_busy_and_a_drain_waits_for_it() {
    for mut server in single_worker().with_internal().classic_and_resident() {
        assert_eq!(server.get("/finish-early.php").text(), "A");
        server.site().wait_for_arrival("background");
        server.wait_for_metric("oxphp_busy_workers", 1);

        server.signal(Signal::SIGTERM);
        let draining = server.wait_for_log("Draining in-flight connections");
        assert_eq!(draining.fields["in_flight_requests"], 1);
        server.site().open_gate("background");
        assert!(server.wait_for_exit().success());
        assert!(server.site().mark("background-done").is_some());
    }
}

/// Posts a job and hangs up, as WordPress does to start its cron.
fn post_and_leave(server: &Server, job: usize) {
    let body = format!("job={job}");
    let headers = [
        "Content-Type: application/x-www-form-urlencoded",
        &format!("Content-Length: {}", body.len()),
    ];
    let mut connection = server.connect();
    connection.send_head("POST /cron.php", &headers).send(body);
    // Part of the client's behaviour, not a wait for the server.
    sleep(Duration::from_millis(10));
    connection.socket().shutdown(Shutdown::Both).unwrap();
}

#[test]
fn complete_post_runs_although_its_client_left() {
    single_worker().in_every_routing(|server| {
        for job in 0..20 {
            post_and_leave(server, job);
            server.site().wait_for_mark(&format!("job-{job}"));
        }
    });
}

#[test]
fn complete_post_runs_although_its_client_left_while_it_queued() {
    single_worker().in_every_routing(|server| {
        let holder = server.request("/hold.php?gate=busy").spawn();
        server.site().wait_for_arrival("busy");
        (0..20).for_each(|job| post_and_leave(server, job));
        server.site().open_gate("busy");

        assert_eq!(holder.finish().text(), "released");
        for job in 0..20 {
            server.site().wait_for_mark(&format!("job-{job}"));
        }
    });
}

//! Every way that a tree can end, with a member parked in each kind of wait.

use test_support::{Endpoint, Server, Signal, assert_all};

use super::{Serving, with_scripts};

const PLACES: [&str; 6] = ["root", "child", "resumed", "orphan", "shutdown", "late"];

/// How many waits `endings.php` lists.
const MEMBERS: usize = 14;

/// Needs every place of the pool.
const NEXT_REQUEST: &str = "
    $pool = $GLOBALS['pool'] ?? new FakePool(4);
    $pool->during = [];
    all(4, fn () => $pool->put([$pool->pop(), Co::sleep(0.01)][0]));
    $pool->fill();
    echo $pool->length(), ' of ', $pool->opened - count($pool->closed), ', ',
        Context::singleton('slow', fn () => 'fresh');";

fn start(serving: Serving, how: &str) -> Server {
    let builder = with_scripts(&[("next.php", NEXT_REQUEST)])
        .env("RUNTIME_HOOKS", "all")
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .env(
            "REQUEST_TIMEOUT_SECONDS",
            if how == "deadline" { "1" } else { "" },
        )
        .expect_error("on purpose")
        .expect_error("Allowed memory size")
        .expect_error("Maximum execution time")
        .expect_error("Request cancelled");
    serving.start(builder, "$pool = new FakePool(4);")
}

fn finally_blocks(server: &Server, how: &str, place: &str) -> String {
    (server.site().mark(&format!("{how}-{place}"))).unwrap_or_default()
}

/// Waits until the tree has ended, since the next request needs its connections or its worker.
fn assert_next_request_is_clean(server: &Server) {
    assert_eq!(server.get("/next.php").text(), "4 of 4, fresh");
}

fn assert_ending(how: &str, places: &[&str], status: u16, unwinds: bool) {
    let expected = "finally ".repeat(if unwinds { MEMBERS } else { 0 });
    for serving in Serving::ALL {
        let server = start(serving, how);
        assert_all(places, &*expected, |&place| {
            let response = server.get(&format!("/endings.php?how={how}&where={place}"));
            let answered = serving != Serving::Classic && matches!(place, "orphan" | "late");
            response.assert_status(if answered { 200 } else { status });
            // An answered request's child takes its connections only after a moment.
            server.site().wait_for_arrival(&format!("{how}-{place}"));
            assert_next_request_is_clean(&server);
            finally_blocks(&server, how, place)
        });
        let errors = if status == 200 { 0 } else { places.len() };
        server.wait_for_log_count(r#""level":"ERROR""#, errors);
    }
}

#[test]
fn exit_unwinds_the_members() {
    assert_ending("exit", &PLACES, 200, true);
}

#[test]
fn a_fatal_error_ends_the_members_where_they_are() {
    assert_ending("fatal", &PLACES, 500, false);
}

#[test]
fn running_out_of_memory_ends_the_members_where_they_are() {
    assert_ending("memory", &PLACES, 500, false);
}

#[test]
fn a_deadline_unwinds_parked_members() {
    assert_ending("deadline", &["root", "child", "orphan", "late"], 504, true);
}

#[test]
fn a_deadline_ends_a_member_that_computes() {
    assert_ending("loop", &["resumed", "orphan"], 504, true);
}

#[test]
fn a_stream_whose_client_has_gone_unwinds_the_members() {
    for serving in Serving::ALL {
        let server = start(serving, "");
        assert_all(&PLACES[..3], &*"finally ".repeat(MEMBERS), |place| {
            let request = format!("GET /endings.php?how=gone&where={place}");
            server.connect().send_head(&request, &[]).read_head();
            assert_next_request_is_clean(&server);
            finally_blocks(&server, "gone", place)
        });
    }
}

#[test]
fn the_end_of_a_drain_unwinds_the_members() {
    for serving in Serving::ALL {
        for place in ["child", "orphan"] {
            let mut server = start(serving, "");
            let response =
                (server.request(&format!("/endings.php?how=drain&where={place}"))).spawn();
            server.site().wait_for_arrival(&format!("drain-{place}"));
            server.signal(Signal::SIGTERM);
            let answered = serving != Serving::Classic && place == "orphan";
            (response.finish()).assert_status(if answered { 200 } else { 503 });
            server.wait_for_exit();
            let blocks = finally_blocks(&server, "drain", place);
            assert_eq!(blocks, "finally ".repeat(MEMBERS), "{place}");
        }
    }
}

//! More clients than the server can take.

use std::thread::sleep;
use std::time::Duration;

use test_support::{Endpoint, Load, wait_until};

use crate::scenes::{health, hold, pool, records, refused};

#[test]
fn impatient_clients_shrink_the_wait_budget_and_calm_restores_it() {
    const BUDGET: &str = "oxphp_admission_wait_budget_us";
    let server = pool(1).env("QUEUE_WAIT_TIMEOUT_MS", "1000").start();
    assert_eq!(server.metric(BUDGET), 1_000_000);
    let impatient = |id| {
        let mut connection = server.connect();
        connection.send_head(&format!("GET /record.php?id={id}&ms=30"), &[]);
        // The client's patience, not a wait for the server.
        sleep(Duration::from_millis(100 + id as u64 % 50));
    };
    Load::run(
        16,
        || impatient,
        |_| {
            wait_until("the budget to fall", || server.metric(BUDGET) <= 125_000);
            assert_eq!(
                server.metric("oxphp_admission_wait_budget_ceiling_us"),
                1_000_000
            );
            assert_eq!(health(&server), [200; 4]);
        },
    );
    server.wait_for_metric(BUDGET, 1_000_000);
}

#[test]
fn at_three_times_capacity_every_client_gets_an_answer() {
    let server = pool(2).env("QUEUE_WAIT_TIMEOUT_MS", "200").start();
    // Two workers serve one of these every 30 ms.
    let arrive = |id| {
        sleep(Duration::from_millis(10));
        let mut connection = server.connect();
        connection.send_head(&format!("GET /record.php?id={id}&ms=60"), &[]);
        connection
    };
    let clients: Vec<_> = (0..200).map(arrive).collect();

    let mut served = 0;
    for (id, mut client) in clients.into_iter().enumerate() {
        let response = client.read_response();
        if response.status != 529 {
            assert_eq!(response.assert_status(200).text(), id.to_string());
            served += 1;
        }
    }
    assert!((10..200).contains(&served), "{served} were served");
    assert_eq!(
        records(&server).len() as u64,
        served,
        "refused requests ran"
    );
    assert_eq!(server.metric(&refused("wait_timeout")), 200 - served);
    // Patient clients give the controller no signal.
    assert_eq!(server.metric("oxphp_admission_wait_budget_us"), 200_000);
}

#[test]
fn connection_without_a_permit_waits_for_one_and_the_stall_is_reported() {
    let server = pool(2).env("MAX_CONNECTIONS", "1").start();
    let busy = hold(&server, "busy");
    let stalled = server.request("/hello.php").spawn();
    server.wait_for_metric("oxphp_accept_stalled", 1);
    assert_eq!(health(&server), [200; 4]);
    // Start-up has warned about the same variable, beside QUEUE_CAPACITY.
    let after_start_up = || {
        let lines = server.log().lines.into_iter();
        lines.skip_while(|line| !line.contains("Server listening"))
    };
    wait_until("the stall to be logged", || {
        after_start_up().any(|line| line.level == "WARN" && line.contains("MAX_CONNECTIONS"))
    });

    busy.release();
    assert_eq!(stalled.finish().text(), "hello");
    server.wait_for_metric("oxphp_accept_stalled", 0);
    assert_eq!(server.metric("oxphp_accept_stalls_total"), 1);
    wait_until("the end of the stall to be logged", || {
        after_start_up().any(|line| line.level == "INFO" && line.contains("duration"))
    });
}

#[test]
fn connection_that_gets_no_permit_in_time_is_answered_and_closed() {
    let server = pool(2)
        .env("MAX_CONNECTIONS", "1")
        .env("QUEUE_WAIT_TIMEOUT_MS", "500")
        .start();
    let busy = hold(&server, "busy");
    let mut clients = [(); 3].map(|()| server.connect());
    for client in &mut clients {
        client
            .get("/hello.php")
            .assert_status(529)
            .assert_header("retry-after", "3");
        assert_eq!(client.read_until_closed(), b"");
    }
    assert_eq!(server.metric("oxphp_accept_stalls_total"), 3);
    busy.release();
}

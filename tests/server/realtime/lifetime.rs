//! WebSockets through reloads, crashes, overload and a drain.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use test_support::Signal;

use super::*;

/// Talks until `is_over`, and returns how often the server has closed the connection.
fn keep_talking(server: &Server, is_over: &AtomicBool) -> u64 {
    let (mut closes, mut socket) = (0, None);
    for number in (0..).take_while(|_| !is_over.load(Relaxed)) {
        // An upgrade can be lost with its worker, as any request can.
        let Some(open) = &mut socket else {
            socket = WebSocket::try_open(server, "/socket.php", &[]).ok();
            socket
                .iter_mut()
                .for_each(|it| assert_eq!(it.text(), "open"));
            continue;
        };
        match open.send(&number.to_string()).receive() {
            Received::Text(echo) => assert_eq!(echo, number.to_string()),
            Received::Closed(1011, _) => (closes, socket) = (closes + 1, None),
            other => panic!("message {number} got {other:?}"),
        }
    }
    closes
}

#[test]
fn connections_survive_reloads_and_kills_and_only_a_taken_event_is_lost() {
    for server in realtime()
        .workers(2)
        .expect_crashes()
        .classic_and_resident()
    {
        let (mut idle, is_over) = (connect(&server, "topics[]=a"), AtomicBool::new(false));
        let closes: u64 = std::thread::scope(|scope| {
            let talkers = [(); 3].map(|()| scope.spawn(|| keep_talking(&server, &is_over)));
            for _ in 0..4 {
                server.reload();
                for _ in 0..5 {
                    server.kill_a_worker(2);
                }
            }
            is_over.store(true, Relaxed);
            talkers.into_iter().map(|it| it.join().unwrap()).sum()
        });
        assert!(closes <= server.metric("oxphp_dropped_requests_total"));
        run(&server, "oxphp_publish('a', 'still here');");
        assert_eq!(idle.text(), "still here");
    }
}

#[test]
fn the_event_of_a_killed_worker_closes_its_connection_and_no_other() {
    for server in realtime()
        .workers(1)
        .expect_crashes()
        .classic_and_resident()
    {
        let (mut unlucky, mut queued) = (connect(&server, "context=a"), connect(&server, ""));
        unlucky.send("<? wait_at_gate('never');");
        let worker = server.site().wait_for_arrival("never");
        queued.send("waiting");
        server.wait_for_metric("oxphp_pending_requests", 2);
        test_support::Process::with_pid(worker).signal(Signal::SIGKILL);
        assert_eq!(unlucky.wait_for_close(), 1011);
        drop(unlucky);
        assert_eq!(queued.text(), "waiting");
        assert_eq!(server.site().wait_for_mark("a.closed"), "1011");
    }
}

#[test]
fn events_run_the_new_code_after_a_reload() {
    let server = realtime().ini("opcache.validate_timestamps=0").start();
    let mut socket = connect(&server, "");
    let script = "<?php oxphp_publish(oxphp_websocket_event()->connection, 'new');";
    server.site().write("socket.php", script);
    server.reload();
    assert_eq!(socket.send("old").text(), "new");
    std::fs::remove_file(server.site().root().join("socket.php")).unwrap();
    server.reload();
    assert_eq!(socket.send("gone").wait_for_close(), 1008);
}

#[test]
fn an_event_that_admission_refuses_runs_later_and_once() {
    let server = realtime()
        .workers(1)
        .env("QUEUE_WAIT_TIMEOUT_MS", "1000")
        .start();
    let (mut holder, mut patient) = (connect(&server, ""), connect(&server, ""));
    holder.send("<? wait_at_gate('go');");
    server.site().wait_for_arrival("go");
    patient.send("<? return apcu_inc('runs');");
    let refused = r#"oxphp_admission_refused_total{reason="wait_timeout"}"#;
    wait_until("a refusal", || server.metric(refused) > 0);
    server.site().open_gate("go");
    assert_eq!(patient.text(), "1");
    assert_eq!(in_event(&mut patient, "return apcu_fetch('runs');"), 1);
}

#[test]
fn a_drain_closes_with_1001_and_runs_the_close_events() {
    for mut server in realtime().classic_and_resident() {
        let sockets = ["a", "b"].map(|name| connect(&server, &format!("context={name}")));
        server.signal(Signal::SIGTERM);
        assert_eq!(sockets.map(|mut it| it.wait_for_close()), [1001; 2]);
        assert!(server.wait_for_exit().success());
        let marks = ["a.closed", "b.closed"].map(|it| server.site().mark(it));
        assert_eq!(marks, [(); 2].map(|()| Some("1001".into())));
        assert_eq!(server.log().count("Drain timeout"), 0);
    }
}

#[test]
fn a_reload_keeps_the_sockets_of_a_changed_site_and_closes_those_of_a_removed_one() {
    let site = |name: &str, more: &str| {
        format!("[[site]]\nname = '{name}'\nhosts = ['{name}.test']\n{more}\n")
    };
    let file = site("a", "") + &site("b", "");
    let server = realtime()
        .env("CONFIG_FILE", "oxphp.toml")
        .file("../oxphp.toml", file)
        .start();
    let open = |host| WebSocket::try_open(&server, "/socket.php", &[host]).unwrap();
    let [mut kept, mut removed] = ["Host: a.test", "Host: b.test"].map(open);
    assert_eq!(kept.text(), "open");
    server
        .site()
        .write("../oxphp.toml", site("a", "env.NEW = 'yes'"));
    server.reload();
    assert_eq!(removed.wait_for_close(), 1001);
    assert_eq!(in_event(&mut kept, "return getenv('NEW');"), "yes");
}

//! A site that hangs or is flooded leaves room for the others.

use test_support::Endpoint;

use super::{configured, get, send, site, who};

#[test]
fn a_site_that_hangs_gets_only_half_of_the_connections() {
    let roomy = site("a", "queue_capacity = 100");
    let text = format!("max_connections = 16\n{roomy}{}", site("b", ""));
    let server = configured(text).with_internal().start();
    let mut waiting: Vec<_> = (0..8).map(|_| server.connect()).collect();
    (waiting.iter_mut()).for_each(|it| send(it, "a.test", "/waits.php"));
    server.wait_for_metric(r#"oxphp_pending_requests{site="a"}"#, 8);
    for _ in 0..20 {
        get(&server, "a.test", "/waits.php").assert_status(529);
        assert_eq!(who(&server, "b.test"), "b");
    }
    server.site().open_gate("go");
    (waiting.iter_mut()).for_each(|it| assert_eq!(it.read_response().text(), "a"));
    assert_eq!(who(&server, "a.test"), "a");
}

#[test]
fn slow_clients_of_one_site_leave_spool_space_for_another() {
    const LONG: &str = "<?php require_once 'helpers.php';
        for ($i = 0; $i < $_GET['mib']; $i++) echo str_repeat('x', 1 << 20);
        mark(getenv('SITE') . '.ended');";
    let text = format!(
        "response_spool_max_bytes = '64M'\n{}{}",
        site("a", ""),
        site("b", "")
    );
    let server = configured(text).file("long.php", LONG).start();
    let spooled = || -> u64 {
        let folder = format!("/proc/{}/fd", server.supervisor().pid);
        let files = std::fs::read_dir(folder)
            .unwrap()
            .flatten()
            .map(|it| it.path());
        let spools = files.filter(|it| {
            it.read_link()
                .is_ok_and(|to| to.starts_with(server.site().tmp()))
        });
        spools
            .filter_map(|it| it.metadata().ok())
            .map(|it| it.len() >> 20)
            .sum()
    };
    let (mut greedy, mut modest) = (server.connect(), server.connect());
    send(&mut greedy, "a.test", "/long.php?mib=100");
    test_support::wait_until("the first site to fill its share", || spooled() >= 31);
    send(&mut modest, "b.test", "/long.php?mib=16");
    server.site().wait_for_mark("b.ended");
    assert!(spooled() <= 48, "{} MiB", spooled());
    assert_eq!(server.site().mark("a.ended"), None);
    assert_eq!(greedy.read_response().body.len(), 100 << 20);
    assert_eq!(modest.read_response().body.len(), 16 << 20);
}

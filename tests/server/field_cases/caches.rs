//! OPcache and APCu, which all workers share.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;

use test_support::{Endpoint, Server, ServerBuilder, json, wait_until};

const WORKERS: usize = 4;

fn pool() -> ServerBuilder {
    Server::builder().fixture("caches").workers(WORKERS)
}

#[test]
fn every_worker_sees_a_key_stored_in_apcu() {
    pool().in_every_routing(|server| {
        assert_eq!(server.get("/apcu.php?store=shared").text(), "shared");

        let gates: Vec<String> = (0..WORKERS)
            .map(|reader| format!("reader-{reader}"))
            .collect();
        let read = |gate| server.request(&format!("/apcu.php?gate={gate}")).spawn();
        let readers: Vec<_> = gates.iter().map(read).collect();
        let pids: HashSet<_> = gates
            .iter()
            .map(|gate| server.site().wait_for_arrival(gate))
            .collect();
        assert_eq!(pids.len(), WORKERS);

        for (gate, reader) in gates.iter().zip(readers) {
            server.site().open_gate(gate);
            assert_eq!(reader.finish().text(), "shared");
        }
    });
}

#[test]
fn opcache_reset_under_load_fails_no_request_and_caching_resumes() {
    pool().in_every_routing(|server| {
        let status = || server.get("/opcache.php").assert_status(200).json();
        let caching_after =
            |restarts| json!({"enabled": true, "cached": true, "restarts": restarts});
        assert_eq!(status(), caching_after(0));

        thread::scope(|scope| {
            let resets = || {
                for restarts in 1..=3 {
                    assert_eq!(server.get("/reset.php").text(), "true");
                    wait_until("caching to resume", || status() == caching_after(restarts));
                }
            };
            let resets = Arc::new(scope.spawn(resets));
            for _ in 0..WORKERS {
                let resets = resets.clone();
                scope.spawn(move || {
                    let mut connection = server.connect();
                    while !resets.is_finished() {
                        connection.get("/opcache.php").assert_status(200).json();
                    }
                });
            }
        });
    });
}

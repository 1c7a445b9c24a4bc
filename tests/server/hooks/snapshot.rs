//! Hooks inside a snapshot-mode request, with all memory compared after each restore.

use test_support::{Dns, Endpoint, MariaDb, Redis, Relay, SlowHttp, assert_table};

use super::builder;
use crate::scenes::fallback_count;

/// Plays a scene in two coroutines at once.
const TWICE: &str = "<?php foreach ([1, 2] as $_) {
        OxPHP\\Coroutine::create(function () use (&$ended) { require 'clients.php'; $ended++; });
    }
    while ($ended < 2) usleep(1000);";

#[test]
fn coroutines_wait_side_by_side_and_the_process_is_restored() {
    Dns::isolated(|dns| {
        let server = (builder("all").snapshot().with_internal())
            .file("twice.php", TWICE)
            .file("pid.php", "<?php echo getmypid();")
            .start();
        let (http, database, redis) = (SlowHttp::start(), MariaDb::start(), Redis::start());
        let (mysql, redis) = (
            Relay::to_socket(database.socket()),
            Relay::to_port(redis.addr),
        );
        let rows = [
            (("wrapper", http.addr(), &http.hold), "/hi/hi"),
            (("curl_exec", http.addr(), &http.hold), "/hi/hi"),
            (("pdo_mysql", mysql.addr(), &mysql.hold), "hihi"),
            (("redis", redis.addr(), &redis.hold), "hihi"),
            (
                ("gethostbyname", http.addr(), &dns.hold),
                "127.0.0.1127.0.0.1",
            ),
            (
                ("dns_get_record", http.addr(), &dns.hold),
                r#"["127.0.0.1"]["127.0.0.1"]"#,
            ),
        ];
        let play_all = || {
            for ((scene, addr, hold), expected) in rows {
                hold.engage();
                let target = format!("/twice.php?scene={scene}&host=a.test&port={}", addr.port());
                let waiting = server.request(&target).spawn();
                hold.wait_for(2);
                hold.release();
                assert_eq!(waiting.finish().text(), expected, "{scene}");
            }
            server.get("/pid.php").text()
        };
        // The first round may load a library.
        let worker = play_all();
        assert_eq!([play_all(), play_all()], [&*worker; 2]);
        assert_table([("thread", 0), ("mapping", 0)], |reason| {
            fallback_count(&server, reason)
        });

        // Only a look-up that was cut short outlives its request.
        dns.hold.engage();
        server.get("/endless.php?doomed&scene=look-up");
        assert_ne!(server.get("/pid.php").text(), worker);
        assert_eq!(fallback_count(&server, "thread"), 1);
    });
}

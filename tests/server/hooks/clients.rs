//! Stock clients of HTTP services, databases, caches and name servers.

use std::thread::sleep;
use std::time::Duration;

use test_support::{
    Certificate, Dns, Endpoint, MariaDb, Memcached, Postgres, Redis, Relay, Server, SlowHttp,
    assert_all, assert_table,
};

use super::{builder, when_released, while_held};

const HTTP_CLIENTS: [&str; 6] = [
    "wrapper",
    "curl_exec",
    "curl_multi",
    "guzzle-curl",
    "guzzle-multi",
    "guzzle-stream",
];

fn target(scene: &str, port: u16) -> String {
    format!("/clients.php?scene={scene}&port={port}")
}

/// As `while_held`, for the wait that follows the scene's connect.
fn while_held_later(server: &Server, hold: &test_support::Hold, scene: &str, port: u16) -> String {
    let waiting = (server.request(&format!("{}&hold={scene}", target(scene, port)))).spawn();
    server.site().wait_for_arrival(scene);
    hold.engage();
    server.site().open_gate(scene);
    hold.wait_for(1);
    assert_eq!(server.get("/ping.php").text(), "pong");
    hold.release();
    waiting.finish().text()
}

#[test]
fn http_clients_park() {
    let (server, http) = (builder("all").start(), SlowHttp::start());
    assert_all(HTTP_CLIENTS, "/hi", |scene| {
        while_held(&server, &http.hold, &target(scene, http.addr().port()))
    });
}

#[test]
fn tls_handshakes_reads_and_writes_park() {
    let server = builder("all").start();
    let https = SlowHttp::start_tls(&Certificate::generate(server.site()));
    let relay = Relay::to_port(https.addr());
    let port = relay.addr().port();
    for hold in [&relay.hold, &https.hold] {
        assert_all(["wrapper", "curl_exec"], "/hi", |scene| {
            while_held(&server, hold, &(target(scene, port) + "&scheme=https"))
        });
    }
    assert_eq!(
        while_held_later(&server, &https.hold, "tls-stream", port),
        "/hi"
    );
}

/// Distributions build the openssl extension in. cURL's is a shared module that drives libssl too,
/// and PHP asks for it to be bound past our stand-ins in the same way.
#[test]
fn libssl_parks_when_a_shared_module_calls_it() {
    let linkage = "<?php echo curl_version()['ssl_version'], file_get_contents('/proc/self/maps');";
    let server = builder("all").file("linkage.php", linkage).start();
    let found = server.get("/linkage.php");
    for part in ["OpenSSL/", "/curl.so", "/libssl.so"] {
        assert!(found.text().contains(part), "{part}");
    }
    let https = SlowHttp::start_tls(&Certificate::generate(server.site()));
    let relay = Relay::to_port(https.addr());
    let waits = [
        ("handshake", &relay.hold, "curl_exec"),
        ("read", &https.hold, "curl_exec"),
        ("write", &https.hold, "curl-upload"),
    ];
    for (wait, hold, scene) in waits {
        let target = target(scene, relay.addr().port()) + "&scheme=https";
        assert_eq!(while_held(&server, hold, &target), "/hi", "{wait}");
    }
}

fn check_database(server: &Server, relay: &Relay, scenes: &[&str]) {
    let port = relay.addr().port();
    assert_all(scenes, ["hi", "hi"], |scene| {
        let connecting = while_held(server, &relay.hold, &target(scene, port));
        [
            connecting,
            while_held_later(server, &relay.hold, scene, port),
        ]
    });
}

/// Two that race for one persistent link both get a live one.
fn check_race(server: &Server, relay: &Relay, scene: &str) {
    relay.hold.engage();
    let racing = [(); 2].map(|()| server.request(&target(scene, relay.addr().port())).spawn());
    relay.hold.wait_for(1);
    assert_eq!(server.get("/ping.php").text(), "pong");
    relay.hold.release();
    assert_eq!(racing.map(|request| request.finish().text()), ["hi"; 2]);
}

#[test]
fn mysql_connects_and_queries_park() {
    let database = MariaDb::start();
    let scenes = [
        "pdo_mysql",
        "pdo_mysql-persistent",
        "mysqli",
        "mysqli-persistent",
    ];
    check_database(
        &builder("all").start(),
        &Relay::to_socket(database.socket()),
        &scenes,
    );

    let (server, relay) = (builder("all").start(), Relay::to_socket(database.socket()));
    for scene in ["mysqli-persistent", "pdo_mysql-persistent"] {
        check_race(&server, &relay, scene);
    }

    let script = format!("/clients.php?socket={}", database.socket().display());
    assert_eq!(
        when_released(&builder("streams").start(), &script, "mysql-lock"),
        "1"
    );
}

#[test]
fn postgres_connects_and_queries_park() {
    let database = Postgres::start();
    let relay = Relay::to_socket(&database.host().join(".s.PGSQL.5432"));
    check_database(&builder("all").start(), &relay, &["pdo_pgsql", "pgsql"]);
}

#[test]
fn cache_clients_park() {
    let (server, redis, memcached) = (builder("all").start(), Redis::start(), Memcached::start());
    let rows = [
        ("redis", redis.addr),
        ("redis-persistent", redis.addr),
        ("memcached", memcached.addr),
    ];
    assert_all(rows, "hi", |(scene, addr)| {
        let relay = Relay::to_port(addr);
        while_held(&server, &relay.hold, &target(scene, relay.addr().port()))
    });
    for pooling in [0, 1] {
        let builder = builder("all").ini(&format!("redis.pconnect.pooling_enabled = {pooling}"));
        check_race(
            &builder.start(),
            &Relay::to_port(redis.addr),
            "redis-persistent",
        );
    }
}

#[test]
fn name_look_ups_park() {
    Dns::isolated(|dns| {
        let (server, http) = (builder("all").start(), SlowHttp::start());
        let unknown = "php_network_getaddresses: getaddrinfo for missing.test failed: \
                       Name or service not known";
        let rows = [
            (("wrapper", "a.test"), "/hi"),
            (("curl_exec", "a.test"), "/hi"),
            (("socket_connect", "a.test"), "true"),
            (("fsockopen", "missing.test"), unknown),
            (("gethostbyname", "a.test"), "127.0.0.1"),
            (("gethostbyname", "missing.test"), "missing.test"),
            (("gethostbynamel", "a.test"), r#"["127.0.0.1"]"#),
            (("gethostbyaddr", ""), "127.0.0.9"),
            (("dns_get_record", "a.test"), r#"["127.0.0.1"]"#),
            (("dns_get_record", "missing.test"), "[]"),
        ];
        assert_table(rows, |(scene, host)| {
            let target = format!("{}&host={host}", target(scene, http.addr().port()));
            while_held(&server, &dns.hold, &target)
        });

        // cURL waits for its look-up after a time-out, but begins none if the time is already up.
        let millis = 500;
        let late = target("curl-timeout", http.addr().port());
        let late = format!("{late}&host=a.test&millis={millis}");
        dns.hold.engage();
        let waiting = server.request(&late).spawn();
        dns.hold.wait_for(1);
        sleep(Duration::from_millis(millis + 50));
        assert_eq!(server.get("/ping.php").text(), "pong");
        dns.hold.release();
        server.site().open_gate("looked-up");
        assert_eq!(waiting.finish().text(), "[false,28]");

        // PHP keeps each answer in the same global buffer.
        dns.hold.engage();
        let look_up =
            |host| server.request(&format!("/clients.php?scene=gethostbyname&host={host}"));
        let waiting = ["a.test", "missing.test", "b.test"].map(|host| look_up(host).spawn());
        dns.hold.wait_for(3);
        dns.hold.release();
        let answers = waiting.map(|request| request.finish().text());
        assert_eq!(answers, ["127.0.0.1", "missing.test", "127.0.0.1"]);
    });
}

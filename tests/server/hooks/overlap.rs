//! What overlapping requests see of each other.

use test_support::{Endpoint, MariaDb, Redis, Relay, SlowHttp, assert_table, wait_until};

use super::builder;

#[test]
fn fifty_requests_can_wait_at_once_in_one_worker() {
    let sleeper = "<?php $GLOBALS['asleep'] = ($GLOBALS['asleep'] ?? 0) + 1;
        while ($GLOBALS['asleep'] < 50) sleep(1);
        echo 'hi';";
    let server = builder("all").file("sleeper.php", sleeper).start();
    let (http, database, redis) = (SlowHttp::start(), MariaDb::start(), Redis::start());
    let (mysql, redis) = (
        Relay::to_socket(database.socket()),
        Relay::to_port(redis.addr),
    );
    let check = |target: &str, meanwhile: &dyn Fn()| {
        let mut clients: Vec<_> = (0..50).map(|_| server.connect()).collect();
        std::thread::scope(|scope| {
            for client in &mut clients {
                scope.spawn(|| client.get(target).assert_contains("hi"));
            }
            meanwhile();
        });
    };
    check("/sleeper.php", &|| {});
    for (scene, addr, hold) in [
        ("wrapper", http.addr(), &http.hold),
        ("curl_exec", http.addr(), &http.hold),
        ("pdo_mysql", mysql.addr(), &mysql.hold),
        ("redis", redis.addr(), &redis.hold),
    ] {
        hold.engage();
        check(
            &format!("/clients.php?scene={scene}&port={}", addr.port()),
            &|| {
                hold.wait_for(50);
                hold.release();
            },
        );
    }
}

#[test]
fn nobody_sees_a_class_whose_autoloader_waits() {
    let user = "<?php spl_autoload_register(function ($class) {
            mark('loading');
            usleep(300_000);
            require __DIR__ . \"/$class.php\";
        });
        echo (new Child())->name();";
    let server = (builder("all").file("user.php", user))
        .file("Child.php", "<?php class Child extends Base {}")
        .file(
            "Base.php",
            "<?php class Base { function name() { return static::class; } }",
        )
        .start();
    server.get("/ping.php");
    let first = server.request("/user.php").spawn();
    server.site().wait_for_mark("loading");
    assert_eq!(server.get("/user.php").text(), "Child");
    assert_eq!(first.finish().text(), "Child");
}

#[test]
fn nobody_sees_a_singleton_whose_factory_waits() {
    let user = "<?php echo OxPHP\\Coroutine\\Context::singleton('service', function () {
            $service = new ArrayObject();
            wait_at_gate($_GET['name']);
            $service['name'] = $_GET['name'];
            return $service;
        })['name'];";
    let server = builder("all").file("user.php", user).start();
    let names = ["a", "b"];
    let waiting = names.map(|name| server.request(&format!("/user.php?name={name}")).spawn());
    for name in names {
        server.site().wait_for_arrival(name);
    }
    for name in names {
        server.site().open_gate(name);
    }
    assert_eq!(waiting.map(|request| request.finish().text()), names);
}

#[test]
fn a_wait_for_a_lock_lets_a_third_request_in() {
    for lock in [
        "flock($file = fopen(__FILE__, 'r'), LOCK_EX)",
        "session_id('same'); session_start()",
    ] {
        let locker =
            format!("<?php mark(\"$_GET[name].asks\"); {lock}; park_at_gate($_GET['name']);");
        let server = builder("streams").file("lock.php", locker).start();
        let holder = server.request("/lock.php?name=holder").spawn();
        server.site().wait_for_arrival("holder");
        let waiter = server.request("/lock.php?name=waiter").spawn();
        server.site().wait_for_mark("waiter.asks");
        assert_eq!(server.get("/ping.php").text(), "pong");
        assert_eq!(server.site().mark("waiter.arrived"), None);
        server.site().open_gate("waiter");
        server.site().open_gate("holder");
        holder.finish().assert_status(200);
        waiter.finish().assert_status(200);
    }
}

#[test]
fn a_slow_client_lets_other_requests_in() {
    let flood = "<?php mark('flooding');
        while (!isset($GLOBALS['enough'])) { echo str_repeat('x', 1 << 16); flush(); }";
    let server = (builder("sleep").file("flood.php", flood))
        .file("stop.php", "<?php $GLOBALS['enough'] = true;")
        .start();
    let slow = server.request("/flood.php").spawn();
    server.site().wait_for_mark("flooding");
    server.get("/stop.php").assert_status(200);
    slow.finish().assert_status(200);
}

#[test]
fn the_first_request_of_a_process_gets_a_head_start() {
    let first = "<?php $GLOBALS['began'] = hrtime(true); mark('began');
        while (!isset($GLOBALS['joined'])) usleep(1000);";
    let second = "<?php echo ($GLOBALS['joined'] = hrtime(true)) - $GLOBALS['began'];";
    let server = (builder("sleep")
        .file("first.php", first)
        .file("second.php", second))
    .start();
    let first = server.request("/first.php").spawn();
    server.site().wait_for_mark("began");
    let nanos: u64 = server.get("/second.php").text().parse().unwrap();
    assert!(nanos >= 250_000_000, "{nanos}");
    first.finish().assert_status(200);
}

#[test]
fn the_stacks_of_a_burst_are_given_back() {
    let sleeper = "<?php $GLOBALS['asleep'] = ($GLOBALS['asleep'] ?? 0) + 1;
        while ($GLOBALS['asleep'] < 500) usleep(20_000);";
    let server = (builder("sleep").file("sleeper.php", sleeper))
        .env("WORKER_MAX_CONCURRENCY", "500")
        .env("QUEUE_CAPACITY", "500")
        .file(
            "guards.php",
            "<?php echo substr_count(file_get_contents('/proc/self/maps'), '---p');",
        )
        .start();
    let guard_pages = || server.get("/guards.php").text().parse::<usize>().unwrap();
    let before = guard_pages();
    std::thread::scope(|scope| {
        for mut client in (0..500).map(|_| server.connect()) {
            scope.spawn(move || client.get("/sleeper.php").assert_status(200));
        }
    });
    wait_until("all but 256 stacks to go", || guard_pages() <= before + 256);
}

#[test]
fn calls_that_must_not_overlap_take_turns() {
    let server = builder("all").start();
    let rows = [
        ("pfsockopen", r#"{"1":true,"2":true}"#),
        ("persistent-client", r#"{"1":true,"2":true}"#),
        ("ftp", r#"{"1":"221 SAY 1","2":"221 SAY 2"}"#),
    ];
    assert_table(rows, |scene| {
        server.get(&format!("/turns.php?scene={scene}")).text()
    });
}

//! phpredis and Memcached.

use test_support::{Memcached, Redis, Relay};

use super::stage::{Stage, assert_refused, builder};

#[test]
fn each_request_reads_its_own_reply() {
    let (redis, memcached) = (Redis::start(), Memcached::start());
    let (to_redis, to_memcached) = (Relay::to_port(redis.addr), Relay::to_port(memcached.addr));
    let boot = format!(
        "$redis = new Redis(); $redis->connect('127.0.0.1', $port = {});
         $shared = function () use ($port) {{ $r = new Redis(); $r->pconnect('127.0.0.1', $port); return $r; }};
         $cache = new Memcached('id'); $cache->addServer('127.0.0.1', {});
         $redis->mset($values = ['a' => 'a', 'b' => 'b']); $cache->setMulti($values); $kept = $shared();",
        to_redis.addr().port(),
        to_memcached.addr().port()
    );
    let stage = Stage::new(builder(&boot).ini("redis.pconnect.pooling_enabled = 0"));
    for (first, second, hold) in [
        ("$redis", "$redis", &to_redis.hold),
        ("$shared()", "$shared()", &to_redis.hold),
        ("$kept", "$shared()", &to_redis.hold),
        ("$cache", "$cache", &to_memcached.hold),
        ("$cache", "(new Memcached('id'))", &to_memcached.hold),
    ] {
        let a = stage.held(hold, &format!("return {first}->get('a');"));
        let b = stage.waiting(&format!("return {second}->get('b');"));
        hold.release();
        assert_eq!([a.text(), b.text()], ["a", "b"], "{first} and {second}");
    }

    // Closing a shared stream must leave no object pointing at it.
    assert_eq!(stage.run("return $shared()->close();"), "true");
    assert_eq!(stage.run("return $kept->get('a');"), "a");

    let a = stage.held(&to_redis.hold, "return $redis->get('a');");
    let b = stage.waiting("return $redis->close();");
    to_redis.hold.release();
    assert_eq!([a.text(), b.text()], ["a", "true"]);
}

#[test]
fn a_redis_block_is_its_requests_own_however_that_ends() {
    let redis = Redis::start();
    let relay = Relay::to_port(redis.addr);
    let boot = format!(
        "$redis = new Redis(); $redis->connect('127.0.0.1', {}, 0, null, 0, 60); $redis->select(1);
         $redis->mset(['a' => 'a', 'b' => 'b']);",
        relay.addr().port()
    );
    let stage = Stage::new(
        builder(&boot)
            .ini("default_socket_timeout = 2")
            .expect_error("Maximum execution time"),
    );
    let holder = stage.paused("$redis->multi()->get('a'); pause(); return $redis->exec();");
    assert_refused(
        &stage.run("$redis->set('a', 'x');"),
        "RedisException",
        "after 2 s",
    );
    assert_eq!(holder.resume(), r#"["a"]"#);

    for left in [
        "multi()->set('b', 'x')",
        "pipeline()->set('b', 'x')",
        "watch('b')",
    ] {
        stage.run(&format!("$redis->{left};"));
        redis.command(&["-n", "1", "set", "b", "b"]);
        assert_eq!(
            stage.run("return $redis->multi()->get('b')->exec();"),
            r#"["b"]"#,
            "{left}"
        );
    }

    let late = stage.held(&relay.hold, "set_time_limit(1); $redis->get('a');");
    late.finish().assert_status(504);
    relay.hold.release();
    assert_eq!(stage.run("return $redis->get('b');"), "b");
}

#[test]
fn what_phpredis_does_not_know_of_ends_with_its_request() {
    let redis = Redis::start();
    let boot = format!(
        "$redis = redis({}); $redis->select(1); $redis->mset(['a' => 'a', 'b' => 'b']);",
        redis.addr.port()
    );
    let stage = Stage::new(builder(&boot));
    for left in [
        "$redis->rawCommand('Multi'); $redis->rawCommand('GET', 'a');",
        "$redis->rawCommand('MULTI'); $redis->discard();",
        "$redis->rawCommand('WATCH', 'b');",
        "$redis->rawCommand('SUBSCRIBE', 'x', 'y');",
        "$redis->rawCommand('MONITOR');",
    ] {
        assert_eq!(stage.run(left), "null");
        redis.command(&["-n", "1", "set", "b", "b"]);
        let next = "return [$redis->multi()->get('b')->exec(), $redis->get('b')];";
        assert_eq!(stage.run(next), r#"[["b"],"b"]"#, "{left}");
    }

    let identify = "return $redis->rawCommand('CLIENT', 'ID');";
    let before = stage.run(identify);
    stage.run("$redis->rawCommand('MULTI'); $redis->rawCommand('EXEC');");
    assert_eq!(stage.run(identify), before);
}

#[test]
fn what_a_dropped_redis_object_has_left_reaches_nobody() {
    let redis = Redis::start();
    redis.command(&["set", "b", "b"]);
    let boot = format!(
        "$shared = function () {{ $r = new Redis(); $r->pconnect('127.0.0.1', {}); return $r; }};",
        redis.addr.port()
    );
    let stage = Stage::new(builder(&boot).ini("redis.pconnect.pooling_enabled = 0"));
    stage.run("$shared()->rawCommand('MULTI');");
    assert_eq!(stage.run("return $shared()->get('b');"), "b");
}

//! What a request leaves open on a shared connection, by any ending.

use super::stage::{Mysql, Stage, builder, postgres, postgres_boot, take_postgres_rows};

#[test]
fn an_abandoned_transaction_is_rolled_back() {
    let (mysql, postgres) = (Mysql::start(), postgres());
    let boot = mysql.boot()
        + &postgres_boot(&postgres)
        + "function insert($v) {
               global $pdo, $mysqli, $pgpdo, $pg;
               $sql = \"INSERT INTO t (v) VALUES ('$v')\";
               $pdo->exec($sql); $mysqli->query($sql); $pgpdo->exec($sql); pg_query($pg, $sql);
           }";
    let stage = Stage::new(
        (builder(&boot).ini("memory_limit = 32M"))
            .expect_error("gave up")
            .expect_error("Allowed memory size")
            .expect_error("Maximum execution time"),
    );
    let begin = "$pdo->beginTransaction(); $mysqli->autocommit(false); $pgpdo->exec('BEGIN');
                 pg_query($pg, 'BEGIN'); insert('a');";
    let endings = [
        ("return;", 200),
        ("exit;", 200),
        ("trigger_error('gave up', E_USER_ERROR);", 500),
        (
            "go(fn () => trigger_error('gave up', E_USER_ERROR)); oxphp_sleep(60);",
            500,
        ),
        ("set_time_limit(1); oxphp_sleep(60);", 504),
        (
            "$pdo->query('SELECT 1')->fetchAll(PDO::FETCH_FUNC, fn () => trigger_error('gave up', E_USER_ERROR));",
            500,
        ),
        ("str_repeat('x', 1 << 30);", 500),
    ];
    for (count, (ending, status)) in endings.into_iter().enumerate() {
        let first = stage.paused(&format!("{begin} pause(); {ending}"));
        let second = stage.waiting("insert('b');");
        first.go_on();
        first.finish().assert_status(status);
        assert_eq!(second.text(), "null", "{ending}");
        assert_eq!(
            [mysql.take_rows(), take_postgres_rows(&postgres)],
            ["b b", "b b"],
            "{ending}"
        );
        (stage.server).wait_for_log_count("Rolled back a transaction", 4 * (count + 1));
    }
}

#[test]
fn unread_replies_never_reach_the_next_request() {
    let (mysql, postgres) = (Mysql::start(), postgres());
    let stage = Stage::new(builder(&(mysql.boot() + &postgres_boot(&postgres))));
    let mysqli = "return $mysqli->query(\"SELECT 'b'\")->fetch_column();";
    for (leaves, next) in [
        ("$mysqli->query(\"SELECT 'a'\", MYSQLI_ASYNC);", mysqli),
        ("$mysqli->real_query(\"SELECT 'a'\");", mysqli),
        (
            "$mysqli->multi_query(\"SELECT 'a'; BEGIN; SELECT 'a'\");",
            mysqli,
        ),
        (
            "pg_send_query($pg, \"SELECT 'a'\");",
            "pg_send_query($pg, \"SELECT 'b'\"); $v = pg_fetch_result(pg_get_result($pg), 0, 0);
             return pg_get_result($pg) ?: $v;",
        ),
    ] {
        assert_eq!(stage.run(leaves), "null");
        assert_eq!(stage.run(next), "b", "{leaves}");
    }
}

#[test]
fn a_deadline_in_the_middle_of_a_reply_costs_the_connection_but_no_later_request() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(&mysql.boot()).expect_error("Maximum execution time"));
    let first = stage.paused(
        "$pdo->beginTransaction(); $pdo->exec(\"INSERT INTO t (v) VALUES ('a')\"); pause();
         set_time_limit(1); value($pdo, \"SELECT 'a'\");",
    );
    mysql.relay.hold.engage();
    first.go_on();
    first.finish().assert_status(504);
    mysql.relay.hold.release();
    stage.server.wait_for_log("recycling the worker");
    assert_eq!(stage.run("return value($pdo, \"SELECT 'b'\");"), "b");
    assert_eq!(mysql.take_rows(), "");
}

#[test]
fn a_statement_that_is_nearly_done_outlasts_the_end_of_its_tree() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(&mysql.boot()));
    let identify = "return [getmypid(), value($pdo, 'SELECT connection_id()')];";
    let before = stage.run(identify);
    let exits = "go(fn () => [value($pdo, 'SELECT sleep(0.01)'), print 'went on']); exit;";
    assert_eq!(stage.run(exits), "");
    assert_eq!(stage.run(identify), before);
}

#[test]
fn a_deadline_in_a_long_postgresql_statement_rolls_back() {
    let postgres = postgres();
    let stage =
        Stage::new(builder(&postgres_boot(&postgres)).expect_error("Maximum execution time"));
    let late = "$pgpdo->exec(\"BEGIN; INSERT INTO t (v) VALUES ('a')\");
                set_time_limit(1); value($pgpdo, \"SELECT 'a', pg_sleep(600)\");";
    stage.start(late).finish().assert_status(504);
    assert_eq!(stage.run("return value($pgpdo, \"SELECT 'b'\");"), "b");
    assert_eq!(take_postgres_rows(&postgres), "");
}

#[test]
fn a_call_left_in_a_suspended_fiber_does_not_end_a_later_requests_turn() {
    let boot = "$pdo = new PDO('sqlite::memory:'); $fiber = null;
                $pdo->sqliteCreateFunction('suspend', fn () => Fiber::suspend());";
    let stage = Stage::new(builder(boot));
    for ending in ["$fiber->resume();", "$fiber = null;"] {
        stage.run("$fiber = new Fiber(fn () => $pdo->exec('SELECT suspend()')); $fiber->start();");
        let first = format!("$pdo->beginTransaction(); {ending} pause(); return $pdo->commit();");
        let answers = stage.in_turns(&first, "return value($pdo, 'SELECT 2');");
        assert_eq!(answers, ["true", "2"], "{ending}");
    }
}

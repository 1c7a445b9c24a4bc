//! PDO, mysqli and pgsql connections that the bootstrap has made.

use super::stage::{
    Mysql, Stage, assert_refused, builder, postgres, postgres_boot, take_postgres_rows,
};

#[test]
fn transactions_stay_apart_with_hooks_on_and_off() {
    let (mysql, postgres) = (Mysql::start(), postgres());
    let boot = format!(
        "{} {} $lite = new PDO('sqlite::memory:'); $lite->exec('CREATE TABLE t (v)');",
        mysql.boot(),
        postgres_boot(&postgres)
    );
    for hooks in ["0", "all"] {
        let stage = Stage::new(builder(&boot).env("RUNTIME_HOOKS", hooks));
        let play = |call: &str| {
            let run = |sql: &str| call.replace("SQL", &format!("\"{sql}\"")) + ";";
            let [begin, undo] = ["BEGIN", "ROLLBACK"].map(run);
            let [a, b] = ["a", "b"].map(|v| run(&format!("INSERT INTO t (v) VALUES ('{v}')")));
            let answers = stage.in_turns(&format!("{begin} {a} pause(); {undo}"), &b);
            assert_eq!(answers, ["null", "null"], "{call}");
        };
        for call in [
            "$pdo->exec(SQL)",
            "$mysqli->query(SQL)",
            "mysqli_query($mysqli, SQL)",
        ] {
            play(call);
            assert_eq!(mysql.take_rows(), "b", "{call}");
        }
        for call in [
            "$pgpdo->prepare(SQL)->execute()",
            "pg_query($pg, SQL)",
            "@pg_query(SQL)",
        ] {
            play(call);
            assert_eq!(take_postgres_rows(&postgres), "b", "{call}");
        }
        play("$lite->exec(SQL)");
        assert_eq!(
            stage.run("return value($lite, 'SELECT group_concat(v) FROM t');"),
            "b"
        );

        stage.in_turns(
            "$pgpdo->beginTransaction(); pause(); $pgpdo->rollBack();",
            "$pgpdo->pgsqlCopyFromArray('t', ['b'], ',', '', 'v');",
        );
        assert_eq!(take_postgres_rows(&postgres), "b");
    }
}

#[test]
fn kept_statements_and_stray_objects_leave_a_parked_reader_alone() {
    let mysql = Mysql::start();
    let boot = mysql.boot()
        + "$pdo->setAttribute(PDO::ATTR_EMULATE_PREPARES, false);
           $select = $pdo->prepare('SELECT ?'); $stray = $pdo->prepare('SELECT 1');
           $prepared = $mysqli->prepare('SELECT ?'); $orphan = $mysqli->prepare('SELECT 1');";
    let (stage, hold) = (Stage::new(builder(&boot)), &mysql.relay.hold);
    for code in [
        "return value($pdo, \"SELECT 'X'\");",
        "$select->execute(['X']); return $select->fetchColumn();",
        "$select->execute(['X']); foreach ($select as [$v]) return $v;",
        "return $mysqli->query(\"SELECT 'X'\")->fetch_column();",
        "$prepared->execute(['X']); return $prepared->get_result()->fetch_column();",
        "mysqli_stmt_execute($prepared, ['X']); return mysqli_stmt_get_result($prepared)->fetch_column();",
    ] {
        let first = stage.held(hold, &code.replace('X', "a"));
        let second = stage.waiting(&code.replace('X', "b"));
        hold.release();
        assert_eq!([first.text(), second.text()], ["a", "b"], "{code}");
    }

    // Neither a fetch nor a loop gets the rows that another request has asked for.
    for steal in [
        "return $select->fetchColumn();",
        "foreach ($select as [$v]) return $v; return false;",
    ] {
        let ask = "$select->execute(['a']); pause(); return $select->fetchColumn();";
        assert_eq!(stage.in_turns(ask, steal), ["a", "false"]);
    }
    let insert =
        "$mysqli->query(\"INSERT INTO t VALUES (7, 'a')\"); pause(); return $mysqli->insert_id;";
    assert_eq!(stage.in_turns(insert, "$mysqli->affected_rows;")[0], "7");

    let prepared =
        "return value($pdo, \"SELECT variable_value FROM information_schema.global_status
                    WHERE variable_name = 'PREPARED_STMT_COUNT'\");";
    let before: u32 = stage.run(prepared).parse().unwrap();
    for (reader, stray) in [
        ("return value($pdo, \"SELECT 'a'\");", "$stray = null;"),
        (
            "return $mysqli->query(\"SELECT 'a'\")->fetch_column();",
            "$orphan = null;",
        ),
    ] {
        let first = stage.held(hold, reader);
        stage.run(stray);
        hold.release();
        assert_eq!([first.text(), stage.run(reader)], ["a", "a"]);
    }
    assert_eq!(stage.run(prepared), (before - 2).to_string());

    // Closing, and dropping the last reference.
    let read = "$prepared->execute(['a']); return $prepared->get_result()->fetch_column();";
    let first = stage.held(hold, read);
    stage.run("$mysqli = null;");
    hold.release();
    assert_eq!(first.text(), "a");
    stage.run("$mysqli = $connect();");
    let first = stage.held(
        hold,
        "return $mysqli->query(\"SELECT 'a'\")->fetch_column();",
    );
    let second = stage.waiting("return $mysqli->close();");
    hold.release();
    assert_eq!([first.text(), second.text()], ["a", "true"]);
    let first = stage.held(hold, "return $pdo->query(\"SELECT 'a'\")->fetchColumn();");
    stage.run("$pdo = $select = null;");
    hold.release();
    assert_eq!(first.text(), "a");
    let others = "SELECT count(*) - 1 FROM information_schema.processlist WHERE db = 'test' OR id = connection_id()";
    test_support::wait_until("both links to close", || {
        mysql.server.sql(others).trim() == "0"
    });
}

#[test]
fn a_refused_call_sends_nothing_and_fails_in_its_clients_way() {
    let (mysql, postgres) = (Mysql::start(), postgres());
    let boot = mysql.boot()
        + &postgres_boot(&postgres)
        + "$silent = new PDO($dsn, 'root', '', [PDO::ATTR_ERRMODE => PDO::ERRMODE_SILENT]);";
    let stage = Stage::new(builder(&boot).ini("default_socket_timeout = 1"));
    let insert = "\"INSERT INTO t (v) VALUES ('b')\"";
    let holder = stage.paused(
        "$pdo->beginTransaction(); $silent->beginTransaction(); $mysqli->begin_transaction();
         pg_query($pg, 'BEGIN'); $silent->exec('nonsense');
         pause();
         return [$silent->errorInfo()[1], $pdo->commit(), $silent->commit(), $mysqli->commit(),
                 (bool) pg_query($pg, 'COMMIT')];",
    );
    let waiters = [
        ("$pdo->exec(SQL);", "PDOException"),
        ("return [$silent->exec(SQL), $silent->errorCode(), $silent->errorInfo()];", "[false,\"HY000\""),
        ("$mysqli->query(SQL);", "mysqli_sql_exception"),
        ("attempt(fn () => $mysqli->query(SQL)); return [$mysqli->errno, mysqli_error($mysqli)];", "[2000,"),
        ("return [@pg_query($pg, SQL), pg_last_error($pg)];", "[false,"),
    ]
    .map(|(code, how)| (stage.start(&code.replace("SQL", insert)), how));
    for (waiter, how) in waiters {
        assert_refused(&waiter.text(), how, "after 1 s");
    }
    stage.server.wait_for_log("still held it after 1 s");

    let undo = stage.run("return [$pdo->inTransaction(), $pdo->rollBack(), $pdo->errorInfo()];");
    assert_refused(&undo, "[false,false,", "only it can roll back");
    let unparked = stage.run(&format!(
        "return unparkable(fn () => $pdo->exec({insert}));"
    ));
    assert_refused(&unparked, "PDOException", "cannot wait");

    assert_eq!(holder.resume(), "[1064,true,true,true,true]");
    assert_eq!([mysql.take_rows(), take_postgres_rows(&postgres)], ["", ""]);
}

#[test]
fn code_that_cannot_park_borrows_an_idle_connection() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(&mysql.boot()));
    let holder = stage.paused(
        "$pdo->exec(\"INSERT INTO t VALUES (1, 'a')\"); $mysqli->query(\"INSERT INTO t VALUES (2, 'a')\");
         pause(); return [$pdo->lastInsertId(), $mysqli->insert_id];",
    );
    let borrow = "return unparkable(fn () => [$pdo->exec(\"INSERT INTO t VALUES (3, 'b')\"),
                  $mysqli->query(\"INSERT INTO t VALUES (4, 'b')\")]);";
    assert_eq!(stage.run(borrow), "[1,true]");
    assert_eq!(holder.resume(), r#"["1",2]"#);

    let reader = stage.held(&mysql.relay.hold, "return value($pdo, \"SELECT 'a'\");");
    assert_refused(&stage.run(borrow), "PDOException", "cannot wait");
    mysql.relay.hold.release();
    assert_eq!(reader.text(), "a");
}

#[test]
fn a_wait_for_a_claim_inside_a_scripts_fiber_parks_the_request() {
    let stage = Stage::new(builder("$lite = new PDO('sqlite::memory:');"));
    let inside = "$fiber = new Fiber(fn () => print value($lite, 'SELECT 2'));
                  return [$fiber->start(), $fiber->isTerminated()];";
    let answers = stage.in_turns("value($lite, 'SELECT 1'); pause();", inside);
    assert_eq!(answers, ["null", "2[null,true]"]);
}

#[test]
fn one_call_of_a_cycle_fails_at_once() {
    let boot = "[$x, $y] = [new PDO('sqlite::memory:'), new PDO('sqlite::memory:')];";
    // A wait for the bound would outlast the test.
    let stage = Stage::new(
        builder(boot)
            .ini("default_socket_timeout = 600")
            .ini("max_execution_time = 0"),
    );
    let first = stage.paused("value($x, 'SELECT 1'); pause(); return value($y, 'SELECT 1');");
    let second = stage.waiting("value($y, 'SELECT 2'); return value($x, 'SELECT 2');");
    assert_refused(
        &first.resume(),
        "PDOException",
        "waits for a connection that this one",
    );
    assert_eq!(second.text(), "2");
}

#[test]
fn a_reconnect_waits_for_the_holder() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(&mysql.boot()));
    let port = mysql.relay.addr().port();
    for (identify, reconnect) in [
        (
            "value($pdo, 'SELECT connection_id()')",
            "$pdo->__construct($dsn, 'root')".to_owned(),
        ),
        (
            "$mysqli->query('SELECT connection_id()')->fetch_column()",
            format!("$mysqli->connect('127.0.0.1', 'root', '', 'test', {port})"),
        ),
    ] {
        let stays =
            format!("$old = {identify}; pause(); return $old === {identify} ? $old : null;");
        let [old, new] = stage.in_turns(&stays, &format!("{reconnect}; return {identify};"));
        assert_ne!(old, "null");
        assert_ne!(old, new);
        assert_eq!(stage.run(&format!("return {identify};")), new);
    }
    let failed = stage.run("$pdo->__construct(\"$dsn-missing\", 'root');");
    assert!(failed.starts_with("PDOException"), "{failed}");
    assert_eq!(stage.run("return $mysqli->ping();"), "true");
}

//! The coroutines of one request take turns on a connection.

use test_support::{Endpoint, Server};

use super::stage::{Mysql, Stage, assert_refused, builder, postgres, postgres_boot};

#[test]
fn a_coroutine_gets_an_idle_connection_and_the_insert_ids_stay_apart() {
    let (mysql, postgres) = (Mysql::start(), postgres());
    let boot = mysql.boot()
        + &postgres_boot(&postgres)
        + "$lite = new PDO('sqlite::memory:'); $lite->exec('CREATE TABLE t (id INTEGER PRIMARY KEY, v)');";
    let stage = Stage::new(builder(&boot));
    for (insert, id) in [
        ("$pdo->exec(SQL)", "$pdo->lastInsertId()"),
        ("$pgpdo->prepare(SQL)->execute()", "$pgpdo->lastInsertId()"),
        ("$lite->exec(SQL)", "$lite->lastInsertId()"),
        ("$mysqli->query(SQL)", "$mysqli->insert_id"),
        ("mysqli_query($mysqli, SQL)", "mysqli_insert_id($mysqli)"),
    ] {
        let insert = insert.replace("SQL", "\"INSERT INTO t (v) VALUES ('a')\"");
        let code = format!(
            "$ids = new Channel(); {insert};
             go(fn () => [{insert}, $ids->push((int) {id})]);
             return [$ids->pop(), (int) {id}];"
        );
        assert_eq!(stage.run(&code), "[2,1]", "{insert}");
        mysql.take_rows();
    }

    let siblings = "$done = new Channel(50);
        foreach (range(1, 50) as $n) {
            go(fn () => $done->push([value($pdo, \"SELECT $n\"), value($pgpdo, \"SELECT $n\")] == [$n, $n]));
        }
        return array_sum(array_map(fn () => $done->pop(), range(1, 50)));";
    assert_eq!(stage.run(siblings), "50");

    // The claim is not given up to another request when the child ends.
    let parent = "value($pdo, 'SELECT 1'); $done = new Channel();
                  go(fn () => $done->push(value($pdo, 'SELECT 2'))); $two = $done->pop(); pause(); return $two;";
    assert_eq!(
        stage.in_turns(parent, "return value($pdo, 'SELECT 3');"),
        ["2", "3"]
    );

    // A transaction keeps the siblings out, and ends with its coroutine.
    let apart = "$done = new Channel();
        $pdo->beginTransaction(); $pdo->exec(\"INSERT INTO t (v) VALUES ('a')\");
        go(fn () => $done->push($pdo->exec(\"INSERT INTO t (v) VALUES ('b')\")));
        oxphp_usleep(1000); $pdo->rollBack(); $done->pop();
        go(fn () => [$pdo->beginTransaction(), $pdo->exec(\"INSERT INTO t (v) VALUES ('c')\")]);
        $pdo->exec(\"INSERT INTO t (v) VALUES ('d')\");";
    assert_eq!(stage.run(apart), "null");
    assert_eq!(mysql.take_rows(), "b d");
}

#[test]
fn a_parent_that_waits_inside_its_transaction_gets_an_error_from_the_child() {
    let boot = "$lite = new PDO('sqlite::memory:');";
    let stage = Stage::new(builder(boot).ini("default_socket_timeout = 1"));
    let code = "$done = new Channel(); $lite->beginTransaction();
        go(fn () => $done->push(attempt(fn () => value($lite, 'SELECT 1'))));
        $result = $done->pop(); $lite->commit(); return $result;";
    assert_refused(&stage.run(code), "PDOException", "after 1 s");
}

#[test]
fn a_transaction_that_a_script_began_before_its_first_coroutine_is_its_own() {
    let script = "<?php $lite = new PDO('sqlite::memory:'); $lite->exec('CREATE TABLE t (v)');
        $lite->beginTransaction(); $lite->exec(\"INSERT INTO t VALUES ('a')\");
        $done = new OxPHP\\Coroutine\\Channel();
        OxPHP\\go(fn () => $done->push($lite->exec(\"INSERT INTO t VALUES ('b')\")));
        $lite->rollBack(); $done->pop();
        echo $lite->query('SELECT group_concat(v) FROM t')->fetchColumn();";
    Server::builder()
        .workers(1)
        .file("a.php", script)
        .in_every_mode(|server| {
            for _ in 0..2 {
                assert_eq!(server.get("/a.php").text(), "b");
            }
        });
}

//! `PDO::connect()` and the drivers' subclasses, which PHP has from 8.4 on.

use super::stage::{Mysql, Stage, builder, postgres, postgres_boot, take_postgres_rows};

#[test]
fn the_methods_of_a_subclass_wait_for_their_turn() {
    let postgres = postgres();
    let boot = postgres_boot(&postgres) + r#"$shared = PDO::connect("pgsql:$conninfo");"#;
    let stage = Stage::new(builder(&boot));
    let answers = stage.in_turns(
        "$shared->beginTransaction(); $shared->copyFromArray('t', ['a'], fields: 'v'); pause(); return $shared::class;",
        "return $shared->copyFromArray('t', ['b'], fields: 'v');",
    );
    assert_eq!(answers, ["Pdo\\Pgsql", "true"]);
    assert_eq!(take_postgres_rows(&postgres), "b");
}

#[test]
fn connect_shares_a_held_persistent_connection_as_the_constructor_does() {
    let mysql = Mysql::start();
    let boot = mysql.boot()
        + r"class Own extends Pdo\Mysql {} class Plain extends PDO {}
            $arguments = [$dsn, 'root', '', [PDO::ATTR_PERSISTENT => true]];";
    let stage = Stage::new(builder(&boot));
    let holder = stage.paused(
        "$own = PDO::connect(...$arguments); $own->beginTransaction(); pause();
         return value($own, 'SELECT connection_id()');",
    );
    mysql.relay.hold.engage();
    for (code, class) in [
        ("PDO::connect", r"Pdo\Mysql"),
        (r"Pdo\Mysql::connect", r"Pdo\Mysql"),
        ("Own::connect", "Own"),
        ("new Own", "Own"),
        ("new Plain", "Plain"),
    ] {
        let made = stage.run(&format!("return get_class({code}(...$arguments));"));
        assert_eq!(made, class);
    }
    for code in [r"Pdo\Pgsql::connect", r"new Pdo\Pgsql", "Plain::connect"] {
        let refusal = stage.run(&format!("{code}(...$arguments);"));
        assert!(
            refusal.contains("cannot be used for connecting"),
            "{refusal}"
        );
    }
    mysql.relay.hold.release();
    let next =
        stage.waiting("return value(PDO::connect(...$arguments), 'SELECT connection_id()');");
    assert_eq!(holder.resume(), next.text());
}

#[test]
fn a_pool_rolls_back_a_subclass() {
    let mysql = Mysql::start();
    let boot = mysql.boot() + "$pool = new Pool(fn () => PDO::connect($dsn, 'root'), 1);";
    let stage = Stage::new(builder(&boot));
    let abandon = "$own = $pool->get(); $own->beginTransaction(); $own->exec(\"INSERT INTO t (v) VALUES ('a')\");";
    assert_eq!(stage.run(abandon), "null");
    assert_eq!(
        stage.run("return value($pool->get(), 'SELECT count(*) FROM t');"),
        "0"
    );
}

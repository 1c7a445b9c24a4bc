//! Connections that a pool lends.

use test_support::Redis;

use super::stage::{Mysql, Stage, builder};

#[test]
fn a_returned_connection_is_free_for_the_next_borrower_and_closed_to_the_last() {
    let (mysql, redis) = (Mysql::start(), Redis::start());
    let boot = mysql.boot()
        + &format!(
            "$pools = array_map(fn ($open) => new Pool($open, 1), [
                 fn () => new PDO($dsn, 'root'), $connect, fn () => redis({})]);",
            redis.addr.port()
        );
    let stage = Stage::new(builder(&boot));
    let insert = "\"INSERT INTO t (v) VALUES ('late')\"";
    for (pool, prepare, used) in [
        (0, "", "$c->exec(SQL)"),
        (0, "$s = $c->prepare(SQL);", "$s->execute()"),
        (0, "$s = $c->query('SELECT 1');", "iterator_to_array($s)"),
        (1, "", "mysqli_query($c, SQL)"),
        (1, "$s = $c->prepare(SQL);", "$s->execute()"),
        (2, "", "$c->set('late', 1)"),
    ] {
        let check = ["value($c, 'SELECT 1')", "$c->ping()", "$c->ping()"][pool];
        let borrow = format!("$c = $pools[{pool}]->pop(); $works = (bool) {check};");
        let give_back = format!("$pools[{pool}]->put($c);");
        let code = format!(
            "{borrow} {prepare} {give_back} $late = attempt(fn () => {used}); pause(); return $late;"
        );
        let first = stage.paused(&code.replace("SQL", insert));
        assert_eq!(
            stage.run(&format!("{borrow} {give_back} return $works;")),
            "true"
        );
        let late = first.resume();
        assert!(
            late.starts_with("LogicException: ") && late.contains("returned to its pool"),
            "{used}: {late}"
        );
    }
    assert_eq!(mysql.take_rows(), "");
    assert_eq!(redis.command(&["exists", "late"]).trim(), "0");
}

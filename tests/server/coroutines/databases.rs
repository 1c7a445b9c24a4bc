//! Pools and transactions on real servers.

use test_support::{Endpoint, MariaDb, Postgres, Redis, ServerBuilder, assert_all};

use super::rules::assert_checks_pass;
use super::{Serving, builder, script};

fn with_databases(test: impl FnOnce(ServerBuilder)) {
    let (mariadb, postgres) = (MariaDb::start(), Postgres::start());
    mariadb.sql("CREATE DATABASE shop; CREATE TABLE shop.orders (n INT PRIMARY KEY)");
    postgres.sql("CREATE TABLE orders (n INT PRIMARY KEY)");
    test((builder().env("MARIADB", mariadb.socket())).env("POSTGRES", postgres.conninfo()));
}

#[test]
fn the_rules_hold_with_and_without_hooks() {
    let redis = Redis::start();
    with_databases(|builder| {
        let builder = builder.env("REDIS", redis.addr.port().to_string());
        for hooks in ["0", "all"] {
            assert_checks_pass(builder.clone().env("RUNTIME_HOOKS", hooks), "databases.php");
        }
    });
}

#[test]
fn a_tree_that_ends_during_a_query_leaves_no_row_lock_or_reply_behind() {
    let boot = "require __DIR__ . '/sql-pools.php';
        $pools = array_map(fn ($driver) => $poolOf($driver[0], 1), $drivers);";
    let pool = "require __DIR__ . '/sql-pools.php'; $driver = $_GET['driver'];
        $pool = $GLOBALS['pools'][$driver] ?? $poolOf($drivers[$driver][0], 1);";
    let ended = format!(
        "{pool} $asking = new Channel();
        go(function () use ($pool, $driver, $asking) {{
            ConnectManager::factory()->start();
            $pool->run('INSERT INTO orders VALUES (1)');
            $asking->close();
            $pool->run('SELECT 666, ' . ($driver === 'pdo_pgsql' ? 'pg_sleep' : 'SLEEP') . '(0.3)');
            Co::sleep(1000);
        }});
        $asking->pop();
        $_GET['how'] === 'exit' ? exit : trigger_error('on purpose', E_USER_ERROR);"
    );
    let next = format!(
        "{pool} start(function () use ($pool) {{
            $pool->run('INSERT INTO orders VALUES (1)');
            echo $pool->run('SELECT COUNT(*) FROM orders');
            $pool->run('DELETE FROM orders');
        }})();"
    );
    with_databases(|builder| {
        let builder = (builder.env("RUNTIME_HOOKS", "all"))
            .file("ended.php", script(&ended))
            .file("next.php", script(&next))
            .expect_error("on purpose");
        for serving in Serving::ALL {
            let server = serving.start(builder.clone(), boot);
            let rows = ["mysqli", "pdo_mysql", "pdo_pgsql"]
                .map(|driver| [(driver, "exit", 200), (driver, "fatal", 500)]);
            assert_all(rows.concat(), "1", |(driver, how, status)| {
                let response = server.get(&format!("/ended.php?driver={driver}&how={how}"));
                response.assert_status(status);
                server.get(&format!("/next.php?driver={driver}")).text()
            });
            assert_eq!(server.log().count("ecycling"), 0);
        }
    });
}

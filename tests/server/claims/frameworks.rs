//! Doctrine and Laravel, which count transaction levels in an object that requests share.

use test_support::{Endpoint, Server};

use super::stage::Mysql;

/// How to connect `$db`, to insert `$v`, and to read the level.
const LIBRARIES: [[&str; 3]; 2] = [
    [
        r"require 'Doctrine/DBAL/autoload.php';
          $db = Doctrine\DBAL\DriverManager::getConnection(
              ['driver' => 'pdo_mysql', 'unix_socket' => $socket, 'user' => 'root', 'dbname' => 'test']);",
        "$db->insert('t', ['v' => $v])",
        "$db->getTransactionNestingLevel()",
    ],
    [
        r"require 'Illuminate/Database/autoload.php';
          $manager = new Illuminate\Database\Capsule\Manager();
          $manager->addConnection(
              ['driver' => 'mysql', 'unix_socket' => $socket, 'username' => 'root', 'password' => '', 'database' => 'test']);
          $db = $manager->getConnection();",
        "$db->table('t')->insert(['v' => $v])",
        "$db->transactionLevel()",
    ],
];

#[test]
fn transactions_stay_apart_when_requests_never_overlap() {
    let mysql = Mysql::start();
    for [connect, insert, level] in LIBRARIES {
        let boot = format!("$socket = '{}'; {connect}", mysql.server.socket().display());
        let handler = format!(
            "global $db; $db->beginTransaction(); $v = $_GET['v']; {insert}; echo {level};
             isset($_GET['gate']) && park_at_gate($_GET['gate']);
             $db->{{$_GET['ending']}}();"
        );
        let server = (Server::builder().workers(1).with_internal())
            .worker_after(&boot, &handler)
            .env("RUNTIME_HOOKS", "all")
            .env("WORKER_MAX_CONCURRENCY", "1")
            .start();
        // A fresh worker would keep its first request alone anyway.
        server.get("/?v=x&ending=rollBack").assert_status(200);
        for (a, b, rows) in [("rollBack", "commit", "b"), ("commit", "rollBack", "a")] {
            let first = server
                .request(&format!("/?v=a&ending={a}&gate={a}"))
                .spawn();
            server.site().wait_for_arrival(a);
            let second = server.request(&format!("/?v=b&ending={b}")).spawn();
            server.wait_for_metric("oxphp_queue_depth", 1);
            server.site().open_gate(a);
            let levels = [first, second].map(|request| request.finish().assert_status(200).text());
            assert_eq!(levels, ["1", "1"], "{connect}");
            assert_eq!(mysql.take_rows(), rows, "{connect}");
        }
    }
}

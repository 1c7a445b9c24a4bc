//! `docs/examples/pooled-database`, started as the manual says.

use test_support::{Endpoint, MariaDb, Postgres, Server, json};

const WORKER: &str = include_str!("../../../docs/examples/pooled-database/worker.php");
const SCHEMA: &str = include_str!("../../../docs/examples/pooled-database/schema.sql");

fn assert_bank_works(dsn: &str) {
    let server = (Server::builder().bootstrap(WORKER))
        .env("RUNTIME_HOOKS", "all")
        .env("DATABASE_DSN", dsn)
        .start();
    // The credit comes first, so each refusal has something to roll back.
    let transfer = [("from", "2"), ("to", "1"), ("amount", "7")];
    let pending: Vec<_> = (0..20)
        .map(|_| server.request("/").form(&transfer).spawn())
        .collect();
    let mut statuses = Vec::new();
    for response in pending.into_iter().map(|response| response.finish()) {
        assert_eq!(response.json()["total"], 200);
        statuses.push(response.status);
    }
    statuses.sort();
    assert_eq!(statuses, [&[200; 14][..], &[422; 6]].concat());
    assert_eq!(
        server.get("/").json(),
        json!({"total": 200, "highest": 198})
    );
}

#[test]
fn overlapping_transfers_add_up_on_mariadb() {
    let mariadb = MariaDb::start();
    mariadb.sql(&format!("CREATE DATABASE bank; USE bank; {SCHEMA}"));
    let socket = mariadb.socket().display();
    assert_bank_works(&format!("mysql:unix_socket={socket};dbname=bank;user=root"));
}

#[test]
fn overlapping_transfers_add_up_on_postgresql() {
    let postgres = Postgres::start();
    postgres.sql(SCHEMA);
    assert_bank_works(&format!("pgsql:{}", postgres.conninfo()));
}

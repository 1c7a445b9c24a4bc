//! One resident worker, to which each request brings its own PHP code.

use std::cell::Cell;

use test_support::{
    Endpoint, Hold, MariaDb, PendingResponse, Postgres, Relay, Response, Server, ServerBuilder,
};

pub const REFUSED: &str = "is claimed by another request or coroutine";

pub fn builder(boot: &str) -> ServerBuilder {
    Server::builder()
        .fixture("claims")
        .workers(1)
        .env("RUNTIME_HOOKS", "all")
        .worker_after(&format!("require 'stage.php'; {boot}"), "perform();")
}

pub struct Stage {
    pub server: Server,
    requests: Cell<u32>,
}

pub struct Actor<'a> {
    stage: &'a Stage,
    name: String,
    response: PendingResponse,
}

impl Stage {
    pub fn new(builder: ServerBuilder) -> Self {
        Self {
            server: builder.start(),
            requests: Cell::new(0),
        }
    }

    /// Returns once the code has begun to run.
    #[track_caller]
    pub fn start(&self, code: &str) -> Actor<'_> {
        let name = format!("r{}", self.requests.replace(self.requests.get() + 1));
        let request = self.server.request(&format!("/?name={name}")).body(code);
        let response = request.header("Content-Type: text/plain").spawn();
        self.server.site().wait_for_mark(&format!("{name}.started"));
        Actor {
            stage: self,
            name,
            response,
        }
    }

    #[track_caller]
    pub fn run(&self, code: &str) -> String {
        self.start(code).text()
    }

    /// Returns once the code has reached its `pause()`.
    #[track_caller]
    pub fn paused(&self, code: &str) -> Actor<'_> {
        let actor = self.start(code);
        self.server.site().wait_for_arrival(&actor.name);
        actor
    }

    /// Returns once the code waits for a reply, which `hold` keeps back.
    #[track_caller]
    pub fn held(&self, hold: &Hold, code: &str) -> Actor<'_> {
        hold.engage();
        let actor = self.start(code);
        hold.wait_for(1);
        actor
    }

    /// Starts code that must park, as the answer to a later request proves.
    #[track_caller]
    pub fn waiting(&self, code: &str) -> Actor<'_> {
        let mut actor = self.start(code);
        assert_eq!(self.run("return 'alive';"), "alive");
        if actor.response.is_finished() {
            panic!("{code} did not wait, and gave {}", actor.finish().text());
        }
        actor
    }

    /// `second` must wait for the end of `first`, which pauses. Returns what each has returned.
    #[track_caller]
    pub fn in_turns(&self, first: &str, second: &str) -> [String; 2] {
        let first = self.paused(first);
        let second = self.waiting(second);
        [first.resume(), second.text()]
    }
}

impl Actor<'_> {
    pub fn go_on(&self) {
        self.stage.server.site().open_gate(&self.name);
    }

    #[track_caller]
    pub fn resume(self) -> String {
        self.go_on();
        self.text()
    }

    #[track_caller]
    pub fn finish(self) -> Response {
        self.response.finish()
    }

    #[track_caller]
    pub fn text(self) -> String {
        self.finish().assert_status(200).text()
    }
}

#[track_caller]
pub fn assert_refused(text: &str, how: &str, why: &str) {
    let is_right = text.contains(how) && text.contains(REFUSED) && text.contains(why);
    assert!(is_right, "expected {how} … {why}, got {text}");
}

/// A MariaDB with the table `test.t`, behind a relay.
pub struct Mysql {
    pub server: MariaDb,
    pub relay: Relay,
}

impl Mysql {
    pub fn start() -> Self {
        let server = MariaDb::start();
        server.sql("CREATE DATABASE test; CREATE TABLE test.t (id SERIAL, v VARCHAR(20))");
        let relay = Relay::to_socket(server.socket());
        Self { server, relay }
    }

    /// Sets `$dsn`, and connects `$pdo` and `$mysqli`.
    pub fn boot(&self) -> String {
        let port = self.relay.addr().port();
        format!(
            "$dsn = 'mysql:host=127.0.0.1;port={port};dbname=test'; $pdo = new PDO($dsn, 'root');
             $connect = fn () => mysqli_connect('127.0.0.1', 'root', '', 'test', {port});
             $mysqli = $connect();"
        )
    }

    /// Empties the table, and returns the committed values that it had.
    pub fn take_rows(&self) -> String {
        let rows = self
            .server
            .sql("SELECT v FROM test.t ORDER BY v; TRUNCATE test.t");
        rows.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// A PostgreSQL with the table `t`.
pub fn postgres() -> Postgres {
    let server = Postgres::start();
    server.sql("CREATE TABLE t (id SERIAL, v TEXT)");
    server
}

/// Sets `$conninfo`, and connects `$pgpdo` and `$pg`.
pub fn postgres_boot(server: &Postgres) -> String {
    let conninfo = server.conninfo();
    format!(
        r#"$conninfo = "{conninfo}"; $pgpdo = new PDO("pgsql:$conninfo"); $pg = pg_connect($conninfo);"#
    )
}

pub fn take_postgres_rows(server: &Postgres) -> String {
    let rows = server.sql("WITH gone AS (DELETE FROM t RETURNING v) SELECT v FROM gone ORDER BY v");
    rows.split_whitespace().collect::<Vec<_>>().join(" ")
}

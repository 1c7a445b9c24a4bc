//! Many overlapping requests with random work and random endings. `SEED` picks other ones.

use std::thread;

use fastrand::Rng;
use test_support::{Endpoint, Redis, Server};

use super::stage::{Mysql, postgres, postgres_boot, take_postgres_rows};

const REQUESTS: usize = 200;
const LINKS: [&str; 8] = [
    "pdo",
    "statement",
    "mysqli",
    "pgpdo",
    "pg",
    "persistent",
    "pool",
    "pool",
];
const ENDINGS: [&str; 10] = [
    "commit",
    "commit",
    "commit",
    "commit",
    "rollback",
    "abandon",
    "exit",
    "fatal",
    "cancel",
    "disconnect",
];

struct Plan {
    id: String,
    link: &'static str,
    ending: &'static str,
    /// `e` asks for an echo, `c` has three coroutines do so, and `s` sleeps.
    steps: String,
}

impl Plan {
    fn draw(number: usize, rng: &mut Rng) -> Self {
        // A timeout takes a second, so each kind of link gets one and no more.
        let (link, ending) = match LINKS.get(number) {
            Some(&link) => (link, "timeout"),
            None => (rng.choice(LINKS).unwrap(), rng.choice(ENDINGS).unwrap()),
        };
        let steps = (0..rng.usize(1..5)).map(|_| rng.choice(['e', 'c', 's']).unwrap());
        Self {
            id: format!("r{number:03}"),
            link,
            ending,
            steps: steps.collect(),
        }
    }

    fn finishes(&self) -> bool {
        matches!(self.ending, "commit" | "rollback" | "abandon")
    }

    fn play(&self, address: std::net::SocketAddr) {
        let Self {
            id,
            link,
            ending,
            steps,
        } = self;
        let query = format!("all={REQUESTS}&id={id}&link={link}&ending={ending}&steps={steps}");
        let mut client = test_support::Connection::open(address);
        client.send_head(&format!("GET /?{query}"), &[]);
        if *ending == "disconnect" {
            return assert_eq!(client.read_head().status, 200, "{query}");
        }
        let response = client.read_response();
        let expected = match *ending {
            "fatal" => (500, ""),
            "timeout" => (504, ""),
            _ => (200, if self.finishes() { id } else { "" }),
        };
        assert_eq!((response.status, &*response.text()), expected, "{query}");
    }
}

fn rows<'a>(plans: impl Iterator<Item = &'a Plan>) -> String {
    let rows = plans.map(|Plan { id, ending, .. }| match *ending {
        "commit" => format!("{id}-before {id}-inside"),
        _ => format!("{id}-before"),
    });
    rows.collect::<Vec<_>>().join(" ")
}

#[test]
fn every_reply_reaches_its_own_request_and_only_commits_last() {
    let seed = std::env::var("SEED").map_or(7, |seed| seed.parse().unwrap());
    let mut rng = Rng::with_seed(seed);
    let plans: Vec<_> = (0..REQUESTS)
        .map(|number| Plan::draw(number, &mut rng))
        .collect();

    let (mysql, postgres, redis) = (Mysql::start(), postgres(), Redis::start());
    let boot = format!(
        "require 'stage.php'; require 'shuffle.php'; {} {} $arrived = 0; $redis = redis({});
         $select = $pdo->prepare('SELECT ?'); $pool = new Pool(fn () => new PDO($dsn, 'root'), 4);",
        mysql.boot(),
        postgres_boot(&postgres),
        redis.addr.port()
    );
    let server = Server::builder()
        .fixture("claims")
        .workers(1)
        .env("RUNTIME_HOOKS", "all")
        // Three fatal errors in a row recycle the process, while most requests are still in it.
        .env("DRAIN_TIMEOUT_SECONDS", "600")
        .ini("max_execution_time = 600")
        .ini("display_errors = 0")
        .expect_error("gave up")
        .expect_error("Maximum execution time of 1 second")
        .worker_after(
            &boot,
            "$_GET && play($_GET['id'], $_GET['link'], $_GET['ending'], $_GET['steps']);",
        )
        .start();
    server.get("/").assert_status(200);

    let address = server.addr();
    thread::scope(|scope| {
        for plan in &plans {
            scope.spawn(move || plan.play(address));
        }
    });

    assert_eq!(server.site().mark("mixed"), None);
    let on_postgres = |plan: &&Plan| plan.link.starts_with("pg");
    assert_eq!(
        take_postgres_rows(&postgres),
        rows(plans.iter().filter(on_postgres))
    );
    assert_eq!(
        mysql.take_rows(),
        rows(plans.iter().filter(|plan| !on_postgres(plan)))
    );
    let finished = plans.iter().filter(|plan| plan.finishes()).count();
    assert_eq!(
        redis.command(&["get", "finished"]).trim(),
        finished.to_string()
    );
}

//! A Laravel request that uses MariaDB, Redis and cURL.

use test_support::{
    Collector, Endpoint, MariaDb, Otlp, Redis, Server, Signal, Site, SlowHttp, json,
};

const TREE: &str = "order(PDO::__construct PDO::exec PDO::prepare PDOStatement::execute \
    Redis::connect Redis::set Redis::get \
    payment(curl_init curl_setopt curl_setopt curl_exec))";

#[test]
fn overlapping_requests_get_their_trees_and_a_killed_one_its_root() {
    let (mariadb, redis, payments) = (MariaDb::start(), Redis::start(), SlowHttp::start());
    mariadb.sql("CREATE DATABASE shop; CREATE TABLE shop.orders AS SELECT seq id, seq * 10 total FROM shop.seq_1_to_3");
    let site = Site::builder().app("laravel").build();
    let classic = Server::builder().env("ENTRY_FILE", "index.php");
    let snapshot = Server::builder().env("APP_PRESET", "laravel").snapshot();
    for (builder, protocol) in [classic, snapshot]
        .iter()
        .flat_map(|it| Otlp::ALL.map(|by| (it, by)))
    {
        let collector = Collector::start(protocol);
        let server = (builder.clone().with_apm(&collector).expect_crashes())
            .env("DB_SOCKET", mariadb.socket())
            .env("REDIS_PORT", redis.addr.port().to_string())
            .env("PAYMENTS_URL", format!("http://{}", payments.addr()))
            .start_ready(&site);
        let order = |id| server.request(&format!("/api/orders/{id}")).spawn();

        payments.hold.engage();
        let pending = [1, 2].map(|id| (id, order(id)));
        payments.hold.wait_for(2);
        payments.hold.release();
        for (id, pending) in pending {
            let response = pending.finish().assert_status(200);
            let trace = collector.trace_of(&response).without_files();
            // Current Laravel connects the newer way where PHP has it.
            let outline = trace.outline().replace("PDO::connect", "PDO::__construct");
            assert_eq!(outline, TREE);
            assert_eq!(trace.root.name, format!("GET /api/orders/{id}"));
            assert_eq!(trace.span("order").attributes["order.id"], id.to_string());
            let query = trace
                .spans
                .iter()
                .rfind(|span| span.name == "PDOStatement::execute");
            let query = &query.unwrap().attributes;
            assert_eq!(
                query["db.statement"],
                "select `total` from `orders` where `id` = ? limit ?"
            );
            assert_eq!([&query["db.system"], &query["db.name"]], ["mysql", "shop"]);
            // The service is told that its caller is the span around the call.
            let paid = format!(
                "/00-{}-{}-01",
                trace.root.trace_id,
                trace.span("payment").id
            );
            assert_eq!(
                response.json(),
                json!({"total": (id * 10).to_string(), "paid": paid})
            );
        }

        payments.hold.engage();
        let doomed = order(3);
        payments.hold.wait_for(1);
        (server.workers().iter()).for_each(|worker| worker.signal(Signal::SIGKILL));
        let trace = collector.trace_of(&doomed.finish().assert_status(500));
        assert_eq!((trace.root.status, &*trace.outline()), ("ERROR", ""));
        payments.hold.release();
    }
}

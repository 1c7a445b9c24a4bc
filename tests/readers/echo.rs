//! Laravel Echo, pusher-js and Pusher's library for servers, as `echo.cjs` drives them.

use std::path::Path;
use std::process::Command;

use test_support::{Endpoint, Redis, Server, ServerBuilder, program, run};

fn broadcasting() -> ServerBuilder {
    (Server::builder().env("BROADCAST_APP_ID", "7"))
        .env("BROADCAST_APP_KEY", "key")
        .env("BROADCAST_APP_SECRET", "secret")
}

/// The first user connects to the first server, and everyone else to the second.
fn converse(servers: [&Server; 2]) {
    let modules = (std::env::home_dir().unwrap()).join(".cache/oxphp/pusher-clients/node_modules");
    assert!(
        modules.is_dir(),
        "Laravel Echo is not installed; `make test-all-deps` installs it"
    );
    let output = run(Command::new(program("node"))
        .env("NODE_PATH", modules)
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/readers/echo.cjs"))
        .args(servers.map(|it| it.addr().port().to_string())));
    assert_eq!(
        output.trim(),
        "public private encrypted presence user refusals"
    );
}

#[test]
fn the_real_libraries_work_with_one_server() {
    converse([&broadcasting().start(); 2]);
}

#[test]
fn the_real_libraries_work_across_two_servers() {
    let redis = Redis::start();
    let builder = (broadcasting().with_internal()).env("CLUSTER_REDIS_URL", redis.url());
    let servers = [builder.start(), builder.start()];
    (servers.iter()).for_each(|it| it.wait_for_metric("oxphp_cluster_peers", 1));
    converse(servers.each_ref());
}

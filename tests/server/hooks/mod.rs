//! `RUNTIME_HOOKS`: PHP's own blocking calls park their request.

mod categories;
mod clients;
mod endings;
mod native;
mod overlap;
mod snapshot;
mod streams;

use test_support::{Endpoint, Hold, Server, ServerBuilder};

/// One resident worker that runs the scripts of `fixtures/hooks`.
fn builder(hooks: &str) -> ServerBuilder {
    (Server::builder().workers(1).env("RUNTIME_HOOKS", hooks))
        .fixture("hooks")
        .file("ping.php", "<?php echo 'pong';")
        .worker_for_scripts("require 'tools.php';")
}

/// The answer of a scene whose peer keeps its reply back until the worker has served another request.
fn while_held(server: &Server, hold: &Hold, target: &str) -> String {
    hold.engage();
    let waiting = server.request(target).spawn();
    hold.wait_for(1);
    assert_eq!(server.get("/ping.php").text(), "pong");
    hold.release();
    waiting.finish().text()
}

/// The answer of a scene that calls `until_released`.
fn when_released(server: &Server, script: &str, scene: &str) -> String {
    let waiting = server.request(&format!("{script}&scene={scene}")).spawn();
    server.site().wait_for_arrival(scene);
    assert_eq!(server.get("/release.php").assert_status(200).text(), "");
    waiting.finish().text()
}

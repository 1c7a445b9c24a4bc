//! The internal listener, which every site's PHP can reach, tells nothing of a site's requests.

use test_support::{Endpoint, wait_for};

use super::{Neighbours, request};
use crate::command_line::Ended;

#[test]
fn the_path_of_a_running_request_is_shown_only_by_the_status_command() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.with_internal();
    let Some(server) = sites.start() else { return };
    let gate = sites.path("shop/gate");
    let running = request(&server, "shop", "/run.php/reset/hush?key=query")
        .body(format!("while (!file_exists({gate:?})) usleep(5000);"))
        .spawn();
    let listed = wait_for("the request to be listed", || {
        Some(server.internal().get("/__workers").text()).filter(|it| it.contains("POST"))
    });
    let mut command = test_support::Server::builder().command(&sites.site);
    let pid = server.supervisor().pid.to_string();
    let status = Ended::of(command.args(["status", "--pid", &pid])).stdout;
    sites.write("shop/gate", "");
    running.finish().assert_status(200);
    assert!(!listed.contains("hush") && !listed.contains("query"));
    assert!(status.contains("POST \"/run.php/reset/hush\""), "{status}");
}

#[test]
fn the_profilers_routes_need_a_token() {
    for (token, status) in [("", 403), ("profiler_auth_token = 'key'", 200)] {
        let mut sites = Neighbours::new();
        sites.builder = sites.builder.with_internal();
        let folder = "profiler_output_dir = 'tmp/profiles'";
        sites.top = format!("profiler_enabled = true\n{folder}\n{token}");
        let Some(server) = sites.start() else { return };
        let runs = server.internal().request("/__profiler/runs");
        (runs.header("Authorization: Bearer key").send()).assert_status(status);
    }
}

//! `oxphp status`, and who may use the control socket.

use std::os::unix::process::CommandExt;

use test_support::{Endpoint, Server, is_root, wait_until};

use super::{configured, outcome, oxphp, site, who};

#[test]
fn status_lists_the_listeners_and_the_sites() {
    let server = configured(site("a", "") + &site("b", "php_workers = '0:2'")).start();
    assert_eq!(who(&server, "a.test"), "a");
    wait_until("the sites to settle", || {
        let printed = oxphp(&server, &["status"]).unwrap();
        assert!(
            printed.contains(&format!("Listening on {}", server.url("/"))),
            "{printed}"
        );
        let rows = printed.lines().rev().take(2).map(|row| {
            let mut cells: Vec<_> = row.split_whitespace().collect();
            assert!(cells.remove(2).starts_with("8."), "{printed}");
            cells.join(" ")
        });
        rows.eq(["b asleep 0 0 0 0 b.test", "a serving 1 0 0 1 a.test"])
    });
}

#[test]
fn a_server_without_a_file_is_found_by_its_process_id() {
    let server = Server::builder().start();
    let run = |argument: String| {
        let mut command = Server::builder().command(server.site());
        outcome(command.args(["reload", &argument]).output().unwrap())
    };
    let ours = format!("--pid={}", server.supervisor().pid);
    assert_eq!(run(ours).unwrap(), "Reload complete\n");
    server.wait_for_log_count("Reload complete", 1);
    let error = run("--config=other.toml".into()).unwrap_err();
    assert!(error.contains("no server is running with"), "{error}");
}

#[test]
fn the_user_of_a_site_is_refused() {
    let builder = configured(site("a", "")).file("uid.php", "<?php echo posix_geteuid();");
    let server = builder.start();
    let uid = super::get(&server, "a.test", "/uid.php").text();
    if !is_root() {
        // Only root can run a site as another user. This one is the user who has started the server.
        return assert!(oxphp(&server, &["status"]).is_ok());
    }
    // A copy, since the build directory may be closed to that user.
    let copy = server.site().dir().join("oxphp");
    std::fs::copy(builder.command(server.site()).get_program(), &copy).unwrap();
    for name in ["reload", "status"] {
        let mut command = builder.clone().executable(&copy).command(server.site());
        let output = command.arg(name).uid(uid.parse().unwrap()).output();
        let error = outcome(output.unwrap()).unwrap_err();
        assert!(
            error.contains("only root and the user who started"),
            "{error}"
        );
    }
    assert_eq!(server.log().count("Reloading"), 0);
}

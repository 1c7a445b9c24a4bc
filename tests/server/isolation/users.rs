//! Who runs what, and which users are refused.

use std::fs;

use serde_json::json;
use test_support::{Process, Signal, is_root};

use super::{BLOG_ID, NEEDS_ROOT, Neighbours, SHOP_ID, php};
use crate::command_line::Ended;

const IDS: &str = "return [posix_getuid(), posix_geteuid(), posix_getgid(), posix_getgroups()];";

fn uid_of(process: Process) -> u32 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap();
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"));
    ids.unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn each_site_has_its_user_and_only_the_launcher_is_root() {
    let Some(server) = Neighbours::new().start() else {
        return;
    };
    for (site, id) in [("shop", SHOP_ID), ("blog", BLOG_ID)] {
        assert_eq!(php(&server, site, IDS), json!([id, id, id, [id]]));
    }
    let mut processes = server.supervisor().tree();
    processes.retain(|&process| uid_of(process) == 0);
    assert_eq!(processes, [server.launcher().unwrap()]);
}

#[test]
fn a_site_without_a_user_gets_the_default_one_and_not_the_supervisors() {
    let mut sites = Neighbours::new();
    sites.blog.clear();
    let Some(server) = sites.start() else { return };
    sites.set_mode("blog", 0o755);
    let user = php(&server, "blog", "return posix_getpwuid(posix_getuid());");
    assert_eq!(user["name"], "www-data");
    assert_eq!(php(&server, "blog", "return getenv('HOME');"), user["dir"]);
    assert_ne!(user["uid"], uid_of(server.supervisor()));
}

#[test]
fn a_user_that_cannot_be_honoured_is_an_error_with_its_line() {
    let supervisor = Neighbours::new().start().map(|it| uid_of(it.supervisor()));
    let supervisor = supervisor.unwrap_or(65530);
    for (user, complaint) in [
        ("root".into(), "never runs as root"),
        (supervisor.to_string(), "of the supervisor"),
        ("absent".into(), "no such user"),
    ] {
        let mut sites = Neighbours::new();
        sites.shop = format!("user = '{user}'");
        sites.save();
        let complaint = if is_root() {
            complaint
        } else {
            "cannot be used"
        };
        let log = sites.builder.fail_to_start_on(&sites.site);
        assert!(
            log.expect("ERROR", complaint).contains("oxphp.toml:7"),
            "{log}"
        );
        let mut check = test_support::Server::builder().command(&sites.site);
        let checked = Ended::of(check.args(["config", "--check", "--config=oxphp.toml"]));
        assert!(checked.stdout.contains(complaint), "{checked:?}");
    }
}

#[test]
fn a_server_that_keeps_its_user_refuses_a_site_with_another() {
    let mut sites = Neighbours::new();
    if is_root() {
        sites.builder = sites.builder.arg("--user=root");
    }
    sites.save();
    (sites.builder.fail_to_start_on(&sites.site)).expect("ERROR", NEEDS_ROOT);
}

#[test]
fn a_reload_changes_the_user_but_never_to_root_or_from_a_file_that_anyone_can_change() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.expect_error("Reload failed");
    let Some(server) = sites.start() else { return };
    sites.set_mode("shop", 0o755);
    sites.shop = "user = '54103'".into();
    sites.save();
    server.reload();
    assert_eq!(php(&server, "shop", "return posix_getuid();"), 54103);

    sites.set_mode("oxphp.toml", 0o666);
    assert!(!server.try_reload());
    server.wait_for_log("the supervisor must be unable to change it");
    sites.shop = "user = 'root'".into();
    sites.save();
    assert!(!server.try_reload());
    server.wait_for_log("never runs as root");
    assert_eq!(php(&server, "shop", "return posix_getuid();"), 54103);
}

#[test]
fn after_a_failed_reload_a_new_prototype_has_the_settings_that_still_serve() {
    let mut sites = Neighbours::new();
    sites.builder =
        (sites.builder.expect_error("Reload failed")).expect_error("prototype process died");
    let Some(server) = sites.start() else { return };
    sites.shop = "user = '54103'\nenv = { NEW = 'yes' }".into();
    sites.blog += "entry_file = 'absent.php'";
    sites.save();
    assert!(!server.try_reload());
    let prototype = php(&server, "shop", "return posix_getppid();");
    Process::with_pid(prototype.as_i64().unwrap() as i32).signal(Signal::SIGKILL);
    server.wait_for_log("prototype process died");
    let seen = php(&server, "shop", "return [posix_getuid(), getenv('NEW')];");
    assert_eq!(seen, json!([SHOP_ID, false]));
}

#[test]
fn two_sites_of_one_user_get_a_warning() {
    let mut sites = Neighbours::new();
    sites.blog = sites.shop.clone();
    let Some(server) = sites.start() else { return };
    server
        .log()
        .expect("WARN", "shop and blog both run as 54101");
}

#[test]
fn without_the_launcher_the_server_stops_with_an_error() {
    let mut sites = Neighbours::new();
    sites.builder = (sites.builder.expect_error("launcher")).expect_error("prototype");
    let Some(mut server) = sites.start() else {
        return;
    };
    server.launcher().unwrap().signal(Signal::SIGKILL);
    assert_eq!(server.wait_for_exit().code(), Some(1));
    server.log().expect("ERROR", "The launcher has died");
}

#[test]
fn a_killed_supervisor_leaves_no_process_of_any_user() {
    let Some(mut server) = Neighbours::new().start() else {
        return;
    };
    let processes = server.supervisor().tree();
    assert!(processes.len() >= 8, "{processes:?}");
    server.signal(Signal::SIGKILL);
    server.wait_for_exit();
    test_support::wait_until("all to end", || !processes.iter().any(|it| it.is_running()));
}

#[test]
fn a_reload_warns_of_a_shared_user_and_of_roots_group() {
    let mut sites = Neighbours::new();
    let Some(server) = sites.start() else { return };
    sites.set_mode("blog", 0o755);
    sites.blog = format!("user = '{SHOP_ID}:0'");
    sites.save();
    server.reload();
    let log = server.log();
    log.expect("WARN", "shop and blog both run as 54101");
    log.expect("WARN", "blog is in root's group");
}

#[test]
fn a_file_that_a_site_can_change_is_refused() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.expect_error("Reload failed");
    let Some(server) = sites.start() else { return };
    let give = |file| std::os::unix::fs::chown(file, Some(SHOP_ID), None).unwrap();
    // A file that the site has written need not name that site's user.
    sites.set_mode("shop", 0o755);
    sites.shop = "user = '54103'".into();
    sites.save();
    give(sites.path("oxphp.toml"));
    assert!(!server.try_reload());
    server.wait_for_log("the user 54101 must be unable to change it");
    drop(server);

    sites.shop = format!("user = '{SHOP_ID}'");
    sites.save();
    give(sites.path("oxphp.toml"));
    (sites.builder.fail_to_start_on(&sites.site)).expect("ERROR", "the user 54101 must be unable");
}

#[test]
fn a_folder_in_which_a_site_could_replace_the_file_or_the_state_gets_a_warning() {
    let sites = Neighbours::new();
    std::os::unix::fs::chown(sites.path(""), is_root().then_some(SHOP_ID), None).unwrap();
    let Some(server) = sites.start() else { return };
    for name in ["oxphp.toml", "state"] {
        let warning = format!("The user 54101 can replace {:?}", sites.path(name));
        server.log().expect("WARN", &warning);
    }
}

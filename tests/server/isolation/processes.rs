//! A site cannot reach the processes of another, or keep them from answering.

use serde_json::json;
use test_support::{Load, Process, Server, Signal, wait_until};

use super::{Neighbours, php, request};

#[track_caller]
fn assert_blog_answers(server: &Server) {
    assert_eq!(php(server, "blog", "return 1 + 1;"), 2);
    assert_eq!(request(server, "blog", "/a.txt").send().text(), "blog");
}

fn prototype_of(server: &Server, site: &str) -> Process {
    let pid = php(server, site, "return posix_getppid();");
    Process::with_pid(pid.as_i64().unwrap() as i32)
}

#[test]
fn a_site_may_signal_only_its_own_processes() {
    let Some(server) = Neighbours::new().start() else {
        return;
    };
    let own = prototype_of(&server, "shop").tree();
    for process in server.supervisor().tree() {
        // SIGCONT needs no permission within a session.
        let code = format!(
            "return [posix_kill({0}, 0), posix_kill({0}, 18)];",
            process.pid
        );
        let is_own = own.contains(&process);
        assert_eq!(php(&server, "shop", &code), json!([is_own, is_own]));
    }
}

#[test]
fn a_site_cannot_use_the_control_socket() {
    let Some(server) = Neighbours::new().start() else {
        return;
    };
    let pid = server.supervisor().pid;
    for command in ["status", "reload blog"] {
        let code = format!("return shell_exec(PHP_BINARY . ' {command} --pid {pid} 2>&1');");
        let answer = php(&server, "shop", &code).to_string();
        assert!(
            answer.contains("only root and the user who started"),
            "{answer}"
        );
    }
    assert_eq!(server.log().count("Reloading"), 0);
}

#[test]
fn a_site_holds_no_descriptor_of_the_server_or_the_other_site() {
    let mut sites = Neighbours::new();
    // The server is started with the file open, as a careless wrapper would leave it.
    sites.builder = Server::builder()
        .executable("/bin/sh")
        .arg("-c")
        .arg(concat!(
            "exec ",
            env!("CARGO_BIN_EXE_oxphp"),
            " serve --config=oxphp.toml 7<oxphp.toml"
        ));
    let Some(server) = sites.start() else { return };
    let held = |process: Process| -> Vec<String> {
        let entries = std::fs::read_dir(format!("/proc/{}/fd", process.pid)).unwrap();
        let targets = entries.filter_map(|entry| entry.ok()?.path().read_link().ok());
        (targets.map(|target| target.display().to_string()))
            // These have one name for all.
            .filter(|it| {
                !["anon_inode:", "/memfd:", "/dev/null"]
                    .iter()
                    .any(|x| it.starts_with(x))
            })
            .collect()
    };
    let own = prototype_of(&server, "shop").tree();
    let mut others = server.supervisor().tree();
    others.retain(|process| !own.contains(process));
    let foreign: Vec<_> = others.into_iter().flat_map(held).collect();
    assert!(foreign.iter().any(|it| it.ends_with("oxphp.toml")));
    let mut shared: Vec<_> = own.into_iter().flat_map(held).collect();
    shared.retain(|it| foreign.contains(it));
    shared.dedup();
    // The two ends of a pipe have one name too, and this one takes its output to the log.
    assert!(
        matches!(&shared[..], [only] if only.starts_with("pipe:")),
        "{shared:?}"
    );

    php(
        &server,
        "shop",
        "file_put_contents('php://stderr', \"a complaint\\n\");",
    );
    assert_eq!(server.wait_for_log("a complaint").field("site"), "shop");
}

#[test]
fn a_site_that_hangs_with_a_full_queue_leaves_the_other_answering() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.with_internal();
    let Some(server) = sites.start() else { return };
    let gate = sites.path("shop/gate");
    let hang = format!("while (!file_exists({gate:?})) usleep(5000);");
    let hanging = [(); 8].map(|()| request(&server, "shop", "/run.php").body(&*hang).spawn());
    server.wait_for_metric(r#"oxphp_pending_requests{site="shop"}"#, 8);
    assert_blog_answers(&server);
    sites.write("shop/gate", "");
    hanging
        .into_iter()
        .for_each(|it| drop(it.finish().assert_status(200)));
}

#[test]
fn a_site_that_floods_leaves_the_other_answering() {
    let Some(server) = Neighbours::new().start() else {
        return;
    };
    let flood = "file_put_contents('php://stderr', str_repeat(\"noise\\n\", 20));
        return str_repeat('a', 1 << 20);";
    let client = || {
        |_| {
            request(&server, "shop", "/run.php")
                .body(flood)
                .send()
                .status
        }
    };
    let statuses = Load::run(8, client, |load| {
        for _ in 0..5 {
            load.advance(4);
            assert_blog_answers(&server);
        }
    });
    assert!(statuses.iter().all(|&status| status == 200));
}

#[test]
fn a_site_whose_processes_crash_or_stop_recovers_and_leaves_the_other_as_it_was() {
    let mut sites = Neighbours::new();
    sites.builder = sites
        .builder
        .expect_crashes()
        .expect_error("prototype process died");
    let Some(server) = sites.start() else { return };
    let blog = prototype_of(&server, "blog").tree();
    let crash = request(&server, "shop", "/run.php").body("posix_kill(getmypid(), 9);");
    assert!(crash.send().status >= 500);
    assert_blog_answers(&server);
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let old = prototype_of(&server, "shop");
        old.signal(signal);
        assert_blog_answers(&server);
        wait_until("the prototype to be replaced", || !old.is_running());
        server.wait_for_log("prototype process died");
        assert_ne!(prototype_of(&server, "shop"), old);
    }
    assert_eq!(prototype_of(&server, "blog").tree(), blog);
}

#[test]
fn time_limits_reach_a_worker_of_another_user() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.expect_error("Maximum execution time");
    sites.shop += "ini = { max_execution_time = 1 }";
    let Some(server) = sites.start() else { return };
    let spinning = request(&server, "shop", "/run.php").body("while (true);");
    assert!(spinning.send().status >= 500);
    server.wait_for_log("Maximum execution time of 1 second");
}

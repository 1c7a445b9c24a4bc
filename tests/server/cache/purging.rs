//! Who can purge what.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use test_support::{Load, wait_until};

use super::*;
use crate::command_line::Ended;
use crate::isolation::{Neighbours, SHOP_ID, php, request};

pub(super) fn cached_neighbours(top: &str) -> Neighbours {
    let mut sites = Neighbours::new();
    sites.top = format!("page_cache = true\n{top}");
    for name in ["shop", "blog"] {
        let page = "<?php header('Cache-Control: max-age=300'); header('Cache-Tag: t');
            echo str_repeat('x', 10000);";
        sites.write(&format!("{name}/public/page.php"), page);
    }
    sites
}

/// The outcomes for the shop and the blog, which both have a stored page afterwards.
fn both(server: &Server) -> [String; 2] {
    ["shop", "blog"].map(|name| outcome(&request(server, name, "/page.php").send()))
}

fn oxphp(server: &Server, arguments: &[&str]) -> Ended {
    let mut command = Server::builder().command(server.site());
    Ended::of(command.args(arguments).current_dir("/"))
}

#[test]
fn php_the_command_and_a_reload_purge_only_the_site_in_question() {
    let sites = cached_neighbours("async_workers = 1");
    let Some(server) = sites.start() else { return };
    let pid = format!("--pid={}", server.supervisor().pid);
    assert_eq!(both(&server), [STORED; 2]);
    for code in [
        "oxphp_cache_purge();",
        "oxphp_cache_purge('other', 't');",
        "require __DIR__ . '/task.php';",
    ] {
        let task = "<?php oxphp_async_await(oxphp_async(fn () => oxphp_cache_purge('t')));";
        sites.write("shop/public/task.php", task);
        php(&server, "shop", code);
        assert_eq!(both(&server), [STORED, HIT], "{code}");
    }
    for (arguments, expected) in [
        (&["cache", "purge", "blog"][..], [HIT, STORED]),
        (&["cache", "purge", "--tag", "other"], [HIT, HIT]),
        (
            &["cache", "purge", "shop", "--tag=a", "--tag=t"],
            [STORED, HIT],
        ),
        (&["cache", "purge"], [STORED, STORED]),
        (&["reload", "shop"], [STORED, HIT]),
        (&["reload"], [STORED, STORED]),
    ] {
        oxphp(&server, &[arguments, &[&pid]].concat()).text();
        assert_eq!(both(&server), expected, "{arguments:?}");
    }
    oxphp(&server, &["cache", "purge", "wiki", &pid]).assert_fails(1, "no site named wiki");
}

#[test]
fn a_site_and_its_mount_are_purged_together() {
    let mut sites = cached_neighbours("");
    sites.shop += "mount = [{ path = '/tool/', dir = 'shop/tool' }]";
    sites.write("shop/tool/page.php", "<?php require '../public/page.php';");
    for folder in ["public", "tool"] {
        let purge = "<?php oxphp_cache_purge('t');";
        sites.write(&format!("shop/{folder}/purge.php"), purge);
    }
    let Some(server) = sites.start() else { return };
    let mounted = || outcome(&request(&server, "shop", "/tool/page.php").send());
    assert_eq!(both(&server), [STORED; 2]);
    assert_eq!([mounted(), mounted()], [STORED, HIT]);
    for purge in ["/purge.php", "/tool/purge.php"] {
        request(&server, "shop", purge).send().assert_status(200);
        assert_eq!(mounted(), STORED, "{purge}");
        assert_eq!(both(&server), [STORED, HIT], "{purge}");
    }
}

#[test]
fn a_script_purges_the_site_of_its_folder_if_it_has_that_user() {
    let sites = cached_neighbours("");
    let purge = "<?php oxphp_cache_purge('t');";
    sites.write("shop/purge", purge);
    sites.write("blog/purge", purge);
    let Some(server) = sites.start() else { return };
    sites.set_mode("blog", 0o755);
    both(&server);
    let as_shop = format!("--user={SHOP_ID}:{SHOP_ID}");
    for (user, script, expected) in [
        (&*as_shop, "shop/purge", [STORED, HIT]),
        (&*as_shop, "blog/purge", [HIT, HIT]),
        ("--user=root", "blog/purge", [HIT, STORED]),
    ] {
        oxphp(
            &server,
            &["run", user, sites.path(script).to_str().unwrap()],
        )
        .text();
        assert_eq!(both(&server), expected, "{user} {script}");
    }
}

#[test]
fn a_background_process_purges_its_site() {
    let mut sites = cached_neighbours("");
    sites.shop += "process = [{ command = 'job' }]\n";
    let job = "<?php while (!file_exists('gate')) usleep(5000);
        oxphp_cache_purge('t'); touch('done'); sleep(600);";
    sites.write("shop/job", job);
    let Some(server) = sites.start() else { return };
    both(&server);
    sites.write("shop/gate", "");
    wait_until("the purge", || sites.path("shop/done").exists());
    assert_eq!(both(&server), [STORED, HIT]);
}

#[test]
fn a_successful_post_purges_its_own_url() {
    let server = cached().start();
    for (target, expected) in [("/page.php", STORED), ("/page.php?status=403", HIT)] {
        server.get(target);
        let posted = server.request(target).body("a=b").send();
        assert_eq!(outcome(&posted), "oxphp; fwd=method");
        assert_eq!(outcome(&server.get(target)), expected);
    }
}

#[test]
fn no_request_that_begins_after_a_purge_gets_the_old_page() {
    let read = "<?php $version = apcu_fetch('v'); usleep(1000);
        header('Cache-Control: max-age=300, stale-while-revalidate=60'); header('Cache-Tag: t');
        echo (int) $version;";
    let write = "<?php apcu_inc('v'); oxphp_cache_purge('t');";
    let server = cached()
        .workers(3)
        .file("read.php", read)
        .file("write.php", write)
        .start();
    let written = AtomicUsize::new(0);
    let reader = || {
        let (mut connection, written) = (server.connect(), &written);
        move |_| {
            let least = written.load(SeqCst);
            let response = connection.get("/read.php");
            assert!(response.text().parse::<usize>().unwrap() >= least);
            outcome(&response) == HIT
        }
    };
    let were_hits = Load::run(4, reader, |load| {
        let mut connection = server.connect();
        for _ in 0..100 {
            connection.get("/write.php").assert_status(200);
            written.fetch_add(1, SeqCst);
            load.advance(5);
        }
    });
    assert!(were_hits.contains(&true));
}

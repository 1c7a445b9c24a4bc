//! Which pages are cached, and what purges them.

use test_support::{Endpoint, WordPress, run, wait_until};

use super::blog::{Blog, is_hit, preset};

const PRICES: &str = "/?extra=prices";

#[test]
fn only_pages_that_are_the_same_for_all_are_cached() {
    let blog = Blog::start();
    for target in ["/", "/hello-world/", "/feed/", "/?s=hello", "/?extra=nonce"] {
        let page = blog.cache(target).assert_status(200);
        (page.assert_header("cache-tag", None)).assert_header("cdn-cache-control", None);
    }
    let long = blog.cache("/?extra=long");
    assert_eq!(long.text().matches("long ").count(), 100_000);
    let huge = blog.get("/?extra=huge");
    assert_eq!(huge.text().matches("huge ").count(), 400_000);

    let extras = "constant nocache late_nocache user guest_nonce clock failed_query counter huge";
    let extras = extras.split(' ').map(|it| format!("/?extra={it}"));
    let others = [
        "/missing/",
        "/wp-login.php",
        "/wp-json/wp/v2/posts",
        "/hello-world/?unapproved=1&moderation-hash=x",
    ];
    for target in extras.chain(others.map(String::from)) {
        assert!(!(0..3).any(|_| is_hit(&blog.get(&target))), "{target}");
    }

    for is_repeated in [false, true] {
        for (agent, text) in [("Mobile", "on a phone"), ("Desktop", "at a desk")] {
            let request = blog.server.request("/?extra=device");
            let page = request.header(&format!("User-Agent: {agent}")).send();
            assert_eq!(is_hit(&page.assert_contains(text)), is_repeated);
        }
    }

    let brief = blog.cache("/?extra=brief").text();
    wait_until("the page's own lifetime to end", || {
        blog.get("/?extra=brief").text() != brief
    });

    let embed = blog.cache("/hello-world/embed/");
    (embed.assert_header("x-frame-options", None))
        .assert_header("content-security-policy", "frame-ancestors *");
    blog.get("/").assert_header("x-frame-options", "SAMEORIGIN");
}

#[test]
fn a_write_purges_the_pages_that_read_its_table_and_no_others() {
    let blog = Blog::start();
    // The first login stores the site's secret keys.
    WordPress::log_in(&blog.server);
    blog.cache("/");
    let writes = "price price_prepared price_by_pdo price_and_exit price_and_die";
    for (amount, action) in (1..).zip(writes.split(' ')) {
        let pages = [PRICES, "/?extra=long"];
        pages.iter().for_each(|page| drop(blog.cache(page)));
        blog.act(action, amount);
        for page in pages {
            blog.get(page).assert_contains(&format!("prices: {amount}"));
        }
        assert!(is_hit(&blog.get("/")), "{action} purged another page");
    }

    blog.act("bookkeeping", 1);
    WordPress::log_in(&blog.server);
    assert!(is_hit(&blog.get("/")), "bookkeeping purged a page");

    blog.act("upgrade", 2);
    blog.get("/").assert_contains("Version 2.");

    // This page is made from the transient, and never reads the table.
    blog.get("/?extra=copied_prices&first");
    for (action, amount) in [("price_and_renew_copy", 77), ("price_and_drop_copy", 88)] {
        blog.cache("/?extra=copied_prices");
        blog.act(action, amount);
        (blog.get("/?extra=copied_prices")).assert_contains(&format!("prices: {amount}"));
    }
}

#[test]
fn a_page_that_is_made_during_a_write_is_not_kept() {
    let blog = Blog::start();
    let site = blog.server.site();

    let slow = blog.server.request("/?extra=slow_prices").spawn();
    site.wait_for_arrival("page");
    blog.act("price", 1);
    site.open_gate("page");
    slow.finish().assert_contains("prices: 0");
    blog.get("/?extra=slow_prices").assert_contains("prices: 1");

    let writer = blog.server.request("/act.php?do=commit_at_gate&n=2");
    let writer = writer.spawn();
    site.wait_for_arrival("commit");
    blog.cache(PRICES).assert_contains("prices: 1");
    site.open_gate("commit");
    site.wait_for_arrival("end");
    blog.get(PRICES).assert_contains("prices: 2");
    site.open_gate("end");
    writer.finish().assert_contains("done");
}

#[test]
fn with_an_object_cache_any_write_purges_the_site() {
    let blog = Blog::start();
    // WordPress takes a drop-in that defines its functions for a persistent cache.
    let drop_in = "<?php require_once ABSPATH . WPINC . '/cache.php';";
    (blog.server.site()).write("wp-content/object-cache.php", drop_in);
    blog.cache("/hello-world/");
    blog.act("bookkeeping", 1);
    assert!(is_hit(&blog.get("/hello-world/")));
    blog.act("price", 1);
    assert!(!is_hit(&blog.get("/hello-world/")));
}

#[test]
fn a_change_under_oxphp_run_purges() {
    let blog = Blog::start();
    let site = blog.server.site();
    blog.cache("/hello-world/");
    let mut command = preset().arg("run").command(site);
    command.arg(site.root().join("act.php")).args(["edit", "5"]);
    assert_eq!(run(&mut command), "done");
    blog.get("/hello-world/").assert_contains("Edition 5.");
}

#[test]
fn a_scheduled_post_appears_although_hits_start_no_cron() {
    let blog = Blog::start();
    blog.act("schedule_soon", 3600);
    blog.edit_config(|text| text.replace("DISABLE_WP_CRON = true", "DISABLE_WP_CRON = false"));
    blog.cache("/");
    blog.act("schedule_soon", 6);
    // WordPress starts its cron once a minute at most.
    let unlock = "DELETE FROM wordpress.wp_options WHERE option_name = '_transient_doing_cron'";
    assert!(!blog.cache("/").text().contains("Post 6"));
    wait_until("the scheduled post", || {
        blog.wordpress.database.sql(unlock);
        blog.get("/").text().contains("Post 6")
    });
}

//! What the preset closes, how long files live, and the paths of a network.

use test_support::{Endpoint, WordPress};

use super::blog::{Blog, preset};

#[test]
fn scripts_in_uploads_the_configuration_logs_and_dumps_are_closed() {
    let closed = [
        "wp-config.php",
        "wp-content/uploads/2027/x.php",
        "wp-content/uploads/index.php",
        "wp-content/debug.log",
        "wp-content/debug.LOG.1",
        "wp-admin/error_log",
        "site.sql",
        "backups/site.sql.gz",
    ];
    let builder = (closed.iter()).fold(preset(), |builder, it| builder.file(it, "secret"));
    let server = (builder.file("index.php", "front"))
        .file("wp-content/uploads/log.zip", "open")
        .file("private/.htaccess", "Require all denied")
        .file("wp-login.php", "login")
        .link("linked.php", "wp-content/uploads/2027/x.php")
        .start();
    let also = [
        "wp-content/uploads/",
        "wp-content/uploads/2027/x.php/a.png",
        "linked.php",
    ];
    for path in closed.iter().chain(&also) {
        assert_eq!(server.get(&format!("/{path}")).status, 404, "{path}");
    }
    assert_eq!(server.get("/wp-content/uploads/log.zip").text(), "open");
    assert_eq!(server.get("/tag/log").text(), "front");
    server.get("/private/a").assert_status(403);
    // Only a network has a second URL for WordPress's files.
    assert_eq!(server.get("/shop/wp-login.php").text(), "front");
}

#[test]
fn versioned_core_files_and_uploaded_media_live_long() {
    let rows = [
        ("wp-includes/a.js", "?ver=6.1", "public, max-age=31536000"),
        ("wp-includes/a.js", "", "no-cache"),
        ("wp-content/themes/a/style.css", "?ver=6.1", "no-cache"),
        ("wp-content/uploads/a.png", "", "public, max-age=2592000"),
        ("wp-content/uploads/made.css", "", "no-cache"),
    ];
    let builder = (rows.iter()).fold(preset().file("index.php", ""), |it, row| {
        it.file(row.0, "x")
    });
    let server = builder.start();
    for (file, query, lifetime) in rows {
        (server.get(&format!("/{file}{query}"))).assert_header("cache-control", lifetime);
    }
    let server = builder.env("STATIC_MAX_AGE", "60").start();
    (server.get("/wp-content/uploads/a.png")).assert_header("cache-control", "public, max-age=60");
}

#[test]
fn the_preset_refuses_worker_mode() {
    let builder = preset().file("index.php", "");
    let log = builder.env("WORKER_MODE_ENABLED", "true").fail_to_start();
    log.expect("ERROR", "cannot be combined with WORKER_MODE_ENABLED=true");
}

#[test]
fn a_network_in_folders_needs_no_rules() {
    let blog = Blog::start();
    let (server, site) = (&blog.server, blog.server.site());
    let admin = WordPress::log_in(server);
    let settings = server.request("/wp-admin/options-permalink.php");
    let settings = settings.cookies(&admin).send().assert_status(200);
    assert!(!settings.text().contains("/index.php/%"));

    blog.act("make_network", 0);
    let network = "define('MULTISITE', true);
        define('SUBDOMAIN_INSTALL', false);
        define('DOMAIN_CURRENT_SITE', $_SERVER['HTTP_HOST']);
        define('PATH_CURRENT_SITE', '/');
        require_once";
    blog.edit_config(|text| {
        let lines = text.lines().filter(|it| !it.contains("WP_HOME"));
        (lines.collect::<Vec<_>>().join("\n")).replace("require_once", network)
    });
    site.write(
        ".htaccess",
        "<Files wp-cron.php>\nRequire all denied\n</Files>",
    );
    blog.act("add_site", 0);

    blog.cache("/shop/").assert_contains("The shop");
    blog.act("rename_site", 2);
    blog.get("/shop/").assert_contains("Shop 2");
    blog.get("/shop/wp-login.php").assert_contains("Shop 2");
    blog.get("/shop/wp-includes/css/dashicons.css")
        .assert_header("content-type", "text/css");
    (blog.get("/shop/wp-admin")).assert_header("location", "/shop/wp-admin/");
    blog.get("/shop/wp-admin/").assert_status(302);
    blog.get("/shop/wp-config.php").assert_status(404);
    blog.get("/shop/wp-cron.php").assert_status(403);
}

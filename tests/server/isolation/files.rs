//! A site reads no file of another's, by itself or through the supervisor.

use std::process::Command;

use serde_json::json;
use test_support::{Certificate, Endpoint, Site, is_root, run};

use super::{Neighbours, php, request};

#[test]
fn the_supervisor_serves_both_sites_files_and_neither_site_reads_the_others() {
    let sites = Neighbours::new();
    let Some(server) = sites.start() else { return };
    for (site, other) in [("shop", "blog"), ("blog", "shop")] {
        assert_eq!(request(&server, site, "/a.txt").send().text(), site);
        let read = |path: &str| {
            php(
                &server,
                site,
                &format!("return @file_get_contents({:?});", sites.path(path)),
            )
        };
        assert_eq!(read(&format!("{site}/private/secret.txt")), "secret");
        assert_eq!(read(&format!("{other}/private/secret.txt")), false);
        assert_eq!(read("oxphp.toml"), false);
    }
}

#[test]
fn no_site_reads_a_key_that_root_reads_again_at_a_reload() {
    let mut sites = Neighbours::new();
    let certificate = Certificate::generate(&sites.site);
    let key = certificate.key;
    std::fs::set_permissions(&key, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    sites.top = "listen = ['127.0.0.1:0']\nlisten_tls = ['127.0.0.1:0']".into();
    sites.shop += &format!("tls_cert = {:?}\ntls_key = {key:?}", certificate.chain);
    let Some(server) = sites.start() else { return };
    server.reload();
    let holders = [server.supervisor(), server.launcher().unwrap()];
    let memories = holders.map(|process| format!("/proc/{}/mem", process.pid).into());
    for path in memories.iter().chain([&key]) {
        for site in ["shop", "blog"] {
            let code = format!("return (bool) @fopen({path:?}, 'r');");
            assert_eq!(php(&server, site, &code), false, "{path:?}");
        }
    }
}

#[test]
fn a_link_or_an_accel_redirect_gets_no_file_of_the_other_site() {
    let mut sites = Neighbours::new();
    sites.shop += "accel_redirect_root = 'shop/private'";
    sites.write(
        "shop/public/send.php",
        "<?php header('X-Accel-Redirect: ' . $_GET['path']);",
    );
    let Some(server) = sites.start() else { return };
    let target = sites.path("blog/private");
    let links = format!(
        "return [symlink({target:?}, 'theirs'), symlink({target:?}, '../private/theirs')];"
    );
    assert_eq!(php(&server, "shop", &links), json!([true, true]));
    let get = |target| request(&server, "shop", target).send();
    assert_eq!(get("/send.php?path=/secret.txt").text(), "secret");
    get("/theirs/secret.txt").assert_status(404);
    get("/send.php?path=/theirs/secret.txt").assert_status(404);
    get("/send.php?path=/../../blog/private/secret.txt").assert_status(404);
}

#[test]
fn a_configured_path_that_a_site_turns_into_a_link_to_the_other_fails_the_reload() {
    for (keys, path, target) in [
        ("", "public", "blog/private"),
        (
            "accel_redirect_root = 'shop/private'",
            "private",
            "blog/private",
        ),
        (
            "symlink_allow_paths = ['../private']",
            "private",
            "blog/private",
        ),
        (
            "entry_file = 'a.txt'",
            "public/a.txt",
            "blog/private/secret.txt",
        ),
    ] {
        let mut sites = Neighbours::new();
        sites.builder = sites.builder.expect_error("which has another owner");
        sites.shop += keys;
        let Some(server) = sites.start() else { return };
        let path = sites.path(&format!("shop/{path}"));
        let (moved, target) = (path.with_extension("own.txt"), sites.path(target));
        let swap = format!("return rename({path:?}, {moved:?}) && symlink({moved:?}, {path:?});");
        assert_eq!(php(&server, "shop", &swap), true);
        // A link to its own files, as a deploy makes, is followed.
        server.reload();
        let swap = format!("return unlink({path:?}) && symlink({target:?}, {path:?});");
        assert_eq!(php(&server, "shop", &swap), true);
        assert!(!server.try_reload(), "{keys}");
        assert_ne!(
            request(&server, "shop", "/secret.txt").send().text(),
            "secret"
        );
    }
}

#[test]
fn an_error_page_that_is_a_link_to_the_other_site_is_not_loaded() {
    let mut sites = Neighbours::new();
    sites.shop += "error_pages_dir = 'shop/private'";
    let Some(server) = sites.start() else { return };
    let target = sites.path("blog/private/secret.txt");
    let link = format!("return symlink({target:?}, '../private/404.html');");
    assert_eq!(php(&server, "shop", &link), true);
    server.reload();
    server.wait_for_log("which has another owner");
    let page = request(&server, "shop", "/absent.txt").send();
    assert!(!page.assert_status(404).text().contains("secret"));
}

#[test]
fn a_reload_binds_a_socket_where_only_root_may() {
    let mut sites = Neighbours::new();
    sites.top = "listen = ['127.0.0.1:0']".into();
    let Some(server) = sites.start() else { return };
    sites.write("closed/file", "");
    sites.top = "listen = ['127.0.0.1:0', 'unix:closed/http.sock']".into();
    sites.save();
    server.reload();
    let over_it = request(&server, "blog", "/a.txt").arg("--unix-socket");
    assert_eq!(
        over_it.arg(sites.path("closed/http.sock")).send().text(),
        "blog"
    );
    server.get("/a.txt").assert_status(421);
}

#[test]
fn a_huge_error_page_or_key_is_not_read_into_memory() {
    let mut sites = Neighbours::new();
    let certificate = Certificate::generate(&sites.site);
    let (chain, key) = (certificate.chain, certificate.key);
    sites.builder = sites.builder.expect_error("larger than 1 MiB");
    sites.top = "listen = ['127.0.0.1:0']\nlisten_tls = ['127.0.0.1:0']".into();
    sites.shop += &format!("tls_cert = {chain:?}\ntls_key = {key:?}\n");
    sites.shop += "error_pages_dir = 'shop/private'";
    let Some(server) = sites.start() else { return };
    for path in [key, sites.path("shop/private/404.html")] {
        let file = std::fs::File::create(path).unwrap();
        file.set_len(17 << 20).unwrap();
    }
    server.reload();
    server.wait_for_log("404.html: larger than 16 MiB");
    server.wait_for_log("cannot be read: larger than 1 MiB");
}

#[test]
fn at_the_start_root_follows_no_link_from_a_sites_key_to_another_key() {
    let mut sites = Neighbours::new();
    let Some(server) = sites.start() else { return };
    let certificate = Certificate::generate(&sites.site);
    let (chain, key) = (certificate.chain, certificate.key);
    let link = format!("return symlink({key:?}, '../key.pem');");
    assert_eq!(php(&server, "shop", &link), true);
    drop(server);
    sites.shop += &format!("tls_cert = {chain:?}\ntls_key = 'shop/key.pem'");
    sites.save();
    (sites.builder.fail_to_start_on(&sites.site)).expect("ERROR", "which has another owner");
}

#[test]
fn the_advice_for_a_file_that_the_supervisor_cannot_read_names_its_group() {
    let sites = Neighbours::new();
    sites.set_mode("shop/public/a.txt", 0o600);
    sites.set_mode("shop/public/run.php", 0o600);
    let Some(server) = sites.start() else { return };
    let log = server.log();
    assert_eq!(log.count("run.php"), 0, "a script may stay closed");
    let warning = log.expect("WARN", "cannot be read by the supervisor");
    assert!(warning.contains("chgrp") && !warning.contains("--user"));
}

#[test]
fn links_of_root_and_of_a_deploy_user_lead_to_keys_and_releases() {
    const DEPLOYER: u32 = 54103;
    let mut sites = Neighbours::new();
    let certificate = Certificate::generate(&sites.site);
    let link = |path: &str, target: &str, owner| {
        std::os::unix::fs::symlink(target, sites.path(path)).unwrap();
        std::os::unix::fs::lchown(sites.path(path), is_root().then_some(owner), None).unwrap();
    };
    for file in ["secret/..2027/key", "archive/chain1.pem", "live/README"] {
        sites.write(file, "");
    }
    std::fs::rename(certificate.key, sites.path("secret/..2027/key")).unwrap();
    std::fs::rename(certificate.chain, sites.path("archive/chain1.pem")).unwrap();
    // As Kubernetes and certbot lay them out.
    link("secret/..data", "..2027", 0);
    link("secret/key", "..data/key", 0);
    link("live/chain.pem", "../archive/chain1.pem", 0);
    sites.write("releases/1/a.txt", "released");
    let deployer = is_root().then_some(DEPLOYER);
    std::os::unix::fs::chown(sites.path("releases/1"), deployer, None).unwrap();
    link("deployers", "releases/1", DEPLOYER);
    link("roots", "releases/1", 0);
    sites.top = "listen = ['127.0.0.1:0']\nlisten_tls = ['127.0.0.1:0']".into();
    sites.blog += "tls_cert = 'live/chain.pem'\ntls_key = 'secret/key'
        mount = [{ path = '/a/', dir = 'deployers' }, { path = '/b/', dir = 'roots' }]";
    let Some(server) = sites.start() else { return };
    server.reload();
    for target in ["/a/a.txt", "/b/a.txt"] {
        assert_eq!(request(&server, "blog", target).send().text(), "released");
    }
}

#[test]
fn a_laravel_site_starts_and_serves_nothing_when_its_storage_link_leads_to_another_site() {
    let mut sites = Neighbours::new();
    let laravel = (Site::builder().app("laravel"))
        .link("storage", "../../blog/private")
        .build();
    run(Command::new("cp")
        .arg("-aT")
        .args([laravel.dir(), &sites.path("shop")]));
    sites.shop += "app_preset = 'laravel'";
    let Some(server) = sites.start() else { return };
    assert_eq!(request(&server, "shop", "/a.txt").send().text(), "shop");
    (request(&server, "shop", "/storage/secret.txt").send()).assert_status(404);
}

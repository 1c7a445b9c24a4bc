//! A site's `.htaccess` gives it nothing of another's.

use std::os::unix::fs::chown;

use serde_json::json;
use test_support::{Endpoint, Server};

use super::{Neighbours, php, request};

/// The user `ann` with the password `secret`.
const ANN: &str = "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n";

fn guard(sites: &Neighbours, folder: &str, file: &str) {
    let rules = format!(
        "AuthType Basic\nAuthUserFile {:?}\nRequire valid-user\n",
        sites.path(file)
    );
    sites.write(&format!("{folder}/.htaccess"), &rules);
    sites.write(&format!("{folder}/a.txt"), "guarded");
}

fn status_for_ann(server: &Server, site: &str, target: &str) -> u16 {
    let request = request(server, site, target).arg("--user");
    request.arg("ann:secret").send().status
}

#[test]
fn a_rule_file_cannot_name_the_other_sites_password_file() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.expect_error("belongs to the user 54102");
    sites.shop += "auth = [{ path = '/operators/', users_file = 'blog/private/users' }]";
    sites.write("shop/public/operators/a.txt", "guarded");
    for file in ["blog/private/users", "shop/private/users", "users"] {
        sites.write(file, ANN);
    }
    guard(&sites, "blog/public/own", "blog/private/users");
    guard(&sites, "shop/public/own", "shop/private/users");
    guard(&sites, "shop/public/roots", "users");
    guard(&sites, "shop/public/theirs", "blog/private/users");
    let Some(server) = sites.start() else { return };
    chown(sites.path("users"), Some(0), Some(0)).unwrap();
    let theirs = || status_for_ann(&server, "shop", "/theirs/a.txt");
    assert_eq!(theirs(), 500);
    // The server now remembers the password.
    assert_eq!(status_for_ann(&server, "blog", "/own/a.txt"), 200);
    assert_eq!(theirs(), 500);
    // As when a deploy user owns the code, and PHP writes the passwords.
    chown(sites.path("shop/public"), Some(54103), None).unwrap();
    server.reload();
    for target in ["/own/a.txt", "/roots/a.txt", "/operators/a.txt"] {
        assert_eq!(status_for_ann(&server, "shop", target), 200, "{target}");
    }
}

#[test]
fn a_password_from_a_swapped_file_is_not_remembered_for_the_other_site() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.expect_error("shop/private/link");
    sites.write("users", "");
    sites.write("shop/private/users", ANN);
    guard(&sites, "blog/public/own", "users");
    guard(&sites, "shop/public/own", "shop/private/link");
    let Some(server) = sites.start() else { return };
    let (theirs, gate) = (sites.path("users"), sites.path("gate"));
    let swap = format!(
        "chdir('../private');
         while (!file_exists({gate:?})) foreach ([{theirs:?}, 'users'] as $target) {{
             symlink($target, 'draft');
             rename('draft', 'link');
         }}"
    );
    let swapping = request(&server, "shop", "/run.php").body(swap).spawn();
    let mut connection = server.connect();
    for _ in 0..300 {
        let head = "GET /own/a.txt HTTP/1.1\r\nHost: shop.test\r\n";
        connection.send(format!(
            "{head}Authorization: Basic YW5uOnNlY3JldA==\r\n\r\n"
        ));
        connection.read_response();
    }
    sites.write("gate", "");
    swapping.finish().assert_status(200);
    assert_eq!(status_for_ann(&server, "blog", "/own/a.txt"), 401);
}

#[test]
fn a_link_to_the_other_sites_folder_or_rule_file_reveals_none_of_its_values() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.expect_error("which has another owner");
    let show = "<?php echo json_encode([$_SERVER, getenv()]);";
    sites.write("blog/public/.htaccess", "SetEnv KEY hush-hush\n");
    sites.write("blog/public/show.php", show);
    sites.write("shop/public/show.php", show);
    sites.write("shop/public/linked/show.php", show);
    sites.write(
        "shop/public/.htaccess",
        "ErrorDocument 404 /show.php\nErrorDocument 500 /show.php\n\
         Header always set X-Key %{KEY}e\n",
    );
    let Some(server) = sites.start() else { return };
    let (folder, file) = (
        sites.path("blog/public"),
        sites.path("blog/public/.htaccess"),
    );
    let links =
        format!("return [symlink({folder:?}, 'theirs'), symlink({file:?}, 'linked/.htaccess')];");
    assert_eq!(php(&server, "shop", &links), json!([true, true]));
    server.reload();
    let seen = |site, target| request(&server, site, target).send();
    assert!(seen("blog", "/show.php").text().contains("hush"));
    for target in ["/theirs/show.php", "/theirs/absent", "/linked/show.php"] {
        let response = seen("shop", target).assert_status(500);
        assert!(!format!("{response:?}{}", response.text()).contains("hush"));
    }
}

//! Which script a URL runs, what it is told about the URL, and which settings apply to it.

use test_support::{Endpoint, Mode, Protocol, Routing, Server};

fn is_traditional(mode: Mode) -> bool {
    mode.routing == Routing::Traditional
}

#[test]
fn path_info_is_decoded_and_the_request_uri_is_not() {
    let site = Server::builder()
        .fixture("inspect")
        .file("index.php", "<?php require 'inspect.php';");
    // No entry file is traditional routing, where the root index is the fallback.
    for entry_file in ["", "index.php"] {
        let server = site
            .clone()
            .env("ENTRY_FILE", entry_file)
            .with_http3()
            .start();
        for protocol in Protocol::ALL {
            let variables = |target: &str| {
                let seen = server.request(target).protocol(protocol).send().json();
                assert_eq!(seen["server"]["REQUEST_URI"], target);
                assert_eq!(seen["server"]["SCRIPT_NAME"], "/index.php");
                seen["server"].clone()
            };

            let direct = variables("/index.php/a%20b/c?x=1");
            assert_eq!(direct["PATH_INFO"], "/a b/c");
            assert_eq!(direct["PHP_SELF"], "/index.php/a b/c");

            let rewritten = variables("/blog/a%2Fb");
            assert_eq!(rewritten.get("PATH_INFO"), None);
            assert_eq!(rewritten["PHP_SELF"], "/index.php");
        }
    }
}

#[test]
fn directories_redirect_pictures_never_run_and_dotfiles_stay_private() {
    let picture = "GIF89a<?php echo 'picture ' . 'ran';";
    Server::builder()
        .file("index.php", "<?php echo 'front page';")
        .file("wp-admin/index.php", "<?php echo 'admin ', $_GET['x'];")
        .file("up/pic.jpg", picture)
        .file(".env", "SECRET=1")
        .in_modes(is_traditional, |server| {
            let redirect = server.get("/wp-admin?x=1").assert_status(301);
            assert_eq!(redirect.header("location"), Some("/wp-admin/?x=1"));
            assert_eq!(server.get("/wp-admin/?x=1").text(), "admin 1");

            assert_eq!(server.get("/up/pic.jpg/x.php").text(), "front page");
            assert_eq!(server.get("/up/pic.jpg").text(), picture);

            for target in ["/.env", "/%2eenv", "/up/../.env"] {
                assert!(
                    !server
                        .get(target)
                        .assert_status(404)
                        .text()
                        .contains("SECRET")
                );
            }
        });
}

#[test]
fn user_ini_applies_in_and_below_its_directory_only() {
    Server::builder()
        .fixture("user-ini")
        .file("../lib/prepended.php", "prepended ")
        .workers(1)
        .in_modes(is_traditional, |server| {
            // The second time round, the settings come from PHP's cache of these files.
            for tuned in ["/tuned/pi.php", "/tuned/below/pi.php"].repeat(2) {
                assert_eq!(server.get(tuned).text(), "prepended 3.1416");
                assert_eq!(server.get("/plain/pi.php").text(), "3.1415926535898");
            }
        });
}

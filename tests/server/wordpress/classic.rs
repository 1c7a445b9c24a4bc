//! WordPress without its preset, driven the way its administrator and its readers do.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use test_support::{CookieJar, Endpoint, Protocol, Server, Site, WordPress, json, program, run};

#[test]
fn wordpress_is_installed_written_to_and_read() {
    let wordpress = WordPress::unpack();
    let server = Server::builder().start_on(&wordpress.site);

    let first_visit = server.get("/").assert_status(302);
    assert_eq!(
        first_visit.header("location"),
        Some(&*server.url("/wp-admin/install.php"))
    );
    server
        .get("/wp-admin/install.php")
        .assert_status(200)
        .assert_contains("weblog_title");
    WordPress::install(&server);

    let admin = WordPress::log_in(&server);
    server
        .request("/wp-admin/")
        .cookies(&admin)
        .send()
        .assert_contains("Dashboard");
    server.get("/wp-admin/").assert_status(302);

    choose_pretty_permalinks(&server, &admin);
    let photo = draw_photo(&wordpress.site);
    let photo_path = upload(&server, &admin, &photo);
    let post_id = publish(&server, &admin, &photo_path);
    let stored = format!("SELECT post_name FROM wordpress.wp_posts WHERE ID = {post_id}");
    assert_eq!(wordpress.database.sql(&stored).trim(), "first-light");

    for protocol in Protocol::OVER_TCP {
        let get = |target: &str| server.request(target).protocol(protocol).send();
        let post_url = server.url("/notes/first-light/");
        get("/")
            .assert_contains(WordPress::TITLE)
            .assert_contains(&post_url);
        get("/notes/first-light/")
            .assert_status(200)
            .assert_contains("Crème brûlée at dawn")
            .assert_contains(&photo_path);
        let by_id = get(&format!("/?p={post_id}")).assert_status(301);
        assert_eq!(by_id.header("location"), Some(&*post_url));
        get("/notes/never-written/")
            .assert_status(404)
            .assert_contains(WordPress::TITLE);

        let image = get(&photo_path).assert_status(200);
        assert_eq!(image.header("content-type"), Some("image/png"));
        assert!(image.body == fs::read(&photo).unwrap(), "the image changed");
        get(&photo_path.replace(".png", "-150x150.png")).assert_status(200);
    }
}

fn choose_pretty_permalinks(server: &impl Endpoint, admin: &CookieJar) {
    let settings = server
        .request("/wp-admin/options-permalink.php")
        .cookies(admin);
    let nonce = WordPress::form_nonce(&settings.clone().send());
    let form = [
        ("_wpnonce", &*nonce),
        ("selection", "custom"),
        ("permalink_structure", "/notes/%postname%/"),
    ];
    settings.clone().form(&form).send().assert_status(302);
    // The rules are rebuilt by the page that the form redirects to.
    settings.send().assert_contains("/notes/%postname%/");
}

/// A PNG of noise, so that the upload is some hundreds of kilobytes long.
fn draw_photo(site: &Site) -> PathBuf {
    let path = site.dir().join("dawn.png");
    let draw = "$image = imagecreatetruecolor(400, 300);
        for ($i = 0; $i < 400 * 300; $i++) {
            imagesetpixel($image, $i % 400, intdiv($i, 400), mt_rand(0, 0xffffff));
        }
        imagepng($image, $argv[1]);";
    run(Command::new(program("php")).args(["-r", draw]).arg(&path));
    path
}

/// Uploads through the media library and returns the path of the image's URL.
fn upload(server: &impl Endpoint, admin: &CookieJar, photo: &Path) -> String {
    let page = server
        .request("/wp-admin/media-new.php")
        .cookies(admin)
        .send();
    let reply = server
        .request("/wp-admin/async-upload.php")
        .cookies(admin)
        .part("action", "upload-attachment")
        .part("_wpnonce", &WordPress::form_nonce(&page))
        .upload("async-upload", photo)
        .send()
        .json();
    assert_eq!(reply["success"], true, "{reply}");
    let url = reply["data"]["url"].as_str().unwrap();
    url.strip_prefix(server.origin()).unwrap().to_owned()
}

/// Publishes as the block editor does, through the REST API, and returns the post's id.
fn publish(server: &impl Endpoint, admin: &CookieJar, photo_path: &str) -> u64 {
    let nonce = server
        .request("/wp-admin/admin-ajax.php?action=rest-nonce")
        .cookies(admin)
        .send();
    let post = json!({
        "title": "First light",
        "status": "publish",
        "content": format!(r#"<p>Crème brûlée at dawn</p><img src="{photo_path}">"#),
    });
    let created = server
        .request("/wp-json/wp/v2/posts")
        .cookies(admin)
        .header(&format!("X-WP-Nonce: {}", nonce.text()))
        .header("Content-Type: application/json")
        .body(post.to_string())
        .send();
    created.assert_status(201).json()["id"].as_u64().unwrap()
}

//! A test application as it would be deployed, with what each contender needs to serve it.

use test_support::{Endpoint, Peer, PeerOptions, Site, wait_until};

/// The entry file, in the document root, of a worker that resets nothing.
pub const RESIDENT: &str = "resident.php";

/// `observes` gives Laravel a provider that looks at the request while it boots.
pub fn deploy(name: &str, target: &str, observes: bool) -> Site {
    let mut site = Site::builder()
        .app(name)
        .file("../preload.php", include_str!("../apps/preload.php"));
    if observes {
        let provider = include_str!("../apps/AppServiceProvider.php");
        site = site.file("../app/Providers/AppServiceProvider.php", provider);
    }
    let site = if name == "laravel" {
        // Session files would measure the disk.
        let variables = include_str!("../../apps/laravel/common/.env")
            .replace("SESSION_DRIVER=file", "SESSION_DRIVER=cookie");
        site.file("../.env", variables)
            .file(RESIDENT, include_str!("../apps/laravel-resident.php"))
            .prepare(&["artisan", "optimize"])
    } else {
        // What `composer dump-env prod` writes.
        let dump_env = r#"require 'vendor/autoload.php';
            $variables = (new Symfony\Component\Dotenv\Dotenv())->parse(file_get_contents('.env'));
            file_put_contents('.env.local.php', '<?php return ' . var_export($variables, true) . ';');"#;
        site.file(RESIDENT, include_str!("../apps/symfony-resident.php"))
            .prepare(&["-r", dump_env])
            .prepare(&["bin/console", "cache:warmup"])
    };
    let site = site.build();
    list_classes(&site, target);
    site
}

/// The php.ini settings with which PHP-FPM preloads the application.
pub fn preload_settings(site: &Site) -> Vec<String> {
    vec![
        format!("opcache.preload={}/preload.php", site.dir().display()),
        // Ignored unless started by root.
        "opcache.preload_user=www-data".to_owned(),
    ]
}

fn list_classes(site: &Site, target: &str) {
    let script = include_str!("../apps/list-classes.php");
    let script = site.write("../list-classes.php", script);
    let options = PeerOptions {
        php_settings: vec![format!("auto_prepend_file={}", script.display())],
        ..PeerOptions::default()
    };
    let peer = Peer::nginx_fpm(site, &options);
    peer.get(target).assert_status(200);
    wait_until("the list of classes", || {
        site.dir().join("classes.json").exists()
    });
}

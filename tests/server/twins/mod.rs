//! One site under a preset and under nginx + PHP-FPM.

mod standing;
mod visit;

use std::fmt::Debug;

use test_support::{
    Endpoint, Peer, PeerOptions, Response, Server, ServerBuilder, Site, SiteBuilder, wait_until,
};

pub use standing::Stand;
use standing::{restores, workers};
pub use visit::{Visit, get, outline, post};

/// The front controller of [`small_site`]. Its boot is `boot.php`, which leaves a value in `$seen`.
const FRONT_CONTROLLER: &str = r"<?php
register_shutdown_function(fn () => isset($_GET['leave']) && OxPHP\Server\Worker::current()->scheduleExit());
require __DIR__ . '/../boot.php';
$page = $_GET['page'] ?? null;
echo json_encode(isset($later) ? $later() : $seen ?? null, JSON_INVALID_UTF8_SUBSTITUTE);
";

/// Where the snapshot of [`small_site`] stands if `boot.php` observes nothing.
pub const AFTER_BOOT: Stand = Stand::at("public/index.php", "$page", "the request, through $_GET");

/// No framework, but the files that Laravel's preset asks for. A boot may also leave a closure in
/// `$later`, which runs once the request has been observed.
pub fn small_site(boot: &str) -> SiteBuilder {
    Site::builder()
        .file("index.php", FRONT_CONTROLLER)
        .file("../boot.php", format!("<?php\n{boot}\n"))
        .file("../bootstrap/app.php", "")
        .file("../vendor/autoload.php", "")
        .ini("opcache.revalidate_freq = 0")
}

pub struct Twins {
    pub ours: Server,
    pub theirs: Peer,
}

impl Twins {
    pub fn start(preset: &str, site: &SiteBuilder) -> Self {
        Self::start_with(Server::builder(), preset, &site.build())
    }

    /// One worker each, so that anything a request leaves behind shows in the next.
    pub fn start_with(builder: ServerBuilder, preset: &str, site: &Site) -> Self {
        let options = PeerOptions {
            php_workers: 1,
            ..PeerOptions::default()
        };
        Self {
            theirs: Peer::nginx_fpm(site, &options),
            ours: builder.workers(1).snapshot().start_preset(preset, site),
        }
    }

    pub fn site(&self) -> &Site {
        self.ours.site()
    }

    /// Edits a file and reloads, which spares a table the pauses between short-lived snapshots.
    pub fn install(&self, path: &str, contents: &str) {
        self.site().edit(path, contents);
        self.ours.reload();
        wait_until("the old worker to leave", || workers(&self.ours).len() == 1);
    }

    /// As [`Self::install`] for the boot of a [`small_site`], and faster: only the worker is replaced.
    pub fn install_boot(&self, boot: &str) {
        self.site().edit("../boot.php", &format!("<?php\n{boot}\n"));
        let old = workers(&self.ours)[0]["pid"].clone();
        get("/?leave").send(&self.ours);
        wait_until(
            "the next worker to boot",
            || matches!(&workers(&self.ours)[..], [new] if new["pid"] != old && !new["snapshot"].is_null()),
        );
    }

    /// Checks that `observe` gives the same on both servers, and returns that.
    #[track_caller]
    pub fn agree<T: PartialEq + Debug>(&self, observe: impl Fn(&dyn Endpoint) -> T) -> T {
        let ours = observe(&self.ours);
        assert_eq!(ours, observe(&self.theirs), "ours, then PHP-FPM's");
        ours
    }

    /// Checks that both servers answer alike, with or without a snapshot.
    #[track_caller]
    pub fn answer(&self, visit: &Visit) -> Response {
        let ours = visit.send(&self.ours);
        let theirs = visit.send(&self.theirs);
        assert_eq!(outline(&ours), outline(&theirs), "ours, then PHP-FPM's");
        ours
    }

    /// As [`Self::answer`], and checks that ours has answered each from its snapshot.
    #[track_caller]
    pub fn resume(&self, visits: &[Visit]) -> Vec<Response> {
        self.resuming(visits.len(), || {
            visits.iter().map(|visit| self.answer(visit)).collect()
        })
    }

    /// The bodies of [`Self::resume`].
    #[track_caller]
    pub fn texts(&self, visits: &[Visit]) -> Vec<String> {
        self.resume(visits).iter().map(Response::text).collect()
    }

    /// Checks that the body differs each time on both servers, ours answering from its snapshot.
    #[track_caller]
    pub fn assert_never_repeats(&self, visit: &Visit) {
        let servers = [&self.ours as &dyn Endpoint, &self.theirs];
        for mut texts in self.resuming(3, || {
            servers.map(|server| {
                Vec::from([(); 3].map(|()| visit.send(server).assert_status(200).text()))
            })
        }) {
            texts.sort();
            texts.dedup();
            assert_eq!(texts.len(), 3, "{texts:?}");
        }
    }

    /// Checks that `count` requests of those that `action` makes begin at the snapshot.
    #[track_caller]
    pub fn resuming<T>(&self, count: usize, action: impl FnOnce() -> T) -> T {
        let goal = restores(&self.ours) + count as u64;
        let result = action();
        wait_until("a restore for each request", || {
            restores(&self.ours) >= goal
        });
        result
    }
}

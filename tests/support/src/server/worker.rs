//! Servers in worker mode.

use crate::{Endpoint, Server, ServerBuilder, Site, wait_until};

impl ServerBuilder {
    /// Worker mode with `source` as the whole entry file, `worker.php` in the document root.
    pub fn bootstrap(self, source: &str) -> Self {
        self.file("worker.php", source)
            .env("WORKER_MODE_ENABLED", "true")
            .env("ENTRY_FILE", "worker.php")
    }

    /// Turns worker mode into snapshot mode, with all memory compared after each restore.
    pub fn snapshot(self) -> Self {
        self.env("WORKER_SNAPSHOT", "true")
            .env("WORKER_SNAPSHOT_VERIFY", "true")
    }

    /// Serves `site` with a framework's preset.
    #[track_caller]
    pub fn start_preset(self, name: &str, site: &Site) -> Server {
        self.env("APP_PRESET", name).start_ready(site)
    }

    /// Also waits for the application's boot. A cold cache on a loaded machine can make that
    /// outlast the time for which the server holds its port back.
    #[track_caller]
    pub fn start_ready(self, site: &Site) -> Server {
        let server = self.with_internal().start_on(site);
        wait_until("the application to boot", || {
            server.internal().get("/readyz").status == 200
        });
        server
    }

    /// Worker mode in which every request runs the statements `handler`, with the helpers loaded.
    pub fn worker(self, handler: &str) -> Self {
        self.worker_after("", handler)
    }

    /// As [`Self::worker`], after the statements `boot` have run once in each process. The
    /// handler reaches their variables with `global`.
    pub fn worker_after(self, boot: &str, handler: &str) -> Self {
        self.bootstrap(&format!(
            "<?php require_once 'helpers.php';\n{boot}\n\
             oxphp_worker(function () {{\n{handler}\n}});\n"
        ))
    }

    /// Worker mode in which, after `boot`, each request runs the script that its URL names.
    pub fn worker_for_scripts(self, boot: &str) -> Self {
        self.file("front.php", include_str!("../../php/front-controller.php"))
            .worker_after(boot, "require __DIR__ . '/front.php';")
    }
}

//! A private PostgreSQL.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Services;
use crate::run;

/// A server reachable only by its unix socket, as `postgres` with no password.
/// It ends with the thread that started it.
pub struct Postgres {
    services: Services,
}

impl Postgres {
    #[track_caller]
    pub fn start() -> Self {
        let mut services = Services::private();
        let dir = services.dir().to_owned();
        run(services.unprivileged(&tool("initdb")).args([
            "--pgdata=data",
            "--username=postgres",
            "--auth=trust",
            "--no-locale",
            "--no-sync",
        ]));
        let mut server = services.unprivileged(&tool("postgres"));
        server.args(["-D", "data", "-F", "-h", "", "-k"]).arg(&dir);
        server.args(["-N", "1100", "-c", "client_connection_check_interval=100"]);
        services.start(&mut server, || {
            let probe = Command::new(tool("pg_isready"))
                .arg("-qh")
                .arg(&dir)
                .status();
            probe.unwrap().success()
        });
        Self { services }
    }

    /// The directory of its socket, which clients take as the host.
    pub fn host(&self) -> &Path {
        self.services.dir()
    }

    /// For `pg_connect()`, and for PDO after `pgsql:`.
    pub fn conninfo(&self) -> String {
        format!("host={} user=postgres", self.host().display())
    }

    /// Runs statements and returns the rows, one a line, with tabs between the columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        run(Command::new(tool("psql"))
            .args(["-XqAt", "-F", "\t", "-c", statements])
            .arg(self.conninfo()))
    }
}

/// Debian keeps these off the `PATH`, in a folder for each version.
fn tool(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    (versions.map(|version| version.unwrap().path().join("bin").join(name)))
        .filter(|path| path.is_file())
        .max()
        .expect("PostgreSQL is not installed; `make test-deps` installs it")
}

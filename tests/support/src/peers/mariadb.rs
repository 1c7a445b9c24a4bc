//! A private MariaDB.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Services;
use crate::site::{SERVER_USER, hand_to_server_user, is_root};
use crate::{program, run};

/// A server with no data, reachable only by its unix socket, as `root` with no password.
/// It ends with the thread that started it.
pub struct MariaDb {
    _services: Services,
    socket: PathBuf,
}

impl MariaDb {
    #[track_caller]
    pub fn start() -> Self {
        let mut services = Services::private();
        let dir = services.dir().display();
        let socket = services.dir().join("mariadb.sock");
        let mut options = vec![
            "--no-defaults".to_owned(),
            format!("--datadir={dir}/data"),
            format!("--tmpdir={dir}"),
            "--innodb-log-file-size=8M".to_owned(),
            "--innodb-flush-log-at-trx-commit=0".to_owned(),
        ];
        if is_root() {
            options.push(format!("--user={SERVER_USER}"));
        }

        // With no accounts to check, the server needs no system tables and so no installer.
        let data = services.dir().join("data");
        fs::create_dir(&data).unwrap();
        hand_to_server_user(&data);
        let mut server = services.command("mariadbd");
        server
            .args(options)
            .args(["--skip-networking", "--skip-grant-tables"]);
        server.arg(format!("--socket={}", socket.display()));
        services.start(&mut server, || UnixStream::connect(&socket).is_ok());
        Self {
            _services: services,
            socket,
        }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Runs statements and returns the rows, one a line, with tabs between the columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        run(Command::new(program("mariadb"))
            .args([
                "--no-defaults",
                "--user=root",
                "--batch",
                "--skip-column-names",
                "--socket",
            ])
            .arg(&self.socket)
            .args(["--execute", statements]))
    }
}

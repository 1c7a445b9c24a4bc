//! Describing a server and starting it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::process::Command;

use super::{Log, Running, Server, activation};
use crate::command::SYSTEM_PATH;
use crate::{Certificate, Protocol, Site, SiteBuilder};

/// By default: the server's own defaults, a free port, an empty site and HTTP/1.1 clients.
#[derive(Clone)]
pub struct ServerBuilder {
    site: SiteBuilder,
    executable: PathBuf,
    args: Vec<String>,
    env: BTreeMap<String, OsString>,
    protocol: Protocol,
    has_http3: bool,
    expected_errors: Vec<String>,
}

impl ServerBuilder {
    pub(super) fn new() -> Self {
        // Cargo runs tests from target/<profile>/deps.
        let test_binary = std::env::current_exe().unwrap();
        let built = test_binary.parent().unwrap().with_file_name("oxphp");
        Self {
            site: Site::builder(),
            executable: std::env::var_os("OXPHP_TEST_EXECUTABLE").map_or(built, PathBuf::from),
            args: Vec::new(),
            env: BTreeMap::new(),
            protocol: Protocol::Http1,
            has_http3: false,
            expected_errors: Vec::new(),
        }
    }

    /// See [`SiteBuilder::fixture`].
    pub fn fixture(mut self, name: &str) -> Self {
        self.site = self.site.fixture(name);
        self
    }

    /// See [`SiteBuilder::file`].
    pub fn file(mut self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.site = self.site.file(path, contents);
        self
    }

    /// See [`Site::link`].
    pub fn link(mut self, path: &str, target: &str) -> Self {
        self.site = self.site.link(path, target);
        self
    }

    /// See [`SiteBuilder::ini`].
    pub fn ini(mut self, line: &str) -> Self {
        self.site = self.site.ini(line);
        self
    }

    /// Sets a variable, also over a default of the fixture. An empty value counts as unset.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.to_owned());
        self
    }

    pub fn workers(self, count: usize) -> Self {
        self.env("PHP_WORKERS", count.to_string())
    }

    /// The protocol that requests to this server use unless they say otherwise.
    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.protocol = protocol;
        self.has_http3 |= protocol == Protocol::Http3;
        self
    }

    /// Adds a TLS port with HTTP/3 beside the plain one, for the requests that use that protocol.
    pub fn with_http3(mut self) -> Self {
        self.has_http3 = true;
        self
    }

    /// Runs another `oxphp` than the one built with the tests.
    pub fn executable(mut self, path: impl Into<PathBuf>) -> Self {
        self.executable = path.into();
        self
    }

    /// Tolerates ERROR lines that contain `text`. Any other fails the test.
    pub fn expect_error(mut self, text: &str) -> Self {
        self.expected_errors.push(text.to_owned());
        self
    }

    /// Tolerates the death of workers.
    pub fn expect_crashes(self) -> Self {
        self.expect_error("Worker process died")
    }

    /// The site alone, for settings that need its path. Go on with [`Self::start_on`].
    pub fn build_site(&self) -> Site {
        self.site.build()
    }

    /// Builds the site, starts the server and waits until it listens.
    #[track_caller]
    pub fn start(&self) -> Server {
        self.start_on(&self.site.build())
    }

    /// Serves a site built beforehand, in place of this builder's files and ini lines.
    #[track_caller]
    pub fn start_on(&self, site: &Site) -> Server {
        self.launch(self.command(site), site)
    }

    /// Like [`Self::start_on`], but passes the public listener by socket activation.
    #[track_caller]
    pub fn start_activated(&self, site: &Site, listener: &TcpListener) -> Server {
        self.start_with_sockets(site, &[listener.as_fd()])
    }

    #[track_caller]
    pub fn start_with_sockets(&self, site: &Site, sockets: &[BorrowedFd]) -> Server {
        self.launch(activation::with_sockets(&self.command(site), sockets), site)
    }

    #[track_caller]
    fn launch(&self, command: Command, site: &Site) -> Server {
        let running = Running::spawn(command, site);
        let mut server =
            Server::when_listening(running, self.protocol, self.expected_errors.clone());
        if self.has_http3 {
            server.http3_origin = Some(server.listening_on("https://"));
        }
        server
    }

    /// Checks that start-up ends with an ERROR line, exit code 1 and no process left.
    #[track_caller]
    pub fn fail_to_start(&self) -> Log {
        self.fail_to_start_on(&self.site.build())
    }

    #[track_caller]
    pub fn fail_to_start_on(&self, site: &Site) -> Log {
        let mut running = Running::spawn(self.command(site), site);
        let listening = running.wait_until_listening(|| running.note_descendants());
        assert!(listening.is_none(), "the server started");
        let status = running.daemon.wait();
        assert_eq!(
            status.and_then(|status| status.code()),
            Some(1),
            "exit code"
        );
        assert_eq!(running.kill_strays(), [], "processes outlived the server");
        let log = running.log();
        log.expect("ERROR", "");
        log
    }

    /// The command line and clean environment, for tests that run `oxphp` themselves.
    pub fn command(&self, site: &Site) -> Command {
        let mut command = Command::new(&self.executable);
        command
            .args(&self.args)
            .current_dir(site.dir())
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .env("LISTEN_ADDR", "127.0.0.1:0")
            .env("DOCUMENT_ROOT", site.root())
            .env("TMPDIR", site.tmp())
            .env("STATE_DIR", site.dir().join("state"))
            // The leading colon keeps the distribution's conf.d.
            .env("PHP_INI_SCAN_DIR", format!(":{}", site.ini_dir().display()));
        if self.has_http3 {
            let certificate = Certificate::generate(site);
            (command.envs([("HTTP3", "on"), ("LISTEN_TLS", "127.0.0.1:0")])).envs([
                ("TLS_CERT", certificate.chain),
                ("TLS_KEY", certificate.key),
            ]);
        }
        command.envs(&self.env);
        command
    }
}

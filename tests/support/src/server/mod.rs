//! The real `oxphp`, started for one test and checked for damage when the test ends.

mod activation;
mod builder;
mod internal;
mod log;
mod mode;
mod operating;
mod running;
mod worker;

use std::net::SocketAddr;
use std::process::ExitStatus;

pub use builder::ServerBuilder;
pub use log::{Log, LogLine};
pub use mode::{Mode, Routing};
use running::Running;

use crate::{Connection, Endpoint, Process, Protocol, Request, Signal, Site, wait_for};

/// A listening server. Dropping it sends SIGTERM, and fails the test on a non-zero exit, a stray
/// process, a panic, output that is not a log line, or an ERROR line that was not expected.
pub struct Server {
    running: Running,
    /// Of the first port, which is a plain one if there is any.
    origin: String,
    http3_origin: Option<String>,
    protocol: Protocol,
    expected_errors: Vec<String>,
    /// Set once the test has taken the exit status to judge for itself.
    exit_claimed: bool,
}

impl Server {
    pub fn builder() -> ServerBuilder {
        ServerBuilder::new()
    }

    #[track_caller]
    fn when_listening(running: Running, protocol: Protocol, expected_errors: Vec<String>) -> Self {
        let line = running
            .wait_until_listening(|| ())
            .expect("the server exited during start-up");
        running.note_descendants();
        let origin = line.field("url").trim_end_matches('/').to_owned();
        Self {
            running,
            origin,
            http3_origin: None,
            protocol,
            expected_errors,
            exit_claimed: false,
        }
    }

    /// The origin of the first port with this scheme.
    #[track_caller]
    fn listening_on(&self, scheme: &str) -> String {
        wait_for(&format!("a port for {scheme}"), || {
            let announces = |it: &&LogLine| it.contains("Server listening") && it.contains(scheme);
            let url = self.log().lines.iter().find(announces)?.field("url");
            Some(url.trim_end_matches('/').to_owned())
        })
    }

    #[track_caller]
    pub(crate) fn http3_addr(&self) -> SocketAddr {
        let origin = self.http3_origin.as_ref().expect("a server with HTTP/3");
        origin.trim_start_matches("https://").parse().unwrap()
    }

    pub fn site(&self) -> &Site {
        &self.running.site
    }

    /// Everything logged so far. A line may come later than the response that caused it.
    pub fn log(&self) -> Log {
        self.running.log()
    }

    pub fn stderr(&self) -> String {
        self.running.stderr()
    }

    /// Waits for the first line that contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> LogLine {
        wait_for(&format!("`{text}` in the log"), || {
            self.log().find(text).cloned()
        })
    }

    /// Waits until `count` lines contain `text`, and checks that no more do.
    #[track_caller]
    pub fn wait_for_log_count(&self, text: &str, count: usize) {
        let log = wait_for(&format!("`{text}` {count} times in the log"), || {
            Some(self.log()).filter(|log| log.count(text) >= count)
        });
        assert_eq!(log.count(text), count, "lines with `{text}`");
    }

    pub fn supervisor(&self) -> Process {
        self.running.daemon.process
    }

    /// Waits until there is exactly one prototype.
    #[track_caller]
    pub fn prototype(&self) -> Process {
        self.running.note_descendants();
        wait_for("one prototype process", || match self.prototypes()[..] {
            [prototype] => Some(prototype),
            _ => None,
        })
    }

    /// Remembers its present processes, so that one which outlives it is found.
    pub fn note_processes(&self) {
        self.running.note_descendants();
    }

    /// The process that keeps root, if there is one.
    pub fn launcher(&self) -> Option<Process> {
        (self.supervisor().children().into_iter()).find(|child| child.has_argument("--launcher"))
    }

    /// Those of every site and generation.
    pub fn prototypes(&self) -> Vec<Process> {
        let mut children = self.supervisor().children();
        if let Some(launcher) = children.iter().find(|it| it.has_argument("--launcher")) {
            children.extend(launcher.children());
        }
        children.retain(|child| child.has_argument("--prototype"));
        children
    }

    /// The workers running now.
    pub fn workers(&self) -> Vec<Process> {
        self.running.note_descendants();
        let prototypes = self.prototypes();
        prototypes.into_iter().flat_map(Process::children).collect()
    }

    /// Waits until exactly `count` workers run.
    #[track_caller]
    pub fn wait_for_workers(&self, count: usize) -> Vec<Process> {
        wait_for(&format!("{count} workers"), || {
            Some(self.workers()).filter(|workers| workers.len() == count)
        })
    }

    /// Signals the supervisor.
    pub fn signal(&self, signal: Signal) {
        self.running.note_descendants();
        self.supervisor().signal(signal);
    }

    /// Waits for the supervisor to exit. Judging the status is then up to the test.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.exit_claimed = true;
        self.running.daemon.wait().expect("the server did not exit")
    }

    fn stop_and_list_faults(&mut self) -> Vec<String> {
        let mut faults = Vec::new();
        self.running.note_descendants();
        match self.running.daemon.stop() {
            Some(status) if status.success() || self.exit_claimed => {}
            Some(status) => faults.push(format!("it ended with {status}")),
            None => faults.push("it ignored SIGTERM".to_owned()),
        }
        for stray in self.running.kill_strays() {
            faults.push(format!("process {} outlived it", stray.pid));
        }
        if self.stderr().contains("panicked at") {
            faults.push("it panicked".to_owned());
        }
        for line in self.log().lines {
            let expected = self.expected_errors.iter().any(|text| line.contains(text));
            if line.level.is_empty() || (line.level == "ERROR" && !expected) {
                faults.push(format!("it printed {}", line.raw));
            }
        }
        faults
    }
}

impl Endpoint for Server {
    fn origin(&self) -> &str {
        (self.http3_origin.as_ref())
            .filter(|_| self.protocol == Protocol::Http3)
            .unwrap_or(&self.origin)
    }

    fn request(&self, target: &str) -> Request {
        let mut request = Request::new(self.url(target)).protocol(self.protocol);
        request.http3_url = self.http3_origin.as_ref().map(|it| format!("{it}{target}"));
        request
    }

    #[track_caller]
    fn connect(&self) -> Connection {
        Connection::open(self.origin.split_once("://").unwrap().1.parse().unwrap())
    }

    fn protocol(&self) -> Protocol {
        self.protocol
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // Scripts may still stand at a gate, and a drain would wait for them.
            self.signal(Signal::SIGKILL);
            self.running.kill_strays();
            return;
        }
        let faults = self.stop_and_list_faults();
        assert!(
            faults.is_empty(),
            "the server misbehaved:\n{}",
            faults.join("\n")
        );
    }
}

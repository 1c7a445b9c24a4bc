//! Which user the server and scripts run as. Each test has a side for root and one for the rest.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use test_support::{
    Endpoint, Process, Server, ServerBuilder, Signal, Site, is_root, run, wait_for,
};

use crate::command_line::Ended;

const PRINT_STATUS: &str = "readfile('/proc/self/status');";
const NEEDS_ROOT: &str = "started as root";

fn id(arguments: &[&str]) -> String {
    run(Command::new("id").args(arguments)).trim().to_owned()
}

/// Both executables, in a directory that only its owner can enter.
pub struct Installation(TempDir);

impl Installation {
    pub fn new() -> Self {
        let installation = Self(TempDir::with_prefix_in("oxphp-test-", "/tmp").unwrap());
        // By another process: a file that this one had open for writing could be "busy" to a test
        // that forked meanwhile.
        run(Command::new("install")
            .args([
                env!("CARGO_BIN_EXE_oxphp"),
                env!("CARGO_BIN_EXE_oxphp-worker"),
            ])
            .arg(installation.0.path()));
        installation.set_mode(0o700);
        installation
    }

    pub fn set_mode(&self, mode: u32) {
        fs::set_permissions(self.0.path(), Permissions::from_mode(mode)).unwrap();
    }

    pub fn worker(&self) -> PathBuf {
        self.0.path().join("oxphp-worker")
    }

    pub fn builder(&self) -> ServerBuilder {
        Server::builder().executable(self.0.path().join("oxphp"))
    }
}

#[derive(Debug, PartialEq)]
struct Identity {
    /// Real, effective, saved and file system ids.
    uids: Vec<String>,
    gids: Vec<String>,
    groups: Vec<String>,
    no_new_privs: bool,
}

impl Identity {
    fn parse(status: &str) -> Self {
        let field = |name| -> Vec<String> {
            let values = status.lines().find_map(|line| line.strip_prefix(name));
            values.unwrap().split_whitespace().map(Into::into).collect()
        };
        Self {
            uids: field("Uid:"),
            gids: field("Gid:"),
            groups: field("Groups:"),
            no_new_privs: field("NoNewPrivs:") == ["1"],
        }
    }

    fn at(proc_entry: &Path) -> Self {
        Self::parse(&fs::read_to_string(proc_entry.join("status")).unwrap())
    }

    fn ours() -> Self {
        Self::at("/proc/self".as_ref())
    }

    /// The accounts used here belong to no further groups.
    fn dropped_to(uid: &str, gid: &str) -> Self {
        Self {
            uids: vec![uid.into(); 4],
            gids: vec![gid.into(); 4],
            groups: vec![gid.into()],
            no_new_privs: Self::ours().no_new_privs,
        }
    }

    fn of_account(name: &str) -> Self {
        Self::dropped_to(&id(&["-u", name]), &id(&["-g", name]))
    }

    fn by_default() -> Self {
        match is_root() {
            true => Self::of_account("www-data"),
            false => Self::ours(),
        }
    }

    #[track_caller]
    fn assert_held_by_every_thread_of(&self, server: &Server) {
        let processes = server.supervisor().tree();
        assert!(processes.len() > 2, "the workers are running");
        for process in processes {
            for thread in fs::read_dir(format!("/proc/{}/task", process.pid)).unwrap() {
                assert_eq!(&Self::at(&thread.unwrap().path()), self);
            }
        }
    }
}

fn print_status(builder: &ServerBuilder) -> Ended {
    let site = Site::builder().build();
    Ended::of(builder.command(&site).args(["-r", PRINT_STATUS]))
}

#[test]
fn root_becomes_www_data_and_others_stay_as_they_are() {
    let builder = Server::builder().env("TOKIO_WORKERS", "2");
    let expected = Identity::by_default();
    expected.assert_held_by_every_thread_of(&builder.start());
    assert_eq!(Identity::parse(&print_status(&builder).text()), expected);
}

#[test]
fn user_takes_names_and_numbers() {
    let (nobody, group) = (id(&["-u", "nobody"]), id(&["-g", "daemon"]));
    for (spec, expected) in [
        ("nobody", Identity::of_account("nobody")),
        (&nobody, Identity::of_account("nobody")),
        ("nobody:daemon", Identity::dropped_to(&nobody, &group)),
        ("54321", Identity::dropped_to("54321", "54321")),
        ("54321:54322", Identity::dropped_to("54321", "54322")),
        ("root", Identity::ours()),
    ] {
        let builder = Server::builder().arg(&format!("--user={spec}"));
        let ended = print_status(&builder);
        if is_root() {
            assert_eq!(Identity::parse(&ended.text()), expected, "{spec}");
            expected.assert_held_by_every_thread_of(&builder.start());
        } else {
            ended.assert_fails(1, NEEDS_ROOT);
            builder.fail_to_start().expect("ERROR", NEEDS_ROOT);
        }
    }
}

#[test]
fn user_is_refused_to_anyone_but_root() {
    let installation = Installation::new();
    installation.set_mode(0o755);
    let site = Site::builder().build();
    let mut command = installation.builder().command(&site);
    if is_root() {
        command.uid(id(&["-u", "www-data"]).parse().unwrap());
    }
    Ended::of(command.args(["--user=www-data", "-r", ""])).assert_fails(1, NEEDS_ROOT);
}

#[test]
fn an_unknown_account_is_reported_before_binding() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (spec, complaint) in [
        ("absent", "no such user"),
        ("nobody:absent", "no such group"),
    ] {
        let complaint = if is_root() { complaint } else { NEEDS_ROOT };
        let builder = Server::builder()
            .env("LISTEN_ADDR", taken.local_addr().unwrap().to_string())
            .arg(&format!("--user={spec}"));
        builder.fail_to_start().expect("ERROR", complaint);
        print_status(&builder).assert_fails(1, complaint);
    }
}

#[test]
fn php_starts_even_when_the_install_directory_is_out_of_reach() {
    let installation = Installation::new();
    let builder = installation
        .builder()
        .expect_error("prototype process died");
    let identity = Identity::parse(&print_status(&builder).text());
    assert_eq!(identity, Identity::by_default());

    let server = builder.file("a.php", "<?php echo 'served';").start();
    fs::remove_file(installation.worker()).unwrap();
    let first = server.prototype();
    first.signal(Signal::SIGKILL);
    let is_replacement = |process: &Process| *process != first && !process.children().is_empty();
    let second = wait_for("a new prototype with workers", || {
        (server.supervisor().children().into_iter()).find(is_replacement)
    });
    assert_eq!(server.get("/a.php").text(), "served");
    let name = fs::read_to_string(format!("/proc/{}/comm", second.pid)).unwrap();
    assert_eq!(name, "oxphp-worker\n");
}

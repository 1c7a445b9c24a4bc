//! Extensions and settings that act at the start of a request, in the modes that boot only once.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use test_support::{Endpoint, Server, ServerBuilder, Site, json, program, run, wait_for};

use crate::scenes::php;
use crate::twins::small_site;

#[test]
fn a_bootstrap_refuses_a_file_that_would_not_run_for_each_request() {
    let worker = Server::builder()
        .file("guard.php", "<?php")
        .worker("echo 'open';");
    for (builder, setting) in [
        (
            worker.clone().ini("auto_prepend_file = guard.php"),
            "auto_prepend_file",
        ),
        (
            worker
                .clone()
                .snapshot()
                .file(".user.ini", "auto_append_file = guard.php"),
            "auto_append_file",
        ),
    ] {
        builder.fail_to_start().expect("ERROR", setting);
    }
    let emptied = worker
        .ini("auto_prepend_file = guard.php")
        .file(".user.ini", "auto_prepend_file =");
    assert_eq!(emptied.start().get("/").text(), "open");
}

const SHOWS_PROGRESS: &str = "session_start();
    $progress = $_SESSION['upload_progress_photo'] ?? null;
    $seen = [$progress['done'] ?? null, $progress['files'][0]['bytes_processed'] ?? null];";

fn assert_records_progress(server: &Server, target: &str) {
    let photo = server.site().write("../photo", "x".repeat(50_000));
    for visitor in ["first", "second"] {
        let request = server
            .request(target)
            .header(&format!("Cookie: PHPSESSID={visitor}"));
        assert_eq!(request.clone().send().json(), json!([null, null]));
        let upload = request.clone().part("PHP_SESSION_UPLOAD_PROGRESS", "photo");
        assert_eq!(
            upload.upload("file", &photo).send().json(),
            json!([true, 50_000])
        );
        assert_eq!(request.send().json(), json!([true, 50_000]));
    }
}

#[test]
fn the_progress_of_an_upload_is_recorded_in_every_mode() {
    const KEPT: &str = "session.upload_progress.enabled = 1\nsession.upload_progress.cleanup = 0";
    let script = php(&format!("{SHOWS_PROGRESS} reply($seen);"));
    for server in Server::builder()
        .workers(1)
        .file("a.php", script)
        .ini(KEPT)
        .classic_and_resident()
    {
        assert_records_progress(&server, "/a.php");
    }
    let site = small_site(SHOWS_PROGRESS).ini(KEPT).build();
    assert_records_progress(
        &Server::builder()
            .workers(1)
            .snapshot()
            .start_preset("laravel", &site),
        "/",
    );
}

const DEBUGGED: &str = "$seen = xdebug_is_debugger_active();";

fn with_xdebug(builder: ServerBuilder, site: &Site, ide: &TcpListener) -> ServerBuilder {
    let version = run(Command::new(program("php-config")).arg("--version"));
    let unpacked = format!(".cache/oxphp/xdebug-{}.so", version.trim());
    let library = std::fs::read(std::env::home_dir().unwrap().join(unpacked));
    let library = site.write(
        "../xdebug.so",
        library.expect("`make test` has unpacked Xdebug"),
    );
    let port = ide.local_addr().unwrap().port();
    let settings = format!(
        "zend_extension = {library:?}\nxdebug.mode = debug\nxdebug.client_host = 127.0.0.1\n\
         xdebug.client_port = {port}\nxdebug.connect_timeout_ms = 30000"
    );
    site.write("../ini/xdebug.ini", settings);
    builder.workers(1)
}

/// Plays the IDE, which lets the script run whenever it stops.
fn assert_debugs_on_demand(server: &Server, ide: &TcpListener, path: &str) {
    ide.set_nonblocking(true).unwrap();
    for trigger in ["XDEBUG_TRIGGER=1", "XDEBUG_SESSION_START=ide"] {
        assert_eq!(server.get(path).json(), false);
        let response = server.request(&format!("{path}?{trigger}")).spawn();
        let (mut session, _) = wait_for("a debug session", || ide.accept().ok());
        let messages = BufReader::new(session.try_clone().unwrap())
            .split(0)
            .map_while(Result::ok);
        for _ in messages.filter(|message| message.starts_with(b"<?xml")) {
            let _ = session.write_all(b"run -i 1\0");
        }
        assert_eq!(response.finish().json(), true);
    }
    assert_eq!(server.get(path).json(), false);
}

#[test]
#[cfg_attr(php85, ignore = "Debian has no Xdebug for this PHP")]
fn a_trigger_starts_a_debug_session_in_every_mode() {
    let classic = Server::builder().file("a.php", php(&format!("{DEBUGGED} reply($seen);")));
    let worker = classic.clone().worker_for_scripts("");
    for builder in [classic, worker.clone(), worker.snapshot()] {
        let (site, ide) = (
            builder.build_site(),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let server = with_xdebug(builder, &site, &ide).start_on(&site);
        assert_debugs_on_demand(&server, &ide, "/a.php");
    }
}

#[test]
#[cfg_attr(php85, ignore = "Debian has no Xdebug for this PHP")]
fn a_preset_steps_back_to_classic_mode_for_a_debugger() {
    let (site, ide) = (
        small_site(DEBUGGED).build(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let server = with_xdebug(Server::builder(), &site, &ide).start_preset("laravel", &site);
    assert_debugs_on_demand(&server, &ide, "/");
    server.wait_for_log("Xdebug must see each request");
}

#[test]
fn an_upload_with_progress_does_not_block_the_request_that_holds_its_session() {
    let handler = "session_start(); isset($_GET['hold']) && park_at_gate('held'); echo 'done';";
    let builder = Server::builder().workers(1).worker(handler).with_internal();
    let server = builder.ini("session.upload_progress.enabled = 1").start();
    let visit = |target| server.request(target).header("Cookie: PHPSESSID=visitor");
    let holder = visit("/?hold").spawn();
    server.site().wait_for_arrival("held");
    let upload = visit("/").part("PHP_SESSION_UPLOAD_PROGRESS", "photo");
    let upload = upload
        .upload("file", &server.site().write("../photo", "x"))
        .spawn();
    server.wait_for_metric("oxphp_worker_request_fibers_active{worker=\"0\"}", 2);
    server.site().open_gate("held");
    assert_eq!([holder, upload].map(|it| it.finish().text()), ["done"; 2]);
}

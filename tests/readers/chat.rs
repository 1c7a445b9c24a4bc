//! The chat of `docs/examples/`, between a real browser and a second client.

use std::process::Stdio;

use tempfile::TempDir;
use test_support::{Daemon, Endpoint, Server, ServerBuilder, Site, Value, WebSocket};

use super::chromium;

/// Ann, who types into the real page whatever it shows of Bob's.
const PARROT: &str = r#"<iframe src="/?name=Ann"></iframe><script>
    document.querySelector('iframe').onload = event => {
        const [list, input, button] = ['ul', 'input', 'button'].map(it => event.target.contentDocument.querySelector(it));
        new MutationObserver(changes => changes.forEach(({ addedNodes: [line] }) => {
            if (line.textContent.startsWith('Bob: ')) {
                input.value = line.textContent;
                button.click();
            }
        })).observe(list, { childList: true });
        fetch('/ready.txt');
    };
</script>"#;

#[track_caller]
fn next_line(socket: &mut WebSocket) -> String {
    let message: Value = socket.text().parse().unwrap();
    ["name", "text"]
        .map(|it| message[it].as_str().unwrap())
        .join(": ")
}

fn chat_survives(builder: ServerBuilder) {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/chat");
    let site = Site::builder().copy_to_root(example);
    let site = site
        .file("parrot.html", PARROT)
        .file("ready.txt", "")
        .build();
    let builder = builder.workers(2).env("ACCESS_LOG", "all").expect_crashes();
    let server = builder.start_ready(&site);
    let mut bob = WebSocket::open(&server, "/?name=Bob");
    assert_eq!(next_line(&mut bob), "Bob: has joined");

    let home = TempDir::new().unwrap();
    let mut browser = chromium(&home);
    // The port keeps it running.
    (browser
        .arg("--remote-debugging-port=0")
        .arg(server.url("/parrot.html")))
    .stderr(Stdio::null());
    let browser = Daemon::spawn(&mut browser);
    assert_eq!(next_line(&mut bob), "Ann: has joined");
    server.wait_for_log("/ready.txt");

    // A connection that had closed would show as a line of leaving between these.
    let mut talk = |text: &str| {
        assert_eq!(next_line(bob.send(text)), format!("Bob: {text}"));
        assert_eq!(next_line(&mut bob), format!("Ann: Bob: {text}"));
        server.wait_for_metric("oxphp_busy_workers", 0);
    };
    for reload in 0..20 {
        server.reload();
        talk(&format!("<b>café</b> {reload}"));
        for kill in 0..5 {
            server.kill_a_worker(2);
            talk(&format!("{reload}.{kill}"));
        }
    }
    drop(browser);
    assert_eq!(next_line(&mut bob), "Ann: has left");
}

fn resident() -> ServerBuilder {
    (Server::builder().env("WORKER_MODE_ENABLED", "true")).env("ENTRY_FILE", "worker.php")
}

#[test]
fn the_chat_survives_20_reloads_and_100_kills_in_classic_mode() {
    chat_survives(Server::builder());
}

#[test]
fn the_chat_survives_20_reloads_and_100_kills_in_worker_mode() {
    chat_survives(resident());
}

#[test]
fn the_chat_survives_20_reloads_and_100_kills_in_snapshot_mode() {
    chat_survives(resident().snapshot());
}

//! WebSockets: a message for many, an echo through PHP, and the memory of idle connections.

mod crowd;

use std::ffi::OsString;
use std::time::Duration;

use test_support::{Endpoint, Peer, Process, ServerBuilder, Site};

use super::Finding;
use crate::contender::{Contender, Entrant, Workers};
use crate::contest::Settings;
use crate::load::measure;
use crate::setting;
use crate::stage::{Stage, scripts};
use crate::table::median;
use crate::workloads::WORKLOADS;
use crowd::Crowd;

const LISTENERS: usize = 10_000;
const IDLERS: usize = 15_000;

/// Each with the bytes of a message, and how many are sent before the first has been delivered.
const BROADCASTS: [(&str, usize, usize); 3] = [
    ("100 bytes to 10,000", 100, 1),
    ("4 KB to 10,000", 4000, 1),
    ("ten messages at once to 10,000", 100, 10),
];

/// The peers that are installed. Workerman runs on Swoole's event loop.
fn start_peers(site: &Site) -> Vec<(&'static str, Peer)> {
    let Some(swoole) = setting("SWOOLE_EXTENSION") else {
        return Vec::new();
    };
    let start = |script: &str, more: &[String]| {
        let mut arguments = vec![OsString::from(format!("-dextension={swoole}"))];
        arguments.extend(more.iter().map(Into::into));
        arguments.extend([site.root().join(script).into(), "start".into()]);
        Peer::php_server(site, &Vec::from_iter(arguments.iter().map(|it| &**it)), 1)
    };
    let workerman = setting("WORKERMAN_AUTOLOAD").map(|it| format!("-dauto_prepend_file={it}"));
    let workerman = workerman.map(|it| ("Workerman", start("room-workerman.php", &[it])));
    [("Swoole", start("room-swoole.php", &[]))]
        .into_iter()
        .chain(workerman)
        .collect()
}

/// Deliveries per second of the server's CPU time, for each of `BROADCASTS`.
fn deliveries(server: &impl Endpoint, master: Process, time: Duration) -> [f64; BROADCASTS.len()] {
    let cpu_time = || -> Duration { master.tree().into_iter().map(Process::cpu_time).sum() };
    let mut crowd = Crowd::gather(server, "/room.php", LISTENERS);
    BROADCASTS.map(|(_, len, at_once)| {
        crowd.broadcast(len, at_once, Duration::ZERO);
        let before = cpu_time();
        let count = crowd.broadcast(len, at_once, time);
        count as f64 / (cpu_time() - before).as_secs_f64()
    })
}

fn broadcasts(builder: &ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let (site, time) = (
        scripts().build(),
        Duration::from_secs(settings.seconds.into()),
    );
    // One crowd at a time, since two would need more descriptors than many machines allow.
    let round = |_| {
        let ours = builder.start_on(&site);
        let own = deliveries(&ours, ours.supervisor(), time);
        drop(ours);
        let peers = start_peers(&site).into_iter();
        let peers = peers.map(|(name, peer)| (name, deliveries(&peer, peer.masters()[0], time)));
        (own, Vec::from_iter(peers))
    };
    let rounds = Vec::from_iter((0..settings.rounds).map(round));
    let judge = |(index, (subject, ..)): (usize, (_, _, _))| {
        let own = median(rounds.iter().map(|(own, _)| own[index]));
        let ratios = Vec::from_iter(rounds[0].1.iter().enumerate().map(|(peer, (name, _))| {
            let ratios = rounds
                .iter()
                .map(|(own, peers)| own[index] / peers[peer].1[index]);
            (name, median(ratios))
        }));
        let comparison = ratios
            .iter()
            .map(|(name, ratio)| format!("; {ratio:.2}× {name}"));
        Finding {
            subject,
            measured: format!(
                "{own:.0} deliveries per CPU second{}",
                String::from_iter(comparison)
            ),
            target: "≥ 2× Swoole and Workerman".into(),
            is_met: !ratios.is_empty() && ratios.iter().all(|(_, ratio)| *ratio >= 2.0),
        }
    };
    BROADCASTS.into_iter().enumerate().map(judge).collect()
}

fn echo(builder: &ServerBuilder, settings: &Settings) -> Finding {
    let classic = WORKLOADS.iter().find(|it| it.name == "classic").unwrap();
    let stage = Stage::set_up(classic);
    // Each of the few clients here sends more than any one may by default.
    let server = (builder.clone().env("WEBSOCKET_RATE_LIMIT", "1000000")).start_on(&stage.site);
    let entrant = Entrant {
        contender: Contender::Oxphp,
        workers: Workers { http: 1, php: 2 },
        masters: vec![server.supervisor()],
        server: Box::new(server),
    };
    let round = |_| {
        let requests = measure(&stage, &entrant, settings.seconds).expect("no request fails");
        let mut crowd = Crowd::gather(&*entrant.server, "/room.php?echo", classic.connections);
        let echoes = crowd.echo(100, Duration::from_secs(settings.seconds.into()));
        (echoes, echoes / requests.per_second)
    };
    let (rates, ratios): (Vec<_>, Vec<_>) = (0..settings.rounds).map(round).unzip();
    let ratio = median(ratios);
    Finding {
        subject: "echo through PHP",
        measured: format!("{:.0}/s; {ratio:.2}× `classic`", median(rates)),
        target: "≥ 0.7×".into(),
        is_met: ratio >= 0.7,
    }
}

/// After each has sent and received a message, since that is what leaves buffers behind.
fn idle_memory(builder: &ServerBuilder) -> Finding {
    let server = builder.start_on(&scripts().build());
    let before = server.supervisor().rss();
    let mut crowd = Crowd::gather(&server, "/room.php?echo", IDLERS);
    crowd.echo(100, Duration::from_secs(1));
    // The supervisor returns unused memory every few seconds.
    std::thread::sleep(Duration::from_secs(6));
    let each = (server.supervisor().rss() - before) as f64 / IDLERS as f64 / 1000.0;
    Finding {
        subject: "each of 15,000 idle WebSockets, RSS",
        measured: format!("{each:.1} KB"),
        target: "< 8 KB".into(),
        is_met: each < 8.0,
    }
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let builder = builder.env("MAX_CONNECTIONS", "18000");
    let mut findings = broadcasts(&builder, settings);
    findings.extend([echo(&builder, settings), idle_memory(&builder)]);
    findings
}

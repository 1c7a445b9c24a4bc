//! The WordPress preset's page cache: beside other caches, and while the site is being edited.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use test_support::{Connection, Endpoint, Load, Peer, PeerOptions, ServerBuilder, WordPress};

use super::Finding;
use crate::contender::{Contender, Entrant, Workers};
use crate::contest::Settings;
use crate::load::measure;
use crate::stage::Stage;
use crate::table::median;
use crate::workloads::{Content, ONE_LINE_SCRIPT, Workload};

const OF_NGINX: f64 = 2.0;
const OF_VARNISH: f64 = 1.0;
const OF_UNCACHED: f64 = 10.0;
const BETWEEN_EDITS: Duration = Duration::from_secs(10);

static COMPRESSED_POST: Workload = Workload {
    content: Content::WordPress,
    gzip_level: Some(6),
    ..ONE_LINE_SCRIPT
};

const EDIT: &str = "<?php require 'wp-load.php';
    wp_update_post(['ID' => 1, 'post_content' => \"Edition {$_GET['n']}.\"]);";

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let stage = Stage::set_up(&COMPRESSED_POST);
    stage.site.write("edit.php", EDIT);
    let builder = builder.env("APP_PRESET", "wordpress");
    let mut findings = beside_other_caches(&builder, &stage, settings);
    findings.push(while_edited(builder, &stage, settings));
    findings
}

fn beside_other_caches(
    builder: &ServerBuilder,
    stage: &Stage,
    settings: &Settings,
) -> Vec<Finding> {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let ours = builder.start_on(&stage.site);
    let options = PeerOptions {
        nginx_workers: cpus,
        caches_pages: true,
        // PHP compresses, so that nginx stores the result. Its own gzip would run on every hit.
        php_settings: vec!["zlib.output_compression=1".into()],
        ..PeerOptions::default()
    };
    let nginx = Peer::nginx_fpm(&stage.site, &options);
    let backend = Peer::nginx_fpm(&stage.site, &PeerOptions::default());
    let varnish = Peer::varnish(&stage.site, &backend);
    let servers: [(_, _, Box<dyn Endpoint>); 3] = [
        (Contender::Oxphp, vec![ours.supervisor()], Box::new(ours)),
        (Contender::NginxFpm, nginx.masters(), Box::new(nginx)),
        (Contender::Varnish, varnish.masters(), Box::new(varnish)),
    ];
    let entrants = servers.map(|(contender, masters, server)| Entrant {
        contender,
        workers: Workers { http: cpus, php: 2 },
        masters,
        server,
    });
    for entrant in entrants.iter().cycle().take(9) {
        let page = stage.request(&*entrant.server).arg("--compressed").send();
        (page.assert_header("content-encoding", "gzip")).assert_contains("Hello world!");
    }
    let round = |_| {
        let rate = |entrant| measure(stage, entrant, settings.seconds).expect("a void run");
        entrants.each_ref().map(|entrant| rate(entrant).per_second)
    };
    let rounds: Vec<_> = (0..settings.rounds).map(round).collect();
    let rate = |index: usize| median(rounds.iter().map(|it| it[index]));
    let others = [
        (
            "cached and compressed, beside fastcgi_cache with gzip",
            1,
            OF_NGINX,
        ),
        ("cached and compressed, beside Varnish", 2, OF_VARNISH),
    ];
    let compare = |(subject, other, goal): (_, usize, f64)| {
        let ratio = median(rounds.iter().map(|it| it[0] / it[other]));
        Finding {
            subject,
            measured: format!("{:.0}/s against {:.0}/s; {ratio:.2}×", rate(0), rate(other)),
            target: format!("≥ {goal}×"),
            is_met: ratio >= goal,
        }
    };
    others.map(compare).into()
}

fn while_edited(builder: ServerBuilder, stage: &Stage, settings: &Settings) -> Finding {
    let edition = AtomicUsize::new(0);
    let uncached = builder.clone().env("PAGE_CACHE", "off");
    let (slow, _) = mixed_traffic(&uncached, stage, &edition, 1);
    let (fast, stale) = mixed_traffic(&builder, stage, &edition, settings.rounds);
    let ratio = fast / slow;
    Finding {
        subject: "95% anonymous reads, an edit every 10 s",
        measured: format!(
            "{fast:.0}/s against {slow:.0}/s uncached; {ratio:.1}×, {stale} stale pages"
        ),
        target: format!("≥ {OF_UNCACHED}×, no stale page"),
        is_met: ratio >= OF_UNCACHED && stale == 0,
    }
}

/// Returns the requests per second, and how many got a text that had been replaced before they began.
fn mixed_traffic(
    builder: &ServerBuilder,
    stage: &Stage,
    edition: &AtomicUsize,
    edits: usize,
) -> (f64, usize) {
    let server = builder.start_on(&stage.site);
    let edit = || {
        let number = edition.load(SeqCst) + 1;
        (server.get(&format!("/edit.php?n={number}"))).assert_status(200);
        edition.store(number, SeqCst);
    };
    edit();
    let (addr, cookies) = (server.addr(), WordPress::session_header(&server));
    let client = || {
        let (mut connection, logged_in) = (Connection::open(addr), [cookies.as_str()]);
        move |turn: usize| {
            let headers = &logged_in[..usize::from(turn.is_multiple_of(20))];
            let oldest = edition.load(SeqCst);
            let page = connection.visit(stage.target, headers).assert_status(200);
            page.between("<p>Edition ", ".").parse::<usize>().unwrap() < oldest
        }
    };
    let began = Instant::now();
    let answers = Load::run(8, client, |_| {
        for _ in 0..edits {
            sleep(BETWEEN_EDITS / 2);
            edit();
            sleep(BETWEEN_EDITS / 2);
        }
    });
    let per_second = answers.len() as f64 / began.elapsed().as_secs_f64();
    (
        per_second,
        answers.into_iter().filter(|&is_stale| is_stale).count(),
    )
}

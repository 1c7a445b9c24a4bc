//! What rule files cost, beside the same site without them and beside Apache with them.

use std::time::Instant;

use test_support::{Endpoint, Peer, PeerOptions, ServerBuilder};

use super::Finding;
use crate::contender::{Contender, Entrant, Workers};
use crate::contest::Settings;
use crate::load::{Sample, measure};
use crate::stage::Stage;
use crate::table::median;
use crate::workloads::ONE_LINE_SCRIPT;

const OF_OURSELVES: f64 = 0.9;
const OF_APACHE: f64 = 2.0;

/// The steps that WordPress asks of a server.
const FRONT_CONTROLLER: &str = r"RewriteEngine On
RewriteRule .* - [E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]
RewriteBase /
RewriteRule ^index\.php$ - [L]
RewriteCond %{REQUEST_FILENAME} !-f
RewriteCond %{REQUEST_FILENAME} !-d
RewriteRule . /index.php [L]
";

/// The subject, its path, whether it has the long file, and whether the targets apply.
const SUBJECTS: [(&str, &str, bool, bool); 4] = [
    ("a script", "/a/b/c/index.php", false, true),
    ("a 1 KB file", "/a/b/c/file.bin", false, true),
    ("a rewritten path", "/2027/01/a-post/", false, false),
    (
        "a script under 5,000 lines",
        "/a/b/c/index.php",
        true,
        false,
    ),
];

/// As security and redirect plugins write them. No line matches, so all are tried.
fn long_file() -> String {
    let lines = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    [
        "RewriteEngine On\n".into(),
        lines(1500, |it| {
            format!("RewriteCond %{{HTTP_USER_AGENT}} ^bot-{it}\\b [NC,OR]\n")
        }),
        "RewriteCond %{QUERY_STRING} union.*select [NC]\nRewriteRule .* - [F]\n".into(),
        lines(500, |it| {
            format!("RewriteRule ^old/{it}/(.*)$ /new/{it}/$1 [R=301,L]\n")
        }),
        lines(1000, |it| format!("Redirect 301 /page-{it} /pages/{it}\n")),
        lines(1990, |it| {
            format!("Deny from 10.{}.{}.0/24\n", it / 250, it % 250)
        }),
        FRONT_CONTROLLER.into(),
    ]
    .concat()
}

fn stage(target: &'static str) -> Stage {
    let mut stage = Stage::set_up(&ONE_LINE_SCRIPT);
    let script = std::fs::read(stage.site.root().join("hello.php")).unwrap();
    stage.site.write("index.php", &script);
    stage.site.write("a/b/c/index.php", script);
    stage.site.write("a/b/c/file.bin", "x".repeat(1000));
    stage.target = target;
    stage
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let compare = |(subject, target, is_long, has_goal)| {
        let (plain, ruled) = (stage(target), stage(target));
        let rules = if is_long {
            long_file()
        } else {
            FRONT_CONTROLLER.into()
        };
        ruled.site.write(".htaccess", &rules);
        // New processes each round, since two copies of one server can differ by several percent.
        let rounds = (0..settings.rounds).flat_map(|_| round(&builder, &plain, &ruled, settings));
        let samples: Vec<[Sample; 3]> = rounds.collect();
        let [of_ourselves, of_apache] = [1, 2].map(|other| {
            median(
                samples
                    .iter()
                    .map(|it| it[0].per_second / it[other].per_second),
            )
        });
        let mut measured = format!(
            "{:.0}/s, {:+.1} µs CPU each; {of_ourselves:.2}× without the file, {of_apache:.1}× Apache",
            median(samples.iter().map(|it| it[0].per_second)),
            median(samples.iter().map(|it| it[0].cpu_each - it[1].cpu_each)),
        );
        if is_long {
            let server = builder.start_on(&plain.site);
            plain.site.write(".htaccess", &rules);
            let began = Instant::now();
            server.get(target).assert_status(200);
            measured += &format!(
                "; {} ms for the first request after a change",
                began.elapsed().as_millis()
            );
        }
        Finding {
            subject,
            measured,
            target: match has_goal {
                true => format!("≥ {OF_OURSELVES}× ourselves, ≥ {OF_APACHE}× Apache"),
                false => "none".into(),
            },
            is_met: !has_goal || (of_ourselves >= OF_OURSELVES && of_apache >= OF_APACHE),
        }
    };
    SUBJECTS.map(compare).into()
}

/// Each sample is of us with the rules, of us without, and of Apache.
fn round(
    builder: &ServerBuilder,
    plain: &Stage,
    ruled: &Stage,
    settings: &Settings,
) -> Vec<[Sample; 3]> {
    let ours = |stage: &Stage| {
        let server = builder.start_on(&stage.site);
        (
            Contender::Oxphp,
            vec![server.supervisor()],
            Box::new(server) as Box<dyn Endpoint>,
        )
    };
    // Each of Apache's processes holds one connection.
    let options = PeerOptions {
        php_workers: ruled.workload.connections,
        ..PeerOptions::default()
    };
    let apache = Peer::apache_with_htaccess(&ruled.site, &options);
    let servers = [
        ours(ruled),
        ours(plain),
        (Contender::Apache, apache.masters(), Box::new(apache)),
    ];
    let entrants = servers.map(|(contender, masters, server)| Entrant {
        contender,
        workers: Workers { http: 1, php: 2 },
        masters,
        server,
    });
    let bodies = entrants
        .each_ref()
        .map(|it| ruled.request(&*it.server).send().assert_status(200).body);
    assert!(
        bodies.iter().all(|it| *it == bodies[0]),
        "the servers' answers differ"
    );
    let turn = |first: usize| {
        let [a, b, c] = [0, 1, 2].map(|it| measure(ruled, &entrants[(first + it) % 3], 1));
        let mut samples = [a?, b?, c?];
        samples.rotate_right(first % 3);
        Some(samples)
    };
    let wanted = settings.seconds as usize;
    let samples: Vec<_> = (0..2 * wanted).filter_map(turn).take(wanted).collect();
    assert_eq!(samples.len(), wanted, "too many rounds were void");
    samples
}

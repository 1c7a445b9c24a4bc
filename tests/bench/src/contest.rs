//! One workload from start to end: tune each server, check the answers, then take turns.

use std::path::PathBuf;

use crate::contender::{Contender, Entrant, Workers};
use crate::load::{Sample, measure};
use crate::stage::Stage;
use crate::table::median;
use crate::workloads::Workload;

pub struct Settings {
    pub oxphp: PathBuf,
    pub rounds: usize,
    pub seconds: u32,
}

/// How one server did.
pub struct Standing {
    pub contender: Contender,
    pub workers: Workers,
    /// The size of its answer as sent.
    pub body_bytes: usize,
    /// One for each valid round, so that the samples of all servers pair up.
    pub samples: Vec<Sample>,
}

/// The first standing is that of nginx + PHP-FPM, unless Caddy has taken part and done better.
pub fn hold(workload: &'static Workload, settings: &Settings) -> Vec<Standing> {
    let stage = Stage::set_up(workload);
    let everywhere = [Contender::NginxFpm, Contender::Oxphp, Contender::Untuned];
    let contenders = [&everywhere, workload.extras].concat();
    let start = |contender: Contender| {
        let workers = best_workers(contender, &stage, settings);
        contender.start(&settings.oxphp, &stage, workers)
    };
    let entrants: Vec<Entrant> = (contenders
        .into_iter()
        .filter(|it| it.is_installed())
        .map(start))
    .collect();
    check_answers_agree(&stage, &entrants);

    let mut standings: Vec<Standing> = entrants
        .iter()
        .map(|entrant| Standing {
            contender: entrant.contender,
            workers: entrant.workers,
            body_bytes: stage.request(&*entrant.server).send().body.len(),
            samples: Vec::new(),
        })
        .collect();
    // A void round is repeated, but not for ever.
    let attempts = (0..settings.rounds * 2).map(|turn| round(&stage, &entrants, turn, settings));
    for samples in attempts.flatten().take(settings.rounds) {
        for (standing, sample) in standings.iter_mut().zip(samples) {
            standing.samples.push(sample);
        }
    }
    assert_eq!(
        standings[0].samples.len(),
        settings.rounds,
        "too many rounds were void"
    );
    let speed = |at: usize| median(standings[at].samples.iter().map(|it| it.per_second));
    let caddy = (standings.iter()).position(|it| it.contender == Contender::CaddyFpm);
    if let Some(caddy) = caddy.filter(|&at| speed(at) > speed(0)) {
        standings.swap(0, caddy);
    }
    standings
}

fn best_workers(contender: Contender, stage: &Stage, settings: &Settings) -> Workers {
    let candidates = contender.candidates(stage.workload);
    if let [only] = candidates[..] {
        return only;
    }
    let trial = |workers: Workers| {
        let entrant = contender.start(&settings.oxphp, stage, workers);
        // Fills OPcache, which would take much of so short a run.
        stage.request(&*entrant.server).send().assert_status(200);
        Some((
            workers,
            measure(stage, &entrant, settings.seconds.div_ceil(2))?.per_second,
        ))
    };
    let best = candidates
        .into_iter()
        .filter_map(trial)
        .max_by(|a, b| a.1.total_cmp(&b.1));
    best.unwrap_or_else(|| panic!("every trial of {} was void", contender.name()))
        .0
}

fn check_answers_agree(stage: &Stage, entrants: &[Entrant]) {
    let decoded_body = |entrant: &Entrant| {
        let mut request = stage.request(&*entrant.server);
        let coding = stage.workload.gzip_level.map(|_| "gzip");
        if coding.is_some() {
            request = request.arg("--compressed");
        }
        let response = request.send().assert_status(200);
        assert_eq!(
            response.header("content-encoding"),
            coding,
            "{}",
            entrant.contender.name()
        );
        // Pages link to their own server, with or without the colon escaped.
        let port = entrant.server.addr().port();
        response
            .text()
            .replace(&format!(":{port}"), "")
            .replace(&format!("%3A{port}"), "")
    };
    let expected = decoded_body(&entrants[0]);
    assert!(!expected.is_empty(), "the workload's answer is empty");
    for entrant in entrants[1..]
        .iter()
        .filter(|entrant| entrant.contender != Contender::Stub)
    {
        let name = entrant.contender.name();
        assert!(
            decoded_body(entrant) == expected,
            "{name} answers with another body"
        );
    }
}

/// Loads each server once, beginning with another one each turn. `None` if any run was void.
fn round(
    stage: &Stage,
    entrants: &[Entrant],
    turn: usize,
    settings: &Settings,
) -> Option<Vec<Sample>> {
    let first = turn % entrants.len();
    let order = entrants[first..].iter().chain(&entrants[..first]);
    let mut samples: Vec<Sample> = order
        .map(|entrant| measure(stage, entrant, settings.seconds))
        .collect::<Option<_>>()?;
    samples.rotate_right(first);
    Some(samples)
}

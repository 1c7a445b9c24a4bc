//! Hundreds of requests at once, each with its own marker in every kind of state.

use test_support::{Value, allow_many_connections};

use super::stage::{failing, output, run, send_marked};

const SEED: u64 = 0x0c0f_fee5;
const REQUESTS: usize = 600;
/// So many are open before the first goes on.
const CROWD: usize = 200;

/// Each ending of `fixtures/worker/shuffle.php` as often as it should occur.
const ENDINGS: [&str; 12] = [
    "return", "return", "return", "return", "return", "return", "exit", "exit", "throw", "fatal",
    "timeout", "abort",
];

/// The numbers of the markers in `text`.
fn markers(text: &str) -> impl Iterator<Item = usize> {
    let candidates = text.split("mk").skip(1);
    candidates.filter_map(|rest| rest.split_once('x')?.0.parse().ok())
}

#[test]
fn no_marker_ever_shows_in_another_request() {
    allow_many_connections();
    // A process that follows a recycle need not wait for a crowd of its own.
    let boot =
        format!("if (file_exists(SIGNALS . '/booted.mark')) $most_open = {CROWD}; mark('booted');");
    let server = failing(&boot)
        .env("QUEUE_CAPACITY", REQUESTS.to_string())
        .env("MAX_CONNECTIONS", (REQUESTS * 2).to_string())
        // The last request waits for most of the test.
        .env("QUEUE_WAIT_TIMEOUT_MS", "600000")
        // A recycled process holds an endless stream until the loop below gets to it.
        .env("DRAIN_TIMEOUT_SECONDS", "600")
        .ini("url_rewriter.tags = 'a=href'")
        .ini("max_execution_time = 600")
        .start();
    let site = server.site();
    let clean = output(&server, "echo serialize(observe_state());");
    site.write("../clean-state", &clean);

    let mut random = fastrand::Rng::with_seed(SEED);
    let start = |number| {
        let (ending, seed) = (random.choice(ENDINGS).unwrap(), random.u32(..));
        let target =
            format!("/shuffle.php?number={number}&seed={seed}&ending={ending}&crowd={CROWD}");
        (
            ending,
            send_marked(&server, &target, &format!("mk{number}x"), random.bool()),
        )
    };
    let requests: Vec<_> = (0..REQUESTS).map(start).collect();

    for (number, (ending, mut connection)) in requests.into_iter().enumerate() {
        let mut response = connection.read_head();
        if ending != "abort" {
            response.body = connection.read_body(&response);
        }
        drop(connection);
        let report = site.wait_for_mark(&format!("report-{number}"));
        let seen = format!("{:?} {} {report}", response.headers, response.text());
        let context = format!("request {number}, which ends by {ending}: {seen}");
        assert!(markers(&seen).all(|found| found == number), "{context}");

        let report: Value = report.parse().unwrap();
        assert_eq!(report["faults"], Value::Array(Vec::new()), "{context}");
        let own_status = report["status"].as_u64().unwrap_or(200) as u16;
        let (status, connection_status) = match ending {
            // As in classic mode, an error replaces only the default status.
            "throw" | "fatal" if own_status == 200 => (500, 0),
            "timeout" => (504, 2),
            "abort" => (own_status, 1),
            _ => (own_status, 0),
        };
        assert_eq!(response.status, status, "{context}");
        assert_eq!(report["connection"], connection_status, "{context}");
        if matches!(ending, "return" | "exit") {
            assert!(
                response.text().ends_with(&format!("end of mk{number}x")),
                "{context}"
            );
            response.assert_header("x-last", &*format!("mk{number}x"));
        }
    }
    assert_eq!(
        run(&server, "echo serialize(observe_state());").text(),
        clean
    );
}

//! What 199 sleeping sites cost a busy one, what each takes, and how soon one wakes.

use std::time::Instant;

use test_support::{Endpoint, Server, ServerBuilder, wait_until};

use super::Finding;
use super::pairs::Comparison;
use crate::contest::Settings;
use crate::stage::Stage;
use crate::table::median;
use crate::workloads::ONE_LINE_SCRIPT;

const SLEEPERS: usize = 199;
const WOKEN: usize = 20;

/// The load generator sends the address as its host.
const BUSY: &str = "[[site]]\nhosts = ['127.0.0.1']\n";

/// Of the whole server, once only the busy site has processes. RSS is never below PSS.
fn bytes_at_rest(server: &Server) -> f64 {
    let is_php = |it: &test_support::Process| it.has_argument("--prototype");
    let processes = || server.supervisor().tree().into_iter();
    wait_until("the sites to sleep", || {
        processes().filter(is_php).count() == 3
    });
    // The first scrape makes every series.
    server.internal().get("/metrics").assert_status(200);
    processes()
        .filter(|it| !is_php(it))
        .map(|it| it.rss() as f64)
        .sum()
}

fn wake_up_milliseconds(server: &Server, number: usize) -> f64 {
    let (mut connection, start) = (server.connect(), Instant::now());
    connection.send(format!(
        "GET /hello.php HTTP/1.1\r\nHost: {number}.test\r\n\r\n"
    ));
    connection.read_response().assert_status(200);
    start.elapsed().as_secs_f64() * 1000.0
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let (stage, builder) = (
        Stage::set_up(&ONE_LINE_SCRIPT),
        builder.env("TOKIO_WORKERS", "1"),
    );
    let sleepers =
        (0..SLEEPERS).map(|it| format!("[[site]]\nhosts = ['{it}.test']\nphp_workers = '0:2'\n"));
    let with_file = |name, text: String| {
        builder
            .clone()
            .env("CONFIG_FILE", stage.site.write(name, text))
    };
    let listed = with_file("../one.toml", BUSY.into());
    let many = with_file(
        "../many.toml",
        String::from(BUSY) + &sleepers.collect::<String>(),
    );

    let alone = bytes_at_rest(&listed.start_ready(&stage.site));
    let server = many.clone().start_ready(&stage.site);
    let kilobytes_each = (bytes_at_rest(&server) - alone) / SLEEPERS as f64 / 1000.0;
    let wake_up = median((0..WOKEN).map(|it| wake_up_milliseconds(&server, it)));
    drop(server);
    let comparison = Comparison::run(&stage, [&builder, &many], settings, |_| {});
    vec![
        Finding {
            subject: "one busy site of 200, against one alone",
            measured: comparison.describe(),
            target: "> -5%".into(),
            is_met: comparison.loss() < 0.05,
        },
        Finding {
            subject: "each sleeping site, RSS",
            measured: format!("{kilobytes_each:.0} KB"),
            target: "< 200 KB".into(),
            is_met: kilobytes_each < 200.0,
        },
        Finding {
            subject: "a sleeping site's first answer",
            measured: format!("{wake_up:.0} ms"),
            target: "< 150 ms".into(),
            is_met: wake_up < 150.0,
        },
    ]
}

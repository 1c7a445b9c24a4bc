//! `oxphp config --check`.

use std::net::TcpListener;

use test_support::{Server, ServerBuilder, assert_all, assert_table};

use super::values::{REFUSED, TOLERATED, with_all};

/// The lines after the verdict.
#[derive(Debug)]
struct Report {
    problems: Vec<String>,
    advisories: Vec<String>,
}

/// Runs the check, and verifies that verdict and exit code agree with the problems listed.
fn check(builder: ServerBuilder) -> Report {
    let site = builder.build_site();
    let output = builder
        .arg("config")
        .arg("--check")
        .command(&site)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let (verdict, rest) = text
        .split_once('\n')
        .unwrap_or_else(|| panic!("{output:?}"));
    let lines: Vec<String> = rest.lines().map(String::from).collect();
    assert!(
        lines.is_sorted_by_key(|line| line.starts_with("  ! ")),
        "advisories come last: {text}"
    );
    let (advisories, problems): (Vec<_>, Vec<_>) =
        lines.into_iter().partition(|line| line.starts_with("  ! "));
    assert_eq!(
        verdict,
        if problems.is_empty() {
            "config: OK"
        } else {
            "config: INVALID"
        },
        "{text}"
    );
    assert_eq!(output.status.success(), problems.is_empty(), "{output:?}");
    Report {
        problems,
        advisories,
    }
}

fn mentions(lines: &[String], text: &str) -> bool {
    lines.iter().any(|line| line.contains(text))
}

#[test]
fn a_good_configuration_passes_without_binding_its_port() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let report =
        check(Server::builder().env("LISTEN_ADDR", taken.local_addr().unwrap().to_string()));
    assert!(
        report.problems.is_empty() && report.advisories.is_empty(),
        "{report:?}"
    );
}

#[test]
fn every_bad_value_is_listed_at_once() {
    // The other paths are relative to the root, so they can only be judged if it exists.
    let settings = REFUSED
        .iter()
        .filter(|(name, _)| *name != "DOCUMENT_ROOT")
        .map(|(name, values)| (*name, values[0]));
    let others = [
        ("TLS_CERT", "no-such.pem"),
        ("ERROR_PAGES_DIR", "no-such-pages"),
    ];
    let settings: Vec<_> = settings.chain(others).collect();
    let builder = Server::builder().file(".oxphpdeny", "fine\na//b\n\n[z-a]\n");
    let report = check(with_all(builder, settings.clone()));
    let expected = settings
        .iter()
        .map(|(name, _)| *name)
        .chain([".oxphpdeny: line 2: ", ".oxphpdeny: line 4: "]);
    assert_all(expected, true, |text| mentions(&report.problems, text));
}

#[test]
fn paths_and_the_routing_mode_are_checked() {
    let cases = [
        ("DOCUMENT_ROOT", "no-such-root", "DOCUMENT_ROOT"),
        ("DOCUMENT_ROOT", "false", "ENTRY_FILE"),
        ("ENTRY_FILE", "folder.php", "ENTRY_FILE"),
        ("ENTRY_FILE", "", ".oxphpdeny: line 1: "),
        ("ERROR_PAGES_DIR", "public/front.php", "ERROR_PAGES_DIR"),
        ("PHP_DENY_FALLBACK", "/no-such.php", "PHP_DENY_FALLBACK"),
    ];
    let builder = Server::builder()
        .file("front.php", "")
        .file("folder.php/a", "")
        .file(".oxphpdeny", "> up/\n*.sql");
    assert_all(cases, (), |(name, value, named)| {
        let report = check(
            builder
                .clone()
                .env(
                    "ENTRY_FILE",
                    if value == "false" { "" } else { "front.php" },
                )
                .env(name, value),
        );
        assert!(mentions(&report.problems, named), "{report:?}");
    });
}

#[test]
fn tolerated_values_are_advisories() {
    let report = check(with_all(
        Server::builder(),
        TOLERATED.iter().map(|(name, value, _)| (*name, *value)),
    ));
    assert_eq!(report.problems, [""; 0]);
    assert_all(TOLERATED, true, |(name, ..)| {
        mentions(&report.advisories, name)
    });
}

#[test]
fn too_little_headroom_is_an_advisory_with_the_sum() {
    let advisory = |workers, capacity, waiting, sum, connections| {
        format!(
            "  ! PHP_WORKERS ({workers}) + QUEUE_CAPACITY ({capacity}) + QUEUE_MAX_WAITING ({waiting}) = {sum} >= MAX_CONNECTIONS ({connections}):"
        )
    };
    let rows = [
        (("7", "1000"), advisory(7, 896, 500, 1403, 1000)),
        (("7", "1799"), advisory(7, 896, 896, 1799, 1799)),
        (("7", "1800"), String::new()),
        (("39", "10000"), advisory(39, 4992, 4992, 10023, 10000)),
    ];
    assert_table(rows, |(workers, connections)| {
        let report = check(
            Server::builder()
                .env("PHP_WORKERS", workers)
                .env("MAX_CONNECTIONS", connections),
        );
        assert_eq!(report.problems, [""; 0]);
        report
            .advisories
            .concat()
            .split_inclusive(':')
            .next()
            .unwrap_or_default()
            .to_owned()
    });
}

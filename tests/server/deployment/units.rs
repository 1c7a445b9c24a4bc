//! The files in `systemd/`.

use std::process::Command;

use test_support::{Server, Site, program, run};

use super::{Environment, assert_passes_config_check, longest_shutdown, shipped};

const SANDBOX: &str = "systemd/sandbox.conf";

/// The `name=value` lines of a unit or an environment file.
fn settings(path: &str) -> Environment {
    (shipped(path).lines())
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

/// Runs `systemd-analyze` on the units, which must succeed, and returns its warnings.
fn analyze(drop_in: &str, arguments: &[&str]) -> String {
    let site = Site::builder().build();
    for unit in ["oxphp.service", "oxphp.socket", "oxphp-sites.service"] {
        // The executable has to exist.
        let text = shipped(&format!("systemd/{unit}"))
            .replace("/usr/local/bin/oxphp", env!("CARGO_BIN_EXE_oxphp"));
        site.write(unit, text);
    }
    site.write("oxphp.service.d/drop-in.conf", drop_in);
    let output = Command::new(program("systemd-analyze"))
        .args(arguments)
        .current_dir(site.root())
        .output()
        .unwrap();
    let [report, warnings] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
    assert!(output.status.success(), "{report}{warnings}");
    warnings.into_owned()
}

#[test]
fn systemd_accepts_the_units() {
    // A misspelt setting is only a warning. Those about the machine's own units are not ours.
    for drop_in in ["", &shipped(SANDBOX)] {
        let warnings = analyze(drop_in, &["verify", "./oxphp.service", "./oxphp.socket"]);
        assert!(!warnings.contains("oxphp."), "{warnings}");
    }
}

#[test]
fn the_unit_for_several_sites_and_its_example_file_are_valid() {
    let warnings = analyze("", &["verify", "./oxphp-sites.service"]);
    assert!(!warnings.contains("oxphp"), "{warnings}");

    let site = Site::builder().build();
    let example = shipped("systemd/oxphp.toml");
    // As /etc/oxphp is.
    std::os::unix::fs::chown(site.dir(), test_support::is_root().then_some(0), None).unwrap();
    site.write("../oxphp.toml", example.replace("/var/www/html", "public"));
    let mut check = Server::builder().command(&site);
    let report = run(check.args(["config", "--check", "--config=oxphp.toml"]));
    assert_eq!(report, "config: OK\n");
}

#[test]
fn systemd_rates_the_exposure_with_the_sandbox_at_most_2_of_10() {
    let warnings = analyze(
        &shipped(SANDBOX),
        &[
            "security",
            "--offline=true",
            "--threshold=20",
            "./oxphp.service",
        ],
    );
    assert!(!warnings.contains("oxphp."), "{warnings}");
}

#[test]
fn the_example_environment_is_valid() {
    assert_passes_config_check(&settings("systemd/oxphp.env"));
}

#[test]
fn the_stop_timeout_covers_a_drain() {
    let longest = longest_shutdown(&settings("systemd/oxphp.env"));
    for unit in ["systemd/oxphp.service", "systemd/oxphp-sites.service"] {
        assert!(settings(unit)["TimeoutStopSec"].parse::<u64>().unwrap() > longest);
    }
}

/// Most of the sandbox implies `NoNewPrivileges`, and the rest keeps sendmail from its spool.
#[test]
fn the_service_alone_confines_nothing_that_sendmail_needs() {
    let service = settings("systemd/oxphp.service");
    let confining = settings(SANDBOX).into_keys();
    assert_eq!(
        Vec::from_iter(confining.filter(|it| service.contains_key(it))),
        [""; 0]
    );
}

//! Each format, as its readers see it.

use std::process::Command;

use test_support::{program, run};

use super::{profile, profiling};

/// Debian ships the original in the package of a Perl profiler.
const FLAMEGRAPH: &str = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

#[test]
fn readers_find_the_calls_and_their_costs_in_each_file() {
    let script = "twice(); down(3); $kept = heavy(); burn(30); (new Service())->pay();";
    let (directory, builder) = profiling(&[("a", script)]);
    let builder = builder.env(
        "PROFILER_OUTPUT_FORMATS",
        "xhprof,speedscope,pprof,collapsed",
    );
    let server = builder.start();
    let profiled = profile(&server, "/a.php");
    let file = |suffix: &str| directory.path().join(format!("{}.{suffix}", profiled.id()));
    for suffix in ["xhprof.json", "speedscope.json", "pprof", "collapsed"] {
        assert_eq!(
            std::fs::read(file(suffix)).unwrap(),
            profiled.fetch(suffix).body
        );
    }

    let xhprof = profiled.fetch("xhprof.json").json();
    let edges = xhprof.as_object().unwrap().iter();
    let calls: Vec<_> =
        (edges.map(|(key, edge)| format!("{} {}", key.replace(r"App\", ""), edge["ct"]))).collect();
    let expected = "Service::pay==>leaf 1, down==>down@1 1, down@1==>down@2 1, twice==>leaf 2, main() 1, \
        main()==>Service::pay 1, main()==>burn 1, main()==>down 1, main()==>heavy 1, main()==>twice 1";
    assert_eq!(calls.join(", "), expected);
    let figure = |key: &str, name: &str| xhprof[key][name].as_i64().unwrap();
    let (heavy, burn) = (r"main()==>App\heavy", r"main()==>App\burn");
    assert!(
        figure(heavy, "wt") >= 2000 && figure(heavy, "mu") >= 1 << 17,
        "{xhprof}"
    );
    assert!(
        figure(heavy, "pmu") > 0 && figure("main()", "pmu") >= figure(heavy, "pmu"),
        "{xhprof}"
    );
    assert!(
        (25_000..=figure("main()", "cpu")).contains(&figure(burn, "cpu")),
        "{xhprof}"
    );

    let svg = run(Command::new(program("perl"))
        .args([FLAMEGRAPH, "--minwidth=0"])
        .arg(file("collapsed")));
    let total = svg
        .split_once("<title>main() (")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap();
    let total: i64 = total.replace(',', "").parse().unwrap();
    assert!(
        (total - figure("main()", "wt")).abs() <= 10,
        "{total} in {xhprof}"
    );
    assert!(svg.contains(r"<title>App\burn ("), "{svg}");

    let pprof = |options: &[&str]| {
        run(Command::new(program("go"))
            .args(["tool", "pprof", "-symbolize=none"])
            .args(options)
            .arg(file("pprof")))
    };
    let raw = pprof(&["-raw"]);
    assert!(
        raw.contains("wall/nanoseconds[dflt] cpu/nanoseconds memory/bytes"),
        "{raw}"
    );
    assert!(
        raw.contains("layer:[service]") && raw.contains("functions.php:7"),
        "{raw}"
    );
    let top = pprof(&["-top", "-sample_index=cpu", "-nodecount=1"]);
    assert!(top.trim_end().ends_with(r"App\burn"), "{top}");

    let speedscope = profiled.fetch("speedscope.json").json();
    let mut frames = speedscope["shared"]["frames"].as_array().unwrap().iter();
    let twice = frames.find(|frame| frame["name"] == r"App\twice").unwrap();
    assert!(twice["file"].as_str().unwrap().ends_with("/functions.php") && twice["line"] == 7);
    assert_eq!(
        speedscope["profiles"][0]["endValue"].as_i64().unwrap() / 1000,
        figure("main()", "wt")
    );
}

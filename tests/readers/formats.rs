//! Each format, as its readers see it.

use std::path::{Path, PathBuf};
use std::process::Command;

use test_support::profiler::{profile, profiling};
use test_support::{Value, program, run};

use super::browse;

/// Debian ships the original in the package of a Perl profiler.
const FLAMEGRAPH: &str = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

/// A file of the published application.
fn speedscope(name: &str) -> PathBuf {
    let release = std::env::home_dir()
        .unwrap()
        .join(".cache/oxphp/speedscope/dist/release");
    assert!(
        release.is_dir(),
        "speedscope is not installed; `make test-all-deps` installs it"
    );
    release.join(name)
}

/// By function, as MediaWiki's reader works them out.
fn read_xhprof(file: &Path) -> Value {
    let reader = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/support/php/read-xhprof.php"
    );
    serde_json::from_str(&run(Command::new(program("php")).arg(reader).arg(file))).unwrap()
}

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

    let functions = read_xhprof(&file("xhprof.json"));
    let (leaf, all) = (&functions[r"App\leaf"], functions.as_object().unwrap());
    let callers: Vec<_> = leaf["calls"].as_object().unwrap().keys().collect();
    assert!(
        leaf["ct"] == 3 && callers == [r"App\Service::pay", r"App\twice"],
        "{leaf}"
    );
    // A recursive call that was counted twice would leave its caller less than no time.
    let own = |function: &Value| function["wt"]["exclusive"].as_f64().unwrap().round();
    assert!(all.values().all(|it| own(it) >= 0.0), "{functions}");
    assert_eq!(own(&functions[r"App\burn"]) as i64, figure(burn, "wt"));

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

#[test]
fn speedscope_opens_a_run_that_its_schema_accepts() {
    let script = r"noted(); \OxPHP\go(fn () => twice()); foreach (numbers() as $_) down(2);";
    let (directory, builder) = profiling(&[("a", script)]);
    let server = builder.start();
    let name = format!("{}.speedscope.json", profile(&server, "/a.php").id());
    let file = directory.path().join(name);

    // Debian's own Python, which has Debian's modules.
    run(Command::new("/usr/bin/python3")
        .args(["-m", "jsonschema", "--instance"])
        .args([&file, &speedscope("file-format-schema.json")]));

    // As its command does it. The importer also checks that the events nest, and keep to time.
    let loader = directory.path().join("load.js");
    let encoded = run(Command::new(program("base64")).arg("--wrap=0").arg(&file));
    let script = format!("speedscope.loadFileFromBase64('run.speedscope.json', '{encoded}')");
    std::fs::write(&loader, script).unwrap();
    let index = speedscope("index.html");
    let page = browse(&format!(
        "file://{}#localProfilePath={}",
        index.display(),
        loader.display()
    ));
    assert!(
        page.contains("<title>GET /a.php - speedscope</title>") && page.contains("(1/2)"),
        "{page}"
    );
}

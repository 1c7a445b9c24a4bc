//! Which calls become spans, and what the functions and attributes add to them.

use test_support::{Collector, Endpoint, Otlp, Site, json};

use super::{TRIGGER, in_each_mode, profile, profiling, run_of};

/// The name of a script, its code, and the outline of its run.
const ROWS: &[(&str, &str, &str)] = &[
    ("nothing", "", ""),
    (
        "calls",
        "twice(); Cart::make()->total();",
        "twice(leaf leaf) Cart::make Cart::total(leaf)",
    ),
    ("recursion", "down(3);", "down(down(down))"),
    ("callback", "array_map(fn () => leaf(), [1]);", "fn(leaf)"),
    (
        "generator",
        "foreach (numbers() as $_) twice();",
        "numbers(leaf) twice(leaf leaf) numbers(leaf)",
    ),
    (
        "throw",
        r"try { thrower(); } catch (\Exception) {} leaf();",
        "thrower leaf",
    ),
    ("exit", "(function () { exit; })();", "fn"),
    (
        "shutdown",
        r"register_shutdown_function('App\leaf');",
        "leaf",
    ),
    (
        "fiber",
        r"$f = new \Fiber(in_fiber(...)); $f->start(); down(1); $f->resume();",
        "in_fiber(leaf) down in_fiber(twice(leaf leaf))",
    ),
    (
        "coroutines",
        r"$c = new \OxPHP\Coroutine\Channel(1); $d = new \OxPHP\Coroutine\Channel(1);
        \OxPHP\go(function () use ($c, $d) { waiter($c); $d->push(1); }); twice(); $c->push(1); $d->pop();",
        "twice(leaf leaf) | fn(waiter(leaf))",
    ),
    (
        "pause",
        "(function () { P\\pause(); leaf(); })(); twice(); P\\resume(); down(1); P\\stop(); leaf();",
        "fn down",
    ),
    (
        "restart",
        "leaf(); P\\stop(); P\\start(); P\\start(); down(1);",
        "leaf down",
    ),
    ("exclude", "(fn () => hidden())();", "fn(leaf)"),
    ("sample", "never(); leaf();", "forced leaf"),
    ("class", "(new Service())->pay();", "Service::pay(leaf)"),
    (
        "decorator",
        "oxphp_register_decorator(Noting::class); decorated();",
        "decorated(Noting::before leaf Noting::after)",
    ),
    ("builtin", "builtin();", "builtin"),
];

#[test]
fn each_kind_of_call_gets_its_place_in_the_tree() {
    let scripts: Vec<_> = ROWS.iter().map(|row| (row.0, row.1)).collect();
    let (_directory, builder) = profiling(&scripts);
    for server in in_each_mode(builder) {
        for (name, _, expected) in ROWS {
            let run = profile(&server, &format!("/{name}.php"));
            assert_eq!(run.outline(), *expected, "{name}");
            assert_eq!(
                (&run.entry["leaked_count"], &run.entry["status"]),
                (&json!(0), &json!(200)),
                "{name}"
            );
        }
    }
}

#[test]
fn functions_and_attributes_add_to_their_spans() {
    let script = r"P\mark('lost'); noted(); (new Service())->pay(); $kept = heavy(); light(); mistaken();
        oxphp_register_decorator(Noting::class); decorated();
        for ($i = 0; $i < 400; $i++) sometimes();";
    let (_directory, builder) = profiling(&[("a", script)]);
    for server in in_each_mode(builder) {
        let response = server.request("/a.php").header(TRIGGER).send();
        assert_eq!(response.text(), "ran");
        server.wait_for_log(r"on App\mistaken is ignored");
        let run = run_of(&server, &response);
        let names = |function| {
            let events = run.details(function)["events"].as_array().unwrap().clone();
            json!(
                events
                    .iter()
                    .map(|it| [&it["kind"], &it["name"]])
                    .collect::<Vec<_>>()
            )
        };
        let noted = run.details("noted");
        assert_eq!(noted["attributes"], json!({"metric.rows": "2.5"}));
        assert_eq!(
            noted["events"][0]["attributes"],
            json!({"n": "1", "on": "true"})
        );
        assert_eq!(
            run.details("Service::pay")["attributes"],
            json!({"layer": "service", "step": "pay", "b": "c"})
        );
        assert_eq!(names("Service::pay"), json!([["mark", "paying"]]));
        assert_eq!(
            names("heavy"),
            json!([
                ["mark", r"App\heavy"],
                ["slow", "slow"],
                ["memory_spike", "memory_spike"]
            ])
        );
        let heavy = run.details("heavy");
        let (slow, spike) = (
            &heavy["events"][1]["attributes"],
            &heavy["events"][2]["attributes"],
        );
        assert!(
            slow["threshold_ms"] == 1 && slow["elapsed_ms"].as_i64() >= Some(2),
            "{slow}"
        );
        assert!(
            spike["threshold_kb"] == 64 && spike["delta_bytes"].as_i64() >= Some(1 << 17),
            "{spike}"
        );
        assert_eq!(
            (&heavy["status"], run.details("light")),
            (&json!(0), json!(null))
        );
        assert_eq!(names("decorated"), json!([["mark", "before"]]));
        assert_eq!(
            run.details("decorated")["attributes"],
            json!({"metric.after": "1"})
        );
        assert_eq!(run.entry["event_count"], 6);
        let kept = run.outline().matches("sometimes").count();
        assert!((100..300).contains(&kept), "{kept}");
    }
}

#[test]
fn limits_leave_calls_out_and_only_that_on_spans_truncates() {
    let (_directory, builder) = profiling(&[
        ("deep", "down(500); (fn () => (fn () => forced())())();"),
        ("long", "twice(); twice(); echo 'done';"),
    ]);
    let builder = builder
        .env("PROFILER_MAX_DEPTH", "2")
        .env("PROFILER_MAX_SPANS", "5");
    for server in in_each_mode(builder) {
        let deep = profile(&server, "/deep.php");
        assert_eq!(
            (&*deep.outline(), &deep.entry["truncated"]),
            ("down(down) fn(fn(forced))", &json!(false))
        );
        let response = server.request("/long.php").header(TRIGGER).send();
        let long = run_of(&server, &response.assert_contains("done"));
        assert_eq!(
            (&*long.outline(), &long.entry["truncated"]),
            ("twice(leaf leaf) twice(leaf)", &json!(true))
        );
        server.wait_for_metric("oxphp_profiler_truncated_total", 1);
        server.wait_for_metric("oxphp_profiler_spans_collected_total", 10);
    }
}

#[test]
fn built_in_functions_are_recorded_on_request() {
    let script =
        r"builtin(); P\mark('x'); oxphp_register_decorator(Noting::class); decorated(); heavy();";
    let (_directory, builder) = profiling(&[("a", script)]);
    for server in in_each_mode(builder.env("PROFILER_INTERNAL", "true")) {
        let outline = profile(&server, "/a.php").outline();
        let expected = "builtin(mt_rand str_repeat) oxphp_register_decorator \
            decorated(Noting::before leaf(mt_rand) Noting::after) heavy(usleep mt_rand str_repeat)";
        assert!(
            outline.contains(expected) && !outline.contains("opcache"),
            "{outline}"
        );
    }
}

#[test]
fn a_script_starts_a_run_only_with_the_profiler_on() {
    let script = r"leaf(); P\resume(); $seen = [P\is_active()];
        P\start(); $seen[] = P\is_active(); noted(); P\pause(); $seen[] = P\is_active(); reply($seen);";
    let (directory, builder) = profiling(&[("a", script)]);
    for server in in_each_mode(builder.clone()) {
        for _ in 0..2 {
            let response = server.get("/a.php");
            assert_eq!(response.json(), json!([false, true, false]));
            let run = run_of(&server, &response);
            assert_eq!(
                (&*run.outline(), &run.entry["source"]),
                ("noted", &json!("Sdk"))
            );
        }
    }
    let unused = directory.path().join("unused");
    let server = builder
        .env("PROFILER_ENABLED", "")
        .env("PROFILER_OUTPUT_DIR", &unused)
        .start();
    let response = server.request("/a.php").header(TRIGGER).send();
    assert_eq!(response.json(), json!([false, false, false]));
    super::route(&server, "runs").send().assert_status(404);
    assert_eq!(server.find_metric("oxphp_profiler_in_memory_runs"), None);
    assert!(!unused.exists());
}

#[test]
fn apm_spans_are_in_the_profile_and_calls_are_not_in_the_trace() {
    let script = r"oxphp_apm_end(oxphp_apm_start('early')); P\start();
        oxphp_apm_trace('outer', function () { leaf(); oxphp_apm_trace('inner', fn () => oxphp_apm_status(2)); });";
    let (collector, (_directory, builder)) =
        (Collector::start(Otlp::Grpc), profiling(&[("a", script)]));
    for server in in_each_mode(builder.with_apm(&collector).env("PROFILER_MAX_DEPTH", "1")) {
        let response = server.get("/a.php");
        let run = run_of(&server, &response);
        assert_eq!(
            (&*run.outline(), &run.entry["error_count"]),
            ("early outer(fn(inner))", &json!(1))
        );
        assert!(response.header("traceparent").unwrap()[3..35] == run.entry["trace_id"]);
        assert_eq!(
            collector.trace_of(&response).without_files().outline(),
            "early outer(inner)"
        );
    }
}

#[test]
fn calls_are_recorded_under_each_jit() {
    let (_directory, builder) = profiling(&[(
        "a",
        "for ($i = 0; $i < 50; $i++) { twice(); hidden(); }
        reply(opcache_get_status()['jit']['on']);",
    )]);
    for mode in ["tracing", "function"] {
        let builder = builder.clone().ini(crate::decorators::EAGER_JIT);
        let server = builder.ini(&format!("opcache.jit={mode}")).start();
        // The code is compiled while nothing is recorded.
        assert_eq!(server.get("/a.php").json(), true);
        assert_eq!(
            profile(&server, "/a.php").outline(),
            ["twice(leaf leaf) leaf"; 50].join(" ")
        );
    }
}

#[test]
fn a_laravel_request_is_recorded_with_or_without_its_boot() {
    let site = Site::builder()
        .app("laravel")
        .prepare(&["artisan", "optimize"]);
    let ((_directory, builder), site) = (profiling(&[]), site.build());
    let classic = builder.clone().env("ENTRY_FILE", "index.php");
    for (builder, boots) in [
        (classic, true),
        (builder.env("APP_PRESET", "laravel").snapshot(), false),
    ] {
        let server = builder.start_ready(&site);
        let run = profile(&server, "/api/greet/world?language=en");
        assert_eq!(
            json!([run.entry["status"], run.entry["leaked_count"]]),
            json!([200, 0])
        );
        let edges = run.fetch("xhprof.json").text();
        assert!(edges.contains(r"Router::dispatch==>Illuminate\\Routing\\Router::dispatchToRoute"));
        assert_eq!(edges.contains("RegisterProviders::bootstrap"), boots);
    }
}

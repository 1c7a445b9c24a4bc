//! Every method and exception, from two processes. The checks are in the fixture's scripts.

use test_support::{Endpoint, assert_all, run};

use super::builder;

/// Those that count entries come first, since a fatal error in a resident worker can leak a handle.
const SCRIPTS: [&str; 9] = [
    "deaths", "values", "registry", "atomics", "map", "channel", "mutex", "once", "pool",
];

#[test]
fn the_classes_work_across_workers_in_every_mode() {
    let builder = (builder().ini("display_errors=1"))
        .expect_error("on purpose")
        .expect_crashes();
    for server in builder.classic_and_resident() {
        for name in SCRIPTS {
            let answer = server.get(&format!("/{name}.php")).text();
            assert_eq!(answer, "passed", "{name}");
        }
        server.log().expect("WARN", "only logged");
    }
}

#[test]
fn the_classes_work_across_the_forks_of_a_script() {
    let builder = builder().ini("display_errors=stderr").arg("run");
    let site = builder.build_site();
    assert_all(SCRIPTS, "passed", |name| {
        run(builder
            .command(&site)
            .arg(site.root().join(format!("{name}.php"))))
    });
}

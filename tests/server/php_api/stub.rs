//! The stub file for editors says exactly what reflection says.

use std::collections::BTreeSet;
use std::process::Command;

use test_support::{Endpoint, Server, program, run};

const STUB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/oxphp.stub.php");

fn lines(json: &str) -> BTreeSet<String> {
    serde_json::from_str(json).unwrap_or_else(|_| panic!("not a list: {json}"))
}

#[test]
fn stub_and_extension_declare_the_same() {
    let builder = Server::builder().fixture("reflection");
    let classic = lines(&builder.start().get("/describe.php").text());
    let server = builder.worker_for_scripts("").start();
    let real = lines(&server.get("/describe.php").text());
    let only_resident = ["frankenphp_handle_request(callable $handler): bool".into()];
    assert_eq!(&real ^ &classic, only_resident.into());
    let describe = server.site().root().join("describe.php");
    let stub = lines(&run(Command::new(program("php"))
        .arg("-n")
        .arg(describe)
        .arg(STUB)));

    let sample = r"public OxPHP\Http\Request::startTime(bool $asFloat = false): int|float";
    assert!(real.contains(sample), "{real:#?}");
    let (missing, surplus) = (&real - &stub, &stub - &real);
    assert!(
        missing.is_empty() && surplus.is_empty(),
        "missing from the stub: {missing:#?}\nonly in the stub: {surplus:#?}"
    );
}

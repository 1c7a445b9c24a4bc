//! Who may use the routes.

use test_support::{Endpoint, json};

use super::{profile, profiling, route};

#[test]
fn routes_need_the_token_or_a_signature_for_that_one_file() {
    let (_directory, builder) = profiling(&[("a", "leaf();")]);
    let server = builder.clone().start();
    let (internal, runs) = (
        server.internal(),
        [(); 2].map(|()| profile(&server, "/a.php")),
    );
    let id = runs[0].id();
    for path in [
        "",
        "runs",
        "config",
        "stats",
        &format!("runs/{id}.pprof"),
        &format!("runs/{id}"),
    ] {
        let request = || internal.request(&format!("/__profiler/{path}"));
        request().send().assert_status(401);
        request()
            .header("Authorization: Bearer wrong")
            .send()
            .assert_status(401);
        route(&server, path)
            .send()
            .assert_status(200)
            .assert_header("access-control-allow-origin", None);
    }
    for path in [
        "1-a-0000",
        "1-a-0000.pprof",
        "index.json",
        "..%2Findex.json",
        "1-a-0000/speedscope",
    ] {
        let response = route(&server, &format!("runs/{path}"))
            .send()
            .assert_status(404);
        assert_eq!(response.text(), "run not found");
    }
    assert_eq!(
        route(&server, "runs?limit=1&offset=1").send().json()["runs"],
        json!([runs[0].entry])
    );
    route(&server, "runs?limit=few").send().assert_status(400);
    server.wait_for_metric("oxphp_profiler_runs_total{source=\"header\"}", 2);
    let stats = route(&server, "stats").send().json();
    assert_eq!(
        stats["runs_total"],
        json!({"header": 2, "cookie": 0, "query": 0, "sample": 0, "sdk": 0})
    );

    let redirect = route(&server, &format!("runs/{id}/speedscope"))
        .send()
        .assert_status(302);
    let (_viewer, url) = redirect
        .header("location")
        .unwrap()
        .split_once("#profileURL=")
        .unwrap();
    let escapes = [
        ("%3A", ":"),
        ("%2F", "/"),
        ("%3F", "?"),
        ("%3D", "="),
        ("%26", "&"),
    ];
    let url = escapes
        .iter()
        .fold(url.to_owned(), |url, it| url.replace(it.0, it.1));
    let signed = url.strip_prefix(internal.origin()).unwrap();
    let download = internal
        .get(signed)
        .assert_header("access-control-allow-origin", "*");
    assert_eq!(download.body, runs[0].fetch("speedscope.json").body);
    for (from, to) in [
        (id, runs[1].id()),
        ("speedscope.json", "pprof"),
        ("expires=1", "expires=2"),
    ] {
        internal.get(&signed.replace(from, to)).assert_status(401);
    }
    internal
        .request(signed)
        .method("DELETE")
        .send()
        .assert_status(401);

    let server = builder.env("INTERNAL_ALLOW_IPS", "127.0.0.9").start();
    route(&server, "runs").send().assert_status(403);
}

//! The profiler's page in a real browser.

use test_support::profiler::{TRIGGER, profile, profiling, run_of};
use test_support::{Endpoint, Server};

use super::browse;

fn render(server: &Server, fragment: &str) -> String {
    let page = browse(&server.internal().url(&format!("/__profiler/{fragment}")));
    page.split_once("<script").unwrap().0.into()
}

#[test]
fn the_page_lists_runs_and_draws_them_with_request_text_as_text() {
    let markup = "<img src=x onerror=alert(1)>";
    let (_directory, builder) = profiling(&[("a", "twice();")]);
    let builder = builder.file(
        &format!("{markup}.php"),
        "<?php function f() { usleep(9000); } (fn () => f())();",
    );
    let server = builder.clone().start();
    let target = format!(
        "/{}.php",
        markup
            .replace(' ', "%20")
            .replace('<', "%3C")
            .replace('>', "%3E")
    );
    let request = server
        .request(&target)
        .headers(&[TRIGGER, &format!("User-Agent: {markup}")]);
    let id = run_of(&server, &request.send().assert_status(200))
        .id()
        .to_owned();
    profile(&server, "/a.php");
    let check = |server: &Server, fragment: &str| {
        let page = render(server, &format!("#run={id}{fragment}"));
        let escaped = "&lt;img src=x onerror=alert(1)&gt;";
        for part in [
            ">GET /a.php</a>",
            &format!("<td>{escaped}</td>"),
            "width: 100%; top: 0px;",
            ">main()</button>",
            &format!("{escaped}.php:1}}</button>"),
            "top: 40px;",
            ">f</button>",
        ] {
            assert!(page.contains(part), "no {part} in {page}");
        }
        assert!(!page.contains("><img"), "{page}");
    };
    check(&server, "&token=s3cret%2Bt0ken");
    drop(server);
    // Now from the speedscope file, since the run has left memory.
    check(&builder.env("PROFILER_AUTH_TOKEN", "").start(), "");
}

//! PHP sessions across requests and visitors.

use test_support::{CookieJar, Site};

use super::responses::got_by_client;
use super::{Comparison, Facts};

#[test]
fn sessions_match() {
    // Who asks, and the count that shows the session to be working at all.
    let steps = [
        (0, "", 1),
        (0, "", 2),
        (1, "", 1),
        (0, "then=exit", 3),
        (0, "then=regenerate", 4),
        (0, "then=abort", 5),
        (0, "then=destroy", 5),
        (0, "", 1),
        (1, "", 2),
    ];
    let site = Site::builder().fixture("session").build();
    Comparison::run(&site, &[], |both| {
        both.compare("two visitors", |server| {
            let visitors = [CookieJar::default(), CookieJar::default()];
            let mut facts = Facts::new();
            for (step, (visitor, query, count)) in steps.into_iter().enumerate() {
                let request = server.request(&format!("/counter.php?{query}"));
                let response = request.cookies(&visitors[visitor]).send();
                assert_eq!(response.text(), format!("count {count}"), "step {step}");
                for (name, value) in got_by_client(&response) {
                    facts.insert(format!("step {step}, {name}"), without_session_id(&value));
                }
            }
            facts
        });
    });
}

fn without_session_id(value: &str) -> String {
    match value
        .strip_prefix("PHPSESSID=")
        .and_then(|rest| rest.split_once(';'))
    {
        Some((id, attributes)) => format!("an id of {} characters;{attributes}", id.len()),
        None => value.to_owned(),
    }
}

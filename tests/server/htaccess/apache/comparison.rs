//! Runs cases on both servers, and reports every wrong row.

use std::collections::BTreeSet;

use test_support::{Peer, PeerOptions, Server, Site};

use super::case::{Case, Row};
use super::exchange::{head, send_all};
use super::facts::{Facts, facts_of, remove_our_defaults};

const REPORT: &str = include_str!("../../../fixtures/htaccess/report.php");
const PASSWORDS: &str = include_str!("../../../fixtures/htaccess/passwords");

/// Returns Apache's facts for each row.
pub fn assert_alike(cases: &[Case]) -> Vec<Facts> {
    let (at_root, in_folders): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.at_root);
    let folders = (in_folders.into_iter().enumerate())
        .map(|(number, case)| (format!("/case{number:04}"), case))
        .collect();
    let roots = at_root.into_iter().map(|case| vec![(String::new(), case)]);

    let mut faults = Vec::new();
    let answers = (roots.chain([folders]).filter(|it| !it.is_empty()))
        .flat_map(|cases| compare_site(&cases, &mut faults))
        .collect();
    assert!(faults.is_empty(), "wrong rows:\n{}", faults.join("\n"));
    answers
}

/// Each case comes with the URL path of its folder. Unless one is at the root, the site has no
/// root index, and so a missing path is 404 on both servers.
fn compare_site(cases: &[(String, &Case)], faults: &mut Vec<String>) -> Vec<Facts> {
    let site = Site::builder()
        .file("../lib/report.php", REPORT)
        .file("../passwords", PASSWORDS)
        .build();
    let mut rows = Vec::new();
    for (dir, case) in cases {
        case.write(&site, dir);
        rows.extend(case.rows.iter().map(|row| (dir, case, row)));
    }
    let heads: Vec<_> = (rows.iter())
        .map(|(dir, _, row)| head(&row.method, &format!("{dir}{}", row.target), &row.headers))
        .collect();

    let apache = Peer::apache_with_htaccess(&site, &PeerOptions::default());
    let apache = send_all(&apache, &heads);
    // One worker, so that a setting which outlives its request shows in the next.
    let ours = Server::builder().workers(1).expect_error(".htaccess");
    let ours = send_all(&ours.start_on(&site), &heads);

    let root = site.root().display().to_string();
    let mut answers = Vec::new();
    for (index, (dir, case, row)) in rows.into_iter().enumerate() {
        let [apache, ours] = [&apache[index], &ours[index]]
            .map(|response| with_placeholders(facts_of(response), &root, dir));
        let wrong = judge(row, &apache, ours);
        if !wrong.is_empty() {
            let request = format!("{} {} {:?}", row.method, row.target, row.headers);
            let wrong = wrong.join("\n    ");
            faults.push(format!(
                "{}: {request}: {}\n    {wrong}",
                row.place, case.title
            ));
        }
        answers.push(apache);
    }
    answers
}

fn with_placeholders(mut facts: Facts, root: &str, dir: &str) -> Facts {
    let is_report = facts.contains_key("GET");
    for (name, value) in &mut facts {
        *value = value.replace(root, "{root}");
        if !dir.is_empty() {
            *value = value.replace(dir, "{dir}");
        }
        if let Some(script) = value
            .strip_prefix("{root}")
            .filter(|_| is_report && name == "answer")
        {
            let script = script.trim_start_matches("{dir}");
            *value = script.trim_start_matches('/').to_owned();
        }
    }
    facts
}

fn judge(row: &Row, apache: &Facts, mut ours: Facts) -> Vec<String> {
    let mut wrong = unmet("Apache's", &row.apache, apache);
    if !wrong.is_empty() {
        wrong.push(format!("Apache answered {apache:?}"));
    }
    if let Some(intended) = &row.ours {
        wrong.extend(unmet("our", intended, &ours));
        return wrong;
    }
    remove_our_defaults(&mut ours, apache);
    let difference = |name: &str| {
        let (apache, ours) = (fact(apache, name), fact(&ours, name));
        (apache != ours).then(|| format!("{name}: Apache `{apache}`, ours `{ours}`"))
    };
    // If another file answers, the other differences only follow from that.
    let mut differences = Vec::from_iter(["status", "answer"].into_iter().filter_map(difference));
    if differences.is_empty() {
        let names: BTreeSet<_> = apache.keys().chain(ours.keys()).collect();
        differences.extend(names.into_iter().filter_map(|name| difference(name)));
    }
    [wrong, differences].concat()
}

fn unmet(whose: &str, expected: &Facts, facts: &Facts) -> Vec<String> {
    (expected.iter())
        .filter(|(name, value)| fact(facts, name) != *value)
        .map(|(name, value)| format!("{whose} {name} is `{}`, not `{value}`", fact(facts, name)))
        .collect()
}

fn fact<'a>(facts: &'a Facts, name: &str) -> &'a str {
    facts.get(name).map_or("none", String::as_str)
}

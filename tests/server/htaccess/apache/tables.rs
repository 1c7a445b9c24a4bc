//! The cases in `cases/`, which are written like this:
//!
//! ```text
//! == What the case shows          `(at the root)` after it makes the folder the document root
//! bare                            leaves out the usual files
//! files c.php d/e.txt             adds files
//! [sub/.htaccess]                 a file, whose lines follow with an indent
//!     Require all denied
//! GET /a?b | Accept: c -> 200 a.php; PATH_INFO: none
//! ours 404                        an intended difference, whose reason is the case's title
//! ```
//!
//! After the arrow come Apache's status, the file or location in its answer, and other facts.
//! The header `Login: name:password` stands for Basic credentials.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::case::{Case, Row};
use super::comparison::assert_alike;
use super::facts::Facts;

macro_rules! tables {
    ($($test:ident: $file:literal,)*) => {$(
        #[test]
        fn $test() {
            assert_alike(&parse($file, include_str!(concat!("cases/", $file))));
        }
    )*};
}

tables! {
    sections_apply_as_under_apache: "sections.txt",
    access_is_decided_as_under_apache: "access.txt",
    passwords_are_checked_as_under_apache: "passwords.txt",
    rewrite_rules_and_flags_work_as_under_apache: "rewrite-rules.txt",
    rewrite_conditions_hold_as_under_apache: "rewrite-conditions.txt",
    redirects_indexes_and_error_documents_work_as_under_apache: "routing.txt",
    headers_and_variables_are_set_as_under_apache: "headers.txt",
    php_settings_apply_as_under_apache: "php.txt",
    folders_inherit_as_under_apache: "inheritance.txt",
    whole_sites_are_served_as_under_apache: "sites.txt",
    we_differ_from_apache_where_we_mean_to: "differences.txt",
}

fn parse(file: &str, text: &str) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if let Some(title) = line.strip_prefix("== ") {
            cases.push(Case {
                title: title.to_owned(),
                at_root: title.ends_with("(at the root)"),
                ..Case::default()
            });
        } else if !line.is_empty() && !line.starts_with('#') {
            add_line(cases.last_mut().unwrap(), line, format!("{file}:{number}"));
        }
    }
    assert!(!cases.is_empty() && cases.iter().all(|case| !case.rows.is_empty()));
    cases
}

fn add_line(case: &mut Case, line: &str, place: String) {
    if let Some(text) = line.strip_prefix("    ") {
        case.texts.last_mut().unwrap().1 += &format!("{text}\n");
    } else if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        case.texts.push((name.to_owned(), String::new()));
    } else if let Some(names) = line.strip_prefix("files ") {
        case.names.extend(names.split(' ').map(str::to_owned));
    } else if let Some(outcome) = line.strip_prefix("ours ") {
        case.rows.last_mut().unwrap().ours = Some(parse_outcome(outcome));
    } else if line == "bare" {
        case.bare = true;
    } else {
        let (request, outcome) = line.split_once(" -> ").expect(&place);
        let mut parts = request.split(" | ");
        let (method, target) = parts.next().unwrap().split_once(' ').expect(&place);
        case.rows.push(Row {
            place,
            method: method.to_owned(),
            // Only `{dir}` itself can name the folder without its slash.
            target: target.trim_start_matches("{dir}").to_owned(),
            headers: parts.map(parse_header).collect(),
            apache: parse_outcome(outcome),
            ours: None,
        });
    }
}

fn parse_header(line: &str) -> String {
    match line.strip_prefix("Login: ") {
        Some(login) => format!("Authorization: Basic {}", BASE64_STANDARD.encode(login)),
        None => line.to_owned(),
    }
}

fn parse_outcome(text: &str) -> Facts {
    let mut parts = text.split("; ");
    let first = parts.next().unwrap();
    let (status, answer) = first.split_once(' ').unwrap_or((first, "none"));
    let others = parts.map(|part| part.split_once(": ").expect(text));
    ([("status", status), ("answer", answer)]
        .into_iter()
        .chain(others))
    .map(|(name, value)| (name.to_owned(), value.to_owned()))
    .collect()
}

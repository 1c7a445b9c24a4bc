//! Compares `.oxphpdeny` with a model that matches rules as they are written, without globs.

use super::DenyFile;
use super::syntax::{Action, Rule, fold};
use crate::sites::routing::path::CleanPath;

/// `None` in the pattern stands for any number of items.
fn matches<P, T>(pattern: &[Option<P>], items: &[T], fits: impl Fn(&P, &T) -> bool) -> bool {
    let mut reached = vec![0];
    for step in pattern {
        reached = match (step, reached.first()) {
            (None, Some(&first)) => (first..=items.len()).collect(),
            _ => {
                let fits = |&at: &usize| {
                    step.as_ref()
                        .zip(items.get(at))
                        .is_some_and(|(step, it)| fits(step, it))
                };
                reached.into_iter().filter(fits).map(|at| at + 1).collect()
            }
        };
    }
    reached.contains(&items.len())
}

/// For each step of a pattern's segment, the bytes that it takes.
fn steps(mut rest: &[u8]) -> Vec<Option<Vec<u8>>> {
    let mut steps = Vec::new();
    while let Some(&first) = rest.split_off_first() {
        steps.push(match first {
            b'*' => None,
            b'?' => Some((0..=255).collect()),
            b'\\' => Some(vec![*rest.split_off_first().unwrap()]),
            b'[' => {
                let negated = matches!(rest[0], b'!' | b'^');
                let mut members = Vec::new();
                rest = &rest[usize::from(negated)..];
                while rest[0] != b']' || members.is_empty() {
                    let len = if rest[1] == b'-' && rest[2] != b']' {
                        3
                    } else {
                        1
                    };
                    members.extend(rest[0]..=rest[len - 1]);
                    rest = &rest[len..];
                }
                rest = &rest[1..];
                Some(
                    (0..=255)
                        .filter(|byte| members.contains(byte) != negated)
                        .collect(),
                )
            }
            byte => Some(vec![byte]),
        });
    }
    steps
}

fn covers(rule: &Rule, names: &[&str], is_directory: bool) -> bool {
    let exact = rule.action == Action::Allow;
    let bytes = |text: &str| {
        Vec::from(if exact {
            text.into()
        } else {
            fold(text).into_owned()
        })
    };
    let pattern = match rule.action {
        Action::Deny => &rule.written,
        _ => rule.written[1..].trim_start_matches([' ', '\t']),
    };
    let body = pattern.strip_suffix('/').unwrap_or(pattern);
    let is_stars = |segment: &str| segment.len() > 1 && segment.bytes().all(|byte| byte == b'*');
    let mut segments: Vec<_> = (body.strip_prefix('/').unwrap_or(body).split('/'))
        .map(|segment| (!is_stars(segment)).then(|| steps(&bytes(segment))))
        .collect();
    if !body.contains('/') {
        segments.insert(0, None);
    }
    // At the end, `**` is at least one name.
    if segments.last() == Some(&None) {
        segments.push(Some(vec![None]));
    }
    let takes = |step: &Vec<u8>, byte: &u8| {
        step.iter()
            .any(|it| it == byte || (!exact && it.eq_ignore_ascii_case(byte)))
    };
    (is_directory || body == pattern)
        && matches(&segments, names, |steps, name| {
            matches(steps, &bytes(name), takes)
        })
}

fn decide(rules: &[Rule], path: &str) -> Option<Action> {
    let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
    let decisions: Vec<_> = (1..=names.len())
        .filter_map(|len| {
            let is_directory = len < names.len() || path.ends_with('/');
            Some(
                rules
                    .iter()
                    .rfind(|rule| covers(rule, &names[..len], is_directory))?
                    .action,
            )
        })
        .collect();
    [Action::Deny, Action::Entry]
        .into_iter()
        .find(|action| decisions.contains(action))
}

/// The first line is a request's path, and the others are rules. Returns the decision.
fn compare(input: &[u8]) -> Option<Action> {
    let [path, lines] = fuzz::lines(input).map(String::from_utf8_lossy);
    let path = CleanPath::parse(&*path)?;
    let rules = || -> Vec<_> {
        lines
            .split(['\n', '\r'])
            .filter_map(|line| Rule::parse(line).ok()?)
            .take(4)
            .collect()
    };
    let file = DenyFile::new(rules()).unwrap();
    let decision = file.rule_for(path.whole()).map(|rule| rule.action);
    assert_eq!(decision, decide(&rules(), &path.whole().to_string()));
    decision
}

#[test]
fn fuzz_deny_rules_decide_as_the_model_does() {
    let pieces = [
        "a", "S", "/", "ſ", "ß", "a/s\n", "A/ſ/\n", "\n", "\n*\n", "\n!", "\n>", "*", "**", "?",
        "[", "]", "[!0]", "[r-t]", "-", "\\", "{", "}", ",", " ", ".",
    ];
    fuzz::check(2000, &pieces, |input| compare(input).is_some());
}

//! The directives for headers, variables and expiry.

use bstr::ByteSlice;
use http::HeaderName;

use super::draft::Stakes::{Comfort, Protection};
use super::draft::{Directive, Draft, Parsed, expected, switch, unknown};
use super::lines::Statement;
use crate::sites::rules::environment::{Assignments, Attribute, Occasion};
use crate::sites::rules::expires::Lifetime;
use crate::sites::rules::expression::{Expression, parse_text};
use crate::sites::rules::headers::{Change, HeaderRule, Proviso, is_framing};
use crate::sites::rules::pattern::Pattern;
use crate::sites::rules::template::{Template, Variable};

pub(super) const DIRECTIVES: &[Directive] = &[
    ("header", Comfort, |draft, line| {
        header(draft, line).map(|rule| draft.scope.response_headers.extend(rule))
    }),
    // It may remove a header that the application trusts.
    ("requestheader", Protection, |draft, line| {
        header(draft, line).map(|rule| draft.scope.request_headers.extend(rule))
    }),
    ("setenvif", Protection, assignments),
    ("setenvifnocase", Protection, assignments),
    ("setenvifexpr", Protection, assignments),
    ("browsermatch", Protection, assignments),
    ("browsermatchnocase", Protection, assignments),
    ("setenv", Comfort, late_assignments),
    ("unsetenv", Comfort, late_assignments),
    ("expiresactive", Comfort, |draft, line| {
        switch(line).map(|is_on| draft.scope.expiry.is_on = is_on)
    }),
    ("expiresbytype", Comfort, expiry),
    ("expiresdefault", Comfort, expiry),
];

/// `None` for a header that is the server's to set.
fn header(draft: &Draft, line: &Statement) -> Parsed<Option<HeaderRule>> {
    let mut words = line.words().into_iter().peekable();
    let is = |word: &[u8], wanted: &str| word.eq_ignore_ascii_case(wanted.as_bytes());
    let is_for_all = words
        .next_if(|it| is(it, "always") || is(it, "onsuccess"))
        .is_some_and(|it| is(&it, "always"));
    let mut next = |what| words.next().map_or_else(|| expected(what), Ok);
    let (action, name) = (next("an action")?.to_ascii_lowercase(), next("a header")?);
    let name = name.split_str(":").next().unwrap_or_default();
    let name = HeaderName::from_bytes(name).or_else(|_| unknown("header", name))?;
    let change = match &*action {
        b"set" => Change::Set,
        b"setifempty" => Change::SetIfMissing,
        b"add" => Change::Add,
        b"append" => Change::Append,
        b"merge" => Change::Merge,
        b"unset" => Change::Unset,
        b"edit" | b"edit*" => Change::Edit {
            pattern: Pattern::new(&next("a pattern")?, false)?,
            is_repeated: action == b"edit*",
        },
        _ => return unknown("action", &action),
    };
    let value = if matches!(change, Change::Unset) {
        Vec::new()
    } else {
        next("a value")?
    };
    let value = match value.strip_prefix(b"expr=") {
        Some(text) => parse_text(text)?,
        None => Template::for_header(&value, matches!(change, Change::Edit { .. }))?,
    };
    let proviso = words.next().unwrap_or_default();
    let proviso = match proviso.split_once_str("=") {
        Some((kind, [b'!', name @ ..])) if is(kind, "env") => Proviso::Variable {
            name: name.into(),
            is_set: false,
        },
        Some((kind, name)) if is(kind, "env") => Proviso::Variable {
            name: name.into(),
            is_set: true,
        },
        Some((kind, text)) if is(kind, "expr") => Proviso::Expression(Expression::parse(text)?),
        _ if proviso.is_empty() || is(&proviso, "early") => Proviso::None,
        _ => return unknown("condition", &proviso),
    };
    let source = draft.source(line);
    Ok((!is_framing(&name)).then_some(HeaderRule {
        source,
        name,
        change,
        value,
        proviso,
        is_for_all,
    }))
}

fn assignments(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let (mut words, ignores_case) = (line.words().into_iter(), line.name.ends_with("nocase"));
    let mut next = |what| words.next().map_or_else(|| expected(what), Ok);
    let occasion = match &*line.name {
        "setenvifexpr" => Occasion::Expression(Expression::parse(&next("an expression")?)?),
        name => {
            let written = if name.starts_with("browser") {
                b"user-agent".into()
            } else {
                next("a header")?
            };
            Occasion::Match(
                attribute(&written)?,
                Pattern::new(&next("a pattern")?, ignores_case)?,
            )
        }
    };
    let values: Vec<_> = words
        .map(
            |word| match (word.strip_prefix(b"!"), word.split_once_str("=")) {
                (Some(name), _) => (name.into(), None),
                (_, Some((name, value))) => (name.into(), Some(Template::for_replacing(value))),
                _ => (word.clone(), Some(Template::literal(b"1"))),
            },
        )
        .collect();
    if values.is_empty() {
        return expected("a variable to set");
    }
    let source = draft.source(line);
    draft.scope.assignments.push(Assignments {
        source,
        occasion,
        values,
    });
    Ok(())
}

fn late_assignments(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let mut words = line.words().into_iter();
    let values = match &*line.name {
        "setenv" => {
            let name = words.next().map_or_else(|| expected("a name"), Ok)?;
            vec![(
                name,
                Some(Template::literal(&words.next().unwrap_or_default())),
            )]
        }
        _ => words.map(|name| (name, None)).collect(),
    };
    let (source, occasion) = (draft.source(line), Occasion::Expression(Expression::TRUE));
    draft.scope.late_assignments.push(Assignments {
        source,
        occasion,
        values,
    });
    Ok(())
}

fn attribute(written: &[u8]) -> Parsed<Attribute> {
    let name = written.to_ascii_lowercase();
    let fact = match &*name {
        b"request_protocol" => Variable::named(b"server_protocol"),
        b"remote_addr" | b"remote_host" | b"request_uri" | b"request_method" | b"server_addr" => {
            Variable::named(&name)
        }
        _ => None,
    };
    let is_plain = name
        .iter()
        .all(|it| it.is_ascii_alphanumeric() || b"-_".contains(it));
    Ok(match (fact, HeaderName::from_bytes(&name)) {
        (Some(fact), _) => Attribute::Fact(fact),
        (_, Ok(name)) if is_plain => Attribute::Header(name),
        // The case in which a client wrote a name is gone by now.
        _ => Attribute::AnyHeader(Pattern::new(written, true)?),
    })
}

fn expiry(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let mut words = line.words();
    let kind = match line.name == "expiresbytype" && !words.is_empty() {
        true => words.remove(0).to_ascii_lowercase(),
        false => b"*".into(),
    };
    let lifetime = lifetime(&words.join(&b' ').to_str_lossy());
    let lifetime = lifetime.map_or_else(
        || expected("a time such as \"access plus 1 month\" or A3600"),
        Ok,
    )?;
    draft.scope.expiry.lifetimes.push((kind, lifetime));
    Ok(())
}

fn lifetime(written: &str) -> Option<Lifetime> {
    const UNITS: [(&str, u32); 7] = [
        ("y", 365 * 86400),
        ("mo", 30 * 86400),
        ("w", 7 * 86400),
        ("d", 86400),
        ("h", 3600),
        ("mi", 60),
        ("s", 1),
    ];
    let text = written.to_ascii_lowercase();
    let mut words = text.split_ascii_whitespace().filter(|it| *it != "plus");
    let start = words.next()?;
    let mut seconds = start.strip_prefix(['a', 'm', 'n'])?.parse().unwrap_or(0u32);
    while let Some(count) = words.next() {
        let unit = words.next()?;
        let (_, factor) = UNITS.iter().find(|it| unit.starts_with(it.0))?;
        seconds = seconds.saturating_add(count.parse::<u32>().ok()?.saturating_mul(*factor));
    }
    Some(Lifetime {
        counts_from_change: start.starts_with('m'),
        seconds,
    })
}

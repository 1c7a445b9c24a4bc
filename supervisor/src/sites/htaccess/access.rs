//! The directives that say who may have a path.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use super::draft::Stakes::Protection;
use super::draft::{Directive, Draft, Parsed, expected, keyword, unknown};
use super::lines::Statement;
use crate::sites::rules::access::{Admittance, Requirement, Who};
use crate::sites::rules::addresses;
use crate::sites::rules::expression::Expression;

pub(super) const DIRECTIVES: &[Directive] = &[
    ("require", Protection, require),
    ("order", Protection, order),
    ("allow", Protection, allow_or_deny),
    ("deny", Protection, allow_or_deny),
    ("satisfy", Protection, satisfy),
    ("authtype", Protection, |_, line| {
        one_of(line, &["basic", "none"])
    }),
    ("authbasicprovider", Protection, |_, line| {
        one_of(line, &["file"])
    }),
    ("authmerging", Protection, |_, line| one_of(line, &["off"])),
    ("authname", Protection, |draft, line| {
        draft.scope.realm = Some(line.words().join(&b' '));
        Ok(())
    }),
    ("authuserfile", Protection, |draft, line| {
        let file = line
            .words()
            .into_iter()
            .next()
            .map_or_else(|| expected("a file"), Ok)?;
        let file = draft.document.folder.join(OsStr::from_bytes(&file));
        draft.scope.user_file = Some((file, draft.document.surroundings.owners));
        Ok(())
    }),
];

fn one_of(line: &Statement, words: &[&str]) -> Parsed<()> {
    match words.iter().any(|it| it.as_bytes() == keyword(line)) {
        true => Ok(()),
        false => expected(&words.join(" or ")),
    }
}

fn require(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let mut words = line.plain_words();
    let is_negated = keyword(line) == b"not";
    let kind = (words
        .drain(..words.len().min(1 + usize::from(is_negated)))
        .next_back())
    .unwrap_or_default();
    let is = |word: &Vec<u8>, wanted: &str| word.eq_ignore_ascii_case(wanted.as_bytes());
    let who = match (&*kind.to_ascii_lowercase(), &words[..]) {
        (b"all", [word]) if is(word, "granted") => Who::Everyone,
        (b"all", [word]) if is(word, "denied") => Who::NOBODY,
        (b"all", _) => return expected("granted or denied"),
        (b"local", _) => Who::Local,
        (b"valid-user", _) => Who::AnyUser,
        (b"ip", [_, ..]) => {
            let network =
                |it: &Vec<u8>| addresses::network(it).map_or_else(|| unknown("address", it), Ok);
            Who::Networks(words.iter().map(network).collect::<Parsed<_>>()?)
        }
        (b"env", [_, ..]) => Who::WithVariable(words),
        (b"method", [_, ..]) => Who::WithMethod(words),
        (b"user", [_, ..]) => Who::Users(words),
        (b"expr", [_, ..]) => {
            let text = line
                .arguments
                .split_once_str(&kind)
                .unwrap_or_default()
                .1
                .trim_ascii();
            let unquoted = text
                .strip_prefix(b"\"")
                .and_then(|it| it.strip_suffix(b"\""));
            Who::Where(Expression::parse(unquoted.unwrap_or(text))?)
        }
        _ => return unknown("requirement", &line.arguments),
    };
    let requirement = Requirement::One(draft.methods.clone(), who);
    if is_negated && !draft.needs_all {
        return expected("<RequireAll> around Require not, which alone can grant nothing");
    }
    (draft.requirements).push(if is_negated {
        Requirement::Not(requirement.into())
    } else {
        requirement
    });
    draft.first_requirement.get_or_insert(draft.source(line));
    Ok(())
}

fn admittance<'a>(draft: &'a mut Draft, line: &Statement) -> &'a mut Admittance {
    let source = draft.source(line);
    draft.scope.admittance.get_or_insert_with(|| Admittance {
        source,
        is_strict: Vec::new(),
        is_alternative: Vec::new(),
        allowed: Vec::new(),
        denied: Vec::new(),
    })
}

fn order(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let is_strict = match &*line.plain_words().concat().to_ascii_lowercase() {
        b"allow,deny" | b"mutual-failure" => true,
        b"deny,allow" => false,
        _ => return expected("Allow,Deny or Deny,Allow"),
    };
    let choice = (draft.methods.clone(), is_strict);
    admittance(draft, line).is_strict.push(choice);
    Ok(())
}

fn satisfy(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    one_of(line, &["all", "any"])?;
    let choice = (draft.methods.clone(), keyword(line) == b"any");
    admittance(draft, line).is_alternative.push(choice);
    Ok(())
}

fn allow_or_deny(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let (words, allows) = (line.plain_words(), line.name == "allow");
    if keyword(line) != b"from" || words.len() < 2 {
        return expected("from, and then all, an address or env=NAME");
    }
    for word in &words[1..] {
        let who = match &*word.to_ascii_lowercase() {
            b"all" => Who::Everyone,
            b"localhost" => Who::Local,
            [b'e', b'n', b'v', b'=', b'!', name @ ..] => Who::WithoutVariable(name.into()),
            [b'e', b'n', b'v', b'=', name @ ..] => Who::WithVariable(vec![name.into()]),
            text => match addresses::network(text) {
                Some(network) => Who::Networks(vec![network]),
                // Apache would look the client's name up, or refuse the file.
                None if !allows && (text.contains(&b'/') || is_host_name(text)) => {
                    return unknown("address", word);
                }
                None => {
                    draft.warn(
                        line,
                        format!("{:?} is no address, and matches nobody", word.as_bstr()),
                    );
                    Who::NOBODY
                }
            },
        };
        let (entry, rules) = ((draft.methods.clone(), who), admittance(draft, line));
        if allows {
            &mut rules.allowed
        } else {
            &mut rules.denied
        }
        .push(entry);
    }
    Ok(())
}

fn is_host_name(text: &[u8]) -> bool {
    text.last().is_some_and(u8::is_ascii_alphabetic) && text != b"none"
}

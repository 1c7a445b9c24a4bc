//! The directives that say what a file is, and how PHP is set up.

use bstr::ByteSlice;

use super::draft::Stakes::{Comfort, Protection};
use super::draft::{Directive, Draft, Parsed, expected, keyword};
use super::lines::Statement;
use crate::config::parse;
use crate::sites::path::{is_php, is_source};
use crate::sites::rules::types::{Aspect, Handler, Mapping};

pub(super) const DIRECTIVES: &[Directive] = &[
    ("addtype", Protection, |draft, line| {
        add(draft, line, Aspect::Type)
    }),
    ("addhandler", Protection, |draft, line| {
        add(draft, line, Aspect::Handler)
    }),
    ("addencoding", Comfort, |draft, line| {
        add(draft, line, Aspect::Encoding)
    }),
    ("addcharset", Comfort, |draft, line| {
        add(draft, line, Aspect::Charset)
    }),
    ("removetype", Protection, |draft, line| {
        map(draft, Aspect::Type, b"", &line.plain_words())
    }),
    ("removehandler", Protection, |draft, line| {
        map(draft, Aspect::Handler, b"", &line.plain_words())
    }),
    ("removeencoding", Comfort, |draft, line| {
        map(draft, Aspect::Encoding, b"", &line.plain_words())
    }),
    ("removecharset", Comfort, |draft, line| {
        map(draft, Aspect::Charset, b"", &line.plain_words())
    }),
    ("sethandler", Protection, |draft, line| {
        map_all(draft, Aspect::Handler, &keyword(line))
    }),
    ("forcetype", Protection, |draft, line| {
        match &*keyword(line) {
            b"none" => map_all(draft, Aspect::Type, b""),
            kind => map_all(draft, Aspect::Type, kind),
        }
    }),
    (
        "adddefaultcharset",
        Comfort,
        |draft, line| match &*keyword(line) {
            b"off" => map_all(draft, Aspect::Charset, b""),
            b"on" => map_all(draft, Aspect::Charset, b"iso-8859-1"),
            _ => map_all(
                draft,
                Aspect::Charset,
                &line.words().into_iter().next().unwrap_or_default(),
            ),
        },
    ),
    ("php_value", Protection, php_setting),
    ("php_flag", Protection, php_setting),
    ("php_admin_value", Protection, php_setting),
    ("php_admin_flag", Protection, php_setting),
];

/// They are searched for each extension of a file's name.
const MAX_MAPPINGS: usize = 5000;

fn add(draft: &mut Draft, line: &Statement, aspect: Aspect) -> Parsed<()> {
    let (value, words) = (keyword(line), line.plain_words());
    let extensions = words.get(1..).unwrap_or_default();
    let handler = if aspect == Aspect::Handler {
        Handler::named(&value)
    } else {
        Handler::for_type(&value)
    };
    let is_other = |it: &&Vec<u8>| !is_source(&[b".", &it[..]].concat());
    if let Some(other) = extensions
        .iter()
        .find(is_other)
        .filter(|_| handler == Handler::Php)
    {
        draft.warn(
            line,
            format!(
                "only .php files run, so {:?} files get 403",
                other.as_bstr()
            ),
        );
    }
    map(draft, aspect, &value, extensions)
}

fn map(draft: &mut Draft, aspect: Aspect, value: &[u8], extensions: &[Vec<u8>]) -> Parsed<()> {
    let count = &draft.document.mapping_count;
    count.set(count.get() + extensions.len());
    if count.get() > MAX_MAPPINGS {
        return Err(format!(
            "the file names more than {MAX_MAPPINGS} extensions"
        ));
    }
    draft
        .scope
        .mappings
        .extend(extensions.iter().map(|it| Mapping {
            aspect,
            extension: Some(it.strip_prefix(b".").unwrap_or(it).to_ascii_lowercase()),
            value: value.into(),
        }));
    if extensions.is_empty() {
        expected("an extension")
    } else {
        Ok(())
    }
}

fn map_all(draft: &mut Draft, aspect: Aspect, value: &[u8]) -> Parsed<()> {
    draft.scope.mappings.push(Mapping {
        aspect,
        extension: None,
        value: value.into(),
    });
    Ok(())
}

fn php_setting(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let [name, value] = &line.words()[..] else {
        return expected("a name and a value");
    };
    let is_on = parse::boolean(&value.to_str_lossy()) == Ok(true);
    let value: &[u8] = match line.name.ends_with("flag") {
        true if is_on => b"1",
        true => b"0",
        false if value.eq_ignore_ascii_case(b"none") => b"",
        false => value,
    };
    let surroundings = draft.document.surroundings;
    let adds_file =
        matches!(&name[..], b"auto_prepend_file" | b"auto_append_file") && !value.is_empty();
    if name.eq_ignore_ascii_case(b"engine") {
        draft.scope.runs_php = Some(is_on);
    } else if surroundings.only_protects || surroundings.is_resident {
        // It may be a firewall's.
        if adds_file || !surroundings.only_protects {
            draft.warn(
                line,
                format!(
                    "{} has no effect in this mode; set it in php.ini",
                    name.as_bstr()
                ),
            );
        }
    } else if adds_file && (!is_php(value) || value.contains(&b':')) {
        return expected("a file that ends in .php, since no other may run");
    } else {
        draft
            .scope
            .php_settings
            .extend([name, &b"\0"[..], value, b"\0"].concat());
    }
    Ok(())
}

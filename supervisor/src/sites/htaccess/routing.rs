//! The directives for redirects, folders, missing paths and errors.

use bstr::ByteSlice;
use http::StatusCode;

use super::draft::Stakes::{Comfort, Protection};
use super::draft::{
    Directive, Draft, Parsed, expected, is_redirect, keyword, status, switch, unknown,
};
use super::lines::Statement;
use crate::sites::rules::expression::parse_text;
use crate::sites::rules::pattern::Pattern;
use crate::sites::rules::redirects::{Paths, Redirect, is_url};
use crate::sites::rules::scope::ErrorDocument;
use crate::sites::rules::template::Template;

pub(super) const DIRECTIVES: &[Directive] = &[
    ("redirect", Protection, redirect),
    ("redirectmatch", Protection, redirect),
    ("redirectpermanent", Protection, redirect),
    ("redirecttemp", Protection, redirect),
    ("options", Protection, options),
    ("errordocument", Comfort, error_document),
    ("directoryindex", Comfort, |draft, line| {
        let index = draft.scope.index.get_or_insert_default();
        match keyword(line) == b"disabled" {
            true => index.clear(),
            false => index.extend(
                line.plain_words()
                    .into_iter()
                    .take(MAX_INDEXES.saturating_sub(index.len())),
            ),
        }
        draft.scope.claims_folders = true;
        Ok(())
    }),
    ("directoryslash", Comfort, |draft, line| {
        switch(line).map(|is_on| draft.scope.adds_slash = is_on)
    }),
    ("fallbackresource", Comfort, |draft, line| {
        let path = line
            .words()
            .into_iter()
            .next()
            .map_or_else(|| expected("a path"), Ok)?;
        draft.scope.fallback = Some(if keyword(line) == b"disabled" {
            Vec::new()
        } else {
            path
        });
        Ok(())
    }),
    ("acceptpathinfo", Comfort, |draft, line| {
        draft.scope.accepts_path_info = if keyword(line) == b"default" {
            Some(true)
        } else {
            switch(line)?
        };
        Ok(())
    }),
];

/// Each costs a request for a folder one more run through the rules.
const MAX_INDEXES: usize = 64;

fn redirect(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let mut words = line.words();
    let usual = match &*line.name {
        "redirectpermanent" => StatusCode::MOVED_PERMANENTLY,
        _ => StatusCode::FOUND,
    };
    let status = status(&keyword(line))
        .inspect(|_| drop(words.remove(0)))
        .unwrap_or(usual);
    let target = is_redirect(status)
        .then(|| words.pop().map_or_else(|| expected("a target"), Ok))
        .transpose()?;
    let text = target.as_deref().unwrap_or_default();
    let (paths, template) = match &words[..] {
        [] => (Paths::All, parse_text(text)?),
        [pattern] if line.name == "redirectmatch" => (
            Paths::Matching(Pattern::new(pattern, false)?),
            Template::for_replacing(text),
        ),
        [start] if target.is_none() || text.starts_with(b"/") || is_url(text) => {
            let start = start
                .iter()
                .enumerate()
                .filter(|&(at, byte)| *byte != b'/' || !start[..at].ends_with(b"/"));
            let template = target.as_deref().map(Template::literal).unwrap_or_default();
            (Paths::Below(start.map(|it| *it.1).collect()), template)
        }
        _ => {
            return expected(
                "a status or none, a path, and for a redirect a target that is a URL or begins with /",
            );
        }
    };
    let at = if words.is_empty() {
        0
    } else {
        draft.scope.redirects.len()
    };
    let source = draft.source(line);
    draft.scope.redirects.insert(
        at,
        Redirect {
            source,
            paths,
            status,
            target: template,
        },
    );
    Ok(())
}

fn options(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let words = line.plain_words();
    if words
        .first()
        .is_some_and(|it| !matches!(it[..], [b'+' | b'-', ..]))
    {
        let scope = &mut draft.scope;
        (
            scope.follows_links,
            scope.follows_own_links,
            scope.claims_folders,
        ) = (Some(false), Some(false), true);
    }
    for word in words {
        let is_on = !word.starts_with(b"-");
        let name = word
            .trim_start_with(|it| it == '+' || it == '-')
            .to_ascii_lowercase();
        match &*name {
            b"all" | b"followsymlinks" => draft.scope.follows_links = Some(is_on),
            b"symlinksifownermatch" => draft.scope.follows_own_links = Some(is_on),
            b"indexes" => draft.scope.claims_folders = true,
            b"multiviews" if is_on && !draft.document.surroundings.only_protects => draft.warn(
                line,
                "MultiViews has no effect; a RewriteRule can add the extension",
            ),
            b"multiviews" | b"execcgi" | b"includes" | b"includesnoexec" | b"none" => {}
            _ => return unknown("option", &word),
        }
    }
    Ok(())
}

fn error_document(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let words = line.words();
    let (Some(status), [_, text]) = (status(&keyword(line)), &words[..]) else {
        return expected("a status, and a path, a URL or a text in quotes");
    };
    let document = match text {
        _ if text.eq_ignore_ascii_case(b"default") => ErrorDocument::Default,
        _ if text.contains(&b' ') || !(text.starts_with(b"/") || is_url(text)) => {
            ErrorDocument::Text(parse_text(text)?)
        }
        _ if status == StatusCode::UNAUTHORIZED && is_url(text) => {
            return expected("a path, since a redirect would hide the request for a password");
        }
        _ => ErrorDocument::Address(parse_text(text)?),
    };
    draft.scope.error_documents.push((status, document));
    Ok(())
}

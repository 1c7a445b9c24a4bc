//! The rewriting directives and their flags.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use http::StatusCode;

use super::draft::Stakes::Protection;
use super::draft::{Directive, Draft, Parsed, expected, is_redirect, status, switch, unknown};
use super::lines::Statement;
use crate::sites::rules::FileTest;
use crate::sites::rules::expression::{Expression, orders};
use crate::sites::rules::pattern::Pattern;
use crate::sites::rules::rewrite::{
    Check, Condition, Effects, RewriteRule, Rewriting, Substitution, Then,
};
use crate::sites::rules::template::Template;

pub(super) const DIRECTIVES: &[Directive] = &[
    ("rewriteengine", Protection, |draft, line| {
        switch(line).map(|is_on| rewriting(draft).is_on = is_on)
    }),
    ("rewritebase", Protection, base),
    ("rewriteoptions", Protection, options),
    ("rewritecond", Protection, condition),
    ("rewriterule", Protection, rule),
];

fn rewriting<'a>(draft: &'a mut Draft) -> &'a mut Rewriting {
    draft.scope.rewriting.get_or_insert_with(|| Rewriting {
        folder: draft.document.folder.join("").as_os_str().as_bytes().into(),
        is_in_section: draft.is_section,
        ..Rewriting::default()
    })
}

fn base(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let base = line
        .words()
        .into_iter()
        .next()
        .filter(|it| it.starts_with(b"/"));
    rewriting(draft).base = Some(base.map_or_else(|| expected("a path that begins with /"), Ok)?);
    Ok(())
}

fn options(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let options = rewriting(draft).inheritance.get_or_insert_default();
    for word in line.plain_words() {
        match &*word.to_ascii_lowercase() {
            b"inherit" => options.takes = Some(false),
            b"inheritbefore" => options.takes = Some(true),
            b"inheritdown" => options.gives = Some(false),
            b"inheritdownbefore" => options.gives = Some(true),
            b"ignoreinherit" => options.refuses = true,
            b"mergebase" => options.keeps_base = true,
            b"allownoslash" => options.includes_bare_folder = true,
            b"allowanyuri"
            | b"ignorecontextinfo"
            | b"legacyprefixdocroot"
            | b"unsafeprefixstat" => {}
            other if other.starts_with(b"maxredirects=") => {}
            _ => return unknown("option", &word),
        }
    }
    Ok(())
}

/// Each with its name in lower case, and its value.
type Flags = Vec<(Vec<u8>, Vec<u8>)>;

fn arguments(line: &Statement) -> Parsed<(Vec<u8>, Vec<u8>, Flags)> {
    let mut words = line.verbatim_words().into_iter();
    let (Some(first), Some(second)) = (words.next(), words.next()) else {
        return expected("two arguments");
    };
    let mut list = words
        .next()
        .filter(|it| !it.starts_with(b"#"))
        .unwrap_or(b"[]".into());
    // People put spaces after the commas.
    while let Some(more) = words.next().filter(|_| list.ends_with(b",")) {
        list.extend(more);
    }
    let Some(list) = list.strip_prefix(b"[").and_then(|it| it.strip_suffix(b"]")) else {
        return expected("flags in brackets as the third argument");
    };
    let flags = (list
        .split_str(",")
        .map(<[u8]>::trim_ascii)
        .filter(|it| !it.is_empty()))
    .map(|flag| flag.split_once_str("=").unwrap_or((flag, b"")))
    .map(|(name, value)| (name.to_ascii_lowercase(), value.into()));
    Ok((first, second, flags.collect()))
}

fn without_negation(text: &[u8]) -> (&[u8], bool) {
    text.strip_prefix(b"!")
        .map_or((text, false), |rest| (rest, true))
}

fn condition(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let (subject, written, flags) = arguments(line)?;
    let [mut ignores_case, mut has_alternative, mut hides_vary] = [false; 3];
    for (name, _) in flags {
        *match &*name {
            b"nc" | b"nocase" => &mut ignores_case,
            b"or" | b"ornext" => &mut has_alternative,
            b"nv" | b"novary" => &mut hides_vary,
            _ => return unknown("flag", &name),
        } = true;
    }
    let (written, is_negated) = without_negation(&written);
    let text = |sign: &[u8], other: &[u8]| {
        let other = if other == b"\"\"" {
            Vec::new()
        } else {
            other.into()
        };
        orders(sign).map(|orders| Check::Text {
            orders,
            other,
            ignores_case,
        })
    };
    let check = match written {
        _ if subject.eq_ignore_ascii_case(b"expr") => {
            Some(Check::Expression(Expression::parse(written)?))
        }
        b"-U" => return unknown("test", written),
        [b'-', letter] if *letter != b'e' => FileTest::named(*letter).map(Check::File),
        [b'-', _, _, other @ ..] if !other.is_empty() && written[1].is_ascii_alphabetic() => {
            orders(&written[1..3]).map(|it| Check::Number(it, other.into()))
        }
        [b'<' | b'>', b'=', other @ ..] => text(&written[..2], other),
        [b'<' | b'>' | b'=', other @ ..] if !other.is_empty() => text(&written[..1], other),
        _ => None,
    };
    rewriting(draft);
    draft.conditions.push(Condition {
        subject: Template::for_rewriting(&subject)?,
        check: check.map_or_else(
            || Pattern::new(written, ignores_case).map(Check::Matches),
            Ok,
        )?,
        is_negated,
        has_alternative,
        sets_vary: !hides_vary,
    });
    Ok(())
}

fn rule(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    let (pattern, target, flags) = arguments(line)?;
    let (mut effects, mut substitution, mut ignores_case) =
        (Effects::default(), Substitution::default(), false);
    for (name, value) in flags {
        match &*name {
            b"nc" | b"nocase" => ignores_case = true,
            b"p" | b"proxy" => {
                draft.warn(
                    line,
                    "nothing is proxied, so a rule with the flag P answers 403",
                );
                effects.status = Some(StatusCode::FORBIDDEN);
            }
            _ if substitution_flag(&name, &value, &mut substitution) => {}
            _ => effect_flag(&name, &value, &mut effects)?,
        }
    }
    if target != b"-" && effects.status.is_none_or(is_redirect) {
        substitution.text = Template::for_rewriting(&target)?;
        effects.substitution = Some(substitution);
    }
    let (pattern, is_negated) = without_negation(&pattern);
    let (source, conditions) = (draft.source(line), std::mem::take(&mut draft.conditions));
    let rule = RewriteRule::new(
        source,
        (Pattern::new(pattern, ignores_case)?, is_negated),
        conditions,
        effects,
    );
    rewriting(draft).rules.push(rule);
    Ok(())
}

/// Returns whether it is one.
fn substitution_flag(name: &[u8], value: &[u8], it: &mut Substitution) -> bool {
    match name {
        b"b" | b"backrefescaping" => (it.escaping.is_on, it.escaping.only) = (true, value.into()),
        b"bctls" => (it.escaping.is_on, it.escaping.only_controls) = (true, true),
        b"bne" => it.escaping.except = value.into(),
        b"bnp" | b"backrefnoplus" => it.escaping.avoids_plus = true,
        b"dpi" | b"discardpath" => it.drops_path_info = true,
        b"ne" | b"noescape" => it.is_verbatim = true,
        b"qsa" | b"qsappend" => it.appends_query = true,
        b"qsd" | b"qsdiscard" => it.drops_query = true,
        b"qsl" | b"qslast" => it.splits_at_last_mark = true,
        b"unsafeallow3f" => it.tolerates_marks = true,
        b"unsafeprefixstat" | b"unc" => {}
        _ => return false,
    }
    true
}

fn effect_flag(name: &[u8], value: &[u8], it: &mut Effects) -> Parsed<()> {
    let text = || Template::for_rewriting(value);
    // With any status, as under Apache. People hide `/index.php` that way, and expect `/` to work.
    it.skips_lookups |= matches!(name, b"r" | b"redirect");
    match name {
        b"l" | b"last" | b"pt" | b"passthrough" => it.then = it.then.max(Then::Last),
        b"end" => it.then = Then::End,
        b"n" | b"next" => it.then = it.then.max(Then::Restart),
        b"s" | b"skip" => {
            let count = value
                .to_str_lossy()
                .parse()
                .or_else(|_| expected("a number of rules after S="))?;
            it.then = it.then.max(Then::Skip(count));
        }
        b"c" | b"chain" => it.is_chained = true,
        b"ns" | b"nosubreq" => it.skips_lookups = true,
        b"f" | b"forbidden" => it.status = Some(StatusCode::FORBIDDEN),
        b"g" | b"gone" => it.status = Some(StatusCode::GONE),
        // F and G win over a plain R.
        b"r" | b"redirect" if value.is_empty() => it.status = it.status.or(Some(StatusCode::FOUND)),
        b"r" | b"redirect" => {
            it.status = Some(status(value).map_or_else(|| unknown("status", value), Ok)?)
        }
        b"e" | b"env" => it.variables.push(text()?),
        b"co" | b"cookie" => it.cookies.push(text()?),
        b"t" | b"type" => it.forced_type = Some(text()?),
        b"h" | b"handler" => it.forced_handler = Some(text()?),
        _ => return unknown("flag", name),
    }
    Ok(())
}

//! The text that a `RewriteRule` makes. Only the rule itself can give that text a structure.

use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use http::HeaderValue;

use crate::sites::rules::context::Context;
use crate::sites::rules::stop::Excess;
use crate::sites::rules::template::{Piece, Template, append};
use crate::sites::rules::text::{escape, header_value, leading_number};

/// Which bytes of a group are escaped.
#[derive(Default)]
pub struct Escaping {
    pub is_on: bool,
    /// Without either, all but letters, digits and `_`.
    pub only: Vec<u8>,
    pub only_controls: bool,
    pub except: Vec<u8>,
    pub avoids_plus: bool,
}

impl Escaping {
    fn apply(&self, text: &[u8]) -> Vec<u8> {
        let is_chosen = |byte: u8| {
            let is_listed = match self.only_controls {
                true => byte == b' ' || byte.is_ascii_control(),
                false => self.only.is_empty(),
            };
            (is_listed || self.only.contains(&byte))
                && !(byte.is_ascii_alphanumeric() || byte == b'_' || self.except.contains(&byte))
        };
        let uses_plus = !self.avoids_plus && is_chosen(b' ');
        let escaped = escape(text, |byte| is_chosen(byte) && !(uses_plus && byte == b' '));
        if uses_plus {
            escaped.replace(" ", "+")
        } else {
            escaped
        }
    }
}

#[derive(Default)]
pub struct Substitution {
    pub text: Template,
    pub escaping: Escaping,
    pub appends_query: bool,
    pub drops_query: bool,
    pub splits_at_last_mark: bool,
    /// Otherwise a `?` from the request, ahead of the rule's own, gets 403.
    pub tolerates_marks: bool,
    pub drops_path_info: bool,
    /// A redirect's URL is not escaped.
    pub is_verbatim: bool,
}

pub(super) struct Substituted {
    pub(super) name: Vec<u8>,
    pub(super) query: Option<Vec<u8>>,
    pub(super) has_escaped_separator: bool,
}

impl Substitution {
    /// `None` if the request has supplied a `?` that is not tolerated.
    pub(super) fn expand(&self, context: &Context) -> Result<Option<Substituted>, Excess> {
        let (mut name, mut mark, mut has_escaped_separator) = (Vec::new(), None, false);
        let mut has_stray_mark = false;
        for piece in &self.text.0 {
            let mut value = piece.value(context)?;
            if self.escaping.is_on && matches!(piece, Piece::RuleGroup(_) | Piece::LastGroup(_)) {
                value = self.escaping.apply(&value).into();
            }
            let is_own = matches!(piece, Piece::Text(_));
            if is_own || (self.tolerates_marks && piece.is_query(context)) {
                let at = |found: Option<usize>| found.map(|index| name.len() + index);
                mark = match self.splits_at_last_mark {
                    true => at(value.rfind_byte(b'?')).or(mark),
                    false => mark.or(at(value.find_byte(b'?'))),
                };
            } else if mark.is_none() {
                has_stray_mark |= value.contains(&b'?');
            } else if value.contains(&b'&')
                && !piece.is_query(context)
                && !self.keeps_separators(context)
            {
                (value, has_escaped_separator) = (value.replace("&", "%26").into(), true);
            }
            append(&mut name, &value)?;
        }
        let is_harmless = context.only_protects || (self.splits_at_last_mark && mark.is_some());
        if has_stray_mark && !(self.tolerates_marks || is_harmless) {
            return Ok(None);
        }
        let query = mark.map(|mark| name.drain(mark..).skip(1).collect());
        Ok(Some(Substituted {
            name,
            query,
            has_escaped_separator,
        }))
    }

    /// Some applications write `/list&page=2`. Where the query is kept, that adds no power.
    fn keeps_separators(&self, context: &Context) -> bool {
        self.appends_query && !context.head.uri.path().contains("%26")
    }

    pub(super) fn change_query(
        &self,
        query: &mut Vec<u8>,
        own: Option<Vec<u8>>,
    ) -> Result<(), Excess> {
        if self.drops_query {
            query.clear();
        }
        match own {
            None => return Ok(()),
            Some(own) if !self.appends_query => *query = own,
            Some(own) if own.is_empty() => {}
            Some(mut own) => {
                own.push(b'&');
                append(&mut own, query)?;
                *query = own;
            }
        }
        query.pop_if(|last| *last == b'&');
        Ok(())
    }
}

/// From `name:value:domain`, which `:minutes:path:secure:httponly:samesite` may follow.
pub(super) fn cookie(text: &[u8]) -> Option<HeaderValue> {
    let separator = if text.starts_with(b";") { ";" } else { ":" };
    let mut fields = (text.split_str(separator).filter(|it| !it.is_empty()))
        .map(|it| escape(it, |byte| byte == b';'));
    let [
        name,
        value,
        domain,
        minutes,
        path,
        secure,
        http_only,
        same_site,
    ] = std::array::from_fn(|_| fields.next());
    let path = path.unwrap_or(b"/".into());
    let mut line = [
        &name?[..],
        b"=",
        &value?,
        b"; path=",
        &path,
        b"; domain=",
        &domain?,
    ]
    .concat();
    let minutes = minutes
        .map_or(0, |it| leading_number(&it))
        .clamp(-1, 1 << 28);
    if minutes != 0 {
        let end = match u64::try_from(minutes) {
            Ok(minutes) => SystemTime::now() + Duration::from_secs(60 * minutes),
            Err(_) => SystemTime::UNIX_EPOCH,
        };
        line.extend(format!("; expires={}", httpdate::fmt_http_date(end)).bytes());
    }
    let is_one_of = |field: &Vec<u8>, words: &[&str]| {
        words
            .iter()
            .any(|it| field.eq_ignore_ascii_case(it.as_bytes()))
    };
    for (field, attribute) in [(secure, "secure"), (http_only, "HttpOnly")] {
        if field.is_some_and(|it| is_one_of(&it, &["true", "1", attribute])) {
            line.extend(format!("; {attribute}").bytes());
        }
    }
    if let Some(policy) = same_site.filter(|it| !is_one_of(it, &["0", "false"])) {
        line.extend([b"; SameSite=", &policy[..]].concat());
    }
    Some(header_value(&line))
}

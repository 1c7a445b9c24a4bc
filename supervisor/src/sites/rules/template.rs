//! A rule's text with variables and the groups of a match in it.

use std::borrow::Cow;

use bstr::ByteSlice;
use http::HeaderName;

use super::context::Context;
use super::stop::Excess;
pub use super::variables::Variable;

/// A rule that appends a value to itself doubles it each time.
const MAX_TEXT: usize = 128 << 10;

pub enum Piece {
    Text(Vec<u8>),
    Variable(Variable),
    /// Of the `RewriteRule`.
    RuleGroup(u8),
    /// Of the last other match.
    LastGroup(u8),
    Call(fn(&[u8]) -> Vec<u8>, Template),
}

impl Piece {
    pub fn value<'c>(&'c self, context: &'c Context) -> Result<Cow<'c, [u8]>, Excess> {
        let value: Cow<[u8]> = match self {
            Self::Text(text) => text.into(),
            Self::Variable(variable) => variable.value(context),
            Self::RuleGroup(index) => context.rule_groups.get(*index).into(),
            Self::LastGroup(index) => context.last_groups.get(*index).into(),
            Self::Call(function, argument) => function(&argument.expand(context)?).into(),
        };
        context.effort.step(value.len()).map(|()| value)
    }

    /// Whether an `&` or a `?` in its value is a query's own.
    pub fn is_query(&self, context: &Context) -> bool {
        match self {
            Self::Variable(Variable::Query(_) | Variable::Environment(_)) => true,
            Self::LastGroup(_) => context.last_groups_are_query,
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Template(pub Vec<Piece>);

/// What a text begins with, if that is not plain text, and the rest.
type Special<'a> = Result<Option<(Piece, &'a [u8])>, String>;

impl Template {
    pub fn literal(text: &[u8]) -> Self {
        Self(vec![Piece::Text(text.into())])
    }

    pub fn push(&mut self, piece: Piece) {
        match (self.0.last_mut(), piece) {
            (Some(Piece::Text(text)), Piece::Text(more)) => text.extend(more),
            (_, piece) => self.0.push(piece),
        }
    }

    fn scan(mut rest: &[u8], special: impl Fn(&[u8]) -> Special) -> Result<Self, String> {
        let mut template = Self::default();
        while let [first, others @ ..] = rest {
            let piece;
            (piece, rest) = special(rest)?.unwrap_or((Piece::Text(vec![*first]), others));
            template.push(piece);
        }
        Ok(template)
    }

    /// With `$1`, `%1` and `%{NAME}`. An unknown name stands for nothing.
    pub fn for_rewriting(written: &[u8]) -> Result<Self, String> {
        Self::scan(written, |text| {
            Ok(match text {
                [b'$', digit @ b'0'..=b'9', rest @ ..] => {
                    Some((Piece::RuleGroup(digit - b'0'), rest))
                }
                [b'%', digit @ b'0'..=b'9', rest @ ..] => {
                    Some((Piece::LastGroup(digit - b'0'), rest))
                }
                [b'%', b'{', rest @ ..] => {
                    let (name, rest) = rest.split_once_str("}").ok_or("%{ has no }")?;
                    Some((
                        Piece::Variable(Variable::named(name).unwrap_or(Variable::EMPTY)),
                        rest,
                    ))
                }
                [b'$', b'{', ..] => return Err("${…} needs a map or a setting of Apache's".into()),
                _ => escaped(text),
            })
        })
    }

    /// With `$1` alone.
    pub fn for_replacing(written: &[u8]) -> Self {
        Self::scan(written, |text| Ok(group(text))).unwrap_or_default()
    }

    /// With `%{NAME}e`, and in a replacement with `$1`.
    pub fn for_header(written: &[u8], is_replacement: bool) -> Result<Self, String> {
        Self::scan(written, |text| {
            let [b'%', rest @ ..] = text else {
                return Ok(group(text).filter(|_| is_replacement));
            };
            let tag = rest
                .strip_prefix(b"{")
                .and_then(|it| it.split_once_str("}"));
            Ok(Some(match (rest, tag) {
                ([], _) => (Piece::Text(b"%".into()), rest),
                ([b't', rest @ ..], _) => (Piece::Variable(Variable::ARRIVAL), rest),
                ([b'%', rest @ ..], _) => (Piece::Text(b"%".into()), rest),
                (_, Some((name, [b'e', rest @ ..]))) => {
                    (Piece::Variable(Variable::Environment(name.into())), rest)
                }
                (_, Some((_, [b's', rest @ ..]))) => (Piece::Variable(Variable::EMPTY), rest),
                _ => return Err("in a header, % must begin %{NAME}e, %t or %%".into()),
            }))
        })
    }

    pub fn expand<'c>(&'c self, context: &'c Context) -> Result<Cow<'c, [u8]>, Excess> {
        if let [only] = &*self.0 {
            return only.value(context);
        }
        let mut text = Vec::new();
        context.effort.step(0)?;
        for piece in &self.0 {
            append(&mut text, &piece.value(context)?)?;
        }
        Ok(text.into())
    }

    /// As `expand`, for a page. What comes from the request stays text there.
    pub fn expand_as_html(&self, context: &Context) -> Result<Vec<u8>, Excess> {
        let mut page = Vec::new();
        for piece in &self.0 {
            let value = piece.value(context)?;
            match piece {
                Piece::Text(text) => append(&mut page, text)?,
                _ => append(
                    &mut page,
                    html_escape::encode_quoted_attribute(&value.to_str_lossy()).as_bytes(),
                )?,
            }
        }
        Ok(page)
    }

    pub fn has_groups(&self) -> bool {
        (self.0.iter()).any(|piece| {
            matches!(
                piece,
                Piece::RuleGroup(_) | Piece::LastGroup(_) | Piece::Call(..)
            )
        })
    }

    /// The request headers that it reads.
    pub fn headers(&self) -> Vec<&HeaderName> {
        (self.0.iter())
            .flat_map(|piece| match piece {
                Piece::Variable(Variable::Header(name)) => vec![name],
                Piece::Call(_, argument) => argument.headers(),
                _ => Vec::new(),
            })
            .collect()
    }
}

pub(super) fn append(text: &mut Vec<u8>, more: &[u8]) -> Result<(), Excess> {
    text.extend_from_slice(more);
    (text.len() <= MAX_TEXT)
        .then_some(())
        .ok_or(Excess("the rule makes a text of more than 128 KiB"))
}

fn escaped(text: &[u8]) -> Option<(Piece, &[u8])> {
    match text {
        [b'\\', byte, rest @ ..] => Some((Piece::Text(vec![*byte]), rest)),
        _ => None,
    }
}

fn group(text: &[u8]) -> Option<(Piece, &[u8])> {
    match text {
        [b'$', digit @ b'0'..=b'9', rest @ ..] => Some((Piece::LastGroup(digit - b'0'), rest)),
        _ => escaped(text),
    }
}

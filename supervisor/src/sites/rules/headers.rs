//! `Header` and `RequestHeader`.

use bstr::ByteSlice;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::context::{Context, joined};
use super::expression::Expression;
use super::pattern::Pattern;
use super::stop::{Excess, RuleSource, Stop};
use super::template::{Template, append};
use super::text::header_value;

const MAX_HEADERS: usize = 1000;

pub enum Change {
    Set,
    SetIfMissing,
    /// As a line of its own.
    Add,
    /// To the first line.
    Append,
    /// The same, unless it is there.
    Merge,
    Unset,
    Edit {
        pattern: Pattern,
        is_repeated: bool,
    },
}

pub enum Proviso {
    None,
    Variable { name: Vec<u8>, is_set: bool },
    Expression(Expression),
}

pub struct HeaderRule {
    pub source: RuleSource,
    pub name: HeaderName,
    pub change: Change,
    pub value: Template,
    pub proviso: Proviso,
    /// It also applies to the server's own errors and redirects.
    pub is_for_all: bool,
}

/// Whether a header says where a message ends or what becomes of the connection. No rule may.
pub fn is_framing(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "content-length"
            | "keep-alive"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    )
}

impl HeaderRule {
    pub fn apply_to_request(&self, context: &mut Context) -> Result<(), Stop> {
        let lines = context
            .headers()
            .get_all(&self.name)
            .into_iter()
            .cloned()
            .collect();
        let Some(lines) = self.change(lines, context)? else {
            return Ok(());
        };
        let headers =
            (context.progress.headers).get_or_insert_with(|| context.head.headers.clone());
        self.store(lines, headers)
    }

    pub fn store(&self, lines: Vec<HeaderValue>, headers: &mut HeaderMap) -> Result<(), Stop> {
        headers.remove(&self.name);
        if headers.len() + lines.len() > MAX_HEADERS {
            return Err(self
                .source
                .blame(Excess("the rules make more than 1000 headers")));
        }
        lines
            .into_iter()
            .for_each(|line| _ = headers.append(&self.name, line));
        Ok(())
    }

    /// The header's new lines, or `None` if the rule does not apply.
    pub fn change(
        &self,
        lines: Vec<HeaderValue>,
        context: &mut Context,
    ) -> Result<Option<Vec<HeaderValue>>, Stop> {
        self.try_change(lines, context)
            .map_err(|it| self.source.blame(it))
    }

    fn try_change(
        &self,
        mut lines: Vec<HeaderValue>,
        context: &mut Context,
    ) -> Result<Option<Vec<HeaderValue>>, Excess> {
        context.effort.step(0)?;
        let applies = match &self.proviso {
            Proviso::None => true,
            Proviso::Variable { name, is_set } => {
                context.progress.environment.get(name).is_some() == *is_set
            }
            Proviso::Expression(expression) => expression.holds(context)?,
        };
        if !applies {
            return Ok(None);
        }
        context.progress.note(&self.source, |_| {
            format!("changes the header {}", self.name)
        });
        (self.value.headers().into_iter()).for_each(|name| context.progress.vary_on(name));
        let value = self.value.expand(context)?;
        let has_value = |line: &HeaderValue| {
            line.as_bytes()
                .split_str(",")
                .any(|it| it.trim_ascii() == &*value)
        };
        match (&self.change, lines.first_mut()) {
            (Change::Unset, _) => lines.clear(),
            (
                Change::Edit {
                    pattern,
                    is_repeated,
                },
                _,
            ) => {
                for line in &mut lines {
                    *line = self.edit(line.as_bytes(), pattern, *is_repeated, context)?;
                }
            }
            (Change::Set, _) | (_, None) => lines = vec![header_value(&value)],
            (Change::Add, _) => lines.push(header_value(&value)),
            (Change::SetIfMissing, _) => {}
            (Change::Merge, Some(first)) if has_value(first) => {}
            (Change::Append | Change::Merge, Some(first)) => {
                let mut text = [first.as_bytes(), b", "].concat();
                append(&mut text, &value)?;
                *first = header_value(&text);
            }
        }
        Ok(Some(lines))
    }

    fn edit(
        &self,
        line: &[u8],
        pattern: &Pattern,
        is_repeated: bool,
        context: &mut Context,
    ) -> Result<HeaderValue, Excess> {
        let (mut edited, mut copied, mut from) = (Vec::new(), 0, 0);
        while let Some(groups) = pattern.find(line, from, &context.effort)? {
            let (start, len) = (groups.start().max(copied), groups.get(0).len());
            context.last_groups = groups;
            append(&mut edited, line.get(copied..start).unwrap_or_default())?;
            append(&mut edited, &self.value.expand(context)?)?;
            (copied, from) = (start + len, start + len.max(1));
            if !is_repeated || from >= line.len() {
                break;
            }
        }
        edited.extend(line.get(copied..).unwrap_or_default());
        Ok(header_value(&edited))
    }
}

/// Changes the response in `context`. As under Apache, the rules for all responses and the others
/// do not see what each other have set.
pub fn apply_to_response<'a>(
    rules: impl Iterator<Item = &'a HeaderRule> + Clone,
    is_handled: bool,
    context: &mut Context,
) -> Result<(), Stop> {
    let mut apart = HeaderMap::new();
    for is_for_all in [true, false].into_iter().filter(|&it| it || is_handled) {
        let mut changed = Vec::new();
        for rule in rules.clone().filter(|it| it.is_for_all == is_for_all) {
            let lines = response_headers(context)
                .get_all(&rule.name)
                .into_iter()
                .cloned()
                .collect();
            if let Some(lines) = rule.change(lines, context)? {
                rule.store(lines, response_headers(context))?;
                changed.push(&rule.name);
            }
        }
        for name in changed.into_iter().filter(|_| is_for_all) {
            if let http::header::Entry::Occupied(lines) = response_headers(context).entry(name) {
                lines
                    .remove_entry_mult()
                    .1
                    .for_each(|line| _ = apart.append(name, line));
            }
        }
    }
    let headers = response_headers(context);
    apart
        .iter()
        .for_each(|(name, line)| _ = headers.append(name, line.clone()));
    Ok(())
}

fn response_headers<'a>(context: &'a mut Context) -> &'a mut HeaderMap {
    &mut context.response.get_or_insert_default().1
}

/// Adds an item to a header that is a list.
pub fn add_item(headers: &mut HeaderMap, name: HeaderName, item: &[u8]) {
    let line =
        joined(headers, &name).map_or(item.into(), |known| [&known, &b", "[..], item].concat());
    headers.insert(name, header_value(&line));
}

//! `Redirect` and `RedirectMatch`.

use bstr::ByteSlice;
use http::StatusCode;

use super::context::Context;
use super::pattern::Pattern;
use super::stop::{Excess, RuleSource, Stop, is_refusal};
use super::template::{Piece, Template, append};
use super::text::{escape, escape_path, header_value};

pub enum Paths {
    All,
    /// Whole segments. The rest of the path is added to the target.
    Below(Vec<u8>),
    Matching(Pattern),
}

pub struct Redirect {
    pub source: RuleSource,
    pub paths: Paths,
    pub status: StatusCode,
    /// Empty unless the status is a redirect's.
    pub target: Template,
}

/// The first one that matches answers.
pub fn apply<'a>(
    redirects: impl Iterator<Item = &'a Redirect>,
    context: &mut Context,
) -> Result<(), Stop> {
    for redirect in redirects {
        let (source, status) = (&redirect.source, redirect.status);
        let Some(mut url) = redirect.target(context).map_err(|it| source.blame(it))? else {
            continue;
        };
        if context.only_protects && !is_refusal(status) {
            context.skip_redirect(&url);
            continue;
        }
        context
            .progress
            .note(source, |_| format!("answers {}", status.as_str()));
        if redirect.target.0.is_empty() {
            return Err(Stop::Status(status));
        } else if url.starts_with(b"/") {
            url.splice(..0, context.origin().into_bytes());
        } else if !is_url(&url) {
            return Err(source.blame(Excess("the target is neither a URL nor begins with /")));
        }
        if !context.progress.query.is_empty() && !url.contains(&b'?') {
            // Behind a fragment, the query would be lost.
            let end = url.find_byte(b'#').unwrap_or(url.len());
            url.splice(
                end..end,
                b"?".iter().chain(&context.progress.query).copied(),
            );
        }
        return Err(Stop::Redirect(status, header_value(&url)));
    }
    Ok(())
}

pub fn is_url(text: &[u8]) -> bool {
    let is_scheme = |name: &[u8]| {
        name.iter()
            .all(|it| it.is_ascii_alphanumeric() || b"+-.".contains(it))
    };
    (text.split_once_str(":")).is_some_and(|(scheme, _)| !scheme.is_empty() && is_scheme(scheme))
}

impl Redirect {
    fn target(&self, context: &mut Context) -> Result<Option<Vec<u8>>, Excess> {
        let path = context.progress.location.url_path();
        match &self.paths {
            Paths::All => {}
            Paths::Below(start) => {
                let is_boundary =
                    |rest: &&[u8]| start.ends_with(b"/") || matches!(rest, [] | [b'/', ..]);
                let Some(rest) = path.strip_prefix(&start[..]).filter(is_boundary) else {
                    return Ok(None);
                };
                return Ok(Some(
                    [&self.target.expand(context)?, &escape_path(rest)[..]].concat(),
                ));
            }
            Paths::Matching(pattern) => match pattern.find(path, 0, &context.effort)? {
                Some(groups) => {
                    (context.last_groups, context.last_groups_are_query) = (groups, false)
                }
                None => return Ok(None),
            },
        }
        self.escaped_target(context).map(Some)
    }

    /// Only the rule's own `?` or `#` ends the path.
    fn escaped_target(&self, context: &Context) -> Result<Vec<u8>, Excess> {
        let (mut url, mut is_in_path) = (Vec::new(), true);
        for piece in &self.target.0 {
            let value = piece.value(context)?;
            let is_own = matches!(piece, Piece::Text(_)) || piece.is_query(context);
            let path_len = match value.find_byteset(b"?#") {
                _ if !is_in_path => 0,
                Some(mark) if is_own => mark,
                _ => value.len(),
            };
            let (path, rest) = value.split_at(path_len);
            is_in_path &= rest.is_empty();
            append(&mut url, &escape_path(path))?;
            append(
                &mut url,
                &escape(rest, |byte| {
                    byte <= b' ' || (!is_own && b"&#".contains(&byte))
                }),
            )?;
        }
        Ok(url)
    }
}

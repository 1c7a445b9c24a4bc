//! `RewriteRule`: one run through a folder's list of rules.

mod condition;
mod substitution;

use bstr::ByteSlice;
use http::StatusCode;

use super::context::Context;
use super::location::DiskPath;
use super::pattern::{Groups, Pattern};
use super::stop::{Excess, RuleSource, Stop, is_refusal};
use super::template::Template;
use super::text::{escape, escape_path, header_value};
pub use condition::{Check, Condition};
pub use substitution::Substitution;

const MAX_ROUNDS: u32 = 1000;
const MAX_GROWTH: usize = 16 << 10;

/// What follows a rule that has matched.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Then {
    #[default]
    Next,
    Skip(usize),
    Restart,
    Last,
    /// No rule is applied to the result either.
    End,
}

#[derive(Default)]
pub struct Effects {
    pub substitution: Option<Substitution>,
    /// A redirect's, or the answer's.
    pub status: Option<StatusCode>,
    /// Each is `name:value`, `name` or `!name`.
    pub variables: Vec<Template>,
    pub cookies: Vec<Template>,
    pub forced_type: Option<Template>,
    pub forced_handler: Option<Template>,
    pub then: Then,
    /// If it does not match, the next rule is skipped.
    pub is_chained: bool,
    pub skips_lookups: bool,
}

pub struct RewriteRule {
    source: RuleSource,
    pattern: Pattern,
    is_negated: bool,
    conditions: Vec<Condition>,
    effects: Effects,
    uses_groups: bool,
}

/// Where the rules of the folders above go.
#[derive(Default, Clone, Copy)]
pub struct Inheritance {
    /// `Some(true)` puts them first.
    pub takes: Option<bool>,
    /// The same, imposed on the folders below.
    pub gives: Option<bool>,
    pub refuses: bool,
    pub keeps_base: bool,
    pub includes_bare_folder: bool,
}

/// The rewriting of one folder or section.
#[derive(Default)]
pub struct Rewriting {
    /// On disk, with a slash at its end.
    pub folder: Vec<u8>,
    /// Patterns then see the whole path on disk, as under Apache.
    pub is_in_section: bool,
    pub is_on: Option<bool>,
    pub inheritance: Option<Inheritance>,
    pub base: Option<Vec<u8>>,
    pub rules: Vec<RewriteRule>,
}

#[derive(Default)]
pub struct Rewritten {
    /// The URL path to go on with, not yet decoded, and the rule that has made it.
    pub target: Option<(Vec<u8>, RuleSource)>,
    /// Of the last rule that has matched.
    pub then: Then,
}

/// `levels` go from the root down. The deepest one decides.
pub fn run<'a>(
    levels: impl Iterator<Item = &'a Rewriting>,
    context: &mut Context,
) -> Result<Rewritten, Stop> {
    let (mut rules, mut base, mut deepest) = (Vec::new(), None, None);
    let (mut is_on, mut above) = (false, Inheritance::default());
    for level in levels {
        let own = level.inheritance.unwrap_or(above);
        let given = above.gives.filter(|_| !own.refuses);
        match own.takes.into_iter().chain(given).min() {
            Some(true) => rules.extend(&level.rules),
            Some(false) => drop(rules.splice(..0, &level.rules)),
            None => drop(rules.splice(.., &level.rules)),
        }
        base = level.base.as_deref().or(base.filter(|_| own.keeps_base));
        (is_on, above, deepest) = (level.is_on.unwrap_or(is_on), own, Some(level));
    }
    let Some(level) = deepest.filter(|_| is_on) else {
        return Ok(Rewritten::default());
    };
    // The folder's name without its slash is left for the redirect that adds one.
    if level.folder.strip_suffix(b"/") == Some(context.progress.filename())
        && !above.includes_bare_folder
    {
        return Ok(Rewritten::default());
    }
    let mut run = RewriteRun {
        level,
        base,
        first_query: None,
        changed_by: None,
        status: StatusCode::FOUND,
        has_escaped_separator: false,
    };
    let then = run.apply_all(&rules, context)?;
    let target = run.finish(context)?;
    Ok(Rewritten { target, then })
}

struct RewriteRun<'a> {
    level: &'a Rewriting,
    base: Option<&'a [u8]>,
    first_query: Option<Vec<u8>>,
    changed_by: Option<&'a RewriteRule>,
    status: StatusCode,
    has_escaped_separator: bool,
}

impl<'a> RewriteRun<'a> {
    fn subject(&self, context: &Context) -> Vec<u8> {
        let (name, folder) = (context.progress.filename(), &self.level.folder[..]);
        let own = name
            .strip_prefix(folder)
            .filter(|_| !self.level.is_in_section);
        [own.unwrap_or(name), context.progress.path_info()].concat()
    }

    fn apply_all(
        &mut self,
        rules: &[&'a RewriteRule],
        context: &mut Context,
    ) -> Result<Then, Stop> {
        let (mut subject, mut next, mut rounds) = (self.subject(context), 0, 0);
        while let Some(&rule) = rules.get(next) {
            next += 1;
            let (effects, blame) = (&rule.effects, |excess| rule.source.blame(excess));
            if context.is_lookup && effects.skips_lookups {
                continue;
            }
            if !rule.matches(&subject, context).map_err(blame)? {
                next += rules[next - 1..]
                    .iter()
                    .take_while(|it| it.effects.is_chained)
                    .count();
                continue;
            }
            if !self.apply(rule, context)? {
                continue;
            }
            if effects.substitution.is_some() {
                subject = self.subject(context);
            }
            match effects.then {
                Then::Next => {}
                Then::Skip(count) => next = next.saturating_add(count),
                Then::Restart if rounds < MAX_ROUNDS => (next, rounds) = (0, rounds + 1),
                Then::Restart => {
                    let problem = "the rule has started the list again 1000 times";
                    return Err(Stop::Failed(format!("{}: {problem}", rule.source)));
                }
                Then::Last | Then::End => return Ok(effects.then),
            }
        }
        Ok(Then::Next)
    }

    /// Returns false if the rule has turned out to be a redirect that does not count.
    fn apply(&mut self, rule: &'a RewriteRule, context: &mut Context) -> Result<bool, Stop> {
        let (effects, source) = (&rule.effects, &rule.source);
        let Some(substitution) = &effects.substitution else {
            if context.only_protects && effects.status.is_some_and(|it| !is_refusal(it)) {
                return Ok(false);
            }
            effects.apply(context).map_err(|it| source.blame(it))?;
            let Some(status) = effects
                .status
                .filter(|it| !it.is_redirection() || *it == StatusCode::NOT_MODIFIED)
            else {
                context.progress.note(source, |_| "matches".into());
                return Ok(true);
            };
            context
                .progress
                .note(source, |_| format!("answers {}", status.as_str()));
            return Err(Stop::Status(status));
        };
        let result = substitution
            .expand(context)
            .map_err(|it| source.blame(it))?;
        let Some(mut result) = result else {
            (context.progress).note(source, |_| "refuses a ? that came from the request".into());
            return Err(Stop::Misdirected(StatusCode::FORBIDDEN));
        };
        let mut name = std::mem::take(&mut result.name);
        if name.len() > MAX_GROWTH + context.target.len() {
            return Err(Stop::Failed(format!(
                "{source}: the rule has added more than 16 KiB to the path"
            )));
        } else if scheme_len(&name).is_none() {
            if !name.starts_with(b"/") {
                name.splice(..0, self.level.folder.iter().copied());
            }
            if effects.status.is_some() {
                name.splice(..0, context.origin().into_bytes());
            }
        } else if effects.status.is_none() {
            name = on_own_host(&name, &context.origin())
                .map(Vec::from)
                .unwrap_or(name);
        }
        if context.only_protects && scheme_len(&name).is_some() {
            context.skip_redirect(&name);
            return Ok(false);
        }
        effects.apply(context).map_err(|it| source.blame(it))?;
        if scheme_len(&name).is_some() {
            self.status = effects.status.unwrap_or(StatusCode::FOUND);
        }
        let progress = &mut *context.progress;
        self.first_query
            .get_or_insert_with(|| progress.query.clone());
        self.has_escaped_separator |= result.has_escaped_separator;
        substitution
            .change_query(&mut progress.query, result.query)
            .map_err(|it| source.blame(it))?;
        progress.keeps_path_info &= !substitution.drops_path_info;
        (progress.filename, self.changed_by) = (Some(name), Some(rule));
        progress.note(source, |it| {
            let name = it
                .filename()
                .strip_prefix(it.location.root())
                .unwrap_or(it.filename());
            let mark = if it.query.is_empty() { "" } else { "?" };
            format!(
                "rewrites to {}{mark}{}",
                name.escape_ascii(),
                it.query.escape_ascii()
            )
        });
        Ok(true)
    }

    /// A path on disk becomes the URL path that leads there.
    fn to_url_path(&self, path: &[u8], location: &DiskPath) -> Vec<u8> {
        match self.base.zip(path.strip_prefix(&self.level.folder[..])) {
            Some((base, rest)) => [base.trim_end_with(|it| it == '/'), b"/", rest].concat(),
            None => location.url_path_of(path).unwrap_or_else(|| path.into()),
        }
    }

    fn finish(&self, context: &mut Context) -> Result<Option<(Vec<u8>, RuleSource)>, Stop> {
        let progress = &mut *context.progress;
        let (Some(rule), Some(name)) = (self.changed_by, progress.filename.take()) else {
            return Ok(None);
        };
        let (location, query) = (&progress.location, &progress.query);
        let has_new_query = self.first_query.as_ref() != Some(query);
        let is_unfit = |byte: u8| byte <= b' ' || byte == 0x7f;
        let Some(scheme) = scheme_len(&name) else {
            let target = self.to_url_path(&name, location);
            if has_new_query {
                progress.query = escape(query, |byte| is_unfit(byte) || byte == b'#');
            }
            return Ok(
                (name != progress.location.filename()).then(|| (target, rule.source.clone()))
            );
        };
        let has_host = name[..scheme].ends_with(b"/");
        let host_len = name[scheme..]
            .find_byte(b'/')
            .unwrap_or(name.len() - scheme);
        let (origin, path) = name.split_at(scheme + usize::from(has_host) * host_len);
        let path = self.to_url_path(path, location);
        let is_verbatim = (rule.effects.substitution.as_ref()).is_some_and(|it| it.is_verbatim);
        let mut url = escape(origin, |byte| byte == b'?');
        url.extend(match is_verbatim {
            true => escape(&path, |byte| byte == b'?'),
            false => escape_path(&path),
        });
        url.extend(b"?".iter().filter(|_| !query.is_empty()));
        url.extend(match has_new_query && !is_verbatim {
            true if self.has_escaped_separator => escape_path(query).replace("%2526", "%26"),
            true => escape_path(query),
            false => query.clone(),
        });
        Err(Stop::Redirect(
            self.status,
            header_value(&escape(&url, is_unfit)),
        ))
    }
}

impl RewriteRule {
    pub fn new(
        source: RuleSource,
        (pattern, is_negated): (Pattern, bool),
        conditions: Vec<Condition>,
        effects: Effects,
    ) -> Self {
        let mut texts = (effects.substitution.iter().map(|it| &it.text))
            .chain(effects.variables.iter().chain(&effects.cookies))
            .chain(effects.forced_type.iter().chain(&effects.forced_handler))
            .chain(conditions.iter().map(|it| &it.subject));
        Self {
            uses_groups: texts.any(Template::has_groups),
            source,
            pattern,
            is_negated,
            conditions,
            effects,
        }
    }

    fn matches(&self, subject: &[u8], context: &mut Context) -> Result<bool, Excess> {
        if self.uses_groups {
            let groups = self.pattern.find(subject, 0, &context.effort)?;
            if groups.is_some() == self.is_negated {
                return Ok(false);
            }
            (context.rule_groups, context.last_groups) =
                (groups.unwrap_or_default(), Groups::default());
        } else if self.pattern.is_match(subject, &context.effort)? == self.is_negated {
            return Ok(false);
        }
        condition::all_hold(&self.conditions, self.uses_groups, context)
    }
}

impl Effects {
    /// All but the substitution.
    fn apply(&self, context: &mut Context) -> Result<(), Excess> {
        for variable in &self.variables {
            let text = variable.expand(context)?.into_owned();
            let environment = &mut context.progress.environment;
            match (text.strip_prefix(b"!"), text.split_once_str(":")) {
                (Some(name), _) => environment.unset(name),
                (None, Some((name, value))) => environment.set_by_rule(name, value)?,
                (None, None) => environment.set_by_rule(&text, "")?,
            }
        }
        for cookie in &self.cookies {
            let cookie = substitution::cookie(&cookie.expand(context)?);
            let name = |it: &http::HeaderValue| it.as_bytes().split_str("=").next().map(Vec::from);
            let cookies = &mut context.progress.cookies;
            let is_new =
                |new: &_| cookies.len() < 100 && cookies.iter().all(|it| name(it) != name(new));
            let cookie = cookie.filter(is_new);
            cookies.extend(cookie);
        }
        if let Some(kind) = &self.forced_type {
            context.progress.forced_type = Some(kind.expand(context)?.to_ascii_lowercase());
        }
        if let Some(handler) = &self.forced_handler {
            context.progress.forced_handler = Some(handler.expand(context)?.to_ascii_lowercase());
        }
        Ok(())
    }
}

/// The length of `https://` and its like, if the target is a whole URL.
fn scheme_len(target: &[u8]) -> Option<usize> {
    const SCHEMES: [&str; 6] = [
        "http://", "https://", "ftp://", "ws://", "wss://", "mailto:",
    ];
    let starts_with = |it: &&str| {
        (target.get(..it.len())).is_some_and(|start| start.eq_ignore_ascii_case(it.as_bytes()))
    };
    SCHEMES.into_iter().find(starts_with).map(str::len)
}

fn on_own_host<'a>(url: &'a [u8], origin: &str) -> Option<&'a [u8]> {
    let (start, path) = url.split_at_checked(origin.len())?;
    match path {
        _ if !start.eq_ignore_ascii_case(origin.as_bytes()) => None,
        [] => Some(b"/"),
        _ => path.starts_with(b"/").then_some(path),
    }
}

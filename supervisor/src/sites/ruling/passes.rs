//! Apache's order of work: a pass through the rules for a path, and another for each path that they
//! rewrite it to.

use std::sync::Arc;

use http::StatusCode;

use super::admission;
use crate::sites::path;
use crate::sites::routing::{Located, Place, Route, Routed, Router};
use crate::sites::rules::context::Context;
use crate::sites::rules::rewrite::{self, Then};
use crate::sites::rules::scope::Scopes;
use crate::sites::rules::stop::{RuleSource, Stop, is_refusal};
use crate::sites::rules::{escape_path, header_value, redirects};

const MAX_REWRITES: usize = 10;
const USUAL_INDEX: [&[u8]; 2] = [b"index.php", b"index.html"];

/// A URL path to go on with, and the rule that has made it.
type Onward = Option<(Vec<u8>, RuleSource)>;

pub(super) struct Walk<'a> {
    pub(super) router: &'a Router,
    pub(super) context: Context<'a>,
    pub(super) place: Arc<Place>,
    pub(super) scopes: Scopes,
    /// A rule has dealt with the path, so the site's own fallback does not apply to it.
    pub(super) is_claimed: bool,
    pub(super) is_rewritten: bool,
    has_ended_rewriting: bool,
}

/// Where the passes have ended.
pub(super) enum Arrival {
    AtPlace,
    /// The server's own rules deny the path that a rule has led to.
    Denied(Routed),
}

impl<'a> Walk<'a> {
    pub(super) fn new(router: &'a Router, context: Context<'a>, place: Arc<Place>) -> Self {
        Self {
            router,
            context,
            place,
            scopes: Scopes::default(),
            is_claimed: false,
            is_rewritten: false,
            has_ended_rewriting: false,
        }
    }

    pub(super) async fn route(&mut self) -> Result<Routed, Stop> {
        if let Arrival::Denied(denial) = self.follow().await? {
            return Ok(denial);
        }
        let location = &self.context.progress.location;
        let is_there = location.is_file()
            && (location.path_info().is_empty() || path::is_php(location.name()));
        if self.router.is_traditional() && !is_there {
            if location.is_folder() && self.claims_folder() {
                return Err(Stop::FORBIDDEN);
            }
            let has_own_fallback = self.scopes.last(|it| it.fallback.as_ref()).is_some()
                || self.scopes.error_document(StatusCode::NOT_FOUND).is_some();
            if self.is_claimed || (has_own_fallback && !location.is_folder()) {
                return Err(Stop::Status(StatusCode::NOT_FOUND));
            }
        }
        self.admit(self.router.route(&self.place)).await
    }

    /// The site's own routing may lead to a file in another folder, whose rules then count too.
    pub(super) async fn admit(&mut self, routed: Routed) -> Result<Routed, Stop> {
        let Some((route, name)) =
            (routed.as_ref().ok()).and_then(|it| Some((it, self.router.name_of(it)?)))
        else {
            return Ok(routed);
        };
        if name != self.context.progress.location.name() {
            Box::pin(self.judge_stand_in(self.router.locate_routed(name))).await?;
        }
        admission::check(route, self.router, &self.scopes, self.context.progress)?;
        Ok(routed)
    }

    /// Takes the file through a pass that can only refuse, as if a rule had led there.
    async fn judge_stand_in(&mut self, place: Arc<Place>) -> Result<(), Stop> {
        let (asked, only_protects) = (self.context.progress.clone(), self.context.only_protects);
        let folder = asked.location.name();
        let rest = place
            .path
            .whole()
            .strip_prefix(folder)
            .filter(|_| folder.ends_with(b"/"));
        // What was granted for another path must not open the file, unless it is that folder's index.
        self.context.is_lookup = rest.is_some_and(|it| !it.contains(&b'/'));
        if !self.context.is_lookup {
            self.context.progress.record_redirect();
        }
        self.context.only_protects = true;
        let passed = self.pass(place).await;
        (self.context.only_protects, self.context.is_lookup) = (only_protects, false);
        let progress = &mut *self.context.progress;
        (progress.environment, progress.query) = (asked.environment, asked.query);
        progress.user = progress.user.take().or(asked.user).or(asked.earlier_user);
        passed.map(drop)
    }

    pub(super) async fn follow(&mut self) -> Result<Arrival, Stop> {
        let mut rewrites = 0;
        loop {
            let mut onward = self.pass(self.place.clone()).await?;
            if self.router.is_traditional() && !self.context.progress.location.is_file() {
                onward = Box::pin(self.find_stand_in(onward)).await?;
            }
            for rule in self.scopes.iter().flat_map(|it| &it.request_headers) {
                rule.apply_to_request(&mut self.context)?;
            }
            let Some((target, source)) = onward else {
                return Ok(Arrival::AtPlace);
            };
            if rewrites == MAX_REWRITES {
                return Err(Stop::Endless(format!(
                    "{source}: the rules have rewritten the path more than {MAX_REWRITES} times"
                )));
            }
            (rewrites, self.is_rewritten) = (rewrites + 1, true);
            if let Err(denial) = self.move_on(&target)? {
                return Ok(Arrival::Denied(denial));
            }
        }
    }

    /// Makes another path the request's, and leaves word of the last one in `REDIRECT_*`.
    pub(super) fn move_on(&mut self, target: &[u8]) -> Result<Result<(), Routed>, Stop> {
        let located = self.locate(target)?;
        self.context.progress.record_redirect();
        self.is_claimed = true;
        Ok(located.map(|place| self.place = place))
    }

    fn locate(&self, target: &[u8]) -> Result<Located, Stop> {
        let path = path::without_dots(target).ok_or(Stop::Misdirected(StatusCode::BAD_REQUEST))?;
        Ok(self.router.locate(&path))
    }

    async fn enter(&mut self, place: Arc<Place>) -> Result<(), Stop> {
        self.context
            .progress
            .move_to(self.router.location(&place).clone());
        self.place = place;
        self.scopes.0.clear();
        for file in &self.place.rule_files {
            self.scopes
                .0
                .push(file.rules().await.map_err(Stop::Closed)?);
        }
        self.scopes.add_sections(&mut self.context)
    }

    async fn pass(&mut self, place: Arc<Place>) -> Result<Onward, Stop> {
        self.enter(place).await?;
        let (scopes, context) = (&self.scopes, &mut self.context);
        if !context.is_lookup {
            (scopes.iter().flat_map(|it| &it.assignments)).try_for_each(|it| it.apply(context))?;
        }
        scopes.access().check(context).await?;
        let mut onward = None;
        if context.is_lookup || !self.has_ended_rewriting {
            let rewritten = rewrite::run(
                scopes.iter().filter_map(|it| it.rewriting.as_ref()),
                context,
            )?;
            self.is_claimed |= rewritten.then >= Then::Last && !context.is_lookup;
            self.has_ended_rewriting |= rewritten.then == Then::End && !context.is_lookup;
            onward = rewritten.target;
        }
        redirects::apply(scopes.iter().rev().flat_map(|it| &it.redirects), context)?;
        (scopes.iter().flat_map(|it| &it.late_assignments)).try_for_each(|it| it.apply(context))?;
        Ok(onward)
    }

    fn claims_folder(&self) -> bool {
        self.is_claimed || self.scopes.iter().any(|it| it.claims_folders)
    }

    /// A folder's index, or the fallback for what is missing.
    async fn find_stand_in(&mut self, onward: Onward) -> Result<Onward, Stop> {
        let location = self.context.progress.location.clone();
        let path = location.url_path();
        if location.is_folder() && !path.ends_with(b"/") {
            return self.add_slash(onward.is_some()).map(|()| onward);
        }
        if onward.is_some() {
            return Ok(onward);
        }
        let index = || {
            (self.scopes.last(|it| it.index.clone()))
                .unwrap_or_else(|| USUAL_INDEX.map(Vec::from).into())
        };
        let mut names = location.is_folder().then(index).unwrap_or_default();
        names.extend(
            self.scopes
                .last(|it| it.fallback.clone())
                .filter(|it| !it.is_empty()),
        );
        let folder = escape_path(
            &path[..path
                .iter()
                .rposition(|&it| it == b'/')
                .map_or(0, |it| it + 1)],
        );
        let mut refusal = None;
        for name in &names {
            let target = if name.starts_with(b"/") {
                name.clone()
            } else {
                [&folder[..], name].concat()
            };
            match self.look_up(&target).await {
                Ok(Some(onward)) => return Ok(onward),
                Ok(None) | Err(Stop::Status(StatusCode::NOT_FOUND)) => {}
                Err(stop) if is_refusal(stop.status()) => refusal = Some(stop),
                Err(redirect) => return Err(redirect),
            }
        }
        refusal.map_or(Ok(None), Err)
    }

    /// Goes on from `target` if there is a file, and otherwise changes nothing.
    async fn look_up(&mut self, target: &[u8]) -> Result<Option<Onward>, Stop> {
        let mut parts = target.splitn(2, |&byte| byte == b'?');
        let Ok(place) = self.locate(parts.next().unwrap_or_default())? else {
            return Ok(None);
        };
        let is_file = self.router.location(&place).is_file();
        let before = (
            self.place.clone(),
            std::mem::take(&mut self.scopes),
            self.context.progress.clone(),
        );
        parts.for_each(|query| self.context.progress.query = query.into());
        self.context.is_lookup = true;
        let passed = self.pass(place).await;
        self.context.is_lookup = false;
        if is_file && passed.is_ok() {
            // Where both have set a variable, the script gets the value for the path that was asked for.
            let environment = &mut self.context.progress.environment;
            (before.2.environment.0.into_iter())
                .for_each(|(name, value)| environment.set(&name, value));
            return passed.map(Some);
        }
        let trace = self.context.progress.trace.take_if(|_| passed.is_err());
        (self.place, self.scopes, *self.context.progress) = before;
        self.context.progress.trace = trace.or(self.context.progress.trace.take());
        passed.map(|_| None)
    }

    /// Where the rules have no part in the folder, the site's own routing decides that.
    fn add_slash(&self, is_rewritten: bool) -> Result<(), Stop> {
        let progress = &self.context.progress;
        let has_own_rules = self
            .place
            .rule_files
            .last()
            .is_some_and(|it| it.depth() == self.place.path.whole().len());
        if self.scopes.last(|it| it.adds_slash) == Some(false) {
            return if is_rewritten {
                Ok(())
            } else {
                Err(Stop::FORBIDDEN)
            };
        }
        let has_index = matches!(self.router.route(&self.place), Ok(Route::Redirect(_)));
        if self.context.only_protects
            || !(is_rewritten || has_own_rules || has_index || self.claims_folder())
        {
            return Ok(());
        }
        let mark = if progress.query.is_empty() {
            &b""[..]
        } else {
            b"?"
        };
        let url = [
            self.router.folder_url(&self.place.path).as_bytes(),
            mark,
            &progress.query,
        ]
        .concat();
        Err(Stop::Redirect(
            StatusCode::MOVED_PERMANENTLY,
            header_value(&url),
        ))
    }
}

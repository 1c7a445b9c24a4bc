//! The rules in the configuration file. They are the operator's, so they enclose those of rule files,
//! which cannot lift them.

use std::path::PathBuf;
use std::sync::Arc;

use bstr::ByteSlice;
use http::StatusCode;

use super::response::Ruling;
use super::{Resolved, by_rule_files, errors};
use crate::config::{Line, Report, SiteSettings};
use crate::disk::{Owners, links};
use crate::http::{Request, Response, query_of};
use crate::sites::path::{CleanPath, is_php};
use crate::sites::routing::{Router, check_access};
use crate::sites::rules::DiskPath;
use crate::sites::rules::access::{Access, Methods, Requirement, Who};
use crate::sites::rules::context::{Context, Progress};
use crate::sites::rules::headers::{self, Change, HeaderRule, Proviso};
use crate::sites::rules::pattern::Pattern;
use crate::sites::rules::redirects::{self, Paths, Redirect};
use crate::sites::rules::stop::{RuleSource, Stop};
use crate::sites::rules::template::Template;

const MAX_READINGS: usize = 32;

/// A path, with all below it, that needs a password.
struct PasswordArea {
    /// Without a slash at its end.
    path: Vec<u8>,
    requirement: (RuleSource, Requirement),
    realm: Option<String>,
    users_file: PathBuf,
}

pub struct SiteRules {
    redirects: Vec<Redirect>,
    areas: Vec<PasswordArea>,
    headers: Vec<HeaderRule>,
    /// The headers are the same for every path.
    any_path: Arc<DiskPath>,
}

fn source(line: &Line) -> RuleSource {
    let (file, line) = line.place();
    RuleSource {
        file: file.into(),
        line: line as u32,
    }
}

impl SiteRules {
    pub fn new(settings: &SiteSettings, router: Option<&Router>, report: &mut Report) -> Self {
        let mut rules = Self {
            redirects: Vec::new(),
            areas: Vec::new(),
            headers: Vec::new(),
            any_path: DiskPath::of_url(b"/").into(),
        };
        for it in settings.redirect.iter().flatten() {
            let whole = |_| Pattern::new(format!("^(?:{})$", it.from).as_bytes(), false);
            let pattern = Pattern::new(it.from.as_bytes(), false).and_then(whole);
            rules.redirects.extend(
                report
                    .check(pattern.map_err(|error| it.line.say(error)))
                    .map(|pattern| Redirect {
                        source: source(&it.line),
                        paths: Paths::Matching(pattern),
                        status: it.status,
                        target: Template::for_replacing(
                            it.to.as_deref().unwrap_or_default().as_bytes(),
                        ),
                    }),
            );
        }
        rules
            .areas
            .extend(settings.auth.iter().flatten().map(|it| PasswordArea {
                path: it.path.as_str().into(),
                requirement: (
                    source(&it.line),
                    Requirement::One(Methods::default(), Who::AnyUser),
                ),
                realm: it.realm.clone(),
                users_file: it.users_file.clone(),
            }));
        for it in settings.auth.iter().flatten() {
            if router.is_some_and(|router| router.would_send(&it.users_file)) {
                let problem = "users_file could be downloaded; move it out of the document root";
                report.errors.push(it.line.say(problem));
            }
        }
        for it in settings.headers.iter().flatten() {
            if headers::is_framing(&it.name) {
                report
                    .errors
                    .push(it.line.say(format!("{} is for the server to set", it.name)));
            }
            rules.headers.push(HeaderRule {
                source: source(&it.line),
                name: it.name.clone(),
                change: if it.value.is_empty() {
                    Change::Unset
                } else {
                    Change::Set
                },
                value: Template::literal(it.value.as_bytes()),
                proviso: Proviso::None,
                is_for_all: true,
            });
        }
        rules
    }

    /// Call it as the serving user.
    pub fn survey(settings: &SiteSettings, report: &mut Report) {
        for auth in settings.auth.iter().flatten() {
            let file = &auth.users_file;
            let problem = check_access("users_file", file).and_then(|()| {
                links::open_for_site(file)
                    .map_err(|error| format!("users_file {file:?} cannot be read: {error}"))
            });
            report
                .defects
                .extend(problem.err().map(|it| auth.line.say(it)));
        }
    }

    pub fn judge_requests(&self) -> bool {
        !(self.redirects.is_empty() && self.areas.is_empty())
    }

    pub async fn resolve(
        &self,
        router: &Router,
        request: &Request<'_>,
        is_traced: bool,
    ) -> Resolved {
        let Some(path) = CleanPath::parse(request.head.uri.path()) else {
            return (Err(StatusCode::NOT_FOUND), None);
        };
        let progress = Progress::new(
            DiskPath::of_url(path.whole()).into(),
            query_of(&request.target()),
        );
        let mut own = Box::new(Ruling::new(progress));
        own.progress.trace = is_traced.then(Vec::new);
        let mut context = Context::new(request, &mut own.progress);
        let judged = async {
            redirects::apply(self.redirects.iter(), &mut context)?;
            let area = self.area_of(path.whole());
            if let Some(area) = area {
                area.admit(&mut context).await?;
            }
            // An area around that one gives way to it.
            let other_area = |path: &[u8]| {
                (self.area_of(path)).filter(|other| area.is_none_or(|it| !other.covers(&it.path)))
            };
            let readings =
                other_readings(path.whole()).ok_or(Stop::Status(StatusCode::NOT_FOUND))?;
            for other in readings.iter().filter_map(|it| other_area(it)) {
                other.admit(&mut context).await?;
            }
            let resolved = by_rule_files(router, request, is_traced).await;
            // A rewrite, an index or a fallback may have led into another area.
            let name = (resolved.0.as_ref().ok()).and_then(|it| router.name_of(it));
            if let Some(other) =
                name.and_then(|it| other_area(&[router.mount_path.as_bytes(), it].concat()))
            {
                other.admit(&mut context).await?;
            }
            Ok::<_, Stop>(resolved)
        };
        match judged.await {
            Ok((routed, Some(mut ruling))) => {
                ruling.progress.continue_from(own.progress);
                (routed, Some(ruling))
            }
            Ok((routed, None)) => {
                own.is_handled = routed.is_ok();
                (routed, Some(own))
            }
            Err(stop) => {
                errors::log(&stop, &mut Context::new(request, &mut own.progress));
                own.headers.extend(stop.header());
                (Err(stop.status()), Some(own))
            }
        }
    }

    fn area_of(&self, path: &[u8]) -> Option<&PasswordArea> {
        (self.areas.iter().filter(|it| it.covers(path))).max_by_key(|it| it.path.len())
    }

    pub fn set_headers(&self, request: &Request, response: &mut Response) {
        if self.headers.is_empty() {
            return;
        }
        let mut progress = Progress::new(self.any_path.clone(), b"");
        let mut context = Context::new(request, &mut progress);
        context.response = Some((response.status(), std::mem::take(response.headers_mut())));
        if let Err(Stop::Failed(problem)) =
            headers::apply_to_response(self.headers.iter(), false, &mut context)
        {
            tracing::error!("{problem}");
        }
        *response.headers_mut() = context.response.unwrap_or_default().1;
    }
}

/// What a front controller may take a path for. To Symfony and Laravel, `/app/index.php/admin` is
/// `/admin` within `/app`, and so is `/app/index.phpadmin`. `None` if there are too many scripts.
fn other_readings(path: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut readings = Vec::new();
    for end in (4..path.len()).filter(|&end| is_php(&path[..end])) {
        let (script, rest) = path.split_at(end);
        let folder = &script[..script.rfind_byte(b'/').unwrap_or(0)];
        let rest = rest.strip_prefix(b"/").unwrap_or(rest);
        readings.extend([&b""[..], folder].map(|start| [start, b"/", rest].concat()));
        if readings.len() > MAX_READINGS {
            return None;
        }
    }
    Some(readings)
}

impl PasswordArea {
    /// In any letter case, since an application's router or the file system may ignore that.
    fn covers(&self, path: &[u8]) -> bool {
        let split = path.split_at_checked(self.path.len());
        split.is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(&self.path) && matches!(rest, [] | [b'/', ..])
        })
    }

    async fn admit(&self, context: &mut Context<'_>) -> Result<(), Stop> {
        let access = Access {
            admittance: None,
            requirement: Some(&self.requirement),
            realm: self.realm.as_deref().map(str::as_bytes),
            // The operator has named it.
            user_file: Some((&self.users_file, Owners::default())),
        };
        access.check(context).await
    }
}

//! Who may have a path: `Require`, and the older `Order`, `Allow` and `Deny`.

use std::path::Path;
use std::sync::Arc;

use http::Method;
use ipnet::IpNet;

use super::context::Context;
use super::expression::Expression;
use super::passwords;
use super::stop::{Excess, RuleSource, Stop};
use super::text::header_value;
use crate::disk::Owners;

/// The methods to which a rule applies: for each list, whether they are in it or not.
#[derive(Default, Clone)]
pub struct Methods(Arc<[(Vec<Vec<u8>>, bool)]>);

impl Methods {
    pub fn narrowed(&self, names: Vec<Vec<u8>>, is_listed: bool) -> Self {
        Self(self.0.iter().cloned().chain([(names, is_listed)]).collect())
    }

    fn include(&self, method: &Method) -> bool {
        self.0
            .iter()
            .all(|(names, is_listed)| is_among(method, names) == *is_listed)
    }
}

/// `GET` and `HEAD` count as one.
fn is_among(method: &Method, names: &[Vec<u8>]) -> bool {
    fn fold(name: &[u8]) -> &[u8] {
        if name.eq_ignore_ascii_case(b"HEAD") {
            b"GET"
        } else {
            name
        }
    }
    (names.iter()).any(|name| fold(name).eq_ignore_ascii_case(fold(method.as_str().as_bytes())))
}

pub enum Who {
    Everyone,
    Networks(Vec<IpNet>),
    /// This machine.
    Local,
    WithVariable(Vec<Vec<u8>>),
    WithoutVariable(Vec<u8>),
    WithMethod(Vec<Vec<u8>>),
    Where(Expression),
    AnyUser,
    Users(Vec<Vec<u8>>),
}

/// From the one that prevails in `RequireAll`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Judgement {
    Denied,
    NeedsUser,
    Granted,
}

impl Who {
    pub const NOBODY: Self = Self::Networks(Vec::new());

    fn judge(&self, context: &mut Context) -> Result<Judgement, Excess> {
        let (ip, progress) = (context.client_ip(), &*context.progress);
        let is_granted = match (self, &progress.user) {
            (Self::AnyUser | Self::Users(_), None) => return Ok(Judgement::NeedsUser),
            (Self::Users(names), Some(user)) => names.contains(user),
            (Self::Everyone | Self::AnyUser, _) => true,
            (Self::Networks(networks), _) => networks.iter().any(|it| it.contains(&ip)),
            (Self::Local, _) => ip.is_loopback() || ip.to_string() == context.peer.local_ip,
            (Self::WithVariable(names), _) => names
                .iter()
                .any(|it| progress.environment.get(it).is_some()),
            (Self::WithoutVariable(name), _) => progress.environment.get(name).is_none(),
            (Self::WithMethod(names), _) => is_among(context.method(), names),
            (Self::Where(expression), user) => {
                let may_change = user.is_none() && expression.reads_user();
                match expression.holds(context)? {
                    false if may_change => return Ok(Judgement::NeedsUser),
                    holds => holds,
                }
            }
        };
        context.progress.is_privileged |= is_granted
            && matches!(
                self,
                Self::Networks(_) | Self::Local | Self::AnyUser | Self::Users(_)
            );
        Ok(if is_granted {
            Judgement::Granted
        } else {
            Judgement::Denied
        })
    }
}

pub enum Requirement {
    One(Methods, Who),
    All(Vec<Requirement>),
    Any(Vec<Requirement>),
    /// It can deny, and never grant.
    Not(Box<Requirement>),
}

impl Requirement {
    fn applies_to(&self, method: &Method) -> bool {
        match self {
            Self::One(methods, _) => methods.include(method),
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|it| it.applies_to(method)),
            Self::Not(inner) => inner.applies_to(method),
        }
    }

    /// `None` is no opinion. `is_needed` says whether all beside it must grant too.
    fn judge(&self, is_needed: bool, context: &mut Context) -> Result<Option<Judgement>, Excess> {
        if !self.applies_to(context.method()) {
            return Ok(is_needed.then_some(Judgement::Granted));
        }
        let (parts, needs_all) = match self {
            Self::One(_, who) => return who.judge(context).map(Some),
            Self::Not(inner) => {
                let is_granted = inner.judge(false, context)? == Some(Judgement::Granted);
                return Ok(is_granted.then_some(Judgement::Denied));
            }
            Self::All(parts) => (parts, true),
            Self::Any(parts) => (parts, false),
        };
        let judgements = parts.iter().map(|it| it.judge(needs_all, context));
        let judgements = judgements
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten();
        Ok(if needs_all {
            judgements.min()
        } else {
            judgements.max()
        })
    }
}

/// `Order`, `Allow`, `Deny` and `Satisfy`. One of them replaces all those of the folders above.
pub struct Admittance {
    pub source: RuleSource,
    /// Whether a client must be allowed and not denied. Otherwise one of the two is enough.
    pub is_strict: Vec<(Methods, bool)>,
    /// Whether passing this makes `Require` needless, and the reverse.
    pub is_alternative: Vec<(Methods, bool)>,
    pub allowed: Vec<(Methods, Who)>,
    pub denied: Vec<(Methods, Who)>,
}

fn last_choice(choices: &[(Methods, bool)], method: &Method) -> bool {
    (choices.iter().rfind(|(methods, _)| methods.include(method))).is_some_and(|it| it.1)
}

impl Admittance {
    fn admits(&self, context: &mut Context) -> Result<bool, Excess> {
        let mut is_in = |list: &[(Methods, Who)]| {
            for (methods, who) in list {
                context.effort.step(0)?;
                if methods.include(context.method()) && who.judge(context)? == Judgement::Granted {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let (is_allowed, is_denied) = (is_in(&self.allowed)?, is_in(&self.denied)?);
        Ok(match last_choice(&self.is_strict, context.method()) {
            true => is_allowed && !is_denied,
            false => is_allowed || !is_denied,
        })
    }
}

/// The rules that are in force for one path.
pub struct Access<'a> {
    pub admittance: Option<&'a Admittance>,
    pub requirement: Option<&'a (RuleSource, Requirement)>,
    pub realm: Option<&'a [u8]>,
    pub user_file: Option<(&'a Path, Owners)>,
}

impl Access<'_> {
    pub async fn check(&self, context: &mut Context<'_>) -> Result<(), Stop> {
        context.progress.user = None;
        if let Some(rules) = self.admittance {
            let admits = rules.admits(context).map_err(|it| rules.source.blame(it))?;
            (context.progress).note(&rules.source, |_| {
                if admits { "allows" } else { "denies" }.into()
            });
            match (admits, last_choice(&rules.is_alternative, context.method())) {
                (true, true) => return Ok(()),
                (false, false) => return Err(Stop::FORBIDDEN),
                _ => {}
            }
        }
        let Some((source, requirement)) = self.requirement else {
            return Ok(());
        };
        let judge = |context: &mut Context| {
            let judgement = requirement
                .judge(true, context)
                .map_err(|it| source.blame(it))?;
            context.progress.note(source, |_| match judgement {
                Some(Judgement::Granted) => "grants access".into(),
                Some(Judgement::NeedsUser) => "asks for a user".into(),
                _ => "denies access".into(),
            });
            Ok(judgement)
        };
        match judge(context)? {
            Some(Judgement::Granted) => return Ok(()),
            Some(Judgement::NeedsUser) => {}
            _ => return Err(Stop::FORBIDDEN),
        }
        let (file, owners) = (self.user_file).ok_or_else(|| {
            source.blame(Excess("a user is required, but there is no AuthUserFile"))
        })?;
        let credentials = passwords::credentials(context.headers());
        if let Some(credentials) = credentials {
            context.progress.user = Box::pin(passwords::user(file, owners, credentials))
                .await
                .map_err(|problem| match problem {
                    passwords::Trouble::Busy => Stop::Status(http::StatusCode::SERVICE_UNAVAILABLE),
                    passwords::Trouble::File(problem) => {
                        Stop::Failed(format!("{source}: {}: {problem}", file.display()))
                    }
                })?;
        }
        if context.progress.user.is_some() && judge(context)? == Some(Judgement::Granted) {
            return Ok(());
        }
        let realm = self
            .realm
            .unwrap_or(b"Restricted")
            .iter()
            .flat_map(|byte| match byte {
                b'"' | b'\\' => vec![b'\\', *byte],
                _ => vec![*byte],
            });
        Err(Stop::Challenge(header_value(
            &[b"Basic realm=\"", &realm.collect::<Vec<_>>()[..], b"\""].concat(),
        )))
    }
}

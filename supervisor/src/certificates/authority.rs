//! Ordering a certificate by ACME (RFC 8555), and asking when to renew it (RFC 9773).

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, bail};
use http::StatusCode;
use instant_acme::{
    Account, AuthorizationStatus, CertificateIdentifier, Error, Identifier, NewOrder, Order,
    OrderStatus, RetryPolicy,
};
use tokio::sync::Semaphore;

use super::account::Registration;
use super::backoff::Setback;
use super::challenges::{Challenges, Method};
use super::plan::AcmePlan;
use super::store::{PemPair, StoreFile};
use super::transport::{AcmeTransport, Unavailable};
use crate::launcher::Launcher;
use crate::tls::Certificate;

/// Keeps a server with hundreds of hosts below the authority's limit on requests.
const MAX_CONVERSATIONS: usize = 4;

const POLLING: RetryPolicy = (RetryPolicy::new().backoff(1.5)).timeout(Duration::from_secs(180));

pub(super) struct Authority {
    pub(super) plan: AcmePlan,
    launcher: Launcher,
    registration: Registration,
    challenges: Arc<Challenges>,
    conversations: Semaphore,
}

/// When the authority wants a certificate renewed.
pub(super) struct Advice {
    pub(super) window: Range<SystemTime>,
    pub(super) ask_again_in: Duration,
}

/// The authority could not see that the host leads here. Another method may work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotValidated(String);

impl Authority {
    pub(super) fn new(plan: AcmePlan, launcher: &Launcher, challenges: Arc<Challenges>) -> Self {
        Self {
            registration: Registration {
                directory: plan.directory.clone(),
                email: plan.email.clone(),
                transport: AcmeTransport::new(plan.client.clone()),
                file: StoreFile::account(launcher, &plan.directory),
                turn: Default::default(),
            },
            conversations: Semaphore::new(MAX_CONVERSATIONS),
            launcher: launcher.clone(),
            challenges,
            plan,
        }
    }

    pub(super) fn file_of(&self, host: &str) -> StoreFile {
        StoreFile::host(&self.launcher, &self.plan.directory, host)
    }

    /// `None` if the authority gives no advice.
    pub(super) async fn advice(&self, certificate: &Certificate) -> Result<Option<Advice>> {
        let Ok(id) = CertificateIdentifier::try_from(certificate.leaf()) else {
            return Ok(None);
        };
        let _conversation = self.conversations.acquire().await?;
        let (info, ask_again_in) = match self.registration.open().await?.renewal_info(&id).await {
            Err(Error::Unsupported(_)) => return Ok(None),
            answer => answer?,
        };
        let window = info.suggested_window.start.into()..info.suggested_window.end.into();
        Ok(Some(Advice {
            window,
            ask_again_in,
        }))
    }

    /// Tries each method of validation in turn, and says which has worked.
    pub(super) async fn obtain(
        &self,
        host: &str,
        replaced: Option<&Certificate>,
    ) -> Result<(PemPair, Method)> {
        let _conversation = self.conversations.acquire().await?;
        let mut account = self.registration.open().await?;
        let mut reasons = Vec::new();
        for &method in &self.plan.methods {
            let mut order = match place_order(&account, host, replaced).await {
                Err(error) if is_about_the_account(&error) => {
                    account = self.registration.replace(&account).await?;
                    place_order(&account, host, None).await?
                }
                order => order?,
            };
            match self.validate(&mut order, host, method).await {
                Err(error) if error.is::<NotValidated>() => {
                    reasons.push(format!("{}: {error}", method.name()));
                    continue;
                }
                validated => validated?,
            }
            let key = order.finalize().await?;
            let chain = order.poll_certificate(&POLLING).await?;
            return Ok((PemPair { key, chain }, method));
        }
        bail!(NotValidated(reasons.join("; ")))
    }

    async fn validate(&self, order: &mut Order, host: &str, method: Method) -> Result<()> {
        let mut authorizations = order.authorizations();
        let mut _published = None;
        // An order for one name has one, which is valid already if the authority remembers us.
        if let Some(mut authorization) = authorizations.next().await.transpose()?
            && authorization.status == AuthorizationStatus::Pending
        {
            let mut challenge = (authorization.challenge(method.challenge_type()))
                .ok_or_else(|| NotValidated("the authority does not offer it".into()))?;
            let answer = challenge.key_authorization();
            _published =
                Some((self.challenges).publish(host, method, &challenge.token, &answer)?);
            // Some authorities validate before they answer.
            challenge.set_ready().await.map_err(|error| match error {
                Error::Api(problem) => anyhow!(NotValidated(problem.to_string())),
                error => error.into(),
            })?;
        }
        match order.poll_ready(&POLLING).await {
            Ok(OrderStatus::Ready) => Ok(()),
            Err(Error::Timeout(_)) => bail!(NotValidated("the authority did not decide".into())),
            Err(error) if order.state().status != OrderStatus::Invalid => Err(error.into()),
            _ => bail!(NotValidated(reason_for_failure(order).await?)),
        }
    }
}

async fn place_order(
    account: &Account,
    host: &str,
    replaced: Option<&Certificate>,
) -> Result<Order, Error> {
    let names = [Identifier::Dns(host.into())];
    // An order that names its predecessor is exempt from rate limits. It is refused if that one
    // has been replaced already, or came from another account, and may get a 500 each time if the
    // authority cannot find that one.
    if let Some(id) = replaced.and_then(|it| CertificateIdentifier::try_from(it.leaf()).ok()) {
        match account.new_order(&NewOrder::new(&names).replaces(id)).await {
            Err(error) if !unavailable(&error).is_some_and(Unavailable::is_busy) => {}
            order => return order,
        }
    }
    account.new_order(&NewOrder::new(&names)).await
}

/// The challenge has the details, and the order often none.
async fn reason_for_failure(order: &mut Order) -> Result<String> {
    let mut problem = order.state().error.clone();
    if let Some(mut authorization) = order.authorizations().next().await.transpose()? {
        let challenges = &authorization.refresh().await?.challenges;
        problem = (challenges.iter().find_map(|it| it.error.clone())).or(problem);
    }
    Ok(problem.map_or("the authority gave no reason".into(), |it| it.to_string()))
}

fn is_about_the_account(error: &Error) -> bool {
    let Error::Api(problem) = error else {
        return false;
    };
    problem.r#type.as_deref() == Some("urn:ietf:params:acme:error:accountDoesNotExist")
}

fn unavailable(error: &Error) -> Option<&Unavailable> {
    match error {
        Error::Other(cause) => cause.downcast_ref(),
        _ => None,
    }
}

/// What kind of failure this is, and how long the authority has asked us to wait.
pub(super) fn judge(error: &anyhow::Error) -> (Setback, Option<Duration>) {
    let acme = error.downcast_ref::<Error>();
    if let Some(answer) = acme.and_then(unavailable) {
        return match answer.status {
            StatusCode::TOO_MANY_REQUESTS => (Setback::Refusal, answer.retry_after),
            _ => (Setback::Outage, answer.retry_after),
        };
    }
    match acme {
        Some(Error::Other(_) | Error::Json(_)) => (Setback::Outage, None),
        _ => (Setback::Refusal, None),
    }
}

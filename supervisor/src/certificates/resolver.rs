//! Picks the certificate for the name that a client asks for.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;

use super::Current;
use super::challenges::Challenges;
use super::plan::{PlannedHost, is_address};
use crate::http::HostMap;
use crate::tls::ACME_PROTOCOL;

pub(super) struct Resolver {
    pub(super) table: ArcSwap<HostTable>,
    pub(super) challenges: Arc<Challenges>,
}

pub(super) struct HostTable {
    /// As configured. A host that has no supplier has no certificate.
    pub(super) hosts: Vec<(PlannedHost, Option<Arc<Current>>)>,
    /// Where plain HTTP is sent, if it is.
    pub(super) redirect_port: Option<u16>,
    by_name: HostMap<Option<Arc<Current>>>,
    /// For a client that names no host, or an unknown one. The first with a certificate serves.
    fallbacks: Vec<Arc<Current>>,
}

impl HostTable {
    pub(super) fn new(
        hosts: Vec<(PlannedHost, Option<Arc<Current>>)>,
        redirect_port: Option<u16>,
    ) -> Self {
        let mut ranked: Vec<_> = hosts.iter().collect();
        // A client that connects to an address sends no name.
        ranked.sort_by_key(|(host, _)| (!is_address(&host.name), host.name != "*"));
        Self {
            fallbacks: ranked.iter().filter_map(|it| it.1.clone()).collect(),
            by_name: (hosts.iter())
                .map(|(host, served)| (host.name.as_str(), served.clone()))
                .collect(),
            hosts,
            redirect_port,
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<&Arc<Current>> {
        self.by_name.get(|| Some(name))?.as_ref()
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name();
        if hello.alpn().is_some_and(|it| it.eq([ACME_PROTOCOL])) {
            return self.challenges.tls_answer(name?);
        }
        let signer = |served: &Arc<Current>| Some(served.load().as_ref()?.signer.clone());
        let table = self.table.load();
        match name.and_then(|name| table.find(name)) {
            // While its first order is under way, a host is not shown another's certificate.
            Some(served) => signer(served),
            None => table.fallbacks.iter().find_map(signer),
        }
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver").finish_non_exhaustive()
    }
}

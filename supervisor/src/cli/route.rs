//! `oxphp route URL`: how a request would be handled, without a server and without running PHP.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;

use anyhow::{Context as _, Result, bail};
use bstr::ByteSlice;
use http::header::HOST;
use http::{HeaderMap, Method, StatusCode, Uri};

use crate::config::Report;
use crate::http::{Forwarding, NO_ID, NoBody, Peer, Request};
use crate::privileges::UserSpec;
use crate::server::Prepared;
use crate::sites::routing::{Route, Routed};
use crate::sites::ruling::Ruling;

#[derive(Default)]
pub(super) struct RouteCommand {
    pub(super) user: Option<UserSpec>,
    pub(super) config: Option<PathBuf>,
    pub(super) method: Method,
    pub(super) url: Uri,
    pub(super) headers: HeaderMap,
    pub(super) client: Option<IpAddr>,
}

impl RouteCommand {
    pub(super) fn exec(self) -> ExitCode {
        let printed = self
            .explain()
            .and_then(|lines| Ok(writeln!(std::io::stdout(), "{}", lines.join("\n"))?));
        printed.map_or_else(
            |error| {
                eprintln!("oxphp: {error:#}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        )
    }

    fn explain(self) -> Result<Vec<String>> {
        let (file, mut report) = (self.config.as_deref(), Report::default());
        let privileges = super::choose_accounts(self.user.as_ref(), file)?;
        let settings = super::read_settings(file, &mut report);
        let Some(prepared) = Prepared::new(settings, &privileges, &mut report) else {
            bail!("{}", report.errors.join("\n"));
        };
        privileges.apply()?;

        let (mut head, ()) = http::Request::new(()).into_parts();
        let host = self.url.authority().map_or("localhost", |it| it.as_str());
        (head.method, head.headers) = (self.method, self.headers);
        head.headers
            .entry(HOST)
            .or_insert(host.try_into().context("the host is invalid")?);
        let (local, is_secure) = (
            Ipv4Addr::LOCALHOST.into(),
            self.url.scheme_str() == Some("https"),
        );
        let address = |ip| SocketAddr::new(ip, 0);
        let peer = Peer::new(
            address(self.client.unwrap_or(local)),
            address(local),
            is_secure,
            false,
        );
        head.uri = self.url;
        let request = Request {
            head,
            body: &mut NoBody,
            peer: &peer,
            submitted: &AtomicBool::new(false),
            early_hints: None,
            id: NO_ID,
            forwarding: Forwarding::default(),
        };
        let sites = prepared.unbooted_sites();
        let Some(choice) = sites.choose(&request.head) else {
            return Ok(describe(&Err(StatusCode::MISDIRECTED_REQUEST), None));
        };
        let site = &choice.release.site;
        let mut lines = Vec::from_iter(site.metrics.site.map(|name| format!("site {name}")));
        if choice.redirects {
            let (status, host) = (StatusCode::PERMANENT_REDIRECT, &site.settings.hosts[0].name);
            lines.push(format!("status {status} to the host {host}"));
            return Ok(lines);
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()?;
        let (routed, ruling) = runtime.block_on(site.resolve(&request, true));
        lines.extend(ruling.iter().flat_map(|it| it.trace()).cloned());
        lines.extend(describe(&routed, ruling.as_deref()));
        Ok(lines)
    }
}

fn describe(routed: &Routed, ruling: Option<&Ruling>) -> Vec<String> {
    let input = ruling.map(Ruling::for_script).unwrap_or_default();
    let detail = |name: &str, value: &[u8]| format!("  {name}={}", value.as_bstr());
    let mut lines = Vec::from_iter(
        input
            .error
            .map(|status| format!("status {status}, with the document")),
    );
    match routed {
        Ok(Route::File(file)) => lines.push(format!("file {}", file.path.display())),
        Ok(Route::Script(script)) => {
            lines.push(format!("script {}", script.file.display()));
            let own = [
                ("PATH_INFO", &script.path_info[..]),
                ("QUERY_STRING", input.query.unwrap_or_default()),
                ("REMOTE_USER", input.user.unwrap_or_default()),
            ];
            lines.extend(
                own.into_iter()
                    .filter(|it| !it.1.is_empty())
                    .map(|(name, value)| detail(name, value)),
            );
            lines.extend(
                (input.variables.iter()).map(|(name, value)| detail(&name.to_str_lossy(), value)),
            );
        }
        Ok(Route::Redirect(path)) => lines.push(format!(
            "status {} to {path}",
            StatusCode::MOVED_PERMANENTLY
        )),
        Err(status) => lines.push(match ruling.and_then(Ruling::location) {
            Some(url) => format!("status {status} to {}", url.as_bytes().as_bstr()),
            None => format!("status {status}"),
        }),
    }
    lines
}

//! Pebble, a certificate authority for tests, with its own name server. All of it is on loopback.

mod front;

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Services, dns, free_addr};
use crate::{Request, ServerBuilder, json, wait_for};
pub use front::Front;

const EMAIL: &str = "ops@example.test";

/// It finds every name at 127.0.0.1, except those that start with `missing`, and its policy
/// refuses `refused.test`. It ends with the thread that started it.
///
/// ```ignore
/// let pebble = Pebble::start();
/// let file = format!("{}[[site]]\nhosts = ['shop.test']", pebble.settings());
/// // Start a server on that file, and then:
/// pebble.wait_for_certificate("shop.test");
/// pebble.request("http://shop.test/").arg("--location").send();
/// ```
pub struct Pebble {
    services: Services,
    state: TempDir,
    pub front: Front,
    /// Where it looks for the answers to its challenges, and so where the server must listen.
    pub http_addr: SocketAddr,
    pub tls_addr: SocketAddr,
}

impl Pebble {
    #[track_caller]
    pub fn start() -> Self {
        Self::issuing_for(90 * 24 * 3600)
    }

    /// Its certificates last this many seconds.
    #[track_caller]
    pub fn issuing_for(seconds: u64) -> Self {
        let mut services = Services::new();
        let [addr, management, http_addr, tls_addr] = [(); 4].map(|()| free_addr());
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let config = json!({"pebble": {
            "listenAddress": addr,
            "managementListenAddress": management,
            "certificate": services.configure("api.pem", &identity.cert.pem(), &[]),
            "privateKey": services.configure("api.key", &identity.signing_key.serialize_pem(), &[]),
            "httpPort": http_addr.port(),
            "tlsPort": tls_addr.port(),
            "domainBlocklist": ["refused.test"],
            // Newer versions read the second.
            "certificateValidityPeriod": seconds,
            "profiles": {"default": {"description": "", "validityPeriod": seconds}},
        }});
        let mut command = services.command("pebble");
        command
            .arg("-config")
            .arg(services.configure("pebble.json", &config.to_string(), &[]))
            .args(["-dnsserver", &dns::serve_on_free_port().to_string()])
            .env("PEBBLE_VA_NOSLEEP", "1")
            .env("PEBBLE_WFE_NONCEREJECT", "0")
            // As a public authority does, it remembers that an account has proved a host.
            .env("PEBBLE_AUTHZREUSE", "100");
        let fetch = |url: String| Request::new(url).try_send().ok();
        let root = || fetch(format!("https://{management}/roots/0"));
        services.start(&mut command, || {
            fetch(format!("https://{addr}/dir")).is_some() && root().is_some()
        });
        services.configure("root.pem", &root().unwrap().text(), &[]);
        // Below /tmp, the store could not be closed to PHP of the same user.
        let state = TempDir::with_prefix_in("oxphp-test-", "/var/tmp").unwrap();
        fs::set_permissions(state.path(), Permissions::from_mode(0o755)).unwrap();
        Self {
            front: Front::start(addr, &identity),
            services,
            state,
            http_addr,
            tls_addr,
        }
    }

    /// An empty folder for the server's `state_dir`.
    pub fn state_dir(&self) -> &Path {
        self.state.path()
    }

    /// What vouches for the authority's own URL.
    pub fn acme_ca(&self) -> PathBuf {
        self.services.dir().join("api.pem")
    }

    /// What vouches for the certificates that it issues.
    pub fn root(&self) -> PathBuf {
        self.services.dir().join("root.pem")
    }

    /// The first lines of a configuration file: the listeners, the authority and `state_dir`.
    pub fn settings(&self) -> String {
        let (plain, tls) = (self.http_addr, self.tls_addr);
        let listeners = format!("listen = ['{plain}']\nlisten_tls = ['{tls}']\n");
        let lines = (self.acme_settings()).map(|(key, value)| format!("{key} = '{value}'\n"));
        listeners + &lines.concat()
    }

    fn acme_settings(&self) -> [(&str, String); 4] {
        let text = |path: PathBuf| path.display().to_string();
        [
            ("acme_email", EMAIL.into()),
            ("acme_directory", self.front.directory()),
            ("acme_ca", text(self.acme_ca())),
            ("state_dir", text(self.state_dir().into())),
        ]
    }

    /// A request that trusts only Pebble's root. Ports 80 and 443 of any host lead to the server.
    pub fn request(&self, url: &str) -> Request {
        Request::new(url)
            .arg("--no-insecure")
            .arg("--cacert")
            .arg(self.root())
            .arg("--capath")
            .arg(self.services.dir())
            .arg("--connect-to")
            .arg(format!(":80:{}", self.http_addr))
            .arg("--connect-to")
            .arg(format!(":443:{}", self.tls_addr))
            .arg("--connect-to")
            .arg("::127.0.0.1:")
    }

    /// Waits until the server presents a certificate for the host that Pebble's root vouches for.
    #[track_caller]
    pub fn wait_for_certificate(&self, host: &str) {
        // A dotfile is refused without any PHP.
        let request = self.request(&format!("https://{host}/.probe"));
        wait_for(&format!("a certificate for {host}"), || {
            request.clone().try_send().ok()
        });
    }
}

impl ServerBuilder {
    /// Automatic HTTPS from the environment alone. `hosts` is a list with commas.
    pub fn with_acme(self, pebble: &Pebble, hosts: &str) -> Self {
        (pebble.acme_settings().into_iter())
            .fold(self, |builder, (key, value)| {
                builder.env(&key.to_ascii_uppercase(), value)
            })
            .env("LISTEN_ADDR", pebble.http_addr.to_string())
            .env("LISTEN_TLS", pebble.tls_addr.to_string())
            .env("HOSTS", hosts)
    }
}

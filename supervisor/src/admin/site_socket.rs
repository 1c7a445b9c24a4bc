//! The socket through which PHP purges the page cache, and command-line scripts publish.
//!
//! Anyone can connect to it, so the server asks the kernel for each peer's user, and acts only on a
//! site that runs as that user.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use nix::unistd::Uid;
use shm_proto::realtime::{ORDER_OVERHEAD, TopicOrder};
use shm_proto::site_socket::{Caller, MAX_SITE_CALL, SiteCall, SiteReply};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::Admin;
use super::control::{ORDER_TIME, listen, send};
use crate::launcher;
use crate::listeners::keep_trying;
use crate::pipeline::Sites;
use crate::pools::site_address;
use crate::privileges::Privileges;
use crate::sites::{Release, Site};

pub struct SiteSocket {
    listener: UnixListener,
    /// Who has started the server.
    owner: Uid,
    privileges: Privileges,
}

impl SiteSocket {
    /// Call it before root is given up.
    pub fn open(privileges: &Privileges) -> io::Result<Self> {
        Ok(Self {
            listener: listen(site_address())?,
            owner: Uid::effective(),
            privileges: privileges.clone(),
        })
    }

    pub async fn serve(self, admin: Arc<Admin>) {
        let this = Arc::new(self);
        loop {
            let (stream, _) = keep_trying(|| this.listener.accept()).await;
            let Ok(uid) = stream.peer_cred().map(|peer| Uid::from_raw(peer.uid())) else {
                continue;
            };
            // Before it is heard, so that no other user can hold a descriptor of ours.
            let sites = admin.pipeline.sites.load();
            if sites.all().iter().any(|it| this.permits(uid, &it.site)) {
                let hearing = this.clone().hear(stream, uid, admin.clone());
                tokio::spawn(tokio::time::timeout(ORDER_TIME, hearing));
            }
        }
    }

    fn permits(&self, uid: Uid, site: &Site) -> bool {
        let find = || launcher::user_of(&site.settings, &self.privileges);
        uid.is_root() || uid == self.owner || *site.user.get_or_init(find) == Some(uid)
    }

    async fn hear(
        self: Arc<Self>,
        mut stream: UnixStream,
        uid: Uid,
        admin: Arc<Admin>,
    ) -> io::Result<()> {
        let (mut input, mut line) = (BufReader::new(&mut stream), Vec::new());
        ((&mut input)
            .take(MAX_SITE_CALL as u64)
            .read_until(b'\n', &mut line))
        .await?;
        let sites = admin.pipeline.sites.load_full();
        let mut own = sites
            .all()
            .iter()
            .filter(|it| it.site.settings.mount_path().is_empty() && self.permits(uid, &it.site));
        let reply = match serde_json::from_slice(&line)? {
            SiteCall::Purge { caller, tags } => {
                let meant = sites_of(&caller, &sites).into_iter();
                let permitted = meant.filter(|site| self.permits(uid, site));
                let purge = |site: &Site| _ = sites.purge(Some(site.settings.owner()), &tags);
                match permitted.map(purge).count() {
                    0 => SiteReply::NoSite,
                    _ => SiteReply::Done,
                }
            }
            SiteCall::List => {
                let describe = |it: &Arc<Release>| {
                    let root = it.site.router.document_root().as_os_str();
                    (it.site.settings.name().into(), root.as_bytes().into())
                };
                SiteReply::Sites(own.map(describe).collect())
            }
            SiteCall::Order { site } => match own.find(|it| it.site.settings.name() == site) {
                Some(release) => obey(release, &mut input).await?,
                None => SiteReply::NoSite,
            },
        };
        // Unread bytes would reset the connection, and the reply with it.
        tokio::io::copy(&mut input, &mut tokio::io::sink()).await?;
        send(&mut stream, &reply).await
    }
}

async fn obey(release: &Release, input: impl AsyncRead + Unpin) -> io::Result<SiteReply> {
    let limit = release.site.settings.realtime.realtime_max_message_bytes;
    let (mut input, mut encoded) = (input.take((limit + ORDER_OVERHEAD) as u64), Vec::new());
    input.read_to_end(&mut encoded).await?;
    let order = match input.limit() {
        0 => Err(format!(
            "The message is over REALTIME_MAX_MESSAGE_BYTES, which is {limit}"
        )),
        _ => TopicOrder::decode(&encoded, limit),
    };
    Ok(order.map_or_else(SiteReply::Refused, |order| {
        release.hub.obey(&order);
        SiteReply::Done
    }))
}

fn sites_of<'a>(caller: &Caller, sites: &'a Sites) -> Vec<&'a Site> {
    let all = sites.all().iter().map(|it| &*it.site);
    let all = all.filter(|it| it.settings.mount_path().is_empty());
    match caller {
        Caller::Site(name) => all.filter(|it| it.settings.name() == name).collect(),
        Caller::Script(folders) => {
            let nearness = |site: &Site| {
                let root = site.router.document_root();
                folders.iter().filter_map(|it| nearness(root, it)).max()
            };
            let best = all.clone().filter_map(nearness).max();
            all.filter(|it| best.is_some() && nearness(it) == best)
                .collect()
        }
    }
}

/// Higher for a better match. An application's code is in its document root or beside it.
fn nearness(root: &Path, folder: &[u8]) -> Option<usize> {
    let folder = Path::new(std::ffi::OsStr::from_bytes(folder));
    let mut homes = root.ancestors().take(2).filter(|it| it.parent().is_some());
    (homes.find(|it| folder.starts_with(it))).map(|it| it.components().count())
}

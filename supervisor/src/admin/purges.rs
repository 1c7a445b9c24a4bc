//! The socket through which PHP purges the page cache.
//!
//! Anyone can connect to it, so the server asks the kernel for each peer's user, and purges only a
//! site that runs as that user.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use nix::unistd::Uid;
use shm_proto::purge::{Caller, MAX_PURGE, Purge};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::Admin;
use super::control::{ORDER_TIME, listen};
use crate::launcher;
use crate::listeners::keep_trying;
use crate::pipeline::Sites;
use crate::pools::purge_address;
use crate::privileges::Privileges;
use crate::sites::Site;

pub struct PurgeSocket {
    listener: UnixListener,
    /// Who has started the server.
    owner: Uid,
    privileges: Privileges,
}

impl PurgeSocket {
    /// Call it before root is given up.
    pub fn open(privileges: &Privileges) -> io::Result<Self> {
        Ok(Self {
            listener: listen(purge_address())?,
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
        let mut message = Vec::new();
        (&mut stream)
            .take(MAX_PURGE as u64)
            .read_to_end(&mut message)
            .await?;
        let purge: Purge = serde_json::from_slice(&message)?;
        let sites = admin.pipeline.sites.load_full();
        let mut own = sites_of(&purge.caller, &sites);
        own.retain(|site| self.permits(uid, site));
        for site in &own {
            sites.purge(Some(site.settings.owner()), &purge.tags);
        }
        // A site that a reload has removed has no pages, so its workers need not fail.
        if !own.is_empty() || matches!(purge.caller, Caller::Site(_)) {
            stream.write_all(b"\n").await?;
        }
        Ok(())
    }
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

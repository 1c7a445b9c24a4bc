//! Whose files a site may have the supervisor read by naming them.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::links;

/// The default admits anyone's.
#[derive(Clone, Copy, Default)]
pub struct Owners(Option<[u32; 3]>);

impl Owners {
    /// Root, the site's user, and whoever has deployed its document root, which is free of links.
    /// `user` is asked only if the sites are separate, and gives `None` for the default one.
    pub fn of_site(root: &Path, user: impl FnOnce() -> io::Result<Option<u32>>) -> Self {
        Self(links::default_user().map(|default| {
            let user = user().map(|it| it.unwrap_or(default));
            let deployer = links::hold(root).and_then(|it| Ok(it.metadata()?.uid()));
            [0, user.unwrap_or(0), deployer.unwrap_or(0)]
        }))
    }

    pub fn check(self, file: &Metadata) -> io::Result<()> {
        match self.0.is_none_or(|owners| owners.contains(&file.uid())) {
            true => Ok(()),
            false => Err(io::Error::other(format!(
                "it belongs to the user {}; give it to root, the site's user or the owner of the \
                 document root",
                file.uid()
            ))),
        }
    }
}

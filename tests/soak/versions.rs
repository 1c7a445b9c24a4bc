//! What changes while the server runs. An answer names its version, which must be one that was
//! current at some time between the request and the answer.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use crate::errand::Kind;
use crate::tenant::Tenant;

/// Version `n` of the rules opens the file `n % 2` and no other.
pub const GUARDED: [&str; 3] = ["rules/even.txt", "rules/odd.txt", "rules/secret.txt"];
pub const GUARDED_SIZE: usize = 3000;

/// The first goes stale after a second, and the last sets a cookie.
pub const PAGES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Rules,
    /// What a cached page is made from.
    Page(usize),
    /// Laravel's `.env`, a file of its configuration, and a class that only requests load.
    Application,
}

impl Subject {
    pub fn all_of(tenant: &Tenant) -> Vec<Self> {
        let of_kind = |kind: &Kind| match kind {
            Kind::Rules => vec![Self::Rules],
            Kind::Cached => (0..PAGES).map(Self::Page).collect(),
            Kind::Preset => vec![Self::Application],
            _ => Vec::new(),
        };
        tenant.kinds.iter().flat_map(of_kind).collect()
    }

    pub fn write(self, tenant: &Tenant, version: u64) {
        let edit = |path: &str, text: String| tenant.site.edit(path, &text);
        match self {
            Self::Rules => edit("rules/.htaccess", rules(tenant.number, version)),
            Self::Page(page) => edit(&format!("../page-{page}"), version.to_string()),
            // Laravel reads them in the opposite order, so no part is older than one read earlier.
            Self::Application => {
                edit("../app/Late.php", late_class(version));
                edit("../config/soak.php", format!("<?php return [{version}];"));
                let settings = include_str!("../apps/laravel/common/.env");
                edit("../.env", format!("{settings}VERSION={version}\n"));
            }
        }
    }
}

fn rules(site: usize, version: u64) -> String {
    let closed = ["odd", "even"][version as usize % 2];
    format!(
        r#"RewriteEngine on
        RewriteRule ^script$ /index.php?version={version} [QSA,L]
        ErrorDocument 403 "denied by {version}"
        <FilesMatch "\.txt$">
            Header always set X-Site {site}
            Header always set X-Version {version}
        </FilesMatch>
        <FilesMatch "^(secret|{closed})\.txt$">
            Require all denied
        </FilesMatch>"#
    )
}

/// Each of these is looked up through a cache of its own, which a preset warms.
fn late_class(version: u64) -> String {
    format!(
        "<?php namespace App; final class Late {{
            const VERSION = {version};
            public static int $version = {version};
            public static function version(): int {{ return {version}; }}
        }}"
    )
}

/// For each subject, from the last version that is in force to the last that has been written.
#[derive(Default)]
pub struct Versions(Mutex<HashMap<Subject, Range<u64>>>);

impl Versions {
    fn with<T>(&self, subject: Subject, visit: impl FnOnce(&mut Range<u64>) -> T) -> T {
        visit(self.0.lock().unwrap().entry(subject).or_default())
    }

    pub fn in_force(&self, subject: Subject) -> u64 {
        self.with(subject, |range| range.start)
    }

    pub fn written(&self, subject: Subject) -> u64 {
        self.with(subject, |range| range.end)
    }

    /// No request that is sent from now on may get an older one.
    pub fn enforce(&self, subject: Subject, version: u64) {
        self.with(subject, |range| range.start = version.max(range.start));
    }
}

impl Tenant {
    /// Writes the next version, and returns it.
    pub fn change(&self, subject: Subject) -> u64 {
        self.versions.with(subject, |range| {
            range.end += 1;
            subject.write(self, range.end);
            range.end
        })
    }
}

//! The machine with several sites: classic mode, worker mode with hooks, and Laravel's preset.

use test_support::{Pebble, ServerBuilder, Site};

use crate::errand::{Kind, PLAIN_KINDS};
use crate::settings::{FIXED_THRESHOLD, Settings};
use crate::tenant::{Tenant, application, file_token};
use crate::versions::{GUARDED, GUARDED_SIZE, Subject, Versions};

const WORKERS: usize = 2;

/// The host of each site, and its own keys.
const SITES: [(&str, &str); 3] = [
    ("classic.test", "async_workers = 1"),
    (
        "hooks.test",
        "async_workers = 1\nworker_mode_enabled = true\nentry_file = 'worker.php'\n\
         runtime_hooks = 'all'\nhtaccess = 'on'",
    ),
    (
        "laravel.test",
        "async_workers = 0\napp_preset = 'laravel'\nini = { 'opcache.revalidate_freq' = 0 }",
    ),
];

/// An authority that has each certificate renewed after a third of its lifetime.
pub fn authority(settings: &Settings) -> Pebble {
    let pebble = Pebble::issuing_for(settings.certificate_seconds());
    (pebble.front).advise_renewal("2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z");
    pebble
}

pub fn tenants() -> Vec<Tenant> {
    let tenants = vec![plain(0), plain(1), laravel(2)];
    for tenant in &tenants {
        (Subject::all_of(tenant).into_iter()).for_each(|subject| subject.write(tenant, 0));
    }
    tenants
}

fn plain(number: usize) -> Tenant {
    let site = GUARDED.iter().fold(application(number), |site, name| {
        site.file(name, file_token(number, name).text(GUARDED_SIZE))
    });
    let own_kinds = [Kind::Task, Kind::Rules, Kind::Cached, Kind::Purge];
    Tenant {
        number,
        host: SITES[number].0,
        site: site.build(),
        kinds: [&PLAIN_KINDS[..], &own_kinds].concat(),
        can_overlap: number == 1,
        processes: Some(WORKERS + 1),
        versions: Versions::default(),
    }
}

fn laravel(number: usize) -> Tenant {
    let common = include_str!("../fixtures/soak/common.php");
    let site = (Site::builder().app("laravel")).file("../routes/common.php", common);
    let routes = include_str!("../fixtures/soak/laravel-routes.php");
    Tenant {
        number,
        host: SITES[number].0,
        site: site.file("../routes/web.php", routes).build(),
        kinds: vec![Kind::Preset],
        can_overlap: false,
        processes: Some(WORKERS),
        versions: Versions::default(),
    }
}

pub fn configure(builder: ServerBuilder, pebble: &Pebble, tenants: &[Tenant]) -> ServerBuilder {
    // Small enough to be full early, so that its filling does not look like growth.
    let mut file = format!(
        "{}php_workers = {WORKERS}\npage_cache = true\npage_cache_bytes = 6000000\n",
        pebble.settings()
    );
    // Sites do not inherit the server's environment.
    file += &format!("env.{} = '{}'\n", FIXED_THRESHOLD.0, FIXED_THRESHOLD.1);
    for (tenant, (host, keys)) in tenants.iter().zip(SITES) {
        let (number, root) = (tenant.number, tenant.site.root());
        file += &format!(
            "[[site]]\nhosts = ['{host}']\ndocument_root = {root:?}\nenv.SITE = '{number}'\n{keys}\n"
        );
    }
    (builder.file("../oxphp.toml", file)).env("CONFIG_FILE", "oxphp.toml")
}

//! What a client does next.

use fastrand::Rng;

use crate::tenant::Tenant;
use crate::versions::PAGES;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Page,
    Download,
    Stream,
    Echo,
    Upload,
    Headers,
    Session,
    Shared,
    Task,
    Coroutines,
    File,
    Rules,
    Cached,
    Purge,
    Preset,
}

/// Those that need no setting.
pub const PLAIN_KINDS: [Kind; 10] = {
    use Kind::*;
    [
        Page, Download, Stream, Echo, Upload, Headers, Session, Shared, Coroutines, File,
    ]
};

/// Each kind, how often it is drawn, and its largest size.
const KINDS: [(Kind, usize, usize); 15] = [
    (Kind::Page, 6, 500 * KIB),
    (Kind::Download, 1, 20 * MIB),
    (Kind::Stream, 2, 5 * MIB),
    (Kind::Echo, 1, 20 * MIB),
    (Kind::Upload, 1, 20 * MIB),
    (Kind::Headers, 2, 50 * KIB),
    (Kind::Session, 2, 200 * KIB),
    (Kind::Shared, 2, 500 * KIB),
    (Kind::Task, 2, 5 * MIB),
    (Kind::Coroutines, 1, 100 * KIB),
    (Kind::File, 2, 20 * MIB),
    (Kind::Rules, 8, 10 * KIB),
    (Kind::Cached, 10, 1),
    (Kind::Purge, 3, KIB),
    (Kind::Preset, 14, 100 * KIB),
];

#[derive(Clone, Copy)]
pub struct Errand<'a> {
    pub tenant: &'a Tenant,
    pub kind: Kind,
    pub largest_size: usize,
    /// Which cached page, if it is about one.
    pub page: usize,
    pub language: u8,
}

/// A page is asked for before and after its purge, or a short run would seldom see both.
pub fn errands(tenants: &[Tenant], mut rng: Rng) -> impl Iterator<Item = Errand<'_>> {
    let lots = Vec::from_iter(tenants.iter().flat_map(|tenant| {
        let rows = KINDS.iter().filter(|row| tenant.kinds.contains(&row.0));
        rows.flat_map(move |row| std::iter::repeat_n((tenant, row), row.1))
    }));
    let draw = move || {
        let &(tenant, &(kind, _, largest_size)) = rng.choice(&lots).unwrap();
        let (page, language) = (rng.usize(..PAGES), rng.u8(..2));
        let kinds = match kind {
            Kind::Purge => vec![Kind::Cached, kind, Kind::Cached],
            _ => vec![kind],
        };
        kinds.into_iter().map(move |kind| Errand {
            tenant,
            kind,
            largest_size,
            page,
            language,
        })
    };
    std::iter::repeat_with(draw).flatten()
}

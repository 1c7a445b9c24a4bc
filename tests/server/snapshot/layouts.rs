//! The reader and the comparison of `/proc/self/maps`, against a model that goes page by page.

// The worker's crate has no unit tests, since it links PHP.
#[allow(dead_code)]
#[path = "../../../worker/src/modes/snapshot/memory/maps.rs"]
mod maps;

use maps::{Difference, Mapping};

const PAGE: usize = 4096;
const PAGES: usize = 60;

/// Permissions, inode, and the offset in the file.
type Page = Option<([u8; 4], usize, usize)>;

fn paint(pages: &mut [Page], mapping: &Mapping) {
    for address in (mapping.start..mapping.end).step_by(PAGE) {
        let offset = if mapping.is_anonymous() {
            0
        } else {
            mapping.offset + address - mapping.start
        };
        pages[address / PAGE] = Some((mapping.permissions, mapping.file.1, offset));
    }
}

/// A listing, and what it says about each page.
fn random_layout(rng: &mut fastrand::Rng) -> (String, Vec<Page>) {
    let (mut text, mut pages, mut end) = (String::new(), vec![None; PAGES], 0);
    loop {
        let start = end + rng.usize(0..3) / 2 * rng.usize(1..4) * PAGE;
        end = start + rng.usize(1..4) * PAGE;
        if end > PAGES * PAGE {
            return (text, pages);
        }
        let (permissions, inode) = (["rw-p", "---p"][rng.usize(0..5) / 4], rng.usize(0..2) * 77);
        // Often the same file at the same place, so that the two layouts agree in parts.
        let offset = if inode == 0 {
            0
        } else {
            start + rng.usize(0..4) / 3 * PAGE
        };
        let name = if inode == 0 {
            ""
        } else {
            "     /a file (deleted)"
        };
        text += &format!("{start:08x}-{end:08x} {permissions} {offset:08x} fe:01 {inode} {name}\n");
        let permissions = permissions.as_bytes().try_into().unwrap();
        paint(
            &mut pages,
            &Mapping {
                start,
                end,
                permissions,
                offset,
                file: (0, inode),
            },
        );
    }
}

#[test]
fn the_differences_turn_one_layout_into_the_other_and_touch_nothing_else() {
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let ((expected_text, expected), (actual_text, actual)) =
            (random_layout(&mut rng), random_layout(&mut rng));
        let mut repaired = actual.clone();
        maps::compare(
            expected_text.as_bytes(),
            actual_text.as_bytes(),
            |difference| {
                let (Difference::Surplus(range) | Difference::Missing(range)) = difference;
                let pages = range.start / PAGE..range.end / PAGE;
                assert!(
                    pages.clone().all(|page| actual[page] != expected[page]),
                    "seed {seed}"
                );
                match difference {
                    Difference::Surplus(_) => repaired[pages].fill(None),
                    Difference::Missing(mapping) => paint(&mut repaired, &mapping),
                }
                Ok::<_, ()>(())
            },
        )
        .unwrap();
        assert_eq!(repaired, expected, "seed {seed}");
    }
}

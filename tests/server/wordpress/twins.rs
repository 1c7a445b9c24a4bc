//! Two copies of one site, cached and uncached, must show the same pages after every change.

use std::thread;

use test_support::{Endpoint, Response, repeats};

use super::blog::{Blog, is_hit, preset};

const PAGES_PER_STEP: usize = 4;

#[rustfmt::skip]
const ACTIONS: [&str; 22] = [
    "publish", "edit", "retitle", "schedule", "release", "trash", "comment", "comment", "approve",
    "rename_term", "rename_user", "menu", "option", "theme", "price", "price_prepared",
    "price_by_pdo", "price_and_exit", "commit", "rollback", "bookkeeping", "bookkeeping",
];

const PAGES: [&str; 6] = [
    "/",
    "/hello-world/",
    "/category/uncategorized/",
    "/?extra=prices",
    "/feed/",
    "/comments/feed/",
];

/// The copies differ only in their ports.
fn shown(blog: &Blog, response: &Response) -> (u16, String) {
    let text = response.text().replace(blog.server.origin(), "");
    // A feed without entries is dated now.
    let lines = text.lines().filter(|it| !it.contains("<lastBuildDate>"));
    (response.status, lines.collect::<Vec<_>>().join("\n"))
}

#[test]
fn a_cached_site_shows_what_an_uncached_one_does_after_random_changes() {
    let seed: u64 = std::env::var("WORDPRESS_SEED").map_or(1, |it| it.parse().unwrap());
    let mut state = seed;
    let mut below = |limit: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let cached = Blog::start();
    let uncached = Blog::start_with(preset().env("PAGE_CACHE", "off"));
    let (steps, mut survivors) = (repeats(200), 0);
    for step in 1..=steps {
        let action = ACTIONS[below(ACTIONS.len())];
        let first = below(PAGES.len());
        let pages: Vec<_> = (PAGES.iter().cycle().skip(first).take(PAGES_PER_STEP)).collect();
        let visit = |blog: &Blog| {
            blog.act(action, step);
            Vec::from_iter(pages.iter().map(|page| blog.get(page)))
        };
        let (answers, truths) = thread::scope(|scope| {
            let truths = scope.spawn(|| visit(&uncached));
            (visit(&cached), truths.join().unwrap())
        });
        for ((page, answer), truth) in pages.iter().zip(answers).zip(truths) {
            assert!(!is_hit(&truth) && truth.header("cache-tag").is_none());
            survivors += usize::from(is_hit(&answer));
            // The second is a hit, so the next change has a page to purge.
            for answer in [answer, cached.cache(page)] {
                let place = format!("{page} after {action}, step {step} of seed {seed}");
                assert_eq!(shown(&cached, &answer), shown(&uncached, &truth), "{place}");
            }
        }
    }
    assert!(
        survivors >= steps / 2,
        "{survivors} pages outlived a change"
    );
}

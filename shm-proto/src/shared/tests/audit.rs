//! Recomputes every count in a heap from its structure.

use std::collections::{BTreeMap, BTreeSet};

use crate::shared::allocator::{FREE, NEXT};
use crate::shared::heap::header;
use crate::shared::hold::{ENTRY, NAME, Role};
use crate::shared::table::BYTES_PER_KEY;
use crate::shared::{Address, Heap, Line, blob, channel, entry, hold, member};

/// The records that are allocated. The blocks must tile the arena, and be merged and listed.
pub(super) fn allocated(heap: &Heap) -> BTreeSet<Address> {
    let (arena, top) = (heap.layout.arena, heap.get(header::ARENA_ORDER));
    let (mut used, mut free, mut words) = (BTreeSet::new(), BTreeSet::new(), 0);
    let mut block = arena;
    while block < arena + (1 << top) {
        let order = heap.get(block) & !FREE;
        assert!((block - arena).is_multiple_of(1 << order));
        if heap.get(block) & FREE == 0 {
            used.insert(block + 1);
            words += 1 << order;
        } else {
            let buddy = arena + ((block - arena) ^ (1 << order));
            assert!(!free.contains(&(buddy, order)), "free buddies");
            free.insert((block, order));
        }
        block += 1 << order;
    }
    assert_eq!(block, arena + (1 << top));
    assert_eq!(heap.get(header::ARENA_USED), words);
    for order in 0..=top {
        let mut block = heap.get(header::FREE_BLOCKS + order);
        while block != 0 {
            assert!(free.remove(&(block, order)), "a listed block is not free");
            block = heap.get(block + NEXT);
        }
    }
    assert!(free.is_empty(), "a free block is not listed");
    used
}

pub(super) fn audit(heap: &Heap) {
    for word in [header::LOCK, header::JOURNAL_LENGTH, header::TO_EMPTY] {
        assert_eq!(heap.get(word), 0);
    }
    let mut reachable = BTreeSet::new();
    let mut reach = |record| assert!(record == 0 || reachable.insert(record), "two owners");
    let mut references = BTreeMap::<Address, u64>::new();
    let mut claims_and_waits = BTreeSet::new();
    for member in member::ALL.iter(heap) {
        reach(member);
        for role in [Role::Reference, Role::Claim] {
            for hold in role.member_list(member).iter(heap) {
                reach(hold);
                *references.entry(heap.get(hold + ENTRY)).or_default() += 1;
                claims_and_waits.extend((role == Role::Claim).then_some(hold));
            }
        }
    }
    let live: Vec<_> = heap.views().map(|view| view.entry.at).collect();
    let all = || (live.iter().copied()).chain([header::REGISTRY, header::PARCELS]);
    for at in all() {
        let get = |field| heap.get(at + field);
        assert!(get(entry::VERSION).is_multiple_of(2));
        let keyed: Vec<_> = heap.blobs(at, u64::MAX).collect();
        assert_eq!(keyed.len() as u64, get(entry::KEYS));
        for &blob in &keyed {
            assert_eq!(heap.find(at, &heap.key(blob, u64::MAX)), Some(blob));
        }
        let holds = [hold::claims(at), Line::Takers.of(at), Line::Senders.of(at)];
        let holds: Vec<_> = holds.iter().flat_map(|list| list.iter(heap)).collect();
        assert!(holds.iter().all(|hold| claims_and_waits.remove(hold)));
        let blobs = (keyed.into_iter().chain(channel::items(at).iter(heap)))
            .chain(holds.iter().map(|hold| heap.get(hold + NAME)))
            .chain([get(entry::VALUE)]);
        let mut bytes =
            BYTES_PER_KEY as u64 * get(entry::KEYS) + heap.kind_at(at).map_or(0, |_| 200);
        let mut referrers: BTreeSet<_> = blob::referrers(at).iter(heap).collect();
        for blob in blobs.filter(|&blob| blob != 0) {
            reach(blob);
            bytes += 8 * heap.parts(blob).words();
            assert_eq!(
                referrers.remove(&blob),
                heap.parts(blob).reference_count > 0
            );
            (heap.references(blob)).for_each(|it| *references.entry(it.at).or_default() += 1);
        }
        assert!(referrers.is_empty());
        assert_eq!(get(entry::BYTES), bytes);
        [entry::TABLE, entry::TALLY]
            .map(get)
            .into_iter()
            .for_each(&mut reach);
    }
    for at in all() {
        let counted = references.remove(&at).unwrap_or(0);
        assert_eq!(heap.get(at + entry::REFERENCES), counted);
        assert!(counted > 0 || heap.kind_at(at).is_none(), "a leaked entry");
    }
    assert!(references.is_empty() && claims_and_waits.is_empty());
    assert_eq!(heap.entry_count(), live.len() as u64);
    let bytes = all().map(|at| heap.get(at + entry::BYTES)).sum::<u64>();
    assert_eq!(heap.accounted_bytes(), bytes);
    assert_eq!(allocated(heap), reachable);
}

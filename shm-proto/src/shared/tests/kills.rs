//! Each operation is run again and again from the same state, and killed one store later each time.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::audit::audit;
use super::{mortal, plain, random_bytes, small_heap};
use crate::shared::entry::{VALUE, WORDS};
use crate::shared::heap::header;
use crate::shared::{
    Address, Entry, Heap, Identity, Kind, Line, Lookup, Member, Result, Stored, Transaction,
    channel,
};

/// Its bytes, and whether it refers to other entries.
type Content = (Vec<u8>, bool);

#[derive(Debug, Clone, Default, PartialEq)]
struct Model {
    map: BTreeMap<Vec<u8>, Content>,
    queue: VecDeque<Content>,
    guarded: Content,
    is_named: bool,
}

#[derive(Debug, Clone)]
enum Operation {
    Set(Vec<u8>, Content),
    Pop(Vec<u8>),
    Clear,
    Send(Content),
    Receive,
    Update(Content),
    Bind,
    Unbind,
    /// Takes pool slots, waits and a parcel, none of which outlives it.
    Hoard,
}

impl Model {
    fn after(mut self, operation: Operation) -> Self {
        match operation {
            Operation::Set(key, value) => _ = self.map.insert(key, value),
            Operation::Pop(key) => _ = self.map.remove(&key),
            Operation::Clear => self.map.clear(),
            Operation::Send(value) => self.queue.push_back(value),
            Operation::Receive => _ = self.queue.pop_front(),
            Operation::Update(value) => self.guarded = value,
            Operation::Bind => self.is_named = true,
            Operation::Unbind => self.is_named = false,
            Operation::Hoard => {}
        }
        self
    }
}

struct World {
    heap: Heap,
    survivor: Member,
    map: Entry,
    channel: Entry,
    mutex: Entry,
    pool: Entry,
}

fn stored(change: &mut Transaction, (bytes, nests): Content) -> Result<Stored> {
    let mut value = plain(bytes);
    if nests {
        let counter = change.create_atomic(Kind::Counter, 0)?.entry;
        let once = change.create_once(false)?.entry;
        let inner = Stored {
            bytes: Vec::new(),
            references: vec![counter],
        };
        value.references = vec![once, counter];
        change.settle(once, &inner)?;
    }
    Ok(value)
}

impl World {
    fn new() -> Self {
        let (heap, survivor) = small_heap(1 << 20);
        let [map, channel, mutex, pool] = (heap.change(survivor, |it| {
            let mutex = it.create_mutex(&Stored::default())?;
            Ok([
                it.create_map(0)?,
                it.create_channel(99)?,
                mutex,
                it.create_pool(2, 0)?,
            ])
        }))
        .unwrap()
        .map(|hold| hold.entry);
        Self {
            heap,
            survivor,
            map,
            channel,
            mutex,
            pool,
        }
    }

    fn run(&self, identity: Identity, operation: Operation) -> Result<()> {
        let (heap, member) = (&self.heap, self.heap.join(identity, 1)?);
        let make = |value| heap.change(member, |it| stored(it, value));
        match operation {
            Operation::Set(key, value) => {
                let value = make(value)?;
                heap.change(member, |it| it.map_set(self.map, &key, &value))
            }
            Operation::Pop(key) => heap.change(member, |it| {
                it.map_get(self.map, &key)?;
                it.map_remove(self.map, &key).map(drop)
            }),
            Operation::Clear => heap
                .change(member, |it| Ok(it.map_clear(self.map)))
                .map(drop),
            Operation::Send(value) => {
                let value = make(value)?;
                heap.change(member, |it| it.send(self.channel, &value).map(drop))
            }
            Operation::Receive => heap.change(member, |it| it.receive(self.channel).map(drop)),
            Operation::Update(value) => {
                let lock = heap.change(member, |it| it.claim(self.mutex, 0))?.unwrap();
                let value = make(value)?;
                heap.change(member, |it| {
                    it.set_value(self.mutex, &value).map(|()| it.release(lock))
                })
            }
            Operation::Bind => match heap.change(member, |it| it.look_up(b"name", 0))? {
                Lookup::Claimed(claim) => heap.change(member, |it| {
                    let flag = it.create_atomic(Kind::Flag, 0)?.entry;
                    it.bind(b"name", flag).map(|()| it.release(claim))
                }),
                Lookup::Bound(_) => Ok(()),
                Lookup::BeingBound(_) => panic!("the dead still claim the name"),
            },
            Operation::Unbind => heap.change(member, |it| it.unbind(b"name").map(drop)),
            Operation::Hoard => heap.change(member, |it| {
                let slots = [
                    it.reserve_slot(self.pool, false)?,
                    it.reserve_slot(self.pool, false)?,
                ];
                assert!(it.rest_slot(slots[1].expect("the budget is whole")));
                it.queue(self.pool, Line::Takers, 0, None)?;
                it.queue(self.channel, Line::Senders, 1, None)?;
                let flag = it.create_atomic(Kind::Flag, 0)?.entry;
                it.wrap(vec![flag, self.map], identity).map(drop)
            }),
        }
    }

    fn read(&self) -> Model {
        let heap = &self.heap;
        let value = |blob| {
            let parts = heap.parts(blob);
            (
                heap.get_bytes(parts.bytes, parts.len),
                parts.reference_count > 0,
            )
        };
        let pair = |blob| (heap.key(blob, u64::MAX), value(blob));
        Model {
            map: heap.blobs(self.map.at, u64::MAX).map(pair).collect(),
            queue: channel::items(self.channel.at)
                .iter(heap)
                .map(value)
                .collect(),
            guarded: value(heap.get(self.mutex.at + VALUE)),
            is_named: heap.find(header::REGISTRY, b"name").is_some(),
        }
    }

    /// Every word that means something between transactions.
    fn save(&self) -> Vec<(Address, u64)> {
        let (heap, arena) = (&self.heap, self.heap.layout.arena);
        (0..header::END + heap.get(header::ENTRY_PLACES) * WORDS)
            .chain(arena..arena + (1 << heap.get(header::ARENA_ORDER)))
            .map(|at| (at, heap.get(at)))
            .collect()
    }

    fn restore(&self, saved: &[(Address, u64)]) {
        let places = self.heap.get(header::ENTRY_PLACES);
        (header::END..header::END + places * WORDS).for_each(|at| self.heap.put(at, 0));
        saved.iter().for_each(|&(at, word)| self.heap.put(at, word));
    }

    /// The one who first tries to clear up is killed as well.
    fn recover(&self, random: &mut Rng) {
        let heap = &self.heap;
        mortal(heap, random.u64(..600), |identity| heap.patrol(identity));
        heap.patrol(self.survivor.identity);
        audit(heap);
        assert_eq!(crate::shared::member::ALL.len(heap), 1);
        assert_eq!(heap.parcel_keepers().count(), 0);
        assert_eq!(
            (heap.pool_stats(self.pool).size(), heap.closable_waits()),
            (0, 0)
        );
    }
}

#[test]
fn a_kill_at_any_store_leaves_the_old_state_or_the_new() {
    use Operation::{Bind, Clear, Hoard, Pop, Receive, Send, Set, Unbind, Update};
    let (world, mut random) = (World::new(), Rng::with_seed(1));
    let mut value = |nests| (random_bytes(&mut random, 50), nests);
    // Enough keys for the table to grow, and to shrink again.
    let mut operations: Vec<_> = (0..6).map(|key| Set(vec![key], value(key == 2))).collect();
    operations.extend([Set(vec![2], value(false)), Set(vec![0], value(true))]);
    operations.extend((0..6).map(|key| Pop(vec![key])));
    operations.extend([Set(vec![1], value(true)), Set(vec![2], value(false)), Clear]);
    operations.extend([Send(value(true)), Send(value(false)), Receive, Receive]);
    operations.extend([
        Update(value(true)),
        Update(value(false)),
        Bind,
        Unbind,
        Hoard,
    ]);

    for operation in operations {
        let (saved, before) = (world.save(), world.read());
        let after = before.clone().after(operation.clone());
        let mut has_committed = false;
        for stores in 0.. {
            world.restore(&saved);
            let run = |identity| world.run(identity, operation.clone()).unwrap();
            let finished = mortal(&world.heap, stores, run);
            world.recover(&mut random);
            let state = world.read();
            has_committed |= finished || state != before;
            let expected = if has_committed { &after } else { &before };
            assert_eq!(state, *expected, "{operation:?} after {stores} stores");
            if finished {
                break;
            }
        }
    }
}

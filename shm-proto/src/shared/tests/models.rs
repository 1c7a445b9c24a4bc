//! The allocator, the map and the encoding, each beside a plain model.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;

use super::audit::{allocated, audit};
use super::{plain, random_bytes, small_heap};
use crate::shared::encoding::{Key, Token};
use crate::shared::{Heap, Member, Refusal, Result, Transaction};

fn apply(heap: &Heap, member: Member, change: impl FnOnce(&mut Transaction)) {
    let mut transaction = heap.lock(member, u32::MAX).unwrap();
    change(&mut transaction);
    transaction.finish();
}

#[test]
fn blocks_never_overlap_and_merge_again() {
    for seed in 0..4 {
        let ((heap, member), mut random) = (small_heap(1 << 20), Rng::with_seed(seed));
        let mut model: Vec<(u64, u64)> = Vec::new();
        for step in 0..2000 {
            if step < 1000 && (model.is_empty() || random.u8(..3) > 0) {
                let most = 1 << random.u32(1..10);
                let words = random.u64(1..most);
                let record = heap.change(member, |it| it.allocate(words)).unwrap();
                (record..record + words).for_each(|at| heap.put(at, record));
                model.push((record, words));
            } else if !model.is_empty() {
                let (record, words) = model.swap_remove(random.usize(..model.len()));
                assert!((record..record + words).all(|at| heap.get(at) == record));
                apply(&heap, member, |it| it.free(record));
            }
            if step % 100 == 0 {
                let expected = model.iter().map(|it| it.0).chain([member.at]).collect();
                assert_eq!(allocated(&heap), expected, "seed {seed}");
            }
        }
        let too_much = heap.change(member, |it| it.allocate(1 << 40));
        assert_eq!(too_much, Err(Refusal::Bytes(1 << 20)));
        audit(&heap);
    }
}

#[test]
fn freed_memory_goes_back_to_the_system() {
    let (heap, member) = small_heap(1 << 30);
    let resident = || nix::sys::stat::fstat(&heap.file).unwrap().st_blocks * 512;
    let value = plain(vec![1; 16 << 20]);
    let mutex = heap.change(member, |it| it.create_mutex(&value)).unwrap();
    assert!(resident() > 16 << 20);
    apply(&heap, member, |it| it.release(mutex));
    heap.patrol(member.identity);
    assert!(resident() < 1 << 20);
    audit(&heap);
}

#[test]
fn a_map_agrees_with_a_plain_one_up_to_its_limits() {
    for (seed, max_keys, max_bytes) in [(1, 0, 1 << 20), (2, 40, 1 << 20), (3, 0, 12_000)] {
        let ((heap, member), mut random) = (small_heap(max_bytes), Rng::with_seed(seed));
        let map = heap
            .change(member, |it| it.create_map(max_keys))
            .unwrap()
            .entry;
        let (mut model, mut refusals) = (BTreeMap::new(), 0);
        for step in 0..6000 {
            let key = random
                .u16(..300)
                .to_string()
                .repeat(random.usize(..3))
                .into_bytes();
            let is_growing = step / 1500 % 2 == 0;
            if step % 2500 == 2499 {
                let cleared = heap.change(member, |it| Ok(it.map_clear(map)));
                assert_eq!(cleared, Ok(std::mem::take(&mut model).len() as u64));
            } else if random.u8(..20) < if is_growing { 15 } else { 1 } {
                let value = plain(random_bytes(&mut random, 60));
                let is_full = model.len() as u64 == max_keys && !model.contains_key(&key);
                match heap.change(member, |it| it.map_set(map, &key, &value)) {
                    Ok(()) => {
                        assert!(max_keys == 0 || !is_full);
                        model.insert(key.clone(), value.bytes);
                    }
                    Err(Refusal::Keys(_)) if is_full => refusals += 1,
                    Err(Refusal::Bytes(_)) if max_bytes < 1 << 20 => refusals += 1,
                    Err(refusal) => panic!("{refusal}"),
                }
            } else {
                let removed = heap.change(member, |it| it.map_remove(map, &key));
                assert_eq!(removed, Ok(model.remove(&key).is_some()));
            }
            let mut bytes = Vec::new();
            let found = heap.peek(map, &key, &mut bytes).expect("nobody writes");
            assert_eq!(found, model.get(&key).map(Vec::as_slice));
            assert!(heap.accounted_bytes() <= max_bytes);
            if step % 100 == 0 {
                let mut keys = heap.all_keys(map.at);
                keys.sort();
                assert!(keys.iter().eq(model.keys()), "seed {seed}, step {step}");
                audit(&heap);
            }
        }
        assert_eq!(refusals > 0, seed > 1);
    }
}

#[test]
fn a_reader_without_the_lock_sees_whole_values() {
    let (heap, member) = small_heap(1 << 20);
    let map = heap.change(member, |it| it.create_map(0)).unwrap().entry;
    let write = |key: u8, len: u8| -> Result<()> {
        heap.change(member, |it| {
            it.map_set(map, &[key], &plain(vec![len; len.into()]))
        })
    };
    write(0, 1).unwrap();
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let mut bytes = Vec::new();
            while !done.load(Relaxed) {
                if let Some(found) = heap.peek(map, &[0], &mut bytes) {
                    let bytes = found.expect("the key is never removed");
                    assert!(bytes.iter().all(|&it| usize::from(it) == bytes.len()));
                }
            }
        });
        let mut random = Rng::with_seed(1);
        for _ in 0..10_000 {
            write(random.u8(..2) * random.u8(..40), random.u8(1..)).unwrap();
            let key = [random.u8(1..40)];
            heap.change(member, |it| it.map_remove(map, &key)).unwrap();
        }
        done.store(true, Relaxed);
    });
}

#[test]
fn tokens_come_back_as_written_and_a_cut_one_is_refused() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let text = random_bytes(&mut random, 40);
        let count = random.u32(..4);
        let token = [
            Token::Null,
            Token::Bool(random.bool()),
            Token::Int(random.i64(..)),
            Token::Float(random.f64() * 1e300),
            Token::String(&text),
            Token::List(count),
            Token::Array(count),
            Token::Shared(random.u32(..)),
        ][random.usize(..8)];
        let mut bytes = Vec::new();
        token.write(&mut bytes);
        assert_eq!(bytes.len(), token.size());
        assert_eq!(
            Token::read(&mut &bytes[..random.usize(..bytes.len())]),
            None
        );
        bytes.extend([0; 3]);
        let mut input = &bytes[..];
        assert_eq!((Token::read(&mut input), input), (Some(token), &[0; 3][..]));

        let escaped = [&[0xFF, random.u8(..2)], &text[..]].concat();
        for key in [
            Key::Int(random.i64(..)),
            Key::String(&text),
            Key::String(&escaped),
        ] {
            assert_eq!(Key::decode(&key.encode()), key);
        }

        let mut noise = &text[..];
        while Token::read(&mut noise).is_some() {}
    }
}

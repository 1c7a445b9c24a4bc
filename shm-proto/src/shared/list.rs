//! Circular lists through the records that they hold.

use super::{Address, Heap, Transaction};

#[derive(Clone, Copy)]
pub(super) struct List {
    /// Two words: the first record, and the length.
    pub(super) head: Address,
    /// Where in a record its two links are: next, then previous.
    pub(super) links: u64,
}

impl List {
    pub(super) fn first(self, heap: &Heap) -> Option<Address> {
        Some(heap.get(self.head)).filter(|&first| first != 0)
    }

    pub(super) fn last(self, heap: &Heap) -> Option<Address> {
        Some(heap.field(self.first(heap)?, self.links + 1))
    }

    pub(super) fn len(self, heap: &Heap) -> u64 {
        heap.field(self.head, 1)
    }

    /// Without the lock, the caller must bound it.
    pub(super) fn iter(self, heap: &Heap) -> impl Iterator<Item = Address> {
        let next = move |&record: &Address| Some(heap.field(record, self.links));
        std::iter::successors(self.first(heap), next).take(self.len(heap) as usize)
    }

    pub(super) fn push(self, change: &mut Transaction, record: Address) {
        let first = self.first(change).unwrap_or(record);
        let last = self.last(change).unwrap_or(record);
        change.set(record + self.links, first);
        change.set(record + self.links + 1, last);
        if first == record {
            change.set(self.head, record);
        } else {
            change.set(last + self.links, record);
            change.set(first + self.links + 1, record);
        }
        change.add(self.head + 1, 1);
    }

    pub(super) fn remove(self, change: &mut Transaction, record: Address) {
        let [next, previous] = [0, 1].map(|link| change.get(record + self.links + link));
        if next == record {
            change.set(self.head, 0);
        } else {
            change.set(previous + self.links, next);
            change.set(next + self.links + 1, previous);
            if change.get(self.head) == record {
                change.set(self.head, next);
            }
        }
        change.add(self.head + 1, -1);
    }
}

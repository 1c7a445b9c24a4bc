//! Stand-ins for the kernel objects, so that loom explores the real queue, ring and wake-up code.

use std::io;
use std::sync::Arc;

pub(crate) use loom::sync::atomic::{AtomicU64, fence};
use loom::sync::{Condvar, Mutex};

#[derive(Clone)]
pub enum Handle {
    Segment(Segment),
    Bell(Bell),
}

pub fn monotonic_nanos() -> u64 {
    1
}

#[derive(Clone)]
pub struct Segment(Arc<(Vec<AtomicU64>, std::sync::Mutex<Vec<u8>>)>);

impl Segment {
    pub(crate) fn create(words: usize, bytes: usize, _: bool) -> io::Result<(Self, Handle)> {
        let words = (0..words).map(|_| AtomicU64::new(0)).collect();
        let segment = Self(Arc::new((words, vec![0; bytes].into())));
        Ok((segment.clone(), Handle::Segment(segment)))
    }

    pub(crate) fn open(handle: Handle, _: usize, _: usize, _: bool) -> io::Result<Self> {
        match handle {
            Handle::Segment(segment) => Ok(segment),
            Handle::Bell(_) => panic!("not a segment"),
        }
    }

    pub(crate) fn word(&self, index: usize) -> &AtomicU64 {
        &self.0.0[index]
    }

    pub(crate) fn write(&self, offset: usize, data: &[u8]) {
        self.0.1.lock().unwrap()[offset..][..data.len()].copy_from_slice(data);
    }

    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) {
        into.copy_from_slice(&self.0.1.lock().unwrap()[offset..][..into.len()]);
    }

    pub(crate) fn append(&self, offset: usize, len: usize, to: &mut Vec<u8>) {
        to.extend_from_slice(&self.0.1.lock().unwrap()[offset..][..len]);
    }
}

#[derive(Clone)]
pub struct Bell(Arc<(Mutex<bool>, Condvar)>);

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new((Mutex::new(false), Condvar::new()))))
    }

    pub(crate) fn open(handle: Handle) -> Self {
        match handle {
            Handle::Bell(bell) => bell,
            Handle::Segment(_) => panic!("not a bell"),
        }
    }

    pub(crate) fn share(&self) -> io::Result<Handle> {
        Ok(Handle::Bell(self.clone()))
    }

    pub fn ring(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_one();
    }

    pub fn wait(&self) {
        let mut rung = self.0.0.lock().unwrap();
        while !*rung {
            rung = self.0.1.wait(rung).unwrap();
        }
        *rung = false;
    }
}

pub(crate) struct Listener(Bell);

impl Listener {
    pub(crate) fn open(handle: Handle) -> io::Result<Self> {
        Ok(Self(Bell::open(handle)))
    }

    pub(crate) fn wait(&self) {
        self.0.wait();
    }
}

//! Explores the interleavings of the real queue, ring and wake-up code with loom.
//!
//! A lost wake-up leaves a thread asleep for ever, which loom reports as a deadlock.
#![cfg(loom)]

use loom::thread::{self, JoinHandle};
use shm_proto::Bell;
use shm_proto::channel::{Receiver, Sender, wake_idle};
use shm_proto::frame::{Frame, Progress, Status};
use shm_proto::queue::{Claim, Claimer, Feedback, Publisher};

const SLOTS: usize = 2;

fn explore(preemptions: usize, scenario: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(scenario);
}

struct Supervisor {
    bell: Bell,
    queue: Publisher,
    queue_handles: shm_proto::queue::QueueHandles,
    workers: Vec<Receiver>,
}

impl Supervisor {
    fn new() -> Self {
        let (queue, queue_handles) = Publisher::create(SLOTS).unwrap();
        Self {
            bell: Bell::new().unwrap(),
            queue,
            queue_handles,
            workers: Vec::new(),
        }
    }

    fn spawn<T: 'static>(&mut self, run: fn(Sender, Claimer, usize) -> T) -> JoinHandle<T> {
        let (receiver, handles) = Receiver::create(&self.bell).unwrap();
        let id = self.workers.len();
        self.workers.push(receiver);
        let sender = Sender::open(handles).unwrap();
        let claimer = Claimer::open(self.queue_handles.clone(), SLOTS).unwrap();
        thread::spawn(move || run(sender, claimer, id))
    }

    fn wake(&mut self) {
        let count = self.queue.announce();
        wake_idle(self.workers.iter(), count, || self.queue.has_offers());
    }

    fn next_frame(&mut self) -> Frame {
        let worker = &mut self.workers[0];
        loop {
            if let Some(frame) = worker.next_frame().unwrap() {
                return frame;
            }
            worker.request_bell();
            if !worker.refresh().unwrap() {
                self.bell.wait();
            }
        }
    }
}

/// Stands for a request that never ends.
fn take_one(sender: Sender, mut queue: Claimer, id: usize) -> Vec<u8> {
    let mut request = Vec::new();
    sender.next_request(&mut queue, id, &mut request);
    request
}

#[test]
fn no_request_waits_while_a_worker_sleeps() {
    explore(3, || {
        let mut supervisor = Supervisor::new();
        let workers = [supervisor.spawn(take_one), supervisor.spawn(take_one)];
        for request in [b"a", b"b"] {
            supervisor.queue.publish(request).unwrap();
            supervisor.wake();
        }
        let mut taken = workers.map(|worker| worker.join().unwrap());
        taken.sort();
        assert_eq!(taken, [b"a", b"b"]);
    });
}

#[test]
fn a_request_is_either_withdrawn_or_taken() {
    explore(4, || {
        let mut supervisor = Supervisor::new();
        let worker = supervisor.spawn(take_one);
        let first = supervisor.queue.publish(b"a").unwrap();
        supervisor.wake();
        let withdrawn = supervisor.queue.withdraw(first);
        if withdrawn {
            supervisor.queue.release(first);
        }
        supervisor.queue.publish(b"b").unwrap();
        supervisor.wake();
        assert_eq!(worker.join().unwrap(), if withdrawn { b"b" } else { b"a" });
    });
}

#[test]
fn a_frame_larger_than_the_ring_wakes_both_sides_in_turn() {
    explore(3, || {
        let mut supervisor = Supervisor::new();
        supervisor.queue.publish(b"a").unwrap();
        let worker = supervisor.spawn(|mut sender, mut queue, id| {
            let ticket = sender
                .next_request(&mut queue, id, &mut Vec::new())
                .unwrap();
            sender.send_output(
                ticket,
                Progress::Done,
                Status::Code(200),
                b"",
                [&[7; 60], b""],
            );
        });
        let frame = supervisor.next_frame();
        assert!(matches!(frame, Frame::Output(output) if output.payload == [7; 60]));
        worker.join().unwrap();
    });
}

#[test]
fn a_blocked_worker_wakes_for_its_body_and_its_grant() {
    explore(3, || {
        let mut supervisor = Supervisor::new();
        let ticket = supervisor.queue.publish(b"a").unwrap();
        let worker = supervisor.spawn(|mut sender, mut queue, id| {
            let ticket = sender
                .next_request(&mut queue, id, &mut Vec::new())
                .unwrap();
            let len = sender.fetch_body(ticket, 0);
            sender.block_until(|| queue.feedback(ticket).granted > 0);
            len
        });
        assert_eq!(
            supervisor.next_frame(),
            Frame::ReadBody { ticket, offset: 0 }
        );
        let remote = supervisor.workers[0].remote();
        remote.fill_body_window(b"body");
        let grant = Feedback {
            granted: 1,
            ..Feedback::default()
        };
        supervisor.queue.set_feedback(ticket, grant);
        remote.unblock();
        assert_eq!(worker.join().unwrap(), 4);
    });
}

#[test]
fn a_supervisor_that_waits_for_a_pickup_hears_of_it() {
    explore(4, || {
        let mut supervisor = Supervisor::new();
        let ticket = supervisor.queue.publish(b"a").unwrap();
        let worker = supervisor.spawn(take_one);
        loop {
            supervisor.workers[0].request_bell();
            supervisor.queue.report_pickups(true);
            if supervisor.queue.claim(ticket) != Claim::Offered {
                break;
            }
            supervisor.bell.wait();
        }
        worker.join().unwrap();
    });
}

#[test]
fn a_retired_worker_never_sleeps_on() {
    explore(4, || {
        let mut supervisor = Supervisor::new();
        let worker = supervisor.spawn(take_one);
        supervisor.workers[0].retire();
        assert_eq!(worker.join().unwrap(), b"");
    });
}

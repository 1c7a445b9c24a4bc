//! A worker that is told to expect more requests still gets each one, and still sleeps.
#![cfg(not(loom))]

use shm_proto::Bell;
use shm_proto::channel::{Intake, Receiver, Sender, wake_idle};
use shm_proto::queue::{Claim, Claimer, Publisher};

#[test]
fn no_request_is_missed_and_an_idle_worker_sleeps() {
    const REQUESTS: u16 = 2000;
    let (mut queue, queue_handles) = Publisher::create(2).unwrap();
    let (receiver, handles) = Receiver::create(&Bell::new().unwrap()).unwrap();
    queue.expect_more(true);
    let worker = std::thread::spawn(move || {
        let sender = Sender::open(handles).unwrap();
        let (mut claimer, mut request) = (Claimer::open(queue_handles, 2).unwrap(), Vec::new());
        for number in 0..REQUESTS {
            sender.next_request(&mut claimer, 0, &mut request).unwrap();
            assert_eq!(request, number.to_ne_bytes());
        }
        // The wake-up for the last request may still be on its way.
        let mut has_slept = false;
        for _ in 0..2 {
            sender.doze(&mut claimer, Intake::Idle, None, || has_slept = true);
        }
        has_slept
    });
    let mut last = None;
    for number in 0..REQUESTS {
        let ticket = queue.publish(&number.to_ne_bytes()).unwrap();
        wake_idle([&receiver].into_iter(), queue.announce(), || true);
        while queue.claim(ticket) == Claim::Offered {
            std::thread::yield_now();
        }
        // The worker has done with the one before.
        last.replace(ticket)
            .into_iter()
            .for_each(|it| queue.release(it));
    }
    assert!(worker.join().unwrap());
}

//! Seeded property tests of the queue, the channel and the encodings, on real shared memory.
#![cfg(not(loom))]

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use fastrand::Rng;
use memmap2::MmapMut;
use shm_proto::Bell;
use shm_proto::channel::{Receiver, Sender};
use shm_proto::frame::{Frame, MAX_CHUNK, MAX_HEAD, Progress, Status};
use shm_proto::queue::{Claim, Claimer, Publisher};
use shm_proto::request::{Head, Request};
use shm_proto::wire::put;

fn bytes(rng: &mut Rng, max_len: usize) -> Vec<u8> {
    let mut bytes = vec![0; rng.usize(..=max_len)];
    rng.fill(&mut bytes);
    bytes
}

fn open_claimer(handles: &[OwnedFd; 2], slots: usize) -> Claimer {
    let handles = handles.each_ref().map(|fd| fd.try_clone().unwrap());
    Claimer::open(handles, slots).unwrap()
}

fn map_for_writing(fd: &OwnedFd) -> std::io::Result<MmapMut> {
    // SAFETY: the memory is sealed against shrinking, and the tests use it from one thread.
    unsafe { MmapMut::map_mut(fd) }
}

#[test]
fn the_queue_hands_out_each_request_once_and_in_order() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let slots = rng.usize(1..6);
        let (mut queue, handles) = Publisher::create(slots).unwrap();
        let mut claimers = [(); 3].map(|()| open_claimer(&handles, slots));
        let (mut offered, mut running) = (VecDeque::new(), Vec::new());
        for _ in 0..2000 {
            match rng.u8(0..6) {
                0 | 1 => {
                    let request = bytes(&mut rng, 40);
                    match queue.publish(&request) {
                        Some(ticket) => offered.push_back((ticket, request)),
                        None => assert!(!offered.is_empty() || running.len() == slots),
                    }
                    assert!(offered.len() + running.len() <= slots, "seed {seed}");
                }
                2 => {
                    let (worker, mut request) = (rng.usize(..3), Vec::new());
                    let ticket = claimers[worker].take(worker, &mut request);
                    running.extend(ticket.map(|ticket| (ticket, worker)));
                    let taken = ticket.map(|ticket| (ticket, request));
                    assert_eq!(taken, offered.pop_front(), "seed {seed}");
                }
                3 if !offered.is_empty() => {
                    let (ticket, _) = offered.remove(rng.usize(..offered.len())).unwrap();
                    assert!(queue.withdraw(ticket), "seed {seed}");
                    queue.release(ticket);
                }
                4 if !running.is_empty() => {
                    let (ticket, worker) = running.swap_remove(rng.usize(..running.len()));
                    assert!(!queue.withdraw(ticket), "seed {seed}");
                    assert_eq!(queue.claim(ticket), Claim::TakenBy(worker), "seed {seed}");
                    queue.release(ticket);
                }
                _ => {
                    queue.forget_announcements();
                    assert!(queue.announce() >= offered.len(), "seed {seed}");
                }
            }
        }
    }
}

#[test]
fn a_worker_cannot_map_the_requests_for_writing() {
    let (_queue, [requests, claims]) = Publisher::create(1).unwrap();
    assert!(map_for_writing(&requests).is_err());
    assert!(map_for_writing(&claims).is_ok());
}

#[test]
fn frames_of_any_size_cross_between_threads_intact() {
    let frame = |seed| {
        let mut rng = Rng::with_seed(seed);
        let scale = [1, 64, 4096][rng.usize(..3)];
        let head = bytes(&mut rng, MAX_HEAD / scale);
        (head, bytes(&mut rng, MAX_CHUNK / scale))
    };
    let ticket = Publisher::create(1).unwrap().0.publish(b"").unwrap();
    let (mut receiver, handles) = Receiver::create(&Bell::new().unwrap()).unwrap();
    let worker = std::thread::spawn(move || {
        let mut sender = Sender::open(handles).unwrap();
        for seed in 0..300 {
            let (head, body) = frame(seed);
            let body = body.split_at(body.len() / 3).into();
            sender.send_output(
                ticket,
                Progress::Flush,
                Status::Code(seed as u16),
                &head,
                body,
            );
        }
    });
    for seed in 0..300 {
        let output = loop {
            match receiver.next_frame().unwrap() {
                Some(Frame::Output(output)) => break output,
                Some(other) => panic!("unexpected {other:?}"),
                None if receiver.refresh().unwrap() => {}
                None => std::thread::yield_now(),
            }
        };
        let (head, body) = frame(seed);
        assert_eq!(
            (output.ticket, output.status),
            (ticket, Status::Code(seed as u16))
        );
        assert!(output.payload.split_at(output.head_len) == (&head, &body));
    }
    worker.join().unwrap();
}

#[test]
fn requests_survive_encoding_and_cut_ones_are_refused() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let [target, path_info, variable, body] = [(); 4].map(|()| bytes(&mut rng, 50));
        let headers: Vec<_> = (0..rng.usize(..5))
            .map(|_| (bytes(&mut rng, 9), bytes(&mut rng, 30)))
            .collect();
        let head = Head {
            body_len: rng.u64(..),
            remote_port: rng.u16(..),
            target: &target,
            path_info: &path_info,
            ..Head::default()
        };
        let put_headers = |out: &mut Vec<u8>| {
            for (name, value) in &headers {
                put(out, name);
                put(out, value);
            }
        };
        let encoded = Request::encode(&head, [(&b"NAME"[..], &variable[..])], put_headers, &body);

        let request = Request::decode(&encoded).unwrap();
        assert_eq!((request.head, request.inline_body), (head, &body[..]));
        assert_eq!(request.variables.get(b"NAME"), Some(&variable[..]));
        let decoded = request.headers.iter().map(|(k, v)| (k.into(), v.into()));
        assert_eq!(decoded.collect::<Vec<_>>(), headers);
        for len in 0..encoded.len() - body.len() {
            assert!(Request::decode(&encoded[..len]).is_err(), "seed {seed}");
        }
    }
}

#[test]
fn task_messages_survive_encoding_and_damage_is_an_error() {
    use shm_proto::tasks::{Dispatch, MAX_BYTES, Order, Prefix};
    let mut rng = Rng::with_seed(8);
    for _ in 0..2000 {
        let (promise, len) = (rng.u64(..), rng.usize(..=2 * MAX_BYTES));
        let header = Prefix::<Order>::decode(&Prefix::encode(Order::Release, promise, len));
        assert_eq!(
            header.ok().map(|it| (it.kind, it.promise, it.body_len)),
            (len <= MAX_BYTES).then_some((Order::Release, promise, len))
        );

        let fields = [(); 6].map(|()| bytes(&mut rng, 20));
        let [request_id, file, code, sources, recipient, values] = &fields;
        let encoded = Dispatch {
            decorators: code,
            request_id,
            file,
            code,
            sources,
            recipient,
            values,
        }
        .encode();
        let task = Dispatch::decode(&encoded).unwrap();
        assert_eq!(
            [
                task.request_id,
                task.file,
                task.code,
                task.sources,
                task.recipient,
                task.values
            ],
            fields
        );
        assert!(Dispatch::decode(&encoded[..rng.usize(..encoded.len() - values.len())]).is_err());
    }
}

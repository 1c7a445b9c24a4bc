//! A peer that costs little, since it shares the machine with the server.

use std::collections::{HashMap, VecDeque};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

const LISTENER: u64 = 0;
/// Lets a few answers share a wake-up.
const SLACK: Duration = Duration::from_micros(150);
const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndone";

/// Takes whatever one read gives for an HTTP request, and answers it after `delay`, or up to
/// `SLACK` later.
pub fn start(delay: Duration) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN).unwrap();
    let addr = listener.local_addr().unwrap();
    std::thread::spawn(move || serve(&listener, delay));
    addr
}

fn serve(listener: &TcpListener, delay: Duration) -> ! {
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    let readable = |id| EpollEvent::new(EpollFlags::EPOLLIN, id);
    epoll.add(listener, readable(LISTENER)).unwrap();
    let (mut clients, mut last_id) = (HashMap::new(), LISTENER);
    let mut due: VecDeque<(Instant, u64)> = VecDeque::new();
    let (mut events, mut request) = ([EpollEvent::empty(); 256], [0; 1024]);
    loop {
        let timeout = due
            .front()
            .map(|(moment, _)| (moment.saturating_duration_since(Instant::now()) + SLACK).into());
        // epoll's own timeout is in whole milliseconds.
        let _ = ppoll(
            &mut [PollFd::new(epoll.0.as_fd(), PollFlags::POLLIN)],
            timeout,
            None,
        );
        let count = epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        let now = Instant::now();
        for id in events[..count].iter().map(EpollEvent::data) {
            if id == LISTENER {
                let (client, _) = listener.accept().unwrap();
                last_id += 1;
                epoll.add(&client, readable(last_id)).unwrap();
                clients.insert(last_id, client);
            } else if let Ok(1..) = (&clients[&id]).read(&mut request) {
                due.push_back((now + delay, id));
            } else if let Some(client) = clients.remove(&id) {
                epoll.delete(client).unwrap();
            }
        }
        let ripe = due.partition_point(|(moment, _)| *moment <= now);
        for mut client in due.drain(..ripe).filter_map(|(_, id)| clients.get(&id)) {
            let _ = client.write_all(ANSWER);
        }
    }
}

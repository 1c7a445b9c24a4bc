//! Many WebSocket clients on one thread. They count the bytes that arrive, and parse nothing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use test_support::{Endpoint, WebSocket, client_frame};

/// What Chromium sends besides the upgrade's own headers. The server keeps them for the events.
const BROWSER: [&str; 7] = [
    "Pragma: no-cache",
    "Cache-Control: no-cache",
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Accept-Language: en-US,en;q=0.9",
    "Cookie: PHPSESSID=0123456789abcdef0123456789abcdef; _ga=GA1.1.1234567890.1234567890",
    "Sec-Fetch-Mode: websocket",
];

const PATIENCE_MS: u16 = 30_000;
const PING: [u8; 2] = [0x89, 0];

/// A client's message of `len` bytes of text, and the length of the server's, which has no mask.
fn message(len: usize) -> (Vec<u8>, usize) {
    let frame = client_frame(0x81, &vec![b'x'; len]);
    let delivered_len = frame.len() - 4;
    (frame, delivered_len)
}

pub struct Crowd {
    sockets: Vec<TcpStream>,
    epoll: Epoll,
    buffer: Vec<u8>,
}

impl Crowd {
    pub fn gather(server: &dyn Endpoint, target: &str, count: usize) -> Self {
        let epoll = Epoll::new(EpollCreateFlags::empty()).unwrap();
        let open = |index: usize| {
            let mut socket = WebSocket::try_open(server, target, &BROWSER).unwrap();
            let socket = socket.connection().socket().try_clone().unwrap();
            (epoll.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))).unwrap();
            socket
        };
        Self {
            sockets: (0..count).map(open).collect(),
            epoll,
            buffer: vec![0; 256 * 1024],
        }
    }

    /// Reads once from each socket that has something, and tells `each` how many bytes of messages.
    fn receive(&mut self, mut each: impl FnMut(usize, &TcpStream, usize)) {
        let mut events = [EpollEvent::empty(); 1024];
        let ready = self.epoll.wait(&mut events, PATIENCE_MS).unwrap();
        assert!(ready > 0, "messages are missing");
        for index in events[..ready].iter().map(|it| it.data() as usize) {
            let mut socket = &self.sockets[index];
            let len = socket.read(&mut self.buffer).unwrap();
            assert!(len > 0, "a connection was closed");
            let pings = self.buffer[..len]
                .iter()
                .filter(|&&it| it == PING[0])
                .count();
            if pings > 0 {
                socket.write_all(&client_frame(0x8a, b"")).unwrap();
            }
            each(index, socket, len - pings * PING.len());
        }
    }

    /// Has one client send `at_once` messages, waits until all have them, and repeats that.
    /// Returns the number of deliveries.
    pub fn broadcast(&mut self, len: usize, at_once: usize, time: Duration) -> usize {
        let (message, len) = message(len);
        let (began, mut deliveries) = (Instant::now(), 0);
        while deliveries == 0 || began.elapsed() < time {
            self.sockets[0].write_all(&message.repeat(at_once)).unwrap();
            let mut missing = at_once * self.sockets.len() * len;
            while missing > 0 {
                self.receive(|_, _, len| missing -= len);
            }
            deliveries += at_once * self.sockets.len();
        }
        deliveries
    }

    /// Has each client send its next message when the last has come back. Returns the rate.
    pub fn echo(&mut self, len: usize, time: Duration) -> f64 {
        let (message, len) = message(len);
        let (began, mut echoes) = (Instant::now(), 0);
        let mut received = vec![0; self.sockets.len()];
        (self.sockets.iter_mut()).for_each(|it| it.write_all(&message).unwrap());
        while began.elapsed() < time {
            self.receive(|index, mut socket, count| {
                received[index] += count;
                if received[index] == len {
                    (received[index], echoes) = (0, echoes + 1);
                    socket.write_all(&message).unwrap();
                }
            });
        }
        f64::from(echoes) / began.elapsed().as_secs_f64()
    }
}

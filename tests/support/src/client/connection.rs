//! HTTP/1.1 over a bare socket, for tests about exact bytes, timing and keep-alive.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::Response;
use crate::wait::PATIENCE;

pub struct Connection {
    reader: BufReader<TcpStream>,
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.reader.read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, data: &[u8]) -> std::io::Result<usize> {
        self.socket().write(data)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Connection {
    #[track_caller]
    pub fn open(addr: SocketAddr) -> Self {
        let socket = TcpStream::connect(addr).expect("the server accepts connections");
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self {
            reader: BufReader::new(socket),
        }
    }

    pub fn socket(&self) -> &TcpStream {
        self.reader.get_ref()
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.socket()
            .write_all(bytes.as_ref())
            .expect("the server reads");
        self
    }

    /// Sends a head such as `("GET /", &["Accept: */*"])`, adding the version and `Host`.
    #[track_caller]
    pub fn send_head(&mut self, method_and_target: &str, headers: &[&str]) -> &mut Self {
        let fields: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        self.send(format!(
            "{method_and_target} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n"
        ))
    }

    /// A whole GET exchange that leaves the connection open.
    #[track_caller]
    pub fn get(&mut self, target: &str) -> Response {
        self.send_head(&format!("GET {target}"), &[])
            .read_response()
    }

    /// As `get`, for an application that makes its URLs from the real `Host`.
    #[track_caller]
    pub fn visit(&mut self, target: &str, headers: &[&str]) -> Response {
        let host = self.socket().peer_addr().unwrap();
        let fields: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        self.send(format!(
            "GET {target} HTTP/1.1\r\nHost: {host}\r\n{fields}\r\n"
        ))
        .read_response()
    }

    /// Reads one head, interim or final, and none of the body.
    #[track_caller]
    pub fn read_head(&mut self) -> Response {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &self.read_line();
        }
        Response::from_head(&head)
    }

    /// Reads a head and the body that it announces. For an answer to HEAD use [`Self::read_head`].
    #[track_caller]
    pub fn read_response(&mut self) -> Response {
        let mut response = self.read_head();
        response.body = self.read_body(&response);
        response
    }

    /// Reads what is left of the body that `head` announced.
    #[track_caller]
    pub fn read_body(&mut self, head: &Response) -> Vec<u8> {
        if matches!(head.status, 100..200 | 204 | 304) {
            Vec::new()
        } else if head.header("transfer-encoding") == Some("chunked") {
            // Not `flatten`, which in a debug build is slow enough to pass for a stalled client.
            Vec::from_iter(std::iter::from_fn(|| self.read_chunk())).concat()
        } else if let Some(length) = head.header("content-length") {
            self.read_exactly(length.parse().unwrap())
        } else {
            self.read_until_closed()
        }
    }

    /// The next chunk of a chunked body, or `None` at its proper end.
    #[track_caller]
    pub fn read_chunk(&mut self) -> Option<Vec<u8>> {
        let line = self.read_line();
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(line.as_bytes())
        else {
            panic!("not a chunk size: {line:?}");
        };
        let chunk = self.read_exactly(size as usize);
        assert_eq!(self.read_line(), "\r\n", "the end of a chunk");
        (size > 0).then_some(chunk)
    }

    /// Reads until the server closes or resets the connection.
    #[track_caller]
    pub fn read_until_closed(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = self.reader.read_to_end(&mut bytes) {
            assert_eq!(
                error.kind(),
                ErrorKind::ConnectionReset,
                "the connection stayed open"
            );
        }
        bytes
    }

    /// Asks the kernel about the other end, because reading would be progress for the server.
    pub fn is_open_at_server(&self) -> bool {
        let (Ok(server), Ok(client)) = (self.socket().peer_addr(), self.socket().local_addr())
        else {
            return false;
        };
        procfs::net::tcp().unwrap().iter().any(|entry| {
            (entry.local_address, entry.remote_address) == (server, client)
                && entry.state == procfs::net::TcpState::Established
        })
    }

    #[track_caller]
    pub fn read_exactly(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.reader
            .read_exact(&mut bytes)
            .expect("the whole body arrives");
        bytes
    }

    #[track_caller]
    fn read_line(&mut self) -> String {
        let mut line = Vec::new();
        self.reader
            .read_until(b'\n', &mut line)
            .expect("the server answers");
        assert!(line.ends_with(b"\n"), "the server closed the connection");
        String::from_utf8_lossy(&line).into_owned()
    }
}

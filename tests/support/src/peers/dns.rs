//! A name server, and a private network in which it is the only one.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::process::Command;
use std::{env, fs, thread};

use super::Hold;
use crate::site::{is_root, temp_dir};
use crate::{program, run, wait_for};

const ISOLATED: &str = "OXPHP_TEST_IS_ISOLATED";

/// Gives every name the address 127.0.0.1, except those that start with `missing`.
/// Each answer goes through `hold`.
pub struct Dns {
    pub hold: Hold,
}

impl Dns {
    /// Runs the calling test again in new network and mount namespaces, where it calls `body`.
    /// Nothing but loopback exists there, so start every server and peer inside `body`.
    pub fn isolated(body: impl FnOnce(&Self)) {
        if env::var_os(ISOLATED).is_some() {
            return body(&Self::start());
        }
        let dir = temp_dir();
        let resolver = "nameserver 127.0.0.1\noptions timeout:30 attempts:1\n";
        fs::write(dir.path().join("resolv.conf"), resolver).unwrap();
        let sources = "passwd: files\ngroup: files\nhosts: files dns\n";
        fs::write(dir.path().join("nsswitch.conf"), sources).unwrap();
        // nscd would look names up for us, outside.
        let setup = r#"set -e; "$1" link set lo up
            for file in *.conf; do mount --bind $file /etc/$file; done
            if [ -d /run/nscd ]; then mount -t tmpfs none /run/nscd; fi
            cd "$2"; exec "$3" --exact "$4""#;
        let mut command = Command::new(program("unshare"));
        if !is_root() {
            command.args(["--map-current-user", "--keep-caps"]);
        }
        let report = run(command
            .args(["--net", "--mount", "--propagation=private"])
            .args(["sh", "-c", setup, "sh"])
            .args([program("ip"), env::current_dir().unwrap()])
            .arg(env::current_exe().unwrap())
            .arg(thread::current().name().expect("a test's own thread"))
            .env(ISOLATED, "1")
            .current_dir(dir.path()));
        assert!(report.contains(" 1 passed"), "{report}");
    }

    fn start() -> Self {
        let hold = Hold::default();
        serve(UdpSocket::bind("127.0.0.1:53").unwrap(), hold.clone());
        Self { hold }
    }
}

/// The same answers by UDP and TCP, for a program that can be told where its name server is.
pub(super) fn serve_on_free_port() -> SocketAddr {
    let (listener, socket) = wait_for("a port that is free for both", || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = UdpSocket::bind(listener.local_addr().unwrap()).ok()?;
        Some((listener, socket))
    });
    let addr = listener.local_addr().unwrap();
    serve(socket, Hold::default());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            thread::spawn(move || -> io::Result<()> {
                let mut length = [0; 2];
                stream.read_exact(&mut length)?;
                let mut query = vec![0; u16::from_be_bytes(length).into()];
                stream.read_exact(&mut query)?;
                let answer = answer(&query);
                stream.write_all(&[&(answer.len() as u16).to_be_bytes(), &answer[..]].concat())
            });
        }
    });
    addr
}

fn serve(socket: UdpSocket, hold: Hold) {
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            let (socket, hold) = (socket.try_clone().unwrap(), hold.clone());
            thread::spawn(move || {
                hold.pass();
                socket.send_to(&answer(&query[..length]), client)
            });
        }
    });
}

/// RFC 1035, section 4.1.
fn answer(query: &[u8]) -> Vec<u8> {
    const HEADER: usize = 12;
    const TYPE_A: [u8; 2] = [0, 1];
    const NO_SUCH_NAME: u8 = 3;
    let name = query[HEADER..].split(|&byte| byte == 0).next().unwrap();
    let question = &query[HEADER..HEADER + name.len() + 5];
    let missing = question[1..].starts_with(b"missing");
    let found = !missing && question[name.len() + 1..].starts_with(&TYPE_A);
    let code = if missing { NO_SUCH_NAME } else { 0 };
    let counts = [0, 1, 0, found.into(), 0, 0, 0, 0];
    let mut answer = [&query[..2], &[0x85, 0x80 | code], &counts, question].concat();
    if found {
        // The question's name, type A, class IN, no caching, and four bytes of address.
        answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1]);
    }
    answer
}

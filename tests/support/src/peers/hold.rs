//! What the slow peers share: a listener, and a way to keep answers back.

use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use crate::wait_until;

/// Keeps a peer's answers back for as long as a test likes. It starts released.
#[derive(Clone, Default)]
pub struct Hold(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    engaged: bool,
    /// Counts releases, so that an answer passes even if the hold is engaged again at once.
    round: u64,
    held: usize,
}

impl Hold {
    pub fn engage(&self) {
        self.0.0.lock().unwrap().engaged = true;
    }

    pub fn release(&self) {
        let mut state = self.0.0.lock().unwrap();
        (state.engaged, state.round, state.held) = (false, state.round + 1, 0);
        self.0.1.notify_all();
    }

    /// Waits until at least `count` answers are kept back.
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        wait_until(&format!("{count} answers to be held"), || {
            self.0.0.lock().unwrap().held >= count
        });
    }

    pub(super) fn pass(&self) {
        let mut state = self.0.0.lock().unwrap();
        if state.engaged {
            state.held += 1;
            let round = state.round;
            drop(self.0.1.wait_while(state, |state| state.round == round));
        }
    }
}

/// Serves each connection to a free loopback port on a thread of its own, until dropped.
pub(super) struct Acceptor {
    /// As a stream, since only that can be shut down.
    listener: TcpStream,
    pub addr: SocketAddr,
}

impl Acceptor {
    pub fn start(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let acceptor = Self {
            addr: listener.local_addr().unwrap(),
            listener: OwnedFd::from(listener.try_clone().unwrap()).into(),
        };
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let serve = serve.clone();
                let _ = client.set_nodelay(true);
                thread::spawn(move || serve(client));
            }
        });
        acceptor
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        let _ = self.listener.shutdown(Shutdown::Both);
    }
}

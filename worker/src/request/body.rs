//! Reads the request body: from the request itself if it is small, else through the body window.

use std::ops::Range;

use shm_proto::channel::Sender;
use shm_proto::queue::Ticket;
use shm_proto::request::Request;

#[derive(Default)]
pub(super) struct Body {
    position: u64,
    /// The part of the window that has not been read yet.
    window: Range<usize>,
}

impl Body {
    /// The window serves all of a worker's requests.
    pub(super) fn forget_window(&mut self) {
        self.window = 0..0;
    }

    pub(super) fn read(
        &mut self,
        request: &Request,
        sender: &mut Sender,
        ticket: Ticket,
        into: &mut [u8],
    ) -> usize {
        let wanted = (into.len() as u64).min(request.head.body_len - self.position) as usize;
        if !request.inline_body.is_empty() {
            into[..wanted]
                .copy_from_slice(&request.inline_body[self.position as usize..][..wanted]);
            self.position += wanted as u64;
            return wanted;
        }
        let mut filled = 0;
        while filled < wanted {
            if self.window.is_empty() {
                self.window = 0..sender.fetch_body(ticket, self.position);
                // PHP would take a short read for the whole body, and the script would act on it.
                assert!(!self.window.is_empty(), "the request body cannot be read");
            }
            let count = self.window.len().min(wanted - filled);
            sender.read_body_window(self.window.start, &mut into[filled..][..count]);
            self.window.start += count;
            self.position += count as u64;
            filled += count;
        }
        filled
    }
}

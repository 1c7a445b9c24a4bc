//! Reads the request body: from the request itself if it is small, else through the body window.

use std::ops::Range;

use shm_proto::channel::Sender;
use shm_proto::queue::Ticket;
use shm_proto::request::Request;

#[derive(Default)]
pub(super) struct Body {
    /// The part of the body that the window holds.
    window: Range<u64>,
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
        offset: u64,
        into: &mut [u8],
    ) -> usize {
        let wanted = (into.len() as u64).min(request.head.body_len.saturating_sub(offset)) as usize;
        if wanted > 0 && !request.inline_body.is_empty() {
            into[..wanted].copy_from_slice(&request.inline_body[offset as usize..][..wanted]);
            return wanted;
        }
        let mut filled = 0;
        while filled < wanted {
            let position = offset + filled as u64;
            if !self.window.contains(&position) {
                self.window = position..position + sender.fetch_body(ticket, position) as u64;
                // PHP would take a short read for the whole body, and the script would act on it.
                assert!(!self.window.is_empty(), "the request body cannot be read");
            }
            let count = ((self.window.end - position) as usize).min(wanted - filled);
            let start = (position - self.window.start) as usize;
            sender.read_body_window(start, &mut into[filled..][..count]);
            filled += count;
        }
        filled
    }
}

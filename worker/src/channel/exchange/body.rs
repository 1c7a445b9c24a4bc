//! Reads the request body: from the request itself if it is small, else through the body window.

use shm_proto::request::Request;

use super::Exchange;

impl Exchange {
    pub(crate) fn read_body(&mut self, offset: u64, into: &mut [u8]) -> usize {
        let Some(running) = &mut self.running else {
            return 0;
        };
        let request = Request::decode(&running.buffers.encoded).unwrap_or_default();
        let (window, sender) = (&mut running.body_window, &mut self.link.sender);
        let wanted = (into.len() as u64).min(request.head.body_len.saturating_sub(offset)) as usize;
        if wanted > 0 && !request.inline_body.is_empty() {
            into[..wanted].copy_from_slice(&request.inline_body[offset as usize..][..wanted]);
            return wanted;
        }
        let mut filled = 0;
        while filled < wanted {
            let position = offset + filled as u64;
            if !window.contains(&position) {
                *window = position..position + sender.fetch_body(running.ticket, position) as u64;
                // PHP would take a short read for the whole body, and the script would act on it.
                assert!(!window.is_empty(), "the request body cannot be read");
            }
            let count = ((window.end - position) as usize).min(wanted - filled);
            let start = (position - window.start) as usize;
            sender.read_body_window(start, &mut into[filled..][..count]);
            filled += count;
        }
        filled
    }
}

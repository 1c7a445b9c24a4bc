//! The running request's input and output, as its script reads and writes them.

use php_sapi::{Failure, Flow, Head, Variables};
use shm_proto::queue::Ticket;
use shm_proto::realtime::SocketRequest;

use super::response::{Blocked, Response};
use super::{Exchange, Transport};
use crate::channel::variables;

impl Exchange {
    pub(crate) fn variables(&self, variables: &mut Variables) {
        match (&self.running, &self.boot.resident) {
            _ if self.runs_tasks => {
                let root = self.boot.document_root.as_encoded_bytes();
                variables.add(*b"DOCUMENT_ROOT", root);
            }
            (Some(_), _) if self.boot.superglobals => {
                variables::list(&self.request(), self.boot, variables);
            }
            (None, Some(resident)) => variables::list_for_bootstrap(self.boot, resident, variables),
            _ => {}
        }
    }

    fn respond<T>(
        &mut self,
        step: impl FnOnce(&mut Response, &mut Transport, Ticket) -> T,
    ) -> Option<T> {
        let request = self.running.as_mut().filter(|_| !self.runs_tasks)?;
        let response = &mut request.buffers.response;
        Some(step(response, &mut self.link, request.ticket))
    }

    pub(crate) fn set_head(&mut self, head: Head) -> Result<(), String> {
        (self.respond(|response, _, _| response.set_head(head))).unwrap_or(Ok(()))
    }

    /// Sends the header lines as a 103 response. An error is worth a warning.
    pub(crate) fn hint(&mut self, lines: &[Vec<u8>]) -> Result<(), String> {
        let is_wanted = !self.request().head.protocol.starts_with(b"HTTP/1");
        self.respond(|response, link, ticket| response.hint(link, ticket, lines, is_wanted))
            .unwrap_or(Ok(()))
    }

    pub(crate) fn fail(&mut self, failure: Failure) {
        self.respond(|response, _, _| response.fail(failure));
    }

    /// For a script that was interrupted while its output waited for the client.
    pub(crate) fn break_response(&mut self) {
        self.respond(|response, _, _| response.break_off());
    }

    pub(crate) fn write(&mut self, data: &mut &[u8]) -> Result<Flow, Blocked> {
        if let Some(task) = self.running.as_mut().filter(|_| self.runs_tasks) {
            task.discarded += data.len() as u64;
        }
        (self.respond(|response, link, ticket| response.write(link, ticket, data)))
            .unwrap_or(Ok(Flow::Continue))
    }

    pub(crate) fn flush(&mut self) -> Result<Flow, Blocked> {
        self.respond(Response::flush).unwrap_or(Ok(Flow::Continue))
    }

    pub(crate) fn hold_response(&mut self) {
        self.respond(|response, _, _| response.hold());
    }

    /// Does nothing unless the response is still held.
    pub(crate) fn add_headers(&mut self, headers: &[(&str, String)]) {
        self.respond(|response, _, _| response.add_headers(headers));
    }

    /// Completes the response while the script goes on.
    pub(crate) fn answer(&mut self) {
        // A connection's next event waits for the answer, and must not overlap with this one.
        if !matches!(self.socket_request(), Some(SocketRequest::Event { .. })) {
            self.respond(Response::answer);
        }
    }

    /// Also true if no request runs.
    pub(crate) fn is_answered(&self) -> bool {
        self.runs_tasks
            || (self.running.as_ref()).is_none_or(|request| request.buffers.response.is_answered())
    }

    pub(crate) fn has_flushed(&self) -> bool {
        (self.running.as_ref()).is_some_and(|request| request.buffers.response.has_flushed())
    }
}

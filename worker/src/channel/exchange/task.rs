//! An async process's requests, which are tasks: the body is the task, the response its outcome.

use std::sync::atomic::{Ordering::SeqCst, fence};

use shm_proto::notice::Notice;
use shm_proto::tasks::Report;

use super::Exchange;

impl Exchange {
    pub(crate) fn whole_body(&mut self) -> Vec<u8> {
        let mut body = vec![0; self.request().head.body_len as usize];
        self.read_body(0, &mut body);
        body
    }

    fn has_new_cancellation(&self) -> bool {
        (self.running.as_ref()).is_some_and(|task| {
            !task.cancellation_raised && self.link.queue.feedback(task.ticket).cancelled
        })
    }

    /// The supervisor signals only for the task that it sees running.
    pub(super) fn catch_up_on_cancellation(&self) {
        fence(SeqCst); // Pairs with the supervisor's, between its feedback and that look.
        if self.has_new_cancellation() {
            php_sapi::request_attention();
        }
    }

    /// True once.
    pub(crate) fn take_cancellation(&mut self) -> bool {
        let is_new = self.has_new_cancellation();
        if is_new {
            self.ignore_cancellation();
        }
        is_new
    }

    pub(crate) fn ignore_cancellation(&mut self) {
        (self.running.iter_mut()).for_each(|task| task.cancellation_raised = true);
        self.publish_running();
    }

    /// Whether the running task can no longer be awaited.
    pub(crate) fn is_unwanted(&self) -> bool {
        let feedback = self.ticket().map(|ticket| self.link.queue.feedback(ticket));
        feedback.is_some_and(|feedback| feedback.cancelled || feedback.client_gone)
    }

    /// Sends all but the last frame of the running task's outcome.
    pub(crate) fn settle(&mut self, report: Report, mut body: &[u8]) {
        let Some(task) = &mut self.running else {
            return;
        };
        if task.discarded > 0 {
            (self.link.sender).send_notice(&Notice::Discarded(task.discarded));
        }
        let response = &mut task.buffers.response;
        response.open_without_head(report.into());
        // The supervisor takes an outcome as fast as it comes, so this is never for long.
        while let Err(blocked) = response.write(&mut self.link, task.ticket, &mut body) {
            (self.link.sender).block_until(|| blocked.is_granted(&self.link.queue));
        }
    }
}

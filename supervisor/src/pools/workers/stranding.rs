//! Async processes with a task that has been cancelled.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Duration;

use shm_proto::control::Command;
use shm_proto::queue::Ticket;

use super::leaving::Departure;
use super::{Worker, WorkerState, Workers};
use crate::pools::dispatcher::Pass;

/// How long a task may ignore its cancellation before its process is replaced.
const PATIENCE: Duration = Duration::from_secs(5);

/// A signal may be on its way for this long. A needless second one could hit the next task.
const SIGNAL_TIME: Duration = Duration::from_millis(200);

impl Workers {
    /// Signals only for the running task, since a signal cuts a blocking call short. The process
    /// looks for itself whenever it turns to another.
    pub(in crate::pools) fn alert_about(&mut self, index: usize, ticket: Ticket) {
        if let Some(Some(worker)) = self.list.get(index) {
            worker.channel.alert();
            fence(SeqCst); // Pairs with the one after the process has said which task runs.
            if worker.channel.running() == Some(ticket) {
                self.command(Command::Interrupt { worker: index });
            }
        }
    }

    /// A signal is lost if it comes just before a blocking call, or if PHP repeats the call.
    pub(super) fn repeat_cancellations(&mut self, pass: &Pass) {
        for index in self.indexes_where(Worker::is_live) {
            let running = (self.list[index].as_ref()).and_then(|it| it.channel.running());
            let given_up = running.and_then(|it| pass.table().given_up(self.key(index), it));
            if given_up.is_some_and(|at| pass.now >= at + SIGNAL_TIME) {
                self.command(Command::Interrupt { worker: index });
            }
        }
    }

    pub(super) fn evict_stranded(&mut self, pass: &Pass) {
        let (now, metrics) = (pass.now, pass.pool.metrics);
        for index in self.indexes_where(Worker::is_live) {
            let (ignored, alone) = pass.table().stranded(self.key(index), now, metrics);
            let Some(worker) = self.list[index].as_mut().filter(|_| ignored >= PATIENCE) else {
                continue;
            };
            worker.is_written_off = alone;
            if worker.state == WorkerState::Ready {
                tracing::warn!(
                    worker_id = worker.slot,
                    pid = worker.pid,
                    "An async task ignores its cancellation, replacing its process"
                );
                self.vacated.insert(worker.slot);
                self.send_away(pass, index, Departure::Stranded);
            }
            if alone {
                self.kill(index);
            }
        }
    }
}

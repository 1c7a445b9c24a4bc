//! Async processes with a task that has been cancelled.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Duration;

use shm_proto::control::Command;
use shm_proto::queue::Ticket;

use super::leaving::Departure;
use super::{State, Worker, Workers};
use crate::pool::dispatcher::Turn;

/// How long a task may ignore its cancellation before its process is replaced.
const PATIENCE: Duration = Duration::from_secs(5);

/// A signal may be on its way for this long. A needless second one could hit the next task.
const SIGNAL_TIME: Duration = Duration::from_millis(200);

impl Workers {
    /// Signals only for the running task, since a signal cuts a blocking call short. The process
    /// looks for itself whenever it turns to another.
    pub(in crate::pool) fn alert_about(&mut self, seat: usize, ticket: Ticket) {
        if let Some(Some(worker)) = self.seats.get(seat) {
            worker.channel.alert();
            fence(SeqCst); // Pairs with the one after the process has said which task runs.
            if worker.channel.running() == Some(ticket) {
                self.command(Command::Interrupt { worker: seat });
            }
        }
    }

    /// A signal is lost if it comes just before a blocking call, or if PHP repeats the call.
    pub(super) fn repeat_cancellations(&mut self, turn: &Turn) {
        for index in self.seats_where(Worker::is_live) {
            let running = (self.seats[index].as_ref()).and_then(|it| it.channel.running());
            let given_up =
                running.and_then(|it| turn.flights.lock().given_up(self.seat(index), it));
            if given_up.is_some_and(|at| turn.now >= at + SIGNAL_TIME) {
                self.command(Command::Interrupt { worker: index });
            }
        }
    }

    pub(super) fn evict_stranded(&mut self, turn: &Turn) {
        for index in self.seats_where(Worker::is_live) {
            let (ignored, alone) = turn.flights.lock().stranded(self.seat(index), turn.now);
            let Some(worker) = self.seats[index].as_mut().filter(|_| ignored >= PATIENCE) else {
                continue;
            };
            worker.is_written_off = alone;
            if worker.state == State::Ready {
                tracing::warn!(
                    worker_id = worker.slot,
                    pid = worker.pid,
                    "An async task ignores its cancellation, replacing its process"
                );
                self.vacated.insert(worker.slot);
                self.send_away(turn, index, Departure::Stranded);
            }
            if alone {
                self.condemn(index);
            }
        }
    }
}

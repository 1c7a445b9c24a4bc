//! What workers send through their rings.

use shm_proto::Violation;
use shm_proto::frame::Frame;
use shm_proto::notice::Notice;

use super::leaving::Departure;
use super::{State, Workers};
use crate::metrics::METRICS;
use crate::pool::backoff::Backoff;
use crate::pool::dispatcher::Turn;
use crate::pool::flights::Seat;
use crate::pool::notices;

impl Workers {
    pub(super) fn seat(&self, index: usize) -> Seat {
        Seat {
            generation: self.generation,
            index,
        }
    }

    pub(in crate::pool) fn collect(&mut self, turn: &Turn) {
        (0..self.seats.len()).for_each(|seat| self.collect_from(turn, seat));
    }

    pub(super) fn collect_from(&mut self, turn: &Turn, seat: usize) {
        if let Err(violation) = self.read_frames(turn, seat) {
            let worker_id = self.slot_of(seat);
            tracing::error!(worker_id, %violation, "Worker process broke its ring, killing it");
            self.condemn(seat);
        }
    }

    fn read_frames(&mut self, turn: &Turn, index: usize) -> Result<(), Violation> {
        let seat = self.seat(index);
        let Some(Some(worker)) = self.seats.get_mut(index) else {
            return Ok(());
        };
        if turn.rules.snapshot.is_some() {
            worker.observe_restores();
        }
        worker.channel.request_bell();
        if worker.state == State::Condemned || !worker.channel.refresh()? {
            return Ok(());
        }
        while let Some(worker) = &mut self.seats[index]
            && let Some(frame) = worker.channel.next_frame()?
        {
            let remote = worker.channel.remote();
            match frame {
                Frame::Output(output) => {
                    (turn.flights.lock()).deliver(seat, remote, output, turn.now)?
                }
                Frame::ReadBody { ticket, offset } => {
                    let upload = turn.flights.lock().upload(seat, ticket)?;
                    upload.feed(offset, remote.clone());
                }
                Frame::SpansFollow(ticket) => {
                    (worker.spans).expect(turn.flights.lock().recording(seat, ticket)?)?
                }
                Frame::Spans { piece, last } => worker.spans.receive(piece, last)?,
                Frame::Notice(bytes) => self.on_notice(turn, index, Notice::decode(&bytes)?),
            }
        }
        Ok(())
    }

    fn on_notice(&mut self, turn: &Turn, seat: usize, notice: Notice) {
        let Some(worker) = &mut self.seats[seat] else {
            return;
        };
        match notice {
            Notice::Ready { pid } if worker.is_starting() => {
                let slot = worker.slot;
                for predecessor in self.seats_where(|old| old.slot == slot && old.is_ready()) {
                    self.send_away(turn, predecessor, Departure::OpcacheRestart);
                }
                if let Some(worker) = &mut self.seats[seat] {
                    (worker.state, worker.pid) = (State::Ready, Some(pid));
                }
                self.failed_starts = Backoff::default();
                turn.flights.lock().set_available(self.generation, true);
            }
            Notice::LocksPassed if worker.is_starting() => {
                worker.state = State::Starting {
                    checks_locks: false,
                }
            }
            Notice::Ready { .. } | Notice::LocksPassed => {}
            Notice::Log(line) => notices::log(&line, Some(worker.slot)),
            Notice::Deadlock(deadlock) => crate::shared::log_deadlock(&deadlock),
            Notice::Discarded(bytes) => METRICS.async_output_discarded_bytes_total.inc_by(bytes),
            Notice::Opcache(state) => {
                self.opcache.lock().observe(state, turn.now);
                if worker.is_starting() && turn.rules.resident {
                    worker.cache = self.turnover.judge_boot(seat, state, turn.now);
                }
            }
            Notice::Recycling {
                reason,
                memory_bytes,
            } => self.on_recycling(turn, seat, reason, memory_bytes),
            Notice::Fallback(reason) => self.on_fallback(turn, seat, reason),
            Notice::Standing(standing) => self.on_standing(seat, standing),
        }
    }
}

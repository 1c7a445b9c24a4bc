//! What workers send through their rings.

use shm_proto::Violation;
use shm_proto::channel::{Receiver, Remote};
use shm_proto::frame::{Frame, Output};
use shm_proto::notice::Notice;

use super::leaving::Departure;
use super::{WorkerState, Workers, topics};
use crate::pools::backoff::Backoff;
use crate::pools::call::LastOutput;
use crate::pools::dispatcher::Pass;
use crate::pools::notices;
use crate::pools::request_table::WorkerKey;

/// After this many, the rest of a ring waits until the subscribers have had their turn. A script
/// that publishes in a loop is thus slowed, and neither fills their backlogs nor stalls the server.
const DELIVERIES_PER_PASS: usize = 200_000;

const MAX_BATCH: usize = 64;

/// One worker's consecutive outputs, which go through the request table under one lock. It is empty
/// between passes.
#[derive(Default)]
pub(super) struct Batch {
    outputs: Vec<Output>,
    endings: Vec<LastOutput>,
}

impl Batch {
    fn deliver(&mut self, pass: &Pass, key: WorkerKey, remote: &Remote) -> Result<(), Violation> {
        if self.outputs.is_empty() {
            return Ok(());
        }
        let mut table = pass.table();
        let delivered = self.outputs.drain(..).try_for_each(|output| {
            let ending = table.deliver(key, remote, output, pass.now)?;
            self.endings.extend(ending);
            Ok(())
        });
        drop(table);
        self.endings.drain(..).for_each(LastOutput::pass_on);
        delivered
    }

    /// Delivers the outputs that come next, and returns the frame of another kind behind them.
    fn read(
        &mut self,
        pass: &Pass,
        key: WorkerKey,
        channel: &mut Receiver,
    ) -> Result<Option<Frame>, Violation> {
        let other = loop {
            match channel.next_frame() {
                Ok(Some(Frame::Output(output))) if self.outputs.len() < MAX_BATCH => {
                    self.outputs.push(output)
                }
                other => break other,
            }
        };
        self.deliver(pass, key, channel.remote())?;
        other
    }
}

impl Workers {
    pub(super) fn key(&self, index: usize) -> WorkerKey {
        WorkerKey {
            generation: self.generation,
            index,
        }
    }

    pub(in crate::pools) fn collect(&mut self, pass: &Pass) {
        (0..self.list.len()).for_each(|index| self.collect_up_to(pass, index, DELIVERIES_PER_PASS));
    }

    pub(super) fn collect_from(&mut self, pass: &Pass, index: usize) {
        self.collect_up_to(pass, index, usize::MAX);
    }

    fn collect_up_to(&mut self, pass: &Pass, index: usize, deliveries: usize) {
        if let Err(violation) = self.read_frames(pass, index, deliveries) {
            let worker_id = self.slot_of(index);
            tracing::error!(worker_id, %violation, "Worker process broke its ring, killing it");
            self.kill(index);
        }
    }

    fn read_frames(
        &mut self,
        pass: &Pass,
        index: usize,
        mut deliveries: usize,
    ) -> Result<(), Violation> {
        let key = self.key(index);
        let Some(Some(worker)) = self.list.get_mut(index) else {
            return Ok(());
        };
        if pass.group.snapshot.is_some() {
            worker.observe_restores(pass.pool.metrics);
        }
        worker.channel.request_bell();
        if worker.state == WorkerState::Killed || !worker.channel.refresh()? {
            return Ok(());
        }
        while let Some(worker) = &mut self.list[index]
            && let Some(frame) = self.batch.read(pass, key, &mut worker.channel)?
        {
            let remote = worker.channel.remote();
            match frame {
                Frame::Output(output) => self.batch.outputs.push(output),
                Frame::ReadBody { ticket, offset } => {
                    let upload = pass.table().upload(key, ticket)?;
                    upload.feed(offset, remote.clone());
                }
                Frame::SpansFollow(ticket) => {
                    (worker.spans).expect(pass.table().recording(key, ticket)?)?
                }
                Frame::Spans { piece, last } => worker.spans.receive(piece, last)?,
                Frame::TopicOrder {
                    ticket,
                    piece,
                    last,
                } => {
                    let limit = pass.pool.boot.max_message_bytes;
                    if let Some(order) = worker.order.add(piece, last, limit)? {
                        deliveries =
                            deliveries.saturating_sub(topics::obey(pass, key, ticket, &order)?);
                    }
                    if deliveries == 0 {
                        pass.pool.dispatcher.wake();
                        break;
                    }
                }
                Frame::Notice(bytes) => self.on_notice(pass, index, Notice::decode(&bytes)?),
            }
        }
        Ok(())
    }

    fn on_notice(&mut self, pass: &Pass, index: usize, notice: Notice) {
        let Some(worker) = &mut self.list[index] else {
            return;
        };
        let metrics = pass.pool.metrics;
        match notice {
            Notice::Ready { pid } if worker.is_starting() => {
                let slot = worker.slot;
                for predecessor in self.indexes_where(|old| old.slot == slot && old.is_ready()) {
                    self.send_away(pass, predecessor, Departure::OpcacheRestart);
                }
                if let Some(worker) = &mut self.list[index] {
                    (worker.state, worker.pid) = (WorkerState::Ready, Some(pid));
                }
                self.failed_starts = Backoff::default();
                pass.table().set_available(self.generation, true);
            }
            Notice::LocksPassed if worker.is_starting() => {
                worker.state = WorkerState::Starting {
                    checks_locks: false,
                }
            }
            Notice::Ready { .. } | Notice::LocksPassed => {}
            Notice::Log(line) => notices::log(&line, Some(worker.slot)),
            Notice::Deadlock(deadlock) => notices::log_deadlock(&deadlock),
            Notice::Discarded(bytes) => metrics.async_output_discarded_bytes_total.inc_by(bytes),
            Notice::Opcache(state) => {
                self.opcache.lock().observe(state, pass.now);
                if worker.is_starting() && pass.group.resident {
                    worker.cache = self.restart_plan.judge_boot(index, state, pass.now);
                }
            }
            Notice::Recycling {
                reason,
                memory_bytes,
            } => self.on_recycling(pass, index, reason, memory_bytes),
            Notice::Fallback(reason) => self.on_fallback(pass, index, reason),
            Notice::Standing(standing) => self.on_standing(index, standing),
        }
    }
}

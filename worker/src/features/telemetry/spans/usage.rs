//! CPU time and memory, which are measured only in a profiled request.

use nix::time::{ClockId, clock_gettime};
use php_sapi::memory;
use shm_proto::spans::{SpanId, Usage};

use super::Tree;

fn thread_cpu_nanos() -> u64 {
    let time = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID);
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

/// A CPU clock for each coroutine, which stands still while another one runs.
pub(super) struct Meter {
    /// The thread's clock, as far as it has been charged.
    charged: u64,
    clocks: Vec<u64>,
}

impl Meter {
    fn clock(&mut self, coroutine: u32) -> &mut u64 {
        let index = coroutine as usize;
        if index >= self.clocks.len() {
            self.clocks.resize(index + 1, 0);
        }
        &mut self.clocks[index]
    }
}

impl Tree {
    /// Spans that are open already are measured from now on.
    pub(crate) fn begin_measuring(&mut self) {
        self.meter = Some(Meter {
            charged: thread_cpu_nanos(),
            clocks: Vec::new(),
        });
        let open: Vec<_> = self.stacks.all_open().chain([SpanId::ROOT]).collect();
        open.into_iter().for_each(|id| self.measure_entry(id));
    }

    /// Gives the time since the last call to the running coroutine, if that is the request's.
    pub(crate) fn charge_cpu(&mut self) {
        let Some(meter) = &mut self.meter else { return };
        let now = thread_cpu_nanos();
        let used = now.saturating_sub(std::mem::replace(&mut meter.charged, now));
        if !self.stacks.is_between_turns() {
            *meter.clock(self.stacks.current().coroutine) += used;
        }
    }

    /// While a span is open, its `cpu_nanos` and `peak_growth` hold the readings at its entry.
    pub(super) fn measure_entry(&mut self, id: SpanId) {
        self.measure(id, |usage, clock| {
            (usage.cpu_nanos, usage.peak_growth) = (clock, memory::peak() as u64);
            usage.memory_at_entry = memory::usage() as u64;
        });
    }

    pub(super) fn measure_exit(&mut self, id: SpanId) {
        self.measure(id, |usage, clock| {
            usage.cpu_nanos = clock.saturating_sub(usage.cpu_nanos);
            usage.peak_growth = (memory::peak() as u64).saturating_sub(usage.peak_growth);
            usage.memory_at_exit = memory::usage() as u64;
        });
    }

    /// The root's memory is read while the request still has its heap.
    pub(crate) fn end_measuring_root(&mut self) {
        let root = &self.recorded.spans[SpanId::ROOT.index()];
        if root.usage.memory_at_exit == 0 {
            self.measure_exit(SpanId::ROOT);
        }
    }

    fn measure(&mut self, id: SpanId, read: impl FnOnce(&mut Usage, u64)) {
        self.charge_cpu();
        if let Some(meter) = &mut self.meter {
            let span = &mut self.recorded.spans[id.index()];
            read(&mut span.usage, *meter.clock(span.coroutine));
        }
    }
}

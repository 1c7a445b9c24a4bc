//! `OxPHP\Coroutine\ConnectionPool`, and the classes that name pools and pin their connections.

mod class;
mod drivers;
mod loans;
mod manager;
mod places;
mod transaction;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::slice::from_ref;

use php_sapi::extension::{
    Declarations, RUNTIME_EXCEPTION, Result, State, Tracer, Value, caught, check,
};
use shm_proto::notice::Level;

use super::limit;
use crate::channel::log_exception;
use crate::features::connections;
use crate::scheduler::{self, FiberId, Outcome, Wait, current};
use loans::LoanState;
pub(super) use loans::{has_loans, reclaim};
use places::{Place, Places};
pub(super) use transaction::{end_manager, has_manager};

/// A connection of a pool, wherever it is.
struct Pooled {
    connection: Value,
    /// `None` if it was opened outside any coroutine, and is closed after one use.
    place: Option<Place>,
    /// Who put it back last, and so cannot be returning the next borrower's loan.
    returned_by: Option<FiberId>,
}

#[derive(Default)]
struct PoolState {
    places: Rc<Places>,
    idle: RefCell<VecDeque<Pooled>>,
    lent: Cell<usize>,
    closed: Cell<bool>,
}

impl State for PoolState {
    fn trace(&self, tracer: &mut Tracer) {
        if let Ok(idle) = self.idle.try_borrow() {
            idle.iter()
                .for_each(|pooled| tracer.visit(&pooled.connection));
        }
    }
}

#[derive(Clone, Copy)]
struct Pool<'a> {
    object: &'a Value,
    state: &'a PoolState,
}

impl<'a> Pool<'a> {
    fn of(object: &'a Value) -> Self {
        let state = object.state().expect("a pool that has been constructed");
        Self { object, state }
    }

    fn idle_count(self) -> usize {
        self.state.idle.borrow().len()
    }

    fn take_idle(self) -> Option<Pooled> {
        let pooled = self.state.idle.borrow_mut().pop_front()?;
        connections::lend(&pooled.connection);
        Some(pooled)
    }

    /// Calls one of the subclass's methods.
    fn apply(self, method: &str, connection: &Value) -> Result<Value> {
        self.object.call_method(method, from_ref(connection))
    }

    fn require_open(self) -> Result<()> {
        match self.state.closed.get() {
            true => Err(RUNTIME_EXCEPTION.throw("The connection pool is closed")),
            false => Ok(()),
        }
    }

    /// `step` fails only when the script is ending. Its request then closes the connection.
    fn handle<T>(
        self,
        pooled: Pooled,
        step: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<(Pooled, T)> {
        match step(&pooled.connection) {
            Ok(result) => Ok((pooled, result)),
            Err(stop) => {
                loans::record(self, pooled, LoanState::Abandoned);
                Err(stop)
            }
        }
    }

    fn open(self, place: Option<Place>) -> Result<Pooled> {
        let connection = self.object.call_method("createConnection", &[])?;
        if connection.is_null() {
            return Err(RUNTIME_EXCEPTION.throw("createConnection() has returned null"));
        }
        connections::lend(&connection);
        Ok(Pooled {
            connection,
            place,
            returned_by: None,
        })
    }

    fn is_usable(self, connection: &Value) -> Result<bool> {
        let verdict = caught(self.apply("connectionDetection", connection))?;
        Ok(verdict.is_ok_and(|verdict| verdict.as_bool() == Some(true)))
    }

    fn close_connection(self, connection: &Value) -> Result<()> {
        (self.apply("closeConnection", connection).map(drop))
            .or_else(|stop| log_exception(Level::Warn, "closeConnection() threw", stop))?;
        connections::take_back(connection);
        Ok(())
    }

    /// Returns the place, which is freed when that is dropped.
    fn discard(self, pooled: Pooled) -> Result<Option<Place>> {
        let (pooled, ()) = self.handle(pooled, |connection| self.close_connection(connection))?;
        drop(pooled.connection);
        check().map(|()| pooled.place)
    }

    fn keep_idle(self, pooled: Pooled) -> Result<()> {
        // First, since it may wait, and the pool be closed meanwhile.
        connections::take_back(&pooled.connection);
        if self.state.closed.get() {
            connections::lend(&pooled.connection);
            return self.discard(pooled).map(drop);
        }
        self.state.idle.borrow_mut().push_back(pooled);
        self.state.places.waiting.advance();
        Ok(())
    }

    fn wait_for_turn(self, timeout: f64) -> Result<()> {
        let wait = Wait::admitting(limit(timeout));
        let places = &self.state.places;
        let available = || match self.state.closed.get() {
            true => usize::MAX,
            false => self.idle_count() + places.free(),
        };
        let outcome = places.waiting.wait_turn(wait, available);
        scheduler::require(outcome, "a pooled connection")?;
        if outcome == Outcome::TimedOut {
            return Err(RUNTIME_EXCEPTION.throw(format!(
                "Timed out after {timeout} s waiting for one of the pool's {} connections",
                places.total
            )));
        }
        self.require_open()
    }

    /// A connection that is fit to lend.
    fn provide(self, timeout: f64) -> Result<Pooled> {
        self.require_open()?;
        if current() == FiberId::OUTER {
            return self.open(None);
        }
        self.wait_for_turn(timeout)?;
        let Some(pooled) = self.take_idle() else {
            return self.open(self.state.places.take());
        };
        match self.handle(pooled, |connection| self.is_usable(connection))? {
            (pooled, true) => Ok(pooled),
            (pooled, false) => self.open(self.discard(pooled)?),
        }
    }

    /// For a connection whose loan has ended.
    fn receive(self, pooled: Pooled) -> Result<()> {
        let keep =
            pooled.place.is_some() && current() != FiberId::OUTER && !self.state.closed.get();
        let (mut pooled, usable) = self.handle(pooled, |connection| {
            Ok(drivers::end_open_transaction(connection)? && keep && self.is_usable(connection)?)
        })?;
        if usable {
            pooled.returned_by = Some(current());
            return self.keep_idle(pooled);
        }
        let place = self.discard(pooled)?;
        if keep && !self.state.closed.get() {
            // The caller's work is done, so a database that has gone is the next borrower's error.
            (self.open(place).and_then(|pooled| self.keep_idle(pooled))).or_else(|stop| {
                log_exception(Level::Warn, "Cannot replace a pooled connection:", stop)
            })?;
        }
        Ok(())
    }

    fn fill(self, size: usize) -> Result<()> {
        self.require_open()?;
        while self.idle_count() < size && !self.state.closed.get() {
            let Some(place) = self.state.places.take() else {
                break;
            };
            self.keep_idle(self.open(Some(place))?)?;
        }
        Ok(())
    }

    fn close(self) -> Result<()> {
        self.state.closed.set(true);
        self.state.places.waiting.advance();
        while let Some(pooled) = self.take_idle() {
            self.discard(pooled)?;
        }
        Ok(())
    }
}

/// The engine's request has ended, and its values with it.
pub(super) fn forget_values() {
    loans::forget_values();
    transaction::forget_values();
}

pub(super) fn declare(api: &Declarations) {
    class::declare(api);
    manager::declare(api);
    transaction::declare(api);
}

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
use crate::scheduler::{self, Outcome, TaskId, Wait, current};
pub(super) use loans::{has_loans, reclaim};
use places::{Place, Places};
pub(super) use transaction::{end_manager, has_manager};

/// A connection of a pool, wherever it is.
struct Slot {
    connection: Value,
    /// `None` if it was opened outside any coroutine, and is closed after one use.
    place: Option<Place>,
    /// Who put it back last, and so cannot be returning the next borrower's loan.
    returned_by: Option<TaskId>,
}

struct Stock {
    places: Rc<Places>,
    idle: RefCell<VecDeque<Slot>>,
    lent: Cell<usize>,
    closed: Cell<bool>,
}

impl State for Stock {
    fn trace(&self, tracer: &mut Tracer) {
        if let Ok(idle) = self.idle.try_borrow() {
            idle.iter().for_each(|slot| tracer.visit(&slot.connection));
        }
    }
}

#[derive(Clone, Copy)]
struct Pool<'a> {
    object: &'a Value,
    stock: &'a Stock,
}

impl<'a> Pool<'a> {
    fn of(object: &'a Value) -> Self {
        let stock = object.state().expect("a pool that has been constructed");
        Self { object, stock }
    }

    fn idle_count(self) -> usize {
        self.stock.idle.borrow().len()
    }

    fn take_idle(self) -> Option<Slot> {
        let slot = self.stock.idle.borrow_mut().pop_front()?;
        connections::lend(&slot.connection);
        Some(slot)
    }

    /// Calls one of the subclass's methods.
    fn apply(self, method: &str, connection: &Value) -> Result<Value> {
        self.object.call_method(method, from_ref(connection))
    }

    fn require_open(self) -> Result<()> {
        match self.stock.closed.get() {
            true => Err(RUNTIME_EXCEPTION.throw("The connection pool is closed")),
            false => Ok(()),
        }
    }

    /// `step` fails only when the script is ending. Its request then closes the connection.
    fn handle<T>(self, slot: Slot, step: impl FnOnce(&Value) -> Result<T>) -> Result<(Slot, T)> {
        match step(&slot.connection) {
            Ok(result) => Ok((slot, result)),
            Err(stop) => {
                loans::abandon(self, slot);
                Err(stop)
            }
        }
    }

    fn open(self, place: Option<Place>) -> Result<Slot> {
        let connection = self.object.call_method("createConnection", &[])?;
        if connection.is_null() {
            return Err(RUNTIME_EXCEPTION.throw("createConnection() has returned null"));
        }
        connections::lend(&connection);
        Ok(Slot {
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
    fn discard(self, slot: Slot) -> Result<Option<Place>> {
        let (slot, ()) = self.handle(slot, |connection| self.close_connection(connection))?;
        drop(slot.connection);
        check().map(|()| slot.place)
    }

    fn shelve(self, slot: Slot) -> Result<()> {
        // First, since it may wait, and the pool be closed meanwhile.
        connections::take_back(&slot.connection);
        if self.stock.closed.get() {
            connections::lend(&slot.connection);
            return self.discard(slot).map(drop);
        }
        self.stock.idle.borrow_mut().push_back(slot);
        self.stock.places.waiting.advance();
        Ok(())
    }

    fn wait_for_turn(self, timeout: f64) -> Result<()> {
        let wait = Wait::admitting(limit(timeout));
        let places = &self.stock.places;
        let available = || match self.stock.closed.get() {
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
    fn provide(self, timeout: f64) -> Result<Slot> {
        self.require_open()?;
        if current() == TaskId::OUTER {
            return self.open(None);
        }
        self.wait_for_turn(timeout)?;
        let Some(slot) = self.take_idle() else {
            return self.open(self.stock.places.take());
        };
        match self.handle(slot, |connection| self.is_usable(connection))? {
            (slot, true) => Ok(slot),
            (slot, false) => self.open(self.discard(slot)?),
        }
    }

    /// For a connection whose loan has ended.
    fn receive(self, slot: Slot) -> Result<()> {
        let keep = slot.place.is_some() && current() != TaskId::OUTER && !self.stock.closed.get();
        let (mut slot, usable) = self.handle(slot, |connection| {
            Ok(drivers::end_open_transaction(connection)? && keep && self.is_usable(connection)?)
        })?;
        if usable {
            slot.returned_by = Some(current());
            return self.shelve(slot);
        }
        let place = self.discard(slot)?;
        if keep && !self.stock.closed.get() {
            // The caller's work is done, so a database that has gone is the next borrower's error.
            (self.open(place).and_then(|slot| self.shelve(slot))).or_else(|stop| {
                log_exception(Level::Warn, "Cannot replace a pooled connection:", stop)
            })?;
        }
        Ok(())
    }

    fn fill(self, size: usize) -> Result<()> {
        self.require_open()?;
        while self.idle_count() < size && !self.stock.closed.get() {
            let Some(place) = self.stock.places.take() else {
                break;
            };
            self.shelve(self.open(Some(place))?)?;
        }
        Ok(())
    }

    fn close(self) -> Result<()> {
        self.stock.closed.set(true);
        self.stock.places.waiting.advance();
        while let Some(slot) = self.take_idle() {
            self.discard(slot)?;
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

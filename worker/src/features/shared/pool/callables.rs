//! A pool's factory and destroyer, and how they reach other processes.

use php_sapi::closure::{self, Parts};
use php_sapi::extension::{Array, Key, Result, Value, caught};
use shm_proto::notice::Level;
use shm_proto::shared::{Entry, Stored};

use crate::channel::log_exception;
use crate::features::shared::exceptions::{SHARED, TYPE};
use crate::features::shared::process::{change, settings};
use crate::features::shared::value::{Unshareable, decode_optional, encode_within};

/// Both are closures.
#[derive(Clone)]
pub(super) struct Callables {
    factory: Value,
    destroy: Option<Value>,
}

impl Callables {
    pub(super) fn new(factory: &Value, destroy: Option<&Value>) -> Result<Self> {
        Ok(Self {
            factory: factory.to_closure()?,
            destroy: destroy.map(Value::to_closure).transpose()?,
        })
    }

    /// The code and the captures of each, in turn, with the list that keeps those alive.
    pub(super) fn to_portable(&self) -> Result<Option<(Stored, Array)>> {
        let mut list = Array::new();
        for callable in [&self.factory].into_iter().chain(&self.destroy) {
            let Ok(parts) = caught(closure::take_apart(callable, &SHARED))? else {
                return Ok(None);
            };
            list.push(parts.code)?;
            list.push(parts.captures)?;
        }
        match encode_within(list.as_value(), settings().max_value_size as usize) {
            Err(Unshareable::Stopped(stop)) => Err(stop),
            stored => Ok(stored.ok().map(|stored| (stored, list))),
        }
    }

    /// `None` if they were not portable, or their code is not to be found here.
    pub(super) fn fetch(pool: Entry) -> Result<Option<Self>> {
        let list = decode_optional(change(|change| change.value(pool))?)?;
        let list = list.into_array().unwrap_or_default();
        let parts = |first| {
            Some(Parts {
                code: list.get(Key::Index(first))?.as_bytes()?.to_vec(),
                captures: list.get(Key::Index(first + 1))?.as_array()?.clone(),
            })
        };
        let Some(factory) = parts(0) else {
            return Ok(None);
        };
        let assemble = |parts: Parts| closure::put_together(&parts, &SHARED);
        let made = caught(assemble(factory).and_then(|factory| {
            let destroy = parts(2).map(assemble).transpose()?;
            Ok(Self { factory, destroy })
        }))?;
        Ok(made.ok())
    }

    pub(super) fn make(&self) -> Result<Value> {
        Some(self.factory.call(&[])?)
            .filter(|resource| resource.class_name().is_some())
            .ok_or_else(|| TYPE.throw("A pool's factory must return an object"))
    }

    /// An exception is only logged.
    pub(super) fn destroy(&self, resource: Value) -> Result<()> {
        let Some(Err(stop)) = (self.destroy.as_ref()).map(|destroy| destroy.call(&[resource]))
        else {
            return Ok(());
        };
        log_exception(Level::Warn, "A shared pool's $destroy threw", stop)
    }
}

//! Steps through an array or a `Traversable`, as `foreach` would.

use php_sapi::extension::{Class, Result, TYPE_ERROR, Value};

pub(super) static ITERATOR: Class = Class::named("Iterator");
static AGGREGATE: Class = Class::named("IteratorAggregate");

/// A bound on aggregates that return aggregates, one of which may return itself.
const MOST_AGGREGATES: usize = 64;

pub(super) enum Steps {
    Array(std::vec::IntoIter<(Value, Value)>),
    Iterator { iterator: Value, has_begun: bool },
}

impl Steps {
    pub(super) fn new(iterable: &Value) -> Result<Self> {
        if let Some(array) = iterable.as_array() {
            let pairs: Vec<_> = (array.iter().map(|(key, value)| (key, value.clone()))).collect();
            return Ok(Self::Array(pairs.into_iter()));
        }
        let mut iterator = iterable.clone();
        for _ in 0..MOST_AGGREGATES {
            if iterator.is_instance_of(&AGGREGATE) {
                iterator = iterator.call_method("getIterator", &[])?;
            }
        }
        match iterator.is_instance_of(&ITERATOR) {
            true => Ok(Self::Iterator {
                iterator,
                has_begun: false,
            }),
            false => Err(TYPE_ERROR.throw("getIterator() must lead to an Iterator")),
        }
    }

    /// The next key and value.
    pub(super) fn next(&mut self) -> Result<Option<(Value, Value)>> {
        let (iterator, has_begun) = match self {
            Self::Array(pairs) => return Ok(pairs.next()),
            Self::Iterator {
                iterator,
                has_begun,
            } => (iterator, std::mem::replace(has_begun, true)),
        };
        let call = |method| iterator.call_method(method, &[]);
        call(if has_begun { "next" } else { "rewind" })?;
        if call("valid")?.as_bool() != Some(true) {
            return Ok(None);
        }
        let value = call("current")?;
        Ok(Some((call("key")?, value)))
    }
}

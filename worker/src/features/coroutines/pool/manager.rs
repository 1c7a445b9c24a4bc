//! `OxPHP\Coroutine\ChannelManager`: pools by name, one of them the default.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::slice::from_ref;

use php_sapi::extension::{
    Array, Call, Class, Declarations, LOGIC_EXCEPTION, RUNTIME_EXCEPTION, Result, State, Tracer,
    Value,
};

use crate::channel::is_in_request;
use crate::features::coroutines::events::{self, Event};

static MANAGER: Class = Class::named(r"OxPHP\Coroutine\ChannelManager");
static NOT_FOUND: Class = Class::named(r"OxPHP\Coroutine\ChannelNotFoundException");
static BAD_METHOD_CALL: Class = Class::named("BadMethodCallException");

struct ChannelManager {
    /// By their names in lower case.
    pools: RefCell<BTreeMap<Vec<u8>, Value>>,
    default: RefCell<Vec<u8>>,
    built_before_serving: bool,
}

impl State for ChannelManager {
    fn trace(&self, tracer: &mut Tracer) {
        if let Ok(pools) = self.pools.try_borrow() {
            pools.values().for_each(|pool| tracer.visit(pool));
        }
    }
}

impl ChannelManager {
    fn find(&self, name: &[u8]) -> Option<Value> {
        self.pools.borrow().get(&name.to_ascii_lowercase()).cloned()
    }

    fn pool(&self, name: Option<&[u8]>) -> Result<Value> {
        let name = name.map_or_else(|| self.default.borrow().clone(), <[u8]>::to_vec);
        self.find(&name).ok_or_else(|| {
            let name = String::from_utf8_lossy(&name);
            NOT_FOUND.throw(format!("There is no channel \"{name}\""))
        })
    }

    /// Returns the one that it replaces.
    fn add(&self, name: &[u8], pool: Value) -> Option<Value> {
        (self.pools.borrow_mut()).insert(name.to_ascii_lowercase(), pool)
    }

    /// A change would reach the later requests of this one process.
    fn require_changeable(&self) -> Result<&Self> {
        if self.built_before_serving && is_in_request() {
            return Err(LOGIC_EXCEPTION.throw(
                "A request cannot change the channels of a manager that was built before serving",
            ));
        }
        Ok(self)
    }
}

fn this(call: &Call) -> Result<&ChannelManager> {
    call.state()
}

fn construct(call: &Call) -> Result<()> {
    call.construct(ChannelManager {
        pools: RefCell::default(),
        default: RefCell::new(call.arg::<&[u8]>(1).to_vec()),
        built_before_serving: events::is_ahead(Event::WorkerStart),
    })?;
    let (manager, channels) = (this(call)?, call.arg::<&Array>(0));
    for (name, config) in channels.iter() {
        let pool = call.this().call_method("createPool", from_ref(config))?;
        let number = name.as_int().unwrap_or_default().to_string();
        manager.add(name.as_bytes().unwrap_or(number.as_bytes()), pool);
    }
    // One that starts empty gets its default from `addChannel()`.
    match channels.is_empty() {
        true => Ok(()),
        false => manager.pool(None).map(drop),
    }
}

fn forward(call: &Call) -> Result<Value> {
    let mut method = Array::new();
    method.push(this(call)?.pool(None)?)?;
    method.push(call.arg::<&Value>(0))?;
    let method = method.as_value().to_closure().or_else(|stop| {
        stop.catch()?;
        let name = String::from_utf8_lossy(call.arg(0));
        Err(BAD_METHOD_CALL.throw(format!("The default channel has no public method {name}()")))
    })?;
    // It passes named arguments on as such.
    Value::string("call_user_func_array")?.call(&[method, call.arg::<&Value>(1).clone()])
}

pub(super) fn declare(api: &Declarations) {
    api.exception(&NOT_FOUND, &RUNTIME_EXCEPTION);
    (api.class(&MANAGER).with_state())
        .method(
            "__construct(array $channels, string $defaultChannel)",
            construct,
        )
        .abstract_method("protected createPool(mixed $config): ConnectionPoolInterface")
        .method(
            "addChannel(string $name, ConnectionPoolInterface $channel): void",
            |call| {
                let manager = this(call)?.require_changeable()?;
                manager.add(call.arg(0), call.arg::<&Value>(1).clone());
                Ok(())
            },
        )
        .method(
            "getChannel(?string $channel_name = null): ConnectionPoolInterface",
            |call| this(call)?.pool(call.arg(0)),
        )
        .method("hasChannel(string $channel_name): bool", |call| {
            Ok(this(call)?.find(call.arg(0)).is_some())
        })
        .method("setDefaultChannel(string $channel_name): void", |call| {
            let (manager, name) = (this(call)?.require_changeable()?, call.arg::<&[u8]>(0));
            manager.pool(Some(name))?;
            manager.default.replace(name.to_vec());
            Ok(())
        })
        .method("__call(string $name, array $arguments): mixed", forward)
        .declare();
}

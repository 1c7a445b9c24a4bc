//! Declares an extension that uses every feature of the layer, and has `checks.php` try it.

use std::cell::{Cell, RefCell};
use std::fs::File;

use php_sapi::command_line::{Interpreter, Program, Setup};
use php_sapi::extension::*;
use php_sapi::{Failure, Flow, Head, Host, LogEntry, Runtime, Variables};

static BOX: Class = Class::named(r"Acme\Box");
static OPENABLE: Class = Class::named(r"Acme\Openable");
static TOKEN: Class = Class::named(r"Acme\Token");
static BROKEN: Class = Class::named(r"Acme\BrokenException");

thread_local! {
    static OUTPUT: RefCell<Vec<u8>> = RefCell::default();
    static DROPS: Cell<i64> = const { Cell::new(0) };
}

struct Counted;
impl State for Counted {}

impl Drop for Counted {
    fn drop(&mut self) {
        DROPS.set(DROPS.get() + 1);
    }
}

struct Content(RefCell<Value>);

impl State for Content {
    fn trace(&self, tracer: &mut Tracer) {
        tracer.visit(&self.0.borrow());
    }
}

fn arguments(count: usize) -> impl Fn(&Call) -> Result<Array> {
    move |call| {
        let mut all = Array::new();
        for value in (0..count).map(|index| call.arg(index)).chain(call.rest()) {
            all.push(value)?;
        }
        Ok(all)
    }
}

fn declare(api: &Declarations) {
    api.function(
        "scalars(int $i, float $f = -1, string $s = 'x', ?bool $b = null): array",
        arguments(4),
    );
    api.function(r"Acme\others(int|string $key, ?Token $token = null, iterable $list = [], int ...$more): array", arguments(3));
    api.function("take_drops(): int", |_| Ok(DROPS.take()));
    api.function("closure_of(callable $fn): Closure", |call| {
        call.arg::<&Value>(0).to_closure()
    });
    api.function("carried(Closure $fn): Closure", |call| {
        let parts = php_sapi::closure::take_apart(call.arg(0), &BROKEN)?;
        php_sapi::closure::put_together(&parts, &BROKEN)
    });
    api.function("attempt(callable $fn, mixed ...$args): mixed", |call| {
        let _owned = Counted;
        call.arg::<&Value>(0).call(call.rest()).or_else(Stop::catch)
    });
    api.function("raise(Throwable $error): never", |call| {
        Err::<(), _>(call.arg::<&Value>(0).throw())
    });
    api.function("flipped(array $array): array", |call| {
        let mut flipped = Array::new();
        for (key, value) in call.arg::<&Array>(0).iter() {
            flipped.set(value.as_bytes().unwrap_or_default(), key)?;
        }
        Ok(flipped)
    });
    api.function("exhaust(): void", |_| {
        let (_owned, mut hoard) = (Counted, Array::new());
        // Just past the limit. Some builds raise the error only once the body has returned.
        (0..10).try_for_each(|_| hoard.push(vec![0; 1 << 20]))
    });
    api.class(&BROKEN).extends(&RUNTIME_EXCEPTION).declare();
    (api.class(&TOKEN).is_final().with_state())
        .method("static make(): self", |_| TOKEN.instance(Counted))
        .declare();
    (api.class(&BOX).with_state())
        .constant("SIZE", "10")
        .method("__construct(mixed $content = self::SIZE)", |call| {
            call.construct(Content(call.arg::<&Value>(0).clone().into()))
        })
        .method("swap(mixed $content): mixed", |call| {
            Ok((call.state::<Content>()?.0).replace(call.arg::<&Value>(0).clone()))
        })
        .method("open(): string|false", |call| {
            call.this().call_method("label", &[])
        })
        .method("final static blank(): static", |_| BOX.instantiate())
        .method("__clone(): void", |_| {
            Err::<(), _>(BROKEN.throw("one\0only"))
        })
        .abstract_method("protected label(): string")
        .extract_interface(&OPENABLE)
        .declare();
}

struct Recorder;

impl Runtime for Recorder {}

impl Host for Recorder {
    fn runtime(&self) -> &dyn Runtime {
        self
    }
    fn read_body(&self, _: u64, _: &mut [u8]) -> usize {
        0
    }
    fn variables(&self, _: &mut Variables) {}
    fn head(&self, _: Head) {}
    fn write(&self, data: &[u8]) -> Flow {
        OUTPUT.with_borrow_mut(|output| output.extend(data));
        Flow::Continue
    }
    fn flush(&self) -> Flow {
        Flow::Continue
    }
    fn failed(&self, _: Failure) {}
    fn log(&self, entry: LogEntry) {
        eprintln!("{}", entry.message.escape_ascii());
    }
}

/// One test, since a process starts the engine once.
#[test]
fn declared_functions_and_classes_behave_like_built_in_ones() {
    let extension = Extension {
        name: "acme",
        version: "1",
        declare,
        request_shutdown: || (),
        after_request: || (),
    };
    let setup = Setup {
        site_defines: Vec::new(),
        defines: vec![
            c"memory_limit=16M".into(),
            c"log_errors=1".into(),
            c"display_errors=0".into(),
        ],
        ini_path: None,
        no_ini_files: true,
        hide_environment: false,
    };
    // SAFETY: the module entry is never freed, and has a start-up function.
    let php = unsafe {
        Interpreter::start(
            &Recorder,
            extension.into_module_entry(),
            c"php".into(),
            setup,
        )
    };
    let script = File::open("tests/extension/checks.php").unwrap();
    let code = (php.unwrap()).run(Program::File(script.into()), c"checks.php", &[]);
    let output = String::from_utf8(OUTPUT.take()).unwrap();
    assert_eq!((&*output, code), ("checked; survived", 255));
    assert_eq!(
        DROPS.get(),
        2,
        "each fatal error lets a body drop what it owns"
    );
}

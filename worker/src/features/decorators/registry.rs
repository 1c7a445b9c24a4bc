//! Which classes are decorators, and whether they can run everywhere that they are written.

use std::cell::RefCell;
use std::collections::BTreeSet;

use php_sapi::extension::{Class, ERROR, Result, Value};
use php_sapi::intercept::{self, ClassId, Gap, GapKind};
use shm_proto::notice::{Level, log_text};

use crate::channel;
use crate::features::recycling;

thread_local! {
    /// They last as long as the classes do, so in worker mode as long as the process.
    static DECORATORS: RefCell<BTreeSet<ClassId>> = const { RefCell::new(BTreeSet::new()) };
    /// Outlasts classic requests, so that a process gives each warning once.
    static WARNED: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
}

pub(super) fn contains(class: ClassId) -> bool {
    DECORATORS.with_borrow(|decorators| decorators.contains(&class))
}

pub(super) fn clear() {
    DECORATORS.take();
}

pub(super) fn register(name: &Value) -> Result<bool> {
    if intercept::is_preloading() {
        return Err(ERROR.throw("A decorator cannot be registered while preloading"));
    }
    let Some(class) = ClassId::load(name)?.filter(|class| class.implements(&super::INTERFACE))
    else {
        return Ok(false);
    };
    if class.is_inert() {
        let name = log_text(class.name());
        return Err(ERROR.throw(format!("{name} is the name of one of PHP's own attributes")));
    }
    DECORATORS.with_borrow_mut(|decorators| decorators.insert(class));
    intercept::arm(true);
    let check = |loaded| check(loaded, |attribute| attribute == class);
    match ClassId::all().into_iter().find_map(check) {
        Some(error) => Err(ERROR.throw(error)),
        None => Ok(true),
    }
}

/// For an async task, which can call its dispatcher's functions. Each name is followed by a space.
pub(crate) fn registered_names() -> Vec<u8> {
    DECORATORS.with_borrow(|decorators| {
        let names = decorators.iter().flat_map(|class| [class.name(), b" "]);
        names.flatten().copied().collect()
    })
}

/// Throws a `failure` for one that is missing here.
pub(crate) fn register_all(names: &[u8], failure: &Class) -> Result<()> {
    let names = names.split(|&byte| byte == b' ');
    for name in names.filter(|name| !name.is_empty()) {
        if !register(&Value::string(name)?)? {
            let name = log_text(name);
            return Err(failure.throw(format!("The decorator {name} cannot be loaded")));
        }
    }
    Ok(())
}

/// The class stays declared after the fatal error, so a resident process must not go on.
pub(super) fn check_loaded(class: ClassId) -> Option<String> {
    check(class, contains).inspect(|_| recycling::schedule_exit())
}

/// Returns an error for a method that plainly ought to be decorated. Inherited ones are often the
/// plumbing of a framework's base class, and get a warning.
fn check(class: ClassId, is_decorator: impl Fn(ClassId) -> bool) -> Option<String> {
    let (inherited, own): (Vec<_>, Vec<_>) =
        (class.gaps(is_decorator).into_iter()).partition(|gap| gap.kind == GapKind::Inherited);
    if let Some(warning) = describe(class, &inherited)
        && WARNED.with_borrow_mut(|warned| warned.insert(warning.clone()))
    {
        channel::log(Level::Warn, warning);
    }
    describe(class, &own)
}

/// Covers the gaps that are like the first.
fn describe(class: ClassId, gaps: &[Gap]) -> Option<String> {
    let first = gaps.first()?;
    let methods: Vec<_> = (gaps.iter())
        .filter(|gap| (gap.kind, gap.attribute) == (first.kind, first.attribute))
        .map(|gap| log_text(&gap.method) + "()")
        .collect();
    let mark = r"#[OxPHP\Decorator\Decoratable]";
    let (kind, remedy) = match first.kind {
        GapKind::Abstract => ("abstract", "Put it on the implementation".into()),
        GapKind::FromTrait => ("trait", format!("Put {mark} on the trait")),
        GapKind::Inherited => ("inherited", format!("Put {mark} on the parent class")),
    };
    Some(format!(
        "The decorator {} cannot run for {kind} methods of {}: {}. {remedy}",
        log_text(first.attribute.name()),
        log_text(class.shown_name()),
        methods.join(", "),
    ))
}

//! The attributes of `OxPHP\Profile`, and what they mean for one function.

use php_sapi::extension::{Call, Class, Declarations, Result, State};
use php_sapi::intercept::observer::Frame;
use php_sapi::intercept::{Attribute, ClassId};
use shm_proto::notice::{Level, log_text};
use shm_proto::spans::{AttributeValue, EventKind, Span, SpanId, text};

use super::calls::name_of;
use crate::channel;
use crate::features::telemetry::spans::Tree;

#[derive(Clone)]
enum Rule {
    Profile,
    Exclude,
    Sample(f64),
    Tag(String, String),
    Mark(Option<String>),
    SlowThreshold(i64),
    MemoryThreshold(i64),
}

impl State for Rule {}

/// A class, whether it is repeatable, its constructor's parameters, and what they mean.
struct RuleClass(Class, bool, &'static str, fn(&Call) -> Rule);

static CLASSES: [RuleClass; 7] = [
    RuleClass(Class::named(r"OxPHP\Profile\Profile"), false, "", |_| {
        Rule::Profile
    }),
    RuleClass(Class::named(r"OxPHP\Profile\Exclude"), false, "", |_| {
        Rule::Exclude
    }),
    RuleClass(
        Class::named(r"OxPHP\Profile\Sample"),
        false,
        "float $rate",
        |call| Rule::Sample(call.arg(0)),
    ),
    RuleClass(
        Class::named(r"OxPHP\Profile\Tag"),
        true,
        "string $key, string $value",
        |call| Rule::Tag(text(call.arg(0)), text(call.arg(1))),
    ),
    RuleClass(
        Class::named(r"OxPHP\Profile\Mark"),
        true,
        "?string $label = null",
        |call| Rule::Mark(call.arg::<Option<&[u8]>>(0).map(text)),
    ),
    RuleClass(
        Class::named(r"OxPHP\Profile\SlowThreshold"),
        true,
        "int $ms = 100",
        |call| Rule::SlowThreshold(call.arg(0)),
    ),
    RuleClass(
        Class::named(r"OxPHP\Profile\MemoryThreshold"),
        true,
        "int $kb = 64",
        |call| Rule::MemoryThreshold(call.arg(0)),
    ),
];

pub(super) fn declare(api: &Declarations) {
    for RuleClass(class, is_repeatable, parameters, rule) in &CLASSES {
        let draft = api.class(class).is_final().with_state().is_attribute();
        let draft = draft.repeatable_if(*is_repeatable);
        let constructor = format!("__construct({parameters})");
        (draft.method(&constructor, move |call| call.construct(rule(call)))).declare();
    }
}

#[derive(Default)]
pub(super) struct Rules {
    /// From the last `#[Profile]` or `#[Exclude]`, so a method's beats its class's.
    is_recorded: Option<bool>,
    pub(super) rate: Option<f64>,
    /// Those that add to a span.
    additions: Vec<Rule>,
}

impl Rules {
    /// An attribute with bad arguments is logged and skipped: a run must behave as any request.
    pub(super) fn of(frame: &Frame) -> Result<Self> {
        let (mut rules, mut attributes) = (Self::default(), Vec::<Attribute>::new());
        let call = frame.as_call();
        if let Some(call) = &call {
            let is_ours = |class| CLASSES.iter().any(|kind| ClassId::of(&kind.0) == class);
            call.visit_attributes(is_ours, |attribute| attributes.push(attribute));
        }
        for attribute in attributes {
            match attribute.instantiate() {
                Ok(object) => rules.add(object.state().cloned().expect("it is constructed"), frame),
                Err(stop) => {
                    // Without the stack trace, whose arguments may be secrets.
                    let cause = stop.catch()?.call_method("getMessage", &[])?;
                    let [class, target, cause] = [
                        attribute.class.name(),
                        &frame.name(),
                        cause.as_bytes().unwrap_or_default(),
                    ]
                    .map(log_text);
                    channel::log(
                        Level::Warn,
                        format!("#[{class}] on {target} is ignored: {cause}"),
                    );
                }
            }
        }
        Ok(rules)
    }

    fn add(&mut self, rule: Rule, frame: &Frame) {
        match rule {
            Rule::Profile => self.is_recorded = Some(true),
            Rule::Exclude => self.is_recorded = Some(false),
            Rule::Sample(rate) => self.rate = Some(rate),
            Rule::Mark(None) => (self.additions).push(Rule::Mark(Some(name_of(frame).text.into()))),
            addition => self.additions.push(addition),
        }
    }

    pub(super) fn is_forced(&self) -> bool {
        self.is_recorded == Some(true)
    }

    pub(super) fn is_excluded(&self) -> bool {
        self.is_recorded == Some(false)
    }

    pub(super) fn apply_on_entry(&self, tree: &mut Tree, id: SpanId) {
        for rule in &self.additions {
            match rule {
                Rule::Tag(key, value) => tree.set_attribute(id, key.clone(), value.clone()),
                Rule::Mark(Some(label)) => {
                    tree.add_event(id, EventKind::Mark, label.clone(), Vec::new())
                }
                _ => {}
            }
        }
    }

    pub(super) fn apply_on_exit(&self, tree: &mut Tree, id: SpanId, span: &Span) {
        let elapsed_ms = ((span.end - span.start) / 1_000_000) as i64;
        for rule in &self.additions {
            let (kind, figures) = match *rule {
                Rule::SlowThreshold(ms) if elapsed_ms >= ms => (
                    EventKind::Slow,
                    [("threshold_ms", ms), ("elapsed_ms", elapsed_ms)],
                ),
                Rule::MemoryThreshold(kb) if span.usage.growth() >= kb.saturating_mul(1024) => (
                    EventKind::MemorySpike,
                    [("threshold_kb", kb), ("delta_bytes", span.usage.growth())],
                ),
                _ => continue,
            };
            let attributes = figures.map(|(key, figure)| (key.into(), AttributeValue::Int(figure)));
            tree.add_event(id, kind, kind.name(), attributes.into());
        }
    }
}

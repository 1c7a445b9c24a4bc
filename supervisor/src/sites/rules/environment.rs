//! `SetEnvIf` and its relatives.

use http::HeaderName;

use super::context::Context;
use super::expression::Expression;
use super::pattern::Pattern;
use super::stop::{Excess, RuleSource, Stop};
use super::template::{Template, Variable};

pub enum Attribute {
    Fact(Variable),
    /// A variable of that name stands in for a missing header.
    Header(HeaderName),
    /// The last header whose name matches.
    AnyHeader(Pattern),
}

pub enum Occasion {
    Match(Attribute, Pattern),
    Expression(Expression),
}

pub struct Assignments {
    pub source: RuleSource,
    pub occasion: Occasion,
    /// `None` removes the variable.
    pub values: Vec<(Vec<u8>, Option<Template>)>,
}

impl Assignments {
    pub fn apply(&self, context: &mut Context) -> Result<(), Stop> {
        self.try_apply(context).map_err(|it| self.source.blame(it))
    }

    fn try_apply(&self, context: &mut Context) -> Result<(), Excess> {
        if !self.occasion.has_come(context)? {
            return Ok(());
        }
        context
            .progress
            .note(&self.source, |_| "sets variables".into());
        for (name, value) in &self.values {
            context.effort.step(0)?;
            match value {
                Some(value) => {
                    let value = value.expand(context)?.into_owned();
                    context.progress.environment.set_by_rule(name, value)?
                }
                None => context.progress.environment.unset(name),
            }
        }
        Ok(())
    }
}

impl Occasion {
    fn has_come(&self, context: &mut Context) -> Result<bool, Excess> {
        let (attribute, pattern) = match self {
            Self::Expression(expression) => return expression.holds(context),
            Self::Match(attribute, pattern) => (attribute, pattern),
        };
        let value = match attribute {
            Attribute::Fact(variable) => Some(variable.value(context)),
            Attribute::Header(name) => (context.header(name))
                .or_else(|| Some(context.progress.environment.get(name.as_ref())?.into())),
            Attribute::AnyHeader(names) => {
                let mut last = None;
                for name in context.headers().keys() {
                    if names.is_match(name.as_ref(), &context.effort)? {
                        last = context.header(name);
                    }
                }
                last
            }
        };
        let groups = pattern.find(&value.unwrap_or_default(), 0, &context.effort)?;
        Ok(groups.map(|groups| context.last_groups = groups).is_some())
    }
}

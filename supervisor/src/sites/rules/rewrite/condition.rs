//! `RewriteCond`.

use std::cmp::Ordering;

use crate::sites::rules::context::Context;
use crate::sites::rules::expression::{Expression, Orders};
use crate::sites::rules::location::FileTest;
use crate::sites::rules::pattern::Pattern;
use crate::sites::rules::stop::Excess;
use crate::sites::rules::template::{Piece, Template, Variable};
use crate::sites::rules::text::leading_number;

pub enum Check {
    Matches(Pattern),
    File(FileTest),
    Text {
        orders: Orders,
        other: Vec<u8>,
        ignores_case: bool,
    },
    Number(Orders, Vec<u8>),
    Expression(Expression),
}

pub struct Condition {
    pub subject: Template,
    pub check: Check,
    pub is_negated: bool,
    /// The next one may hold instead.
    pub has_alternative: bool,
    pub sets_vary: bool,
}

pub(super) fn all_hold(
    conditions: &[Condition],
    keeps_groups: bool,
    context: &mut Context,
) -> Result<bool, Excess> {
    let known = context.progress.vary.len();
    'groups: for group in conditions.split_inclusive(|it| !it.has_alternative) {
        for condition in group {
            if condition.holds(keeps_groups, context)? {
                condition.note_headers(context);
                continue 'groups;
            }
        }
        // Under Apache, a last condition with [OR] cannot fail.
        if !group[group.len() - 1].has_alternative {
            context.progress.vary.truncate(known);
            return Ok(false);
        }
    }
    Ok(true)
}

impl Condition {
    fn holds(&self, keeps_groups: bool, context: &mut Context) -> Result<bool, Excess> {
        let value = self.subject.expand(context)?;
        let holds = match &self.check {
            Check::Matches(pattern) if keeps_groups && !self.is_negated => {
                let Some(groups) = pattern.find(&value, 0, &context.effort)? else {
                    return Ok(false);
                };
                context.last_groups_are_query =
                    self.subject.0.iter().any(|it| it.is_query(context));
                context.last_groups = groups;
                true
            }
            Check::Matches(pattern) => pattern.is_match(&value, &context.effort)?,
            Check::File(test) => {
                context.effort.step(0)?;
                context.progress.location.passes(*test, &value)
            }
            Check::Text {
                orders,
                other,
                ignores_case,
            } => orders.contains(&compare(&value, other, *ignores_case)),
            Check::Number(orders, other) => {
                orders.contains(&leading_number(&value).cmp(&leading_number(other)))
            }
            Check::Expression(expression) => expression.holds(context)?,
        };
        Ok(holds != self.is_negated)
    }

    fn note_headers(&self, context: &mut Context) {
        for piece in self.subject.0.iter().filter(|_| self.sets_vary) {
            if let Piece::Variable(Variable::Header(name)) = piece
                && context.headers().contains_key(name)
            {
                context.progress.vary_on(name);
            }
        }
    }
}

/// Where case counts, Apache sorts the shorter text first.
fn compare(value: &[u8], other: &[u8], ignores_case: bool) -> Ordering {
    match ignores_case {
        true => value.to_ascii_lowercase().cmp(&other.to_ascii_lowercase()),
        false => (value.len(), value).cmp(&(other.len(), other)),
    }
}

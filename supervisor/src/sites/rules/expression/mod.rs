//! The conditions of `<If>` and of `expr=`.

mod parse;

use std::cmp::Ordering;

use ipnet::IpNet;

use super::context::Context;
use super::location::FileTest;
use super::pattern::Pattern;
use super::stop::Excess;
use super::template::{Piece, Template, Variable};
use super::text::leading_number;
pub use parse::text as parse_text;

/// The orders between two values for which a comparison holds.
pub type Orders = &'static [Ordering];

pub fn orders(symbol: &[u8]) -> Option<Orders> {
    use Ordering::{Equal, Greater, Less};
    Some(match symbol {
        b"=" | b"==" | b"eq" => &[Equal],
        b"!=" | b"ne" => &[Less, Greater],
        b"<" | b"lt" => &[Less],
        b"<=" | b"le" => &[Less, Equal],
        b">" | b"gt" => &[Greater],
        b">=" | b"ge" => &[Greater, Equal],
        _ => return None,
    })
}

/// What is asked of one value.
pub enum Predicate {
    Text(Orders, Template),
    Number(Orders, Template),
    Among(Vec<Template>),
    Matches(Pattern),
    InNetwork(IpNet),
    File(FileTest),
    IsEmpty,
    IsTrue,
}

pub enum Expression {
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Ask(Template, Predicate),
}

impl Expression {
    pub const TRUE: Self = Self::All(Vec::new());

    pub fn holds(&self, context: &mut Context) -> Result<bool, Excess> {
        let (parts, decisive) = match self {
            Self::Not(inner) => return Ok(!inner.holds(context)?),
            Self::Ask(value, predicate) => return predicate.holds_for(value, context),
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
        };
        for part in parts {
            if part.holds(context)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive)
    }

    pub fn reads_user(&self) -> bool {
        match self {
            Self::Not(inner) => inner.reads_user(),
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::reads_user),
            Self::Ask(value, _) => value
                .0
                .iter()
                .any(|it| matches!(it, Piece::Variable(Variable::User))),
        }
    }
}

impl Predicate {
    fn holds_for(&self, asked: &Template, context: &mut Context) -> Result<bool, Excess> {
        context.effort.step(0)?;
        (asked.headers().into_iter()).for_each(|name| context.progress.vary_on(name));
        let value = asked.expand(context)?;
        Ok(match self {
            Self::Text(orders, other) => orders.contains(&value.cmp(&other.expand(context)?)),
            Self::Number(orders, other) => orders
                .contains(&leading_number(&value).cmp(&leading_number(&other.expand(context)?))),
            Self::Among(others) => {
                let is_same =
                    |found, other: &Template| Ok(found || other.expand(context)? == value);
                others.iter().try_fold(false, is_same)?
            }
            Self::Matches(pattern) => {
                let groups = pattern.find(&value, 0, &context.effort)?;
                context.last_groups_are_query = asked.0.iter().any(|it| it.is_query(context));
                groups.map(|groups| context.last_groups = groups).is_some()
            }
            Self::InNetwork(network) => (String::from_utf8_lossy(&value).parse())
                .is_ok_and(|address: std::net::IpAddr| network.contains(&address)),
            Self::File(test) => context.progress.location.passes(*test, &value),
            Self::IsEmpty => value.is_empty(),
            Self::IsTrue => !matches!(
                &*value.to_ascii_lowercase(),
                b"" | b"0" | b"off" | b"no" | b"false"
            ),
        })
    }
}

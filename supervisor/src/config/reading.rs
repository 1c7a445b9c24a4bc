//! How the table of settings becomes structs, and how a [`Source`] fills them.

use std::ffi::OsString;

use super::Report;
use super::forms::{Form, Shape};
use super::node::{Line, Node, Value};

/// What a bad value in a variable leads to. One in the file is always an error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnBad {
    Stop,
    /// For a secret, which the error must not repeat.
    StopWithoutValue,
    Warn,
}

/// One line of the table.
#[cfg_attr(not(test), allow(dead_code, reason = "the schema is made by a test"))]
pub(super) struct Row {
    pub name: &'static str,
    pub default: Option<&'static str>,
    pub on_bad: OnBad,
    pub is_variable: bool,
    pub shape: Shape,
    pub type_name: &'static str,
}

/// Declares structs as `Name(part: Type) { name: Type = "default", form, OnBad; }`. The variable
/// is the name in upper case. Without a default, the field is an `Option`.
macro_rules! settings {
    ($($struct:ident $(($($part:ident: $part_type:ident),*))? {
        $($name:ident: $type:ty $(= $default:literal)?, $form:expr, $on_bad:ident;)*
    })*) => {$(
        #[derive(Clone)]
        pub struct $struct {
            $(pub $name: settings!(@type $type $(, $default)?),)*
            $($(pub $part: $part_type,)*)?
        }

        impl $struct {
            pub fn read(source: &reading::Source, report: &mut Report) -> Self {
                Self {
                    $($name: {
                        let default = [$($default,)? "the default"][0];
                        source.read::<$type>(stringify!($name), &$form, OnBad::$on_bad, default, report)
                            $(.unwrap_or_else(|| reading::default(&$form, $default)))?
                    },)*
                    $($($part: $part_type::read(source, report),)*)?
                }
            }

            pub(super) fn rows() -> impl Iterator<Item = reading::Row> {
                let own = vec![$(reading::Row {
                    name: stringify!($name),
                    default: [$(Some($default),)? None][0],
                    on_bad: OnBad::$on_bad,
                    is_variable: Form::<$type>::is_variable(&$form),
                    shape: Form::<$type>::shape(&$form),
                    type_name: stringify!($type),
                },)*];
                own.into_iter()$($(.chain($part_type::rows()))*)?
            }
        }
    )*};
    (@type $type:ty) => { Option<$type> };
    (@type $type:ty, $default:literal) => { $type };
}
pub(super) use settings;

pub type Variables<'a> = dyn Fn(&str) -> Option<OsString> + 'a;

/// Where the settings of the server, or of one site, come from.
pub struct Source<'a> {
    /// What the file says, which wins over the variables.
    pub(super) entries: Vec<Node>,
    /// Where that starts.
    pub(super) line: Line,
    pub(super) variables: &'a Variables<'a>,
}

impl<'a> Source<'a> {
    pub fn of_variables(variables: &'a Variables<'a>) -> Self {
        Self {
            entries: Vec::new(),
            line: Line::default(),
            variables,
        }
    }

    pub(super) fn read<T>(
        &self,
        name: &str,
        form: &impl Form<T>,
        on_bad: OnBad,
        default: &str,
        report: &mut Report,
    ) -> Option<T> {
        let (mut node, is_text) = match self.entries.iter().find(|entry| entry.key == name) {
            Some(entry) => (entry.clone(), true),
            None if form.is_variable() => self.variable(name.to_ascii_uppercase())?,
            None => return None,
        };
        node.is_secret = on_bad == OnBad::StopWithoutValue;
        let parsed = match is_text {
            true if node.text().is_ok_and(|text| text.trim().is_empty()) => return None,
            true => form.read(&node),
            false => Err(node.invalid("expected UTF-8 text")),
        };
        match on_bad == OnBad::Warn && !node.line.is_in_file() {
            true => (parsed.map_err(|it| report.warn(format!("{it}; using {default}")))).ok(),
            false => report.check(parsed),
        }
    }

    /// With whether it is valid UTF-8.
    fn variable(&self, name: String) -> Option<(Node, bool)> {
        let value = (self.variables)(&name)?;
        let lossy = value.to_string_lossy();
        let text = lossy.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let node = Node::new(name, Line::default(), Value::Text(text.into()));
        Some((node, value.to_str().is_some()))
    }
}

pub(super) fn default<T>(form: &impl Form<T>, text: &str) -> T {
    let node = Node::new("", Line::default(), Value::Text(text.into()));
    form.read(&node).expect("defaults are valid")
}

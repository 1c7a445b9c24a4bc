//! How the table of variables becomes structs, and how the environment fills them.

use std::ffi::OsString;

use super::parse::Parsed;
use super::variables::{Settings, TABLE};
use super::{Report, misspelling};

/// What a bad value leads to.
#[derive(Clone, Copy)]
pub(super) enum OnBad {
    Stop,
    /// For a secret, which the error must not repeat.
    StopWithoutValue,
    Warn,
}

/// Declares structs as `Name(part: Type) { name: Type = "default", parser, OnBad; }`. The variable
/// is the name in upper case. Without a default, the field is an `Option`.
macro_rules! settings {
    ($($struct:ident $(($($part:ident: $part_type:ident),*))? {
        $($name:ident: $type:ty $(= $default:literal)?, $parse:expr, $on_bad:ident;)*
    })*) => {
        pub(super) const TABLE: &[(&str, &[&str], OnBad)] =
            &[$($((stringify!($name), &[$($default)?], OnBad::$on_bad),)*)*];
        $(
            #[derive(Clone)]
            pub struct $struct {
                $(pub $name: settings!(@type $type $(, $default)?),)*
                $($(pub $part: $part_type,)*)?
            }

            impl $struct {
                pub fn read(lookup: &reading::Environment, report: &mut Report) -> Self {
                    Self {
                        $($name: {
                            let name = stringify!($name).to_ascii_uppercase();
                            let default = [$($default,)? "the default"][0];
                            reading::read(&name, lookup(&name), $parse, OnBad::$on_bad, default, report)
                                $(.unwrap_or_else(|| ($parse)($default).expect("defaults are valid")))?
                        },)*
                        $($($part: $part_type::read(lookup, report),)*)?
                    }
                }
            }
        )*
    };
    (@type $type:ty) => { Option<$type> };
    (@type $type:ty, $default:literal) => { $type };
}
pub(super) use settings;

pub(super) type Environment<'a> = dyn Fn(&str) -> Option<OsString> + 'a;

impl Settings {
    pub fn from_environment(report: &mut Report) -> Self {
        let known: Vec<_> = TABLE.iter().map(|row| row.0.to_ascii_uppercase()).collect();
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if let Some(meant) = misspelling::meant_by(&name, &known) {
                report.warn(format!(
                    "{name} is no setting of the server's; did you mean {meant}?"
                ));
            }
        }
        Self::read(&|name| std::env::var_os(name), report)
    }

    pub(super) fn secret_names() -> impl Iterator<Item = String> {
        let secret = (TABLE.iter()).filter(|row| matches!(row.2, OnBad::StopWithoutValue));
        secret.map(|row| row.0.to_ascii_uppercase())
    }
}

pub(super) fn read<T>(
    name: &str,
    value: Option<OsString>,
    parse: fn(&str) -> Parsed<T>,
    on_bad: OnBad,
    default: &str,
    report: &mut Report,
) -> Option<T> {
    let value = value?;
    let lossy = value.to_string_lossy();
    let text = lossy.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let parsed = match value.to_str() {
        _ if text.is_empty() => return None,
        Some(_) => parse(text),
        None => Err("expected UTF-8 text".into()),
    };
    let parsed = parsed.map_err(|expected| match on_bad {
        OnBad::StopWithoutValue => format!("{name} is invalid: {expected}"),
        _ => format!("{name}={text:?} is invalid: {expected}"),
    });
    match on_bad {
        OnBad::Stop | OnBad::StopWithoutValue => report.check(parsed),
        OnBad::Warn => {
            (parsed.map_err(|problem| report.warn(format!("{problem}; using {default}")))).ok()
        }
    }
}

//! The settings whose value is one of a few words.

use super::parse::{self, Parsed};

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($variant),* }

        #[allow(dead_code, reason = "not every choice is parsed, listed and shown")]
        impl $name {
            pub const ALL: [Self; Self::NAMES.len()] = [$(Self::$variant),*];
            pub const NAMES: &[&str] = &[$($word),*];

            pub fn parse(text: &str) -> Parsed<Self> {
                parse::word(text, &[$(($word, Self::$variant)),*])
            }

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    )*};
}

choices! {
    AccessLog { Off = "off", Errors = "error", All = "all" }
    Coding { Brotli = "br", Zstd = "zstd", Gzip = "gzip" }
    /// The stub answers in place of PHP, to measure the HTTP side alone.
    Executor { Sapi = "sapi", Stub = "stub" }
    /// Who may show our pages in a frame.
    Framing { SameOrigin = "SAMEORIGIN", Deny = "DENY", Off = "off" }
    /// How much of `.htaccess` files is applied.
    Htaccess { On = "on", Protect = "protect", Off = "off" }
    Preset { Laravel = "laravel", Symfony = "symfony", WordPress = "wordpress" }
    ProfileFormat { Xhprof = "xhprof", Speedscope = "speedscope", Pprof = "pprof", Collapsed = "collapsed" }
    /// Only one family is read. A proxy passes the other on untouched, so a client could fill it in.
    ProxyHeader { XForwarded = "x-forwarded", Forwarded = "forwarded" }
    SamplerRule {
        On = "always_on", Off = "always_off", Ratio = "traceidratio",
        ParentOn = "parentbased_always_on", ParentOff = "parentbased_always_off", ParentRatio = "parentbased_traceidratio"
    }
    TlsVersion { V12 = "1.2", V13 = "1.3" }
}

//! What `oxphp run` asks of the `oxphp-worker` that replaces it.
//!
//! It travels as plain arguments, so that `ps` still shows the script.

use std::ffi::OsString;

/// The argument that makes `oxphp-worker` run one script. An [`Invocation`] follows it.
pub const SCRIPT_ARGUMENT: &str = "--run";

/// Holds a site's `ini`, one directive a line. Unlike an argument, it is closed to other users, and
/// reaches the scripts that the site's PHP starts.
pub const SITE_INI_VARIABLE: &str = "OXPHP_SITE_INI";

/// Holds a site's `php`, by which `oxphp run` chooses its `oxphp-worker`.
pub const SITE_PHP_VARIABLE: &str = "OXPHP_SITE_PHP";

/// The exit code for a command line that cannot be understood.
pub const USAGE_ERROR: u8 = 2;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    File(OsString),
    Code(OsString),
    Stdin,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// Each is `key` or `key=value`.
    pub defines: Vec<OsString>,
    pub ini_path: Option<OsString>,
    pub no_ini_files: bool,
    /// Keeps the environment out of `$_SERVER`.
    pub no_superglobals: bool,
    pub hooks: crate::control::Hooks,
    pub shared: crate::shared::Settings,
    /// The descriptor of the socket to an async pool.
    pub task_socket: Option<i32>,
    /// The descriptor of the shared heap, if that pool has it too.
    pub heap: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invocation {
    pub options: Options,
    pub source: Source,
    pub arguments: Vec<OsString>,
}

impl Invocation {
    pub fn encode(self) -> Vec<OsString> {
        let (mut options, mut words) = (self.options, Vec::new());
        for define in std::mem::take(&mut options.defines) {
            words.extend(["-d".into(), define]);
        }
        if let Some(path) = options.ini_path.take() {
            words.extend(["-c".into(), path]);
        }
        if options != Options::default() {
            let rest = serde_json::to_string(&options).expect("it holds only plain values");
            words.splice(..0, ["--options".into(), rest.into()]);
        }
        match self.source {
            Source::File(path) => words.extend(["-f".into(), path]),
            Source::Code(code) => words.extend(["-r".into(), code]),
            Source::Stdin => words.push("--stdin".into()),
        }
        words.extend(self.arguments);
        words
    }

    /// `None` for anything that `encode` does not produce.
    pub fn decode(mut words: impl Iterator<Item = OsString>) -> Option<Self> {
        let mut options = Options::default();
        let source = loop {
            match words.next()?.to_str()? {
                "--options" => options = serde_json::from_str(words.next()?.to_str()?).ok()?,
                "-d" => options.defines.push(words.next()?),
                "-c" => options.ini_path = Some(words.next()?),
                "-f" => break Source::File(words.next()?),
                "-r" => break Source::Code(words.next()?),
                "--stdin" => break Source::Stdin,
                _ => return None,
            }
        };
        Some(Self {
            options,
            source,
            arguments: words.collect(),
        })
    }
}

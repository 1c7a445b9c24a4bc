//! From words to a [`Command`].

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use lexopt::prelude::*;
use lexopt::{Error, Parser};
use shm_proto::script::{Invocation, Options, Source};

use super::{Command, ControlCommand, Project, RouteCommand, RunCommand};
use crate::admin::control::Instruction;

const HELP: Command = Command::Help(include_str!("help.txt"));
const CONFIG_HELP: Command = Command::Help(include_str!("config-help.txt"));

pub(super) fn command(arguments: &[OsString]) -> Result<Command, Error> {
    let after = |skipped: usize| {
        let mut parser = Parser::from_args(&arguments[skipped..]);
        // Otherwise `-d=x` would pass for `-d x`.
        parser.set_short_equals(false);
        parser
    };
    match arguments.first().and_then(|word| word.to_str()) {
        Some("serve") => serve(after(1)),
        Some("config") => config(after(1)),
        Some("reload") => control(after(1), Instruction::Reload { site: None }),
        Some("status") => control(after(1), Instruction::Status),
        Some("cache") => match arguments.get(1).and_then(|word| word.to_str()) {
            Some("purge") => control(
                after(2),
                Instruction::Purge {
                    site: None,
                    tags: Vec::new(),
                },
            ),
            Some("-h" | "--help") => Ok(HELP),
            _ => Err("cache needs a command, as in oxphp cache purge".into()),
        },
        Some("route") => route(after(1)),
        Some("run") => match run_or_serve(after(1))? {
            Command::Serve { .. } => Err("run needs a script, -f FILE or -r CODE".into()),
            command => Ok(command),
        },
        _ => run_or_serve(after(0)),
    }
}

fn serve(mut parser: Parser) -> Result<Command, Error> {
    let (mut user, mut config, mut folder, mut port) = (None, None, None, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Value(word) if folder.is_none() => folder = Some(word.into()),
            Long("port") => port = Some(parser.value()?.parse()?),
            Long("user") => user = Some(parser.value()?.parse()?),
            Long("config") => config = Some(parser.value()?.into()),
            Short('h') | Long("help") => return Ok(HELP),
            _ => return Err(argument.unexpected()),
        }
    }
    match folder {
        Some(_) if config.is_some() => Err("give either a folder or --config".into()),
        Some(folder) => Ok(Command::ServeProject {
            user,
            project: Project { folder, port },
        }),
        None if port.is_some() => {
            Err("--port needs a folder, as in oxphp serve . --port 8000".into())
        }
        None => Ok(Command::Serve { user, config }),
    }
}

fn config(mut parser: Parser) -> Result<Command, Error> {
    let (mut checks, mut user, mut config) = (false, None, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Long("config") => config = Some(parser.value()?.into()),
            Long("check") => checks = true,
            Long("user") => user = Some(parser.value()?.parse()?),
            Short('h') | Long("help") => return Ok(CONFIG_HELP),
            _ => return Err(argument.unexpected()),
        }
    }
    (checks.then_some(Command::CheckConfig { user, config })).ok_or("config needs --check".into())
}

fn control(mut parser: Parser, mut instruction: Instruction) -> Result<Command, Error> {
    let (mut pid, mut config) = (None, None);
    while let Some(argument) = parser.next()? {
        match (argument, &mut instruction) {
            (Long("pid"), _) => pid = Some(parser.value()?.parse()?),
            (Long("config"), _) => config = Some(parser.value()?.into()),
            (Short('h') | Long("help"), _) => return Ok(HELP),
            (Long("tag"), Instruction::Purge { tags, .. }) => tags.push(parser.value()?.string()?),
            (
                Value(name),
                Instruction::Reload { site: site @ None }
                | Instruction::Purge {
                    site: site @ None, ..
                },
            ) => *site = Some(name.string()?),
            (argument, _) => return Err(argument.unexpected()),
        }
    }
    Ok(Command::Control(ControlCommand {
        instruction,
        pid,
        config,
    }))
}

fn route(mut parser: Parser) -> Result<Command, Error> {
    let (mut route, mut url) = (Box::<RouteCommand>::default(), None::<http::Uri>);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('X') => route.method = parser.value()?.parse()?,
            Short('H') => {
                let (name, value) = parser.value()?.parse_with(header)?;
                route.headers.append(name, value);
            }
            Long("config") => route.config = Some(parser.value()?.into()),
            Long("client") => route.client = Some(parser.value()?.parse()?),
            Long("user") => route.user = Some(parser.value()?.parse()?),
            Short('h') | Long("help") => return Ok(HELP),
            Value(word) if url.is_none() => url = Some(word.parse()?),
            _ => return Err(argument.unexpected()),
        }
    }
    route.url = (url.filter(|url| url.path().starts_with('/')))
        .ok_or("route needs a URL such as https://example.com/page, or a path such as /page")?;
    Ok(Command::Route(route))
}

fn header(line: &str) -> Result<(http::HeaderName, http::HeaderValue), &'static str> {
    let parsed = line
        .split_once(':')
        .and_then(|(name, value)| name.parse().ok().zip(value.trim().parse().ok()));
    parsed.ok_or("expected a header such as 'Referer: https://example.com/'")
}

fn run_or_serve(mut parser: Parser) -> Result<Command, Error> {
    let (mut user, mut source, mut config) = (None, None, None);
    let (mut options, mut arguments) = (Options::default(), Vec::new());
    while let Some(argument) = parser.next()? {
        match argument {
            Short('d') => options.defines.push(define(parser.value()?)?),
            Short('c') => options.ini_path = Some(parser.value()?),
            Short('n') => options.no_ini_files = true,
            Short('f' | 'r') if source.is_some() => {
                return Err("give either -f or -r, and only once".into());
            }
            Short('f') => source = Some(Source::File(parser.value()?)),
            Short('r') => source = Some(Source::Code(parser.value()?)),
            Long("user") => user = Some(parser.value()?.parse()?),
            Short('h') | Long("help") => return Ok(HELP),
            Long("config") => config = Some(parser.value()?.into()),
            Short('v') | Long("version") => return Ok(Command::Version),
            Value(word) => {
                match source {
                    None => source = Some(Source::File(word)),
                    Some(_) => arguments.push(word),
                }
                arguments.extend(parser.raw_args()?);
            }
            _ => return Err(argument.unexpected()),
        }
    }
    match source {
        Some(_) if config.is_some() => Err("--config is for the server, not for a script".into()),
        Some(source) => Ok(Command::Run(RunCommand {
            user,
            invocation: Invocation {
                options,
                source,
                arguments,
            },
        })),
        None if options == Options::default() => Ok(Command::Serve { user, config }),
        None => Err("-d, -n and -c need a script, -f FILE or -r CODE".into()),
    }
}

/// PHP reads it as a line of an ini file, so it must amount to exactly one directive.
fn define(text: OsString) -> Result<OsString, Error> {
    let bytes = text.as_bytes();
    let key = bytes.split(|&byte| byte == b'=').next().unwrap_or_default();
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    let one_line = !bytes.iter().any(|byte| b"\r\n".contains(byte));
    if !key.is_empty() && key.iter().all(plain) && one_line {
        return Ok(text);
    }
    Err(format!("-d takes key or key=value on one line, not {text:?}").into())
}

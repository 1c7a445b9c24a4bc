//! `oxphp run`: one script in this process, with no server.

mod console;

use std::ffi::{CString, OsString};
use std::fs::File;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use php_sapi::command_line::{Interpreter, Program, Setup, StartError};
use shm_proto::script::{Invocation, Options, Source, USAGE_ERROR};

use crate::channel::{self, Role};
use crate::features::{shared, tasks};
use crate::modes::callbacks::AllModes;
use crate::{config, lifecycle, os, scheduler};
use console::Console;

/// What PHP calls a script that has no file.
const NAMELESS: &str = "Standard input code";

pub(crate) fn main(words: impl Iterator<Item = OsString>) -> ExitCode {
    run(words).map_or_else(
        |error| {
            eprintln!("oxphp: {error:#}");
            ExitCode::FAILURE
        },
        ExitCode::from,
    )
}

fn run(words: impl Iterator<Item = OsString>) -> Result<u8> {
    let Invocation {
        options,
        source,
        arguments,
    } = Invocation::decode(words).context("oxphp-worker got arguments that oxphp never gives")?;
    let (program, path) = match source {
        Source::File(path) => (Program::File(open(&path)?), Some(path)),
        Source::Code(code) => (Program::Code(c_string(code)), None),
        Source::Stdin => {
            let stdin = std::io::stdin().as_fd().try_clone_to_owned()?;
            (Program::File(stdin), None)
        }
    };
    let name = path.clone().unwrap_or(NAMELESS.into());
    let console = Box::leak(Box::new(Console {
        script_name: name.clone(),
        script_path: path.unwrap_or_default(),
    }));
    channel::assume(Role::Script {
        superglobals: !options.no_superglobals,
    });
    config::SCRIPT_HOOKS.get_or_init(|| options.hooks);
    scheduler::survive_forks();
    let task_socket = options.task_socket.map(inherit).transpose()?;
    let settings = options.shared;
    match options.heap.map(inherit).transpose()? {
        None => shared::create(settings),
        heap => shared::attach(settings, heap)?,
    }
    let setup = setup(options);
    let extension = lifecycle::extension::<AllModes>();
    // SAFETY: the module entry is never freed, and has a start-up function.
    match unsafe { Interpreter::start(console, extension, os::php_binary()?, setup) } {
        Ok(interpreter) => {
            let arguments: Vec<_> = arguments.into_iter().map(c_string).collect();
            (task_socket.into_iter()).for_each(|socket| tasks::connect(socket, false));
            let code = interpreter.run(program, &c_string(name), &arguments);
            tasks::finish_script();
            Ok(code)
        }
        Err(StartError::BadDefine) => {
            eprintln!("oxphp: a -d value is not valid ini syntax; put it in double quotes");
            Ok(USAGE_ERROR)
        }
        Err(StartError::Engine) => bail!("PHP could not start; check php.ini"),
    }
}

fn inherit(descriptor: i32) -> Result<OwnedFd> {
    // SAFETY: `oxphp` has left it open for this process to take.
    let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor) };
    fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    Ok(descriptor)
}

pub(crate) fn setup(options: Options) -> Setup {
    Setup {
        site_defines: config::site_defines(),
        defines: options.defines.into_iter().map(c_string).collect(),
        ini_path: options.ini_path.map(c_string),
        no_ini_files: options.no_ini_files,
        hide_environment: options.no_superglobals,
    }
}

/// Opened here and not by PHP, which would apply `include_path` and `open_basedir`.
fn open(path: &OsString) -> Result<OwnedFd> {
    match File::open(path) {
        Ok(file) if !file.metadata()?.is_dir() => Ok(file.into()),
        _ => bail!("Could not open input file: {}", path.display()),
    }
}

fn c_string(argument: OsString) -> CString {
    CString::new(argument.into_vec()).expect("a process argument holds no NUL")
}

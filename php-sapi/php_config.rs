//! What build scripts need to know about the installed PHP.

#[path = "src/compat/supported.rs"]
mod supported;

use std::env;
use std::process::Command;

pub const REMEDY: &str = "on Debian or Ubuntu: apt-get install php-dev libphp-embed libclang-dev";

pub fn php_config(option: &str) -> String {
    let program = env::var("PHP_CONFIG").unwrap_or_else(|_| "php-config".into());
    let output = Command::new(&program)
        .arg(option)
        .output()
        .unwrap_or_else(|error| panic!("cannot run {program} ({error}); {REMEDY}"));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// Ends the build on a PHP that we do not know. Sets `cfg(php83)` from PHP 8.3 on, and so on.
pub fn declare_version() {
    println!("cargo:rerun-if-env-changed=PHP_CONFIG");
    // An upgrade replaces this file, and may change any structure.
    let header = format!("{}/main/php_version.h", php_config("--include-dir"));
    println!("cargo:rerun-if-changed={header}");
    let version: u32 = (php_config("--vernum").parse()).expect("php-config gives a number");
    if let Some(refusal) = supported::refusal(version) {
        println!("cargo::error={refusal}");
        std::process::exit(0);
    }
    for minor in supported::SUPPORTED {
        let name = format!("php{}{}", minor / 100, minor % 100);
        println!("cargo:rustc-check-cfg=cfg({name})");
        if version / 100 >= minor {
            println!("cargo:rustc-cfg={name}");
        }
    }
}

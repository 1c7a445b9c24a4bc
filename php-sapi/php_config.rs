//! What build scripts need to know about the installed PHP.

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

/// Sets `cfg(php83)` from PHP 8.3 on, and so on.
pub fn declare_version() {
    println!("cargo:rerun-if-env-changed=PHP_CONFIG");
    let version: u32 = (php_config("--vernum").parse()).expect("php-config gives a number");
    for (name, first) in [("php83", 80300), ("php84", 80400)] {
        println!("cargo:rustc-check-cfg=cfg({name})");
        if version >= first {
            println!("cargo:rustc-cfg={name}");
        }
    }
}

//! The applications in `tests/apps`. Each is its `common` folder, with `current` or `old` on top.

use std::path::Path;
use std::process::Command;

use crate::site::{copy_contents, tests_dir};
use crate::{program, run};

/// Puts the application's files, its `vendor` folder and its database in `dir`.
pub(crate) fn install(name: &str, dir: &Path) {
    for layer in ["common", layout(name)] {
        copy_contents(&tests_dir().join("apps").join(name).join(layer), dir);
    }
    for script in ["create-vendor.php", "create-database.php"] {
        run(Command::new(program("php"))
            .arg(tests_dir().join("support/php").join(script))
            .current_dir(dir));
    }
}

fn layout(name: &str) -> &'static str {
    // They came with Laravel 11 and Symfony 6.4.
    let needed_class = match name {
        "laravel" => "Illuminate/Foundation/Configuration/ApplicationBuilder.php",
        "symfony" => "Symfony/Component/Routing/Attribute/Route.php",
        _ => panic!("no application is named `{name}`"),
    };
    if Path::new("/usr/share/php").join(needed_class).exists() {
        "current"
    } else {
        "old"
    }
}

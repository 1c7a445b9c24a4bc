mod php_config;

use std::path::PathBuf;
use std::{env, fs};

use php_config::{REMEDY, php_config};

const COMPAT: &str = "src/compat";

fn main() {
    println!("cargo:rerun-if-changed=shim");
    println!("cargo:rerun-if-changed={COMPAT}");
    php_config::declare_version();
    let includes = php_config("--includes");
    let flags = || {
        includes
            .split_whitespace()
            .chain(["-D_GNU_SOURCE", "-Isrc/compat"])
    };

    cc::Build::new()
        .files(files_in("shim", "c").chain(files_in(COMPAT, "c")))
        .flags(flags())
        .flag("-Wno-unused-parameter")
        .compile("shim");

    let bindings = bindgen::builder()
        .header("shim/shim.h")
        .header("shim/closure.h")
        .header("shim/extension.h")
        .header("shim/connections.h")
        .header("shim/globals.h")
        .header("shim/input.h")
        .header("shim/intercept.h")
        .header("shim/statics.h")
        .clang_args(flags())
        .allowlist_function("_?(ox|zend|php|sapi|zval|gc|cfg|instanceof)_.*")
        .allowlist_var(
            "ox_.*|[a-z]+_globals|sapi_module|module_registry|zend_extensions|gc_collect_cycles",
        )
        .allowlist_var("(IS|TRACK_VARS)_.*")
        .allowlist_type(
            "php_netstream_data_t|php_ps_globals|zend_(filter_globals|auto_global|ini_entry)",
        )
        .allowlist_type(
            "pdo_(dbh_object_t|stmt_t|bound_param_data|[a-z_]+_(type|mode|conversion|handling))",
        )
        .allowlist_type("mysqli_object|MYSQLI_RESOURCE|MY_(MYSQL|STMT)")
        .allowlist_var("SERVER_STATUS_.*|TRANS_COR_NO_OPT|zend_empty_string")
        .allowlist_function("object_init_ex")
        .allowlist_var("(E|EG_FLAGS|PHP_CONNECTION)_.*|PHP_VERSION(_ID)?")
        .allowlist_var("SAPI_(OPTION_NO_CHDIR|POST_BLOCK_SIZE|HEADER_SENT_SUCCESSFULLY)")
        .allowlist_var("PHP_DISPLAY_ERRORS_STDERR")
        .allowlist_var("ZEND_[A-Z0-9_]+|CONST_DEPRECATED|GC_IMMUTABLE|HASH_FLAG_PACKED")
        .allowlist_var("PHP_STREAM_(AS_FD_FOR_SELECT|CAST_INTERNAL|FLAG_NO_(BUFFER|SEEK))")
        .allowlist_item("do_bind_class|execute_(ex|internal)|realpath_cache_clean")
        .allowlist_var(
            "zend_(autoload|compile_(file|string)|error_cb|execute_internal|resolve_path)",
        )
        .allowlist_type("zend_(date|mbstring|mysqli)_globals")
        .allowlist_var("OX_.*|zend_ce_(closure|throwable)")
        .allowlist_type("ox_.*|zend_extension|zend_jmp_fl_result")
        .derive_default(true)
        .derive_debug(false)
        .layout_tests(false)
        .prepend_enum_name(false)
        .generate()
        .unwrap_or_else(|error| panic!("cannot read PHP's headers ({error}); {REMEDY}"))
        .to_string();
    declare_fields(&bindings);
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    fs::write(out.join("bindings.rs"), bindings).expect("the build directory is writable");

    let folder = PathBuf::from(php_config("--prefix")).join("lib");
    println!("cargo:rustc-link-search={}", folder.display());
    // Where Debian has several versions, libphp.so is the newest.
    let version = Vec::from_iter(php_config("--version").split('.').take(2)).join(".");
    match folder.join(format!("libphp{version}.so")).exists() {
        true => println!("cargo:rustc-link-lib=php{version}"),
        false => println!("cargo:rustc-link-lib=php"),
    }
}

fn files_in(folder: &str, extension: &str) -> impl Iterator<Item = PathBuf> {
    let mut files: Vec<_> = (fs::read_dir(folder).expect("the sources are there"))
        .map(|entry| entry.expect("the sources are readable").path())
        .filter(|path| path.extension().is_some_and(|it| it == extension))
        .collect();
    files.sort();
    files.into_iter()
}

/// Sets `cfg(has = "name")` for each field that the sources ask about and PHP's headers have.
fn declare_fields(bindings: &str) {
    println!("cargo:rustc-check-cfg=cfg(has, values(any()))");
    for file in files_in(COMPAT, "rs") {
        let source = fs::read_to_string(file).expect("the sources are readable");
        for (name, _) in (source.split("has = \"").skip(1)).filter_map(|rest| rest.split_once('"'))
        {
            if bindings.contains(&format!("pub {name} :"))
                || bindings.contains(&format!("pub {name}:"))
            {
                println!("cargo:rustc-cfg=has=\"{name}\"");
            }
        }
    }
}

mod php_config;

use std::env;
use std::path::PathBuf;

use php_config::{REMEDY, php_config};

fn main() {
    println!("cargo:rerun-if-changed=shim");
    php_config::declare_version();
    let includes = php_config("--includes");
    let flags = || includes.split_whitespace().chain(["-D_GNU_SOURCE"]);

    cc::Build::new()
        .files(sources())
        .flags(flags())
        .flag("-Wno-unused-parameter")
        .compile("shim");

    bindgen::builder()
        .header("shim/shim.h")
        .header("shim/closure.h")
        .header("shim/origin.h")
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
        .allowlist_var("(E|EG_FLAGS|PHP_CONNECTION)_.*|PHP_VERSION(_ID)?")
        .allowlist_var("SAPI_(OPTION_NO_CHDIR|HEADER_SENT_SUCCESSFULLY)")
        .allowlist_var("PHP_DISPLAY_ERRORS_STDERR")
        .allowlist_var("ZEND_[A-Z0-9_]+|CONST_DEPRECATED|GC_IMMUTABLE|HASH_FLAG_PACKED")
        .allowlist_var("PHP_STREAM_(AS_FD_FOR_SELECT|CAST_INTERNAL|FLAG_NO_SEEK)")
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
        .write_to_file(PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("bindings.rs"))
        .expect("the build directory is writable");

    println!("cargo:rustc-link-search={}/lib", php_config("--prefix"));
    println!("cargo:rustc-link-lib=php");
}

fn sources() -> Vec<PathBuf> {
    let mut files: Vec<_> = (std::fs::read_dir("shim").expect("the shim is there"))
        .map(|entry| entry.expect("the shim is readable").path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "c"))
        .collect();
    files.sort();
    files
}

//! Every structure of PHP's whose layout we rely on, and how start-up checks it.

use std::ffi::c_void;
use std::mem::offset_of;

use super::checks::{
    Check, ClearedAtStart, ErrorNumber, Exported, Globals, Native, OpensslErrors, Release,
};
use super::layouts::*;
use crate::ffi;

/// An extension's globals, with some of its settings and the fields that those are stored in.
macro_rules! globals {
    ($extension:literal, $layout:ty, $is_whole:expr, $($setting:literal => $field:ident)*) => {
        Globals::<$layout>::new($extension, $is_whole, &[$(($setting, offset_of!($layout, $field))),*])
    };
}

macro_rules! exported {
    ($symbol:ident) => {
        Exported(stringify!($symbol), || &raw const ffi::$symbol)
    };
}

macro_rules! table {
    (used { $($name:ident: $type:ty = $entry:expr;)* } assumed { $($other:expr;)* }) => {
        $(pub(crate) static $name: $type = $entry;)*

        fn mismatches() -> Vec<String> {
            [$($name.mismatch(),)* $($other.mismatch(),)*].into_iter().flatten().collect()
        }
    };
}

const WHOLE: bool = true;
/// We know only the first fields.
const START: bool = false;

table! {
    used {
        DATE: Globals<ffi::zend_date_globals> =
            globals!("date", ffi::zend_date_globals, WHOLE, "date.timezone" => default_timezone);
        FILTER: Globals<ffi::zend_filter_globals> =
            globals!("filter", ffi::zend_filter_globals, START, "filter.default" => default_filter);
        INTL: Globals<IntlGlobals> = globals!("intl", IntlGlobals, START,
            "intl.default_locale" => default_locale "intl.error_level" => error_level);
        // The context of libxml_set_streams_context().
        LIBXML: Globals<ffi::zval> = globals!("libxml", ffi::zval, START,);
        // Its header lacks the last fields if PHP itself was built without the extension.
        MBSTRING: Globals<ffi::zend_mbstring_globals> =
            globals!("mbstring", ffi::zend_mbstring_globals, START,
                "mbstring.strict_detection" => strict_detection);
        MYSQLI: Globals<ffi::zend_mysqli_globals> =
            globals!("mysqli", ffi::zend_mysqli_globals, WHOLE,
                "mysqli.rollback_on_cached_plink" => rollback_on_cached_plink);
        // Its queue of errors.
        OPENSSL: Globals<*mut c_void> = globals!("openssl", *mut c_void, START,);
        PGSQL: Globals<PgsqlGlobals> = globals!("pgsql", PgsqlGlobals, START,
            "pgsql.auto_reset_persistent" => auto_reset_persistent);
        SESSION: Globals<ffi::php_ps_globals> =
            globals!("session", ffi::php_ps_globals, WHOLE, "session.lazy_write" => lazy_write);
        ZLIB: Globals<ZlibGlobals> = globals!("zlib", ZlibGlobals, WHOLE,
            "zlib.output_compression" => output_compression_default);

        INTL_ERROR: ErrorNumber = ErrorNumber::new("intl", c"intl_get_error_code")
            .at(offset_of!(IntlGlobals, error.code));
        PCNTL_ERROR: ErrorNumber = ErrorNumber::new("pcntl", c"pcntl_get_last_error");
        POSIX_ERROR: ErrorNumber = ErrorNumber::new("posix", c"posix_get_last_error");
        SOCKETS_ERROR: ErrorNumber = ErrorNumber::new("sockets", c"socket_last_error");

        SOCKET: Native<PhpSocket> = Native::of("Socket");
    }
    assumed {
        ClearedAtStart(&PGSQL, offset_of!(PgsqlGlobals, default_link));
        OpensslErrors;
        Native::<PgsqlConnection>::of(r"PgSql\Connection");
        Native::<PgsqlResult>::of(r"PgSql\Result");
        Native::<PgsqlLob>::of(r"PgSql\Lob");
        Native::<Memcached>::of("Memcached");
        Native::<Redis>::of("Redis");
        // Only a connected object has a `RedisSocket`, so its version must vouch for that.
        Release { extension: "redis", newest_major: 6 };
        super::opcache::SettingsCheck;

        exported!(basic_globals);
        exported!(compiler_globals);
        exported!(core_globals);
        exported!(executor_globals);
        exported!(file_globals);
        exported!(json_globals);
        exported!(output_globals);
        exported!(pcre_globals);
        exported!(random_globals);
        exported!(sapi_globals);
    }
}

/// Call it once the engine has started, and before its first request.
pub fn check() -> Result<(), String> {
    match mismatches().join(", ") {
        none if none.is_empty() => Ok(()),
        all => Err(differs_in(&all)),
    }
}

pub(super) fn differs_in(what: &str) -> String {
    format!("The loaded PHP differs from the one that oxphp was built for, in {what}")
}

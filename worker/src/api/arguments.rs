//! Number parameters that accept what PHP's own do. ext-php-rs takes only the exact type.

use ext_php_rs::convert::FromZval;
use ext_php_rs::flags::DataType;
use ext_php_rs::types::Zval;
use php_sapi::coerce;

macro_rules! number {
    ($name:ident($type:ty), $data_type:ident, $exact:ident, $coerce:ident) => {
        /// Only for a function's parameter, whose `POSITION` from 1 goes into PHP's messages.
        pub(super) struct $name<const POSITION: u32>(pub(super) $type);

        impl<const POSITION: u32> FromZval<'_> for $name<POSITION> {
            const TYPE: DataType = DataType::$data_type;

            fn from_zval(zval: &Zval) -> Option<Self> {
                // SAFETY: ext-php-rs calls this with that argument, during the call.
                let coerced =
                    || unsafe { coerce::$coerce(std::ptr::from_ref(zval).cast(), POSITION) };
                zval.$exact()
                    .or_else(|| super::or_bail_out(coerced()))
                    .map(Self)
            }
        }
    };
}

number!(Int(i64), Long, long, to_int);
number!(Float(f64), Double, double, to_float);

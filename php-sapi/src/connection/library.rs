//! Calls into the client libraries that extensions have loaded. Nothing here links to them.

/// The C function of this name and type, from the first of these extensions that is loaded.
macro_rules! library_function {
    ($extensions:expr, $name:literal as fn($($parameter:ty),*) $(-> $result:ty)?) => {{
        type Function = unsafe extern "C" fn($($parameter),*) $(-> $result)?;
        static FOUND: std::sync::OnceLock<Function> = std::sync::OnceLock::new();
        *FOUND.get_or_init(|| {
            let extension = $extensions.into_iter().find_map($crate::compat::Module::find);
            let symbol = extension.expect("it has made the connection").symbol($name);
            // The caller's unsafe block vouches for the type.
            std::mem::transmute::<*mut std::ffi::c_void, Option<Function>>(symbol)
                .expect("the extension uses that library")
        })
    }};
}
pub(super) use library_function;

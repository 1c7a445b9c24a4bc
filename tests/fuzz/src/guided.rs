//! Hands the process over to libFuzzer. Only its linking depends on the feature, so that every
//! build checks the rest.

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::{env, fs};

use crate::Property;

static PROPERTY: OnceLock<Property> = OnceLock::new();

#[cfg(feature = "guided")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    PROPERTY.wait()(input);
});

type Target = unsafe extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int;
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *const *const c_char,
        target: Target,
    ) -> c_int;
}

pub(crate) fn run(pieces: &[&[u8]], seeds: impl Iterator<Item = Vec<u8>>, property: Property) {
    assert!(PROPERTY.set(property).is_ok(), "one target in each process");
    let setting = |name| env::var(name).expect("`make fuzz` sets it");
    let (directory, seconds) = (setting("FUZZ_DIRECTORY"), setting("FUZZ_SECONDS"));
    fs::create_dir_all(format!("{directory}/corpus")).unwrap();
    for (number, seed) in seeds.enumerate() {
        fs::write(format!("{directory}/corpus/seed-{number}"), seed).unwrap();
    }
    let entry = |piece: &&[u8]| {
        let bytes: String = piece.iter().map(|byte| format!("\\x{byte:02x}")).collect();
        format!("\"{bytes}\"\n")
    };
    fs::write(
        format!("{directory}/dictionary"),
        pieces.iter().map(entry).collect::<String>(),
    )
    .unwrap();

    let arguments = [
        "fuzz".into(),
        format!("-max_total_time={seconds}"),
        "-max_len=1024".into(),
        "-timeout=60".into(),
        format!("-dict={directory}/dictionary"),
        format!("-artifact_prefix={directory}/"),
        format!("{directory}/corpus"),
    ]
    .map(|argument| CString::new(argument).unwrap());
    let mut pointers: Vec<_> = arguments.iter().map(|it| it.as_ptr()).collect();
    let mut count = pointers.len() as c_int;
    pointers.push(std::ptr::null());
    // SAFETY: the arguments are as `main` gets them, and outlive the call.
    let status =
        unsafe { LLVMFuzzerRunDriver(&mut count, &mut pointers.as_ptr(), LLVMFuzzerTestOneInput) };
    assert_eq!(status, 0);
}

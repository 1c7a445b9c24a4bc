//! How long the tests of endurance go on.

/// `full` under `make test-all`, and otherwise a fifth of it, which keeps `make test` short.
pub fn repeats(full: usize) -> usize {
    match std::env::var_os("FULL_LENGTH") {
        Some(_) => full,
        None => full / 5,
    }
}

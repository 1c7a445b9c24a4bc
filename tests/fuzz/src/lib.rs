//! Runs a property of a parser: on seeded inputs in `make test`, and under libFuzzer in `make fuzz`.

mod guided;

use fastrand::Rng;

/// Panics if the input shows a fault. Returns whether the input got as far as the checks that matter.
pub type Property = fn(&[u8]) -> bool;

/// The test's name must start with `fuzz_`. Inputs are strung together from `pieces`, which are
/// also libFuzzer's dictionary. Without libFuzzer, `rounds` of them are tried.
pub fn check(rounds: usize, pieces: &[impl AsRef<[u8]>], property: Property) {
    let pieces: Vec<_> = pieces.iter().map(AsRef::as_ref).collect();
    let mut rng = Rng::with_seed(1);
    let inputs = std::iter::repeat_with(|| input(&mut rng, &pieces));
    if cfg!(feature = "guided") {
        return guided::run(&pieces, inputs.take(100), property);
    }
    let deep = inputs
        .take(rounds)
        .filter(|input| run_one(property, input))
        .count();
    assert!(deep > rounds / 50, "only {deep} of {rounds} inputs got far");
}

/// The input's first `N - 1` lines and the rest. Missing ones are empty.
pub fn lines<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut lines = input.splitn(N, |&byte| byte == b'\n');
    std::array::from_fn(|_| lines.next().unwrap_or_default())
}

fn input(rng: &mut Rng, pieces: &[&[u8]]) -> Vec<u8> {
    let most = [2, 4, 8, 16][rng.usize(..4)];
    let chosen: Vec<_> = (0..rng.usize(1..=most))
        .map(|_| pieces[rng.usize(..pieces.len())])
        .collect();
    let mut input = chosen.concat();
    if let Some(place) = rng.choice(0..input.len()).filter(|_| rng.u8(..4) == 0) {
        input[place] = rng.u8(..);
    }
    input
}

fn run_one(property: Property, input: &[u8]) -> bool {
    std::panic::catch_unwind(|| property(input))
        .unwrap_or_else(|_| panic!("the input was b\"{}\"", input.escape_ascii()))
}

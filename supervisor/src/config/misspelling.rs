//! Which setting a name that the server does not know was meant for.

/// `None` for a known name, and for one that is more likely the application's own.
pub(super) fn meant_by<'a>(name: &str, known: &'a [String]) -> Option<&'a String> {
    if known.iter().any(|it| it == name) {
        return None;
    }
    let name = name.to_ascii_uppercase();
    let distance = |known: &&String| match without_unit(known) == without_unit(&name) {
        true => 0,
        // Saves comparing every variable with every setting, letter by letter.
        false if known.len().abs_diff(name.len()) > 2 => usize::MAX,
        false => strsim::damerau_levenshtein(known, &name),
    };
    let nearest = known.iter().min_by_key(distance)?;
    // Short names, such as TMPDIR and TMP_DIR, are close by chance.
    let tolerated = match nearest.len() {
        ..8 => 0,
        8..11 => 1,
        _ => 2,
    };
    (distance(&nearest) <= tolerated).then_some(nearest)
}

fn without_unit(name: &str) -> &str {
    let units = ["_SECONDS", "_SECS", "_MS", "_BYTES", "_SIZE", "_MIB", "_MB"];
    (units.iter().find_map(|unit| name.strip_suffix(unit))).unwrap_or(name)
}

/// The key that was most likely meant. The file has no keys but ours, so this guesses more freely.
pub(super) fn nearest<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let key = key.to_ascii_uppercase().replace('-', "_");
    let distances = known.into_iter().map(|known| {
        let upper = known.to_ascii_uppercase();
        let is_part = upper.ends_with(&format!("_{key}")) || upper.starts_with(&format!("{key}_"));
        let distance = strsim::damerau_levenshtein(without_unit(&upper), without_unit(&key));
        (if is_part { distance.min(2) } else { distance }, known)
    });
    let (distance, nearest) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= (key.len() / 3).max(2)).then_some(nearest)
}

//! The table that says what each built-in function observes.

#[allow(dead_code)]
#[path = "../src/sensing/builtins.rs"]
mod builtins;

use builtins::{Subject, Use, entries, find};

const LIST_BUILTINS: &str = r#"foreach (get_loaded_extensions() as $name) {
    $extension = new ReflectionExtension($name);
    foreach ($extension->getFunctions() as $function) echo "$name\t$function->name\n";
    foreach ($extension->getClasses() as $class) foreach ($class->getMethods() as $method)
        if ($method->class === $class->name && !$method->isAbstract()) echo "$name\t$class->name::$method->name\n";
}"#;

#[test]
fn every_builtin_of_the_installed_extensions_is_classified() {
    let output = (std::process::Command::new("php").args(["-r", LIST_BUILTINS]))
        .output()
        .expect("php is installed");
    let list = String::from_utf8(output.stdout).unwrap();
    assert!(list.lines().count() > 2000, "{list}");
    let missing: Vec<_> = (list.lines())
        .filter_map(|line| line.split_once('\t'))
        .filter(|(extension, name)| find(name, extension).is_none())
        .collect();
    assert!(missing.is_empty(), "add these to builtins.txt: {missing:?}");
}

#[test]
fn no_function_is_harmless_by_its_prefix_or_its_extension_and_none_is_listed_twice() {
    let mut seen = std::collections::HashSet::new();
    for (name, what) in entries() {
        let covers_many = name.starts_with('[') || (name.ends_with('*') && !name.contains("::"));
        assert!(!covers_many || matches!(what, Use::Observes(_)), "{name}");
        assert!(seen.insert(name), "{name}");
    }
}

#[test]
fn the_most_exact_entry_counts() {
    let clock = Some(Use::Observes(Subject::Clock));
    assert_eq!(find("DateTime::__construct", "date"), clock);
    assert_eq!(find("DateTimeZone::getName", "date"), Some(Use::Nothing));
    assert_eq!(
        find("ReflectionClass::getName", "Reflection"),
        Some(Use::Nothing)
    );
    assert_eq!(find("acme_now", "acme"), None);
}

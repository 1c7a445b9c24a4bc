//! Imports point down.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proc_macro2::TokenTree;

use crate::source::{checkout, files_in, is, tokens};

/// A module's or an item's names, from the crate's root.
type ItemPath = Vec<String>;

/// Each file of a crate, by the module that it holds.
type Files = Vec<(ItemPath, String)>;

fn read_crate(name: &str) -> Files {
    let root = checkout().join(name).join("src");
    let module_of = |file: &std::path::Path| {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
        names
            .filter(|name| name != "mod" && name != "lib")
            .collect()
    };
    (files_in(&root).iter())
        .map(|file| (module_of(file), fs::read_to_string(file).unwrap()))
        .collect()
}

/// Follows a path, or a tree of them as in `use`, from the module `at`.
fn follow(mut at: ItemPath, mut rest: &[TokenTree], found: &mut Vec<ItemPath>) {
    loop {
        match rest.first() {
            Some(TokenTree::Ident(name)) => match &*name.to_string() {
                "crate" => at.clear(),
                "super" => _ = at.pop(),
                "self" => {}
                name => at.push(name.into()),
            },
            Some(TokenTree::Group(list)) => {
                let list: Vec<_> = list.stream().into_iter().collect();
                let paths = list.split(|token| is(Some(token), ","));
                return (paths.filter(|path| !path.is_empty()))
                    .for_each(|path| follow(at.clone(), path, found));
            }
            _ => break,
        }
        match rest
            .get(3..)
            .filter(|_| is(rest.get(1), ":") && is(rest.get(2), ":"))
        {
            Some(next) => rest = next,
            None => break,
        }
    }
    found.push(at);
}

fn find_paths(module: &ItemPath, code: &[TokenTree], found: &mut Vec<ItemPath>) {
    for (index, token) in code.iter().enumerate() {
        let before = |count| code.get(index.wrapping_sub(count));
        let continues_path = is(before(1), ":") && is(before(2), ":");
        match token {
            TokenTree::Group(group) if !continues_path => {
                let mut module = module.clone();
                module.extend(
                    before(1)
                        .filter(|_| is(before(2), "mod"))
                        .map(|it| it.to_string()),
                );
                find_paths(&module, &Vec::from_iter(group.stream()), found);
            }
            // Not `pub(crate)`, nor `pub(in crate::name)`.
            TokenTree::Ident(name)
                if (name == "crate" || name == "super")
                    && !continues_path
                    && is(code.get(index + 1), ":")
                    && !is(before(1), "in") =>
            {
                follow(module.clone(), &code[index..], found)
            }
            _ => {}
        }
    }
}

/// The layer of each module that this file declares, from 0 at the top.
fn layers(text: &str) -> BTreeMap<&str, usize> {
    fn declared(line: &str) -> Option<&str> {
        let (before, name) = line.strip_suffix(';')?.split_once("mod ")?;
        (!before.contains("//")).then_some(name)
    }
    (text.split("\n\n").enumerate())
        .flat_map(|(layer, block)| {
            block
                .lines()
                .filter_map(declared)
                .map(move |it| (it, layer))
        })
        .collect()
}

/// What is wrong among the modules directly inside `folder`.
fn faults(files: &Files, folder: &[&str]) -> Vec<String> {
    let (_, list) = (files.iter().find(|(module, _)| module == folder)).expect("the folder exists");
    let layers = layers(list);
    let member = |path: &ItemPath| {
        let name = path
            .get(folder.len())
            .filter(|_| path[..folder.len()] == *folder);
        name.cloned()
    };
    let mut faults = BTreeSet::new();
    let mut imports = BTreeSet::new();
    for (module, text) in files {
        let Some(from) = member(module) else { continue };
        let mut paths = Vec::new();
        find_paths(module, &tokens(text), &mut paths);
        for (path, to) in paths.iter().filter_map(|path| Some((path, member(path)?))) {
            // An item of the folder's own file is above all its modules.
            if layers.get(&*to).is_none_or(|layer| *layer < layers[&*from]) {
                let (module, path) = (module.join("::"), path.join("::"));
                faults.insert(format!("{module} imports {path}, which is above it"));
            } else if to != from {
                imports.insert((from.clone(), to));
            }
        }
    }
    // Whatever nothing imports, or imports nothing, is part of no cycle.
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
        let count = imports.len();
        imports.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if imports.len() == count {
            break;
        }
    }
    faults.extend((imports.iter()).map(|(from, to)| format!("{from} imports {to}, in a cycle")));
    faults.into_iter().collect()
}

fn assert_layered(name: &str, folders: &[&str]) {
    let files = read_crate(name);
    let inside = |folder: &str| faults(&files, &Vec::from_iter(folder.split_terminator('/')));
    let all: Vec<_> = [""]
        .iter()
        .chain(folders)
        .flat_map(|it| inside(it))
        .collect();
    assert!(all.is_empty(), "in {name}:\n{}", all.join("\n"));
}

#[test]
fn the_supervisors_imports_point_down() {
    assert_layered("supervisor", &["sites", "telemetry"]);
}

#[test]
fn the_workers_imports_point_down() {
    assert_layered("worker", &["features", "features/telemetry", "modes"]);
}

#[test]
fn an_upward_import_and_a_cycle_are_noticed_however_they_are_written() {
    let faults_with = |top: &str, left: &str, right: &str| {
        let files = [
            ("", "mod top;\n\nmod left;\nmod right;\n\nfn helper() {}"),
            ("top", top),
            ("left/inner", left),
            ("right", right),
        ];
        let module = |path: &str| path.split_terminator('/').map(String::from).collect();
        faults(
            &files.map(|(path, text)| (module(path), text.into())).into(),
            &[],
        )
    };
    let harmless = "pub(crate) fn f() {} // crate::top\nmod tests { use super::f; }";
    assert!(
        faults_with(
            "use crate::{left, right::f};",
            "use crate::right;",
            harmless
        )
        .is_empty()
    );
    for upward in [
        "use crate::top::f;",
        "use crate::{right::{self, f}, top};",
        "fn f() { println!(\"{}\", super::super::top::NAME) }",
        "fn f() { crate::helper() }",
    ] {
        assert_eq!(faults_with("", upward, "").len(), 1, "{upward}");
    }
    assert_eq!(
        faults_with(
            "use crate::left;",
            "use crate::right;",
            "use super::left::inner;"
        ),
        [
            "left imports right, in a cycle",
            "right imports left, in a cycle"
        ]
    );
}

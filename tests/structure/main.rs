//! The crate keeps the structure that `docs/architecture.md` describes.
#![allow(clippy::unwrap_used)]

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use source::Crate;

/// Where a format's documents may be named: in the code that spells and finds nodes, and in that
/// which recognises a zip, references or a location.
const KNOW_DOCUMENTS: &[&str] = &[
    "metadata/",
    "catalog/",
    "files/references/documents.rs",
    "files/zip/",
    "location/mod.rs",
    "bin/hyperslab/source.rs",
];

/// Apart from the table of remedies, these have messages that only a Rust caller can meet.
const RUST_ONLY: &[&str] = &["remedy.rs", "dtype/index.rs", "metadata/order.rs", "store/direct.rs"];

/// The Rust files at or beneath `path`, but for tests, which may use the whole crate.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    if path.file_stem().is_some_and(|name| name == "tests") {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| sources(entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then_some(path))
    }
}

/// The library's files, or the command's.
fn files(of_command: bool) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
        (name, fs::read_to_string(path).unwrap())
    };
    let all = sources(root.clone()).into_iter().map(read);
    all.filter(|(name, _)| name.starts_with("bin/") == of_command).collect()
}

fn library() -> Crate {
    Crate::new(&files(false))
}

fn modules_in_order() -> Vec<&'static str> {
    let lines = include_str!("../../docs/architecture.md").lines();
    let table = lines.skip_while(|line| !line.starts_with("| Module")).map_while(|row| {
        let names = row.split('|').nth(1)?;
        Some(names.split('`').skip(1).step_by(2))
    });
    table.flatten().map(|name| name.trim_end_matches('/')).collect()
}

fn against_the_order(code: &Crate) -> Vec<String> {
    let order = modules_in_order();
    let rank = |file: &str| {
        let module = file.split(['/', '.']).next().unwrap();
        let rank = order.iter().position(|&name| name == module);
        assert!(rank.is_some(), "`{module}` is missing from the table");
        rank
    };
    let faults = code.uses().filter(|&(file, _, from)| rank(from) > rank(file));
    faults.map(|(file, name, from)| format!("{file}: {name} of {from}")).collect()
}

fn documents_named(code: &Crate) -> BTreeSet<String> {
    let names = [".zarray", ".zgroup", ".zattrs", ".zmetadata", "zarr.json"];
    let spelled = code.literals().filter(|(_, text)| names.iter().any(|name| text.contains(name)));
    let used = code.uses().filter(|(_, name, from)| {
        let is_dialect = ["metadata/v2/", "metadata/v3/"].iter().any(|own| from.starts_with(own));
        // The conventions for dimension names are attributes, which handles show.
        is_dialect && *from != "metadata/v2/dimensions.rs"
            || ["Document", "Documents", "Consolidated"].contains(name)
    });
    let named = spelled.chain(used.map(|(file, name, _)| (file, name)));
    let faults = named.filter(|(file, _)| !KNOW_DOCUMENTS.iter().any(|own| file.starts_with(own)));
    faults.map(|(file, what)| format!("{file}: {what}")).collect()
}

/// The messages that name a remedy as only one interface spells it.
fn remedies_spelled(code: &Crate) -> Vec<String> {
    let is_own = |quote: &str| {
        quote.starts_with("hyperslab ") || quote.starts_with("--") || quote.contains("::")
    };
    let names_remedy = |text: &str| {
        text.split('`').skip(1).step_by(2).any(is_own)
            || ["set the option", "raise the option"].iter().any(|words| text.contains(words))
    };
    let faults =
        code.literals().filter(|(file, text)| !RUST_ONLY.contains(file) && names_remedy(text));
    faults.map(|(file, text)| format!("{file}: {text}")).collect()
}

/// The uses that lie on a circle of files.
fn circles(code: &Crate) -> BTreeSet<String> {
    let uses: Vec<_> = code.uses().filter(|(file, _, from)| file != from).collect();
    let mut edges = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (file, _, from) in &uses {
        edges.entry(file).or_default().insert(from);
    }
    let reached_from = |start| {
        let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(file) = next.pop() {
            next.extend(edges.get(file).into_iter().flatten().filter(|to| reached.insert(**to)));
        }
        (start, reached)
    };
    let reach: BTreeMap<_, _> = edges.keys().copied().map(reached_from).collect();
    let faults =
        uses.iter().filter(|(file, _, from)| reach.get(from).is_some_and(|all| all.contains(file)));
    faults.map(|(file, name, from)| format!("{file}: {name} of {from}")).collect()
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>, what: &str) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "these {what}:\n{}", faults.join("\n"));
}

#[test]
fn modules_depend_one_way() {
    let code = library();
    assert!(code.uses().filter(|(file, _, from)| file != from).count() > 1000);
    assert_none(against_the_order(&code), "go against the order");
}

#[test]
fn documents_are_known_only_where_they_belong() {
    for of_command in [false, true] {
        assert_none(documents_named(&Crate::new(&files(of_command))), "name a document");
    }
}

#[test]
fn remedies_are_spelled_for_each_interface() {
    assert_none(remedies_spelled(&library()), "must take their remedy from src/remedy.rs");
    for text in ["run `hyperslab rm`", "use `Slab::cast`", "add `--json`", "set the option `a`"] {
        let code = planted("handles/node.rs", &format!("const A: &str = {text:?};"));
        assert_eq!(remedies_spelled(&code).len(), 1, "{text}");
    }
}

#[test]
fn no_files_import_each_other() {
    assert_none(circles(&library()), "lie on a circle");
    let command = files(true).into_iter().map(|(name, text)| {
        (name.trim_start_matches("bin/hyperslab/").replace("main.rs", "lib.rs"), text)
    });
    assert_none(circles(&Crate::new(&command.collect::<Vec<_>>())), "lie on a circle");
}

/// The library with a line added at the top of one file.
fn planted(file: &str, line: &str) -> Crate {
    let mut files = files(false);
    files.iter_mut().find(|(name, _)| name == file).unwrap().1.insert_str(0, line);
    Crate::new(&files)
}

#[test]
fn a_use_against_the_order_is_caught() {
    for line in ["use crate::{Error, Array};", "fn f(_: super::super::handles::Array) {}"] {
        let faults = against_the_order(&planted("catalog/walk.rs", line));
        assert_eq!(faults, ["catalog/walk.rs: Array of handles/array/mod.rs"]);
    }
}

#[test]
fn a_named_document_is_caught() {
    for (line, is_caught) in [
        ("const A: &str = \".zarray\";", true),
        ("fn f() { format!(\"no zarr.json in {}\", 1); }", true),
        ("use crate::metadata::v2; fn f() { g(v2::GROUP) }", true),
        ("use crate::metadata::Document as Json;", true),
        ("/// In `.zarray`.\nfn f() {}", false),
    ] {
        let faults = documents_named(&planted("handles/node.rs", line));
        assert_eq!(faults.len(), usize::from(is_caught), "{line}: {faults:?}");
    }
}

#[test]
fn a_circle_is_caught_through_re_exports_globs_and_paths() {
    let root = "mod a; mod b; mod c; pub use a::A; pub use b::*;";
    let with = |c: &str| {
        let (a, b) = ("use super::B; pub struct A(B);", "pub struct B; fn f() { crate::c::g() }");
        circles(&Crate::new(&[("lib.rs", root), ("a.rs", a), ("b.rs", b), ("c.rs", c)])).len()
    };
    assert_eq!(with("pub fn g() {}"), 0);
    assert_eq!(with("pub fn g() {} #[cfg(test)] mod tests { use crate::A; }"), 0);
    assert_eq!(with("use crate::{A as Other}; pub fn g() {}"), 3);
    assert_eq!(with("use super::*; pub fn g() { m!(B) }"), 2);
}

//! A module uses only those that come before it in the table of `docs/architecture.md`.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

fn modules_in_order() -> Vec<&'static str> {
    let lines = include_str!("../docs/architecture.md").lines();
    let table = lines.skip_while(|line| !line.starts_with("| Module")).map_while(|row| {
        let names = row.split('|').nth(1)?;
        Some(names.split('`').skip(1).step_by(2))
    });
    table.flatten().collect()
}

/// The Rust files at or beneath `path`, but for tests, which may use the whole crate.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    if path.file_stem().is_some_and(|name| name == "tests") || path.ends_with("src/bin") {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| sources(entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then_some(path))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// The module that a name in the crate's root stands for, or comes from.
fn module_of(name: &str) -> Option<&'static str> {
    include_str!("../src/lib.rs").split(';').find_map(|statement| {
        let (_, item) = statement.rsplit_once("mod ").or(statement.rsplit_once("pub use "))?;
        words(item).next().filter(|_| words(item).any(|word| word == name))
    })
}

#[test]
fn modules_depend_one_way() {
    let (order, root) = (modules_in_order(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let rank = |module: &str| order.iter().position(|&name| name == module);
    let (mut faults, mut paths_seen) = (Vec::new(), 0);
    for path in sources(root.clone()).iter().filter(|path| !path.ends_with("src/lib.rs")) {
        let file = path.strip_prefix(&root).unwrap().with_extension("");
        let names: Vec<_> = file.iter().flat_map(|name| name.to_str()).collect();
        let own = rank(names[0]);
        assert!(own.is_some(), "`{}` is missing from the table", names[0]);
        let way_up = "super::".repeat(names.iter().filter(|&&name| name != "mod").count());

        let text = fs::read_to_string(path).unwrap();
        let code = text.lines().zip(1..).take_while(|(line, _)| *line != "mod tests {");
        for (line, number) in code.filter(|(line, _)| !line.trim_start().starts_with("//")) {
            for rest in line.split("crate::").skip(1).chain(line.split(&way_up).skip(1)) {
                // A list in braces would hide its modules, and is refused as an unknown name is.
                let used = words(rest).next().filter(|name| !name.is_empty()).and_then(module_of);
                if used.and_then(rank).is_none_or(|used| Some(used) > own) {
                    faults.push(format!("{}:{number}: {}", path.display(), line.trim()));
                }
                paths_seen += 1;
            }
        }
    }
    assert!(paths_seen > 100, "only {paths_seen} paths were found");
    assert!(faults.is_empty(), "these go against the order:\n{}", faults.join("\n"));
}

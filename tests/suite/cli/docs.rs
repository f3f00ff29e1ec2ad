//! Runs the `console` blocks of each page of the documentation in order, and compares what they print.

use std::path::Path;
use std::process::Command;

use super::scratch::{BINARY, Scratch};

#[tokio::test]
async fn the_examples_print_what_the_pages_say() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let (mut count, mut wrong) = (0, Vec::new());
    for page in pages.chain([root.join("README.md")]) {
        let text = std::fs::read_to_string(page).unwrap();
        let examples = examples(&text);
        if examples.is_empty() {
            continue;
        }
        let scratch = Scratch::with_weather().await.and_era5().await;
        std::os::unix::fs::symlink(root.join("docs"), scratch.path("docs")).unwrap();
        for example in examples {
            let printed = run(&scratch, example.lines().next().unwrap());
            if printed != example {
                wrong.push(printed);
            }
            count += 1;
        }
    }
    assert!(count > 10);
    assert!(wrong.is_empty(), "these differ:\n$ {}", wrong.join("\n$ "));
}

/// Each command, with the lines that it is said to print.
fn examples(page: &str) -> Vec<&str> {
    let blocks = page.split("```console").skip(1);
    blocks.flat_map(|block| block.split("\n```").next().unwrap().split("\n$ ").skip(1)).collect()
}

/// The command, with the lines that it prints.
fn run(scratch: &Scratch, line: &str) -> String {
    let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec 2>&1; {line}")]).current_dir(scratch.path(""));
    let output = String::from_utf8(shell.env_clear().env("PATH", &path).output().unwrap().stdout);
    let output = output.unwrap().replace(scratch.path("").to_str().unwrap(), "/data/");
    format!("{line}\n{output}").trim_end().to_owned()
}

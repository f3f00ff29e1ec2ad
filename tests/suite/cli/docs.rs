//! Runs the `console` blocks of the documentation in order, and compares what they print.

use std::path::Path;
use std::process::Command;

use super::scratch::{BINARY, Scratch};

#[tokio::test]
async fn the_examples_print_what_the_page_says() {
    let scratch = Scratch::with_weather().await.and_era5().await;
    let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
    let blocks = include_str!("../../../docs/cli.md").split("```console").skip(1);
    let examples =
        blocks.flat_map(|block| block.split("\n```").next().unwrap().split("\n$ ").skip(1));
    let (mut said, mut printed) = (Vec::new(), Vec::new());
    for example in examples {
        let line = example.lines().next().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1; {line}")]).current_dir(scratch.path(""));
        let output =
            String::from_utf8(shell.env_clear().env("PATH", &path).output().unwrap().stdout);
        let output = output.unwrap().replace(scratch.path("").to_str().unwrap(), "/data/");
        printed.push(format!("{line}\n{output}").trim_end().to_owned());
        said.push(example);
    }
    assert!(said.len() > 10);
    let wrong: Vec<_> =
        printed.into_iter().zip(said).filter(|(is, was)| is != was).map(|(is, _)| is).collect();
    assert!(wrong.is_empty(), "these differ:\n$ {}", wrong.join("\n$ "));
}

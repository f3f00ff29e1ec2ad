//! Lines that are the `dimensions`, `key`, `url`, `offset` and `length` of a rule in `gen`, and a template.
#![no_main]

use hyperslab_fuzz::{block_on, explore, store};
use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};

fuzz_target!(|input: &str| {
    let mut lines = input.lines();
    let dimensions = lines.next().and_then(|line| serde_json::from_str::<Value>(line).ok());
    let dimensions = dimensions.unwrap_or_else(|| json!({"i": {"stop": 4}}));
    let [key, url, offset, length, template] = ["a/{{i}}", "{{u}}", "{{4 * i}}", "4", "values"]
        .map(|usual| lines.next().filter(|line| !line.is_empty()).unwrap_or(usual));
    let array =
        json!({"zarr_format": 2, "shape": [16], "chunks": [4], "dtype": "|u1", "order": "C"});
    let rule = json!({"dimensions": dimensions, "key": key, "url": url, "offset": offset, "length": length});
    let set = json!({"version": 1, "templates": {"u": template}, "gen": [rule], "refs": {"a/.zarray": array}});
    let set = set.to_string();
    let objects = [("set.json", set.as_bytes()), ("values", &b"0123456789abcdef"[..])];
    block_on(async { explore(store(&objects).await.with_option("node", "set.json")).await });
});

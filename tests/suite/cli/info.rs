//! `info`, and how every command finds its node.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use hyperslab::{Array, Bundle, DataType, Group, Slab};
use serde_json::json;

use super::scratch::{HOSTILE, Scratch, assert_harmless};

#[tokio::test]
async fn json_has_the_facts_and_no_chunk_is_opened() {
    let scratch = Scratch::with_weather().await;
    scratch.write("weather.zarr/t2m/0.0.0", "bad");
    std::fs::remove_file(scratch.path("weather.zarr/t2m/1.0.0")).unwrap();
    let expected = json!({
        "kind": "array", "data_type": "float32", "shape": [2, 3, 4], "chunks": [1, 3, 4],
        "dimension_names": ["time", "lat", "lon"], "order": "C", "fill_value": "NaN",
        "codecs": [{"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}],
        "stored_bytes": 3, "stored_chunks": 1, "shards": null, "zarr_format": 2,
        "attributes": {"_ARRAY_DIMENSIONS": ["time", "lat", "lon"], "units": "K"},
    });
    assert_eq!(scratch.json("info --json --size weather.zarr t2m"), expected);
    assert_eq!(scratch.json("info --json --size weather.zarr")["stored_chunks"], 3);
    assert_eq!(scratch.json("info --json weather.zarr sites")["nodes"][0]["path"], "stations");
}

#[tokio::test]
async fn attributes_keep_their_values_in_strict_json() {
    let scratch = Scratch::with_weather().await;
    scratch.write("weather.zarr/.zattrs", r#"{"n": NaN, "big": 123456789012345678901234567890}"#);
    let kept = r#"{"n": "NaN", "big": 123456789012345678901234567890}"#;
    assert!(scratch.ok("info --json weather.zarr").contains(kept));
}

#[tokio::test]
async fn a_slash_in_a_name_is_no_branch() {
    let (scratch, one) = (Scratch::new(), Slab::scalar(1_u8));
    let bundle = Bundle::new().slab("a", one.clone()).slab("a/b", one);
    bundle.save(scratch.place("m.safetensors")).await.unwrap();
    let tree = scratch.ok("info m.safetensors");
    assert!(tree.contains("\n├── a ") && tree.contains("\n└── a/b "), "{tree}");
}

#[test]
fn a_group_on_plain_http_has_attributes_but_no_nodes() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("info --json http://{}/g?sig=secret", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match request.split([' ', '?']).nth(1) {
                Some("/g/.zgroup") => (200, r#"{"zarr_format": 2}"#),
                Some("/g/.zattrs") => (200, r#"{"a": 1}"#),
                _ => (404, ""),
            };
            let _ = write!(client, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}");
        }
    });
    let printed = Scratch::new().fails(0, &line, "cannot list");
    assert_eq!(
        printed,
        "{\"kind\": \"group\", \"zarr_format\": 2, \"attributes\": {\"a\": 1}, \"nodes\": null}\n"
    );
    assert!(
        !Scratch::new().fails(0, &line.replace("--json", ""), "cannot list").contains("secret")
    );
}

#[tokio::test]
async fn documents_and_slashes_name_their_node() {
    let scratch = Scratch::with_weather().await;
    for place in ["/time/", "/time/.zarray", "/ time/", "/.zgroup time/.zarray", " /time"] {
        assert_eq!(scratch.ok(&format!("cat weather.zarr{place}")), "2024-03-01\n2024-03-02\n");
    }
}

#[tokio::test]
async fn a_wrong_name_lists_the_near_ones() {
    let scratch = Scratch::with_weather().await;
    scratch.fails(1, "info weather.zarr T2n", "did you mean \"t2m\"?");
    scratch.fails(1, "cat weather.zarr station", "did you mean \"sites/stations\"?");
    scratch.fails(1, "resize weather.zarr/tiem 3", "did you mean \"time\", \"t2m\"?");
    scratch.fails(1, "info weather.zarr qqq", "the group has \"sites\", ");
    scratch.fails(1, "cat weather.zarr", "name one of its arrays: \"sites/stations\", \"t2m\"");
    scratch.fails(1, "info day.npy x", "this is an array");
}

#[test]
fn wrong_usage_is_status_two() {
    let scratch = Scratch::new();
    scratch.fails(2, "", "Usage");
    scratch.fails(2, "info a -o anonymous", "KEY=VALUE");
    scratch.fails(2, "cat a --select 1:x", "not an integer");
    scratch.fails(2, "resize a 3,x", "whole number");
    scratch.fails(2, "put a b --at 0 --append 0", "cannot be used");
    scratch.fails(2, "copy a b --part 1/2 --overwrite", "cannot be used");
    scratch.fails(2, "copy a b --part 0/2", "K from 1");
    scratch.fails(2, "view a --out a.npy", ".png");
    scratch.fails(1, "info a -o colour=red", "unknown option");
    assert!(scratch.ok("completions zsh").contains("--source-option"));
}

#[cfg(unix)]
#[tokio::test]
async fn no_command_passes_on_control_codes() {
    let scratch = Scratch::new();
    let group = Group::create(scratch.place("g")).await.unwrap();
    group.update_attributes([(HOSTILE, HOSTILE)]).await.unwrap();
    let text = Slab::from_strings([1], [HOSTILE]).unwrap().cast(DataType::FixedString(20)).unwrap();
    let record =
        DataType::record([hyperslab::Field::new(HOSTILE, text.data_type().clone())]).unwrap();
    let array = Array::builder([1], record.clone())
        .dimension_names([HOSTILE])
        .create_in(&group, "a")
        .await
        .unwrap();
    array.write(.., Slab::from_fields(record, [1], [(HOSTILE, text)]).unwrap()).await.unwrap();
    for line in
        ["info g", "info g a", "info --json g", "cat g a", "cat -f csv g a", "cat -f json g a"]
    {
        assert_harmless(&scratch.ok(line));
    }
    assert_eq!(scratch.json("info --json g")["attributes"], json!({HOSTILE: HOSTILE}));
    assert_eq!(scratch.json("cat -f json g a"), json!([{HOSTILE: HOSTILE}]));

    scratch.write("g/a/0", "bad");
    std::fs::rename(scratch.path("g/a"), scratch.path("g").join(HOSTILE)).unwrap();
    assert_harmless(&scratch.ok("info g"));
    assert_harmless(&scratch.fails(1, "verify g", "1 error"));
    scratch.fails(1, "cat g", "name one of its arrays");
}

#[tokio::test]
async fn the_format_and_the_shards_are_shown() {
    let scratch = Scratch::new();
    let location = hyperslab::Location::new(scratch.path("g")).with_option("zarr_format", 3);
    let group = hyperslab::Group::create(location).await.unwrap();
    let builder = hyperslab::Array::builder([8], hyperslab::DataType::UInt8);
    builder.chunks([2]).shards([4]).create_in(&group, "a").await.unwrap();
    let node = &scratch.json("info --json g")["nodes"][0];
    assert_eq!(
        [&node["zarr_format"], &node["shards"], &node["chunks"]],
        [&json!(3), &json!([4]), &json!([2])]
    );
    let (tree, facts) = (scratch.ok("info g"), scratch.ok("info g a/zarr.json"));
    assert!(tree.contains("chunks [2] in shards [4]") && tree.contains("Zarr v3"), "{tree}");
    assert!(
        facts.contains("format      Zarr v3") && facts.contains("shards      [4], 4 B"),
        "{facts}"
    );
}

//! What `verify` finds, and what it lets pass.

use std::time::Duration;

use hyperslab::{Bundle, Engine, Group, Node, Report, verify};

use super::*;

/// Each finding must hold its words, in order. Gives the report.
async fn expect(node: impl Into<Node>, findings: &[&[&str]]) -> Report {
    let report = verify(node).run().await.unwrap();
    let found: Vec<String> = report.findings().iter().map(ToString::to_string).collect();
    let holds = |(text, words): (&String, &&[&str])| words.iter().all(|word| text.contains(word));
    assert!(found.len() == findings.len() && found.iter().zip(findings).all(holds), "{found:#?}");
    report
}

async fn edit(store: &Watched, key: &str, change: impl FnOnce(&mut serde_json::Value)) {
    let mut document = serde_json::from_slice(&store.content(key).await.unwrap()).unwrap();
    change(&mut document);
    store.set(key, document.to_string()).await;
}

async fn group_of(store: &Arc<Watched>, names: &[&str]) -> Group {
    let group = Group::create(store.at("g")).await.unwrap();
    for name in names {
        filled(store.at(&format!("g/{name}")), &[2, 4], &[2, 2]).await;
    }
    group.consolidate().await.unwrap();
    group
}

#[tokio::test]
async fn each_damaged_chunk_is_listed_whatever_the_cache_holds() {
    let store = store();
    let engine = Engine::builder().cache(1 << 20, Duration::from_secs(3600)).build().unwrap();
    let array = filled(store.at("a").with_engine(engine), &[8], &[2]).await;
    array.read(..).await.unwrap();
    assert!(expect(&array, &[]).await.is_sound());
    store.set("a/0", "").await;
    store.delete("a/1").await.unwrap();
    store.set("a/3", vec![7; 1 << 20]).await;
    for cannot_list in [false, true] {
        store.habits.lock().unwrap().cannot_list = cannot_list;
        let report = expect(&array, &[&["a/0"], &["a/3"]]).await;
        assert_eq!((report.chunks(), report.is_sound()), (3, false));
    }
}

#[tokio::test]
async fn booleans_and_text_are_checked_inside_the_shape() {
    let store = store();
    let plain =
        |data_type| Array::builder([3], data_type).chunks([2]).compressor(Compressor::none());
    let flags = plain(DataType::Bool).create(store.at("flags")).await.unwrap();
    let words = plain(DataType::String).create(store.at("words")).await.unwrap();
    for chunk in ["0", "1"] {
        store.set(&format!("flags/{chunk}"), [1, 2]).await;
        store.set(&format!("words/{chunk}"), b"\x02\0\0\0\x01\0\0\0a\x01\0\0\0\xff").await;
    }
    _ = expect(flags, &[&["flags/0", "bool"]]).await;
    _ = expect(words, &[&["words/0", "UTF-8"]]).await;
}

#[tokio::test]
async fn keys_out_of_reach_are_found() {
    let store = store();
    let array = filled(store.at("a"), &[2, 4], &[2, 2]).await;
    store.set("a/README", "not a chunk").await;
    store.set("a/1.0", "left by a shrink").await;
    assert!(expect(&array, &[&["outside the shape", "1.0"]]).await.is_sound());

    edit(&store, "a/.zarray", |array| array["dimension_separator"] = "/".into()).await;
    assert!(!expect(&array, &[&["separator", "0.0, 0.1"]]).await.is_sound());
    store.habits.lock().unwrap().cannot_list = true;
    _ = expect(&array, &[&["separator", "0.0"]]).await;
}

#[tokio::test]
async fn one_bad_node_does_not_hide_the_others() {
    let store = store();
    let group = group_of(&store, &["a", "b", "c", "d"]).await;
    store.set("g/.zmetadata", "[").await;
    store.set("g/a/.zarray", "{").await;
    edit(&store, "g/b/.zarray", |array| array["compressor"]["id"] = "zfpy".into()).await;
    store.delete("g/c/.zarray").await.unwrap();
    store.set("g/d/0.1", "x").await;
    let findings: [&[&str]; 5] =
        [&["g/.zmetadata"], &["g/a/.zarray"], &["g/b", "zfpy"], &["g/d/0.1"], &["c/0.0, c/0.1"]];
    _ = expect(group, &findings).await;
}

#[tokio::test]
async fn consolidated_metadata_is_compared_by_meaning() {
    let store = store();
    let group = group_of(&store, &["a", "b", "c"]).await;
    store.set("g/b/.zattrs", r#"{"y": 1.50, "x": 2}"#).await;
    let respell = |all: &mut serde_json::Value| {
        all["metadata"]["a/.zattrs"] = serde_json::json!({});
        all["metadata"]["b/.zattrs"] = serde_json::json!({"x": 2, "y": 1.5});
        all["metadata"]["a/.zarray"]["dimension_separator"] = ".".into();
        all["metadata"]["a/.zarray"]["filters"] = serde_json::json!([]);
    };
    edit(&store, "g/.zmetadata", respell).await;
    assert_eq!(expect(&group, &[]).await.chunks(), 6);

    edit(&store, "g/a/.zarray", |array| array["shape"][0] = 9.into()).await;
    store.set("g/b/.zattrs", r#"{"x": 2}"#).await;
    store.delete("g/c/.zarray").await.unwrap();
    store.set("g/d/.zgroup", r#"{"zarr_format": 2}"#).await;
    let findings: [&[&str]; 4] = [
        &["stale", "\"a\"", "shape"],
        &["\"b\"", "attributes"],
        &["\"c\"", "not in the store"],
        &["\"d\"", "not listed"],
    ];
    _ = expect(&group, &findings).await;
    _ = expect(group.array("a").await.unwrap(), &findings[..1]).await;
}

#[tokio::test]
async fn a_store_of_only_zmetadata_and_chunks_is_sound() {
    let store = store();
    let group = group_of(&store, &["a"]).await;
    store.delete("g/.zgroup").await.unwrap();
    store.delete("g/a/.zarray").await.unwrap();
    for cannot_list in [false, true] {
        store.habits.lock().unwrap().cannot_list = cannot_list;
        assert_eq!(expect(&group, &[]).await.chunks(), 2);
        assert_eq!(expect(group.array("a").await.unwrap(), &[]).await.chunks(), 2);
    }
}

#[tokio::test]
async fn a_group_that_cannot_be_listed_is_an_error_of_the_run() {
    let store = store();
    let group = Group::create(store.at("g")).await.unwrap();
    store.habits.lock().unwrap().cannot_list = true;
    refused(verify(group).run().await.map(drop), ErrorKind::Unsupported, "cannot list");
}

#[tokio::test]
async fn single_files_are_read_through() {
    let store = store();
    let bundle = |name| Bundle::new().slab("a", counting(&[50_000])).slab(name, counting(&[]));
    bundle("../b").save(store.at("f.safetensors")).await.unwrap();
    bundle("b").save(store.at("f.npz")).await.unwrap();
    let open = async |name| hyperslab::open(store.at(name)).await.unwrap();
    for name in ["f.safetensors", "f.npz"] {
        assert_eq!(expect(open(name).await, &[]).await.chunks(), 2);
    }
    let mut content = store.content("f.npz").await.unwrap();
    content[100_000] ^= 1;
    store.set("f.npz", content).await;
    _ = expect(open("f.npz").await, &[&["f.npz", "CRC"]]).await;
}

#[tokio::test]
async fn a_leftover_temporary_file_is_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let array = filled(folder.path(), &[2], &[2]).await;
    std::fs::write(folder.path().join(".hyperslab-x.partial"), "half a chunk").unwrap();
    assert!(expect(array, &[&["x.partial", "temporary"]]).await.is_sound());
}

#[tokio::test]
async fn a_dimension_with_two_lengths_in_one_group_is_a_warning() {
    let place = hyperslab::Location::in_store(hyperslab::store::MemoryStore::new(), "g");
    let group = Group::create(place).await.unwrap();
    for (path, len) in [("ids", 2), ("values", 4), ("other/values", 9)] {
        let builder = Array::builder([len], DataType::Int32).dimension_names(["sample"]);
        builder.create_in(&group, path).await.unwrap();
    }
    let words = ["g: ", r#""sample" has the lengths 2 in "ids" and 4 in "values","#];
    assert!(expect(&group, &[&words]).await.is_sound());
    group.grow_to("sample", 9).await.unwrap();
    _ = expect(&group, &[]).await;
}

#[tokio::test]
async fn every_index_and_every_chunk_of_a_shard_is_checked() {
    let store = store();
    let array = sharded(store.at("a"), &[15], &[2], &[4]).await;
    assert_eq!(expect(&array, &[]).await.chunks(), 8);
    let mut shard = store.content("a/c/0").await.unwrap();
    *shard.last_mut().unwrap() ^= 1;
    store.set("a/c/0", shard).await;
    let mut shard = store.content("a/c/1").await.unwrap();
    let chunks = shard.len() - 36;
    shard[..chunks].fill(7);
    store.set("a/c/1", shard).await;
    store.set("a/c/2", "short").await;
    for cannot_list in [false, true] {
        store.habits.lock().unwrap().cannot_list = cannot_list;
        let findings: [&[&str]; 4] = [
            &["a/c/0", "index"],
            &["a/c/1", "chunk [0]"],
            &["a/c/1", "chunk [1]"],
            &["a/c/2", "index"],
        ];
        assert_eq!(expect(&array, &findings).await.chunks(), 4);
    }
}

#[tokio::test]
async fn keys_and_documents_of_v3_are_checked() {
    let store = store();
    let group = Group::create(store.at("g").with_option("zarr_format", 3)).await.unwrap();
    filled(store.at("g/a"), &[2, 4], &[2, 2]).await;
    filled(store.at("g/c"), &[], &[]).await;
    group.consolidate().await.unwrap();
    assert_eq!(expect(&group, &[]).await.chunks(), 3);
    for key in ["g/a/c/1/0", "g/a/c.0.0", "g/a/0/1", "g/lost/c/0"] {
        store.set(key, "stray").await;
    }
    edit(&store, "g/c/zarr.json", |document| document["fill_value"] = 7.into()).await;
    let findings: [&[&str]; 4] = [
        &["g/a", "cannot reach", "0/1, c.0.0", "chunk_key_encoding"],
        &["g/zarr.json", "stale", "\"c\""],
        &["in no array", "lost/c/0"],
        &["outside the shape", "c/1/0"],
    ];
    _ = expect(&group, &findings).await;

    let both = filled(store.at("b"), &[2], &[2]).await;
    store.set("b/zarr.json", store.content("g/a/zarr.json").await.unwrap()).await;
    store.set("b/c/0/0", store.content("g/a/c/0/0").await.unwrap()).await;
    assert!(expect(both, &[&["v2 and in v3"]]).await.is_sound());
}

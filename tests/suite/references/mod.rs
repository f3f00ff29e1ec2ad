//! Sets of kerchunk references. `integration/tests/test_references.py` has those that need hosts.

#[cfg(feature = "parquet")]
mod parquet;

use std::sync::Arc;

use hyperslab::{
    Array, Dataset, Engine, ErrorKind, Group, Location, Query, Result, Slab, ZarrFormat,
};
use serde_json::{Value, json};

use crate::arrays::watched::Watched;

fn document(len: u64, chunk: u64) -> Value {
    json!({"zarr_format": 2, "shape": [len], "chunks": [chunk], "dtype": "|u1", "order": "C", "fill_value": 99})
}

/// A store with `set.json`, and the target `values`, whose bytes count up.
async fn store_with(set: impl ToString) -> Arc<Watched> {
    let store = Arc::new(Watched::default());
    store.set("values", Vec::from_iter(0..=255)).await;
    store.set("set.json", set.to_string()).await;
    store
}

async fn read(location: Location) -> Result<Vec<u8>> {
    Array::open(location).await?.read(..).await?.to_vec()
}

async fn generated(rules: Value) -> Result<Vec<u8>> {
    let set = json!({"version": 1, "gen": rules, "refs": {"a/.zarray": document(3, 1)}});
    read(store_with(set).await.at("set.json/a")).await
}

fn rule(dimensions: Value) -> Value {
    json!({"key": "a/{{i}}", "url": "values", "offset": "{{10 * i}}", "length": 1, "dimensions": dimensions})
}

#[tokio::test]
async fn a_set_is_a_read_only_dataset_with_pythons_numbers_in_its_documents() {
    let (a, x) = (document(6, 2), document(6, 6));
    let set = format!(
        r#"{{"a/.zarray": {a}, "a/.zattrs": {{"_ARRAY_DIMENSIONS": ["x"], "NaN \" I": [NaN, -Infinity]}},
            "x/.zarray": {x}, "x/.zattrs": {{"_ARRAY_DIMENSIONS": ["x"]}}, "x/0": ["values", 10, 6],
            "a/0": ["values", 1, 2], "a/2": "base64:Bwg="}}"#
    );
    let store = store_with(set).await;
    let dataset = Dataset::open(store.at("set.json")).await.unwrap();
    let picked = dataset.read("a", Query::all().at("x", 15)).await.unwrap().into_values();
    assert_eq!(picked.cast(hyperslab::DataType::UInt8).unwrap().to_vec::<u8>().unwrap(), [8]);

    let array = dataset.group().array("a").await.unwrap();
    assert_eq!(array.zarr_format(), Some(ZarrFormat::V2));
    assert_eq!(array.attributes()["NaN \" I"].to_string(), "[NaN, -Infinity]");
    assert_eq!(array.stored_chunks().await.unwrap().len(), 2);
    let refusal = array.write(0..1, Slab::from_vec([1], vec![0_u8]).unwrap()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ReadOnly);
    assert_eq!(read(store.at("set.json/a")).await.unwrap(), [1, 2, 99, 99, 7, 8]);
    let strict = read(store.at("set.json/a").with_option("strict", true)).await.unwrap_err();
    assert_eq!(strict.kind(), ErrorKind::MissingChunk);
    assert!(strict.to_string().starts_with("set.json (a/1)"), "{strict}");
}

#[tokio::test]
async fn the_cache_serves_a_set_until_it_is_refreshed() {
    let set = |offset| json!({".zarray": document(4, 2), "0": ["values", offset, 2], "1": "ab"});
    let store = store_with(set(0)).await;
    let engine = Engine::builder().cache(1 << 20, std::time::Duration::MAX).build().unwrap();
    let array = Array::open(store.at("set.json").with_engine(engine)).await.unwrap();
    let values = async || array.read(..).await.unwrap().to_vec::<u8>().unwrap();
    assert_eq!(values().await, b"\0\x01ab");
    store.take_log();
    assert_eq!(values().await, b"\0\x01ab");
    assert_eq!(store.take_log(), []);
    store.set("set.json", set(5).to_string()).await;
    array.refresh().await.unwrap();
    assert_eq!(values().await, b"\x05\x06ab");
}

#[tokio::test]
async fn only_a_name_makes_a_set_and_only_one_on_disk_reaches_files() {
    let folder = tempfile::tempdir().unwrap();
    let (target, path) = (folder.path().join("values"), folder.path().join("set.json"));
    let set = json!({".zarray": document(2, 2), "0": [target]}).to_string();
    std::fs::write(&target, [1, 2]).unwrap();
    std::fs::write(&path, &set).unwrap();
    let store = store_with(&set).await;
    store.set("set.txt", &set).await;
    let read = |location: Location| read(location.with_option("targets", "any"));
    assert_eq!(read(path.into()).await.unwrap(), [1, 2]);
    assert_eq!(read(store.at("set.json")).await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    for location in [store.at("set.txt"), Location::from_bytes(set)] {
        assert_eq!(read(location).await.unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[tokio::test]
async fn a_zarr_folder_may_have_the_name_of_a_set() {
    let store = Arc::new(Watched::default());
    for name in ["a.json", "a.parq"] {
        Group::create(store.at(name)).await.unwrap().consolidate().await.unwrap();
        Group::open(store.at(name)).await.unwrap().create_group("g").await.unwrap();
    }
}

#[tokio::test]
async fn rules_count_either_way_and_within_limits() {
    let down = rule(json!({"i": {"start": 2, "stop": -1, "step": -2}}));
    assert_eq!(generated(json!([down])).await.unwrap(), [0, 99, 20]);
    assert_eq!(generated(json!([rule(json!({"i": [1], "j": []}))])).await.unwrap(), [99; 3]);
    let huge = json!({"start": i64::MIN, "stop": i64::MAX});
    let many: serde_json::Map<_, _> = (0..33).map(|at| (format!("d{at}"), json!([0]))).collect();
    for (rules, complaint) in [
        (json!([rule(json!({"i": huge, "j": huge}))]), "limit of 1000000"),
        (
            json!([rule(json!({"i": [0]})), rule(json!({"i": {"stop": 1_000_000}}))]),
            "limit of 1000000",
        ),
        (json!([rule(json!({"i": {"stop": 1, "step": 0}}))]), "dimension \"i\""),
        (json!([rule(json!({"i": [-1]}))]), "negative"),
        (json!([rule(many.into())]), "at most 32"),
        (json!(["x".repeat(16 << 20)]), "limit of 16 MiB"),
    ] {
        let error = generated(rules).await.unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn a_bare_nan_in_a_rule_is_no_number() {
    let rules = json!([rule(json!({"i": [0]}))]);
    let set = json!({"version": 1, "gen": rules, "refs": {"a/.zarray": document(3, 1)}});
    let store = store_with(set.to_string().replace(r#""{{10 * i}}""#, "NaN")).await;
    let error = read(store.at("set.json/a")).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains("`gen`"), "{error}");
}

#[tokio::test]
async fn sizes_are_refused_before_they_are_fetched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("set.json");
    std::fs::File::create(&path).unwrap().set_len((1 << 30) + 1).unwrap();
    assert!(read(path.into()).await.unwrap_err().to_string().contains("limit of 1024 MiB"));
    for set in [
        json!({".zarray": ["values", 0, (16 << 20) + 1]}),
        json!({".zarray": document(2, 2), "0": ["values", 0, 1 << 20]}),
        json!({".zarray": document(2, 2), "0": ["values", 0, i64::MAX]}),
    ] {
        let store = store_with(set).await;
        let error = read(store.at("set.json")).await.unwrap_err();
        assert!(error.to_string().contains("past the limit"), "{error}");
        assert_eq!(store.take_log().len(), 1);
    }
}

#[tokio::test]
async fn a_damaged_node_spares_the_others_and_no_key_leaves_the_store() {
    let store = store_with(json!({"a/.zarray": document(1, 1), "g/b/.zarray": "{"})).await;
    let group = Group::open(store.at("set.json")).await.unwrap();
    assert_eq!(group.child_names().await.unwrap(), ["a", "g"]);
    assert_eq!(group.array("g/b").await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(read(store.at("set.json/a")).await.unwrap(), [99]);
    let store = store_with(json!({"../a/.zarray": document(1, 1)})).await;
    assert!(read(store.at("set.json")).await.unwrap_err().to_string().contains("outside"));
}

#[tokio::test]
async fn files_that_need_references_say_how_to_make_them() {
    let after_user_block = [&[b' '; 1024][..], b"\x89HDF\r\n\x1a\n"].concat();
    for (head, reader) in [
        (&after_user_block[..], "SingleHdf5ToZarr"),
        (b"CDF\x02\0\0\0\0", "NetCDF3ToZarr"),
        (b"II*\0\x08\0\0\0", "tiff_to_zarr"),
    ] {
        let error = read(Location::from_bytes(head.to_vec())).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(reader),
            "{error}"
        );
    }
}

//! Copies between Zarr v2 and v3.

use hyperslab::{Codec, Group, copy, verify};
use serde_json::json;

use super::*;
use ZarrFormat::{V2, V3};

#[tokio::test]
async fn a_group_converts_both_ways_and_stays_consolidated() {
    let store = store();
    let group = Group::create(store.at("a")).await.unwrap();
    let builder = Array::builder([6], DataType::Int32).chunks([2]).dimension_names(["x"]);
    let array = builder.fill_value(-9).create_in(&group, "deep/v").await.unwrap();
    array.write(2..4, counting(&[2])).await.unwrap();
    group.consolidate().await.unwrap();
    for (from, to, format, expected) in
        [("a", "b", Some(V3), V3), ("b", "c", None, V3), ("c", "d", Some(V2), V2)]
    {
        let job = copy(Group::open(store.at(from)).await.unwrap(), store.at(to));
        format.into_iter().fold(job, |job, format| job.zarr_format(format)).run().await.unwrap();
        let twin = Group::open(store.at(to)).await.unwrap();
        store.take_log();
        let array = twin.arrays().await.unwrap().remove(0);
        assert_eq!((store.take_log(), array.zarr_format()), (vec![], Some(expected)));
        assert_eq!(array.dimension_names().unwrap(), ["x"]);
        assert_eq!(array.attributes()["_FillValue"].as_f64(), (expected == V3).then_some(-9.0));
        assert_eq!(array.read(..).await.unwrap().to_vec::<i32>().unwrap(), [-9, -9, 1, 2, -9, -9]);
        assert_eq!(array.stored_chunks().await.unwrap().len(), 1);
        assert!(verify(twin).run().await.unwrap().findings().is_empty());
    }
    for key in keys(&store, "a").await {
        assert_eq!(
            store.content(&format!("d/{key}")).await,
            store.content(&format!("a/{key}")).await,
            "{key}"
        );
    }
    // A member has the format of its group.
    copy(&array, store.at("b/more")).run().await.unwrap();
    assert_eq!(keys(&store, "b/more").await, ["c/1", "zarr.json"]);
    refused(
        copy(&array, store.at("b/other")).zarr_format(V2).run().await,
        ErrorKind::InvalidInput,
        "group",
    );
}

#[tokio::test]
async fn absent_chunks_are_stored_where_the_fill_value_must_change() {
    let store = store();
    let builder = Array::builder([8], DataType::Int32).chunks([2]).shards([4]).fill_value(0);
    let builder = builder.dimension_names(["x"]).attributes([("_FillValue", -9)]);
    let source = builder.create(store.at("a")).await.unwrap();
    source.write(2..4, counting(&[2])).await.unwrap();
    for (name, chunk) in [("b", 2), ("c", 3)] {
        for k in 1..=2 {
            copy(&source, store.at(name))
                .zarr_format(V2)
                .chunks([chunk])
                .part(k, 2)
                .run()
                .await
                .unwrap();
        }
        let dest = Array::open(store.at(name)).await.unwrap();
        assert_eq!(dest.fill_value(), Some(Slab::scalar(-9)));
        assert_eq!(dest.read(..).await.unwrap().to_vec::<i32>().unwrap(), [0, 0, 1, 2, 0, 0, 0, 0]);
    }
}

#[tokio::test]
async fn what_the_other_format_cannot_hold_is_refused_by_name() {
    let store = store();
    let record = Array::builder([4], "[('at', '<f4', (2,))]".parse().unwrap());
    record.create(store.at("record")).await.unwrap();
    let document = json!({
        "zarr_format": 3, "node_type": "array", "shape": [4], "data_type": "int32", "fill_value": 0,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2]}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "brotli"}],
    });
    store.set("unknown/zarr.json", document.to_string()).await;
    store.set("unknown/c/1", "opaque").await;
    filled(store.at("b"), &[1], &[1]).await;
    for (name, format, words) in [("record", V3, "\"at\""), ("unknown", V2, "brotli")] {
        let job = copy(Array::open(store.at(name)).await.unwrap(), store.at("b")).overwrite(true);
        refused(job.zarr_format(format).run().await, ErrorKind::Unsupported, words);
        assert_eq!(keys(&store, "b").await, [".zarray", "0"]);
    }
    let unknown = Array::open(store.at("unknown")).await.unwrap();
    copy(unknown, store.at("b")).overwrite(true).run().await.unwrap();
    assert_eq!(keys(&store, "b").await, ["c/1", "zarr.json"]);
}

#[tokio::test]
async fn a_new_compressor_takes_the_place_of_one_before_a_checksum() {
    let store = store();
    let document = json!({
        "zarr_format": 3, "node_type": "array", "shape": [4], "data_type": "int32", "fill_value": 0,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2]}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "gzip", "configuration": {"level": 1}},
            {"name": "crc32c"},
        ],
    });
    store.set("a/zarr.json", document.to_string()).await;
    let source = Array::open(store.at("a")).await.unwrap();
    source.write(.., counting(&[4])).await.unwrap();
    copy(source, store.at("b")).compressor(Compressor::zstd(1)).run().await.unwrap();
    let codecs = Array::open(store.at("b")).await.unwrap().codecs();
    assert_eq!(codecs.iter().map(Codec::name).collect::<Vec<_>>(), ["zstd", "crc32c"]);
    assert_eq!(values(store.at("b")).await, counting(&[4]));
}

#[tokio::test]
async fn a_filter_goes_with_the_lossy_one_that_gave_it_its_type() {
    let store = store();
    let filters = [Codec::fixed_scale_offset(0.0, 4.0, DataType::Int16), Codec::delta()];
    let builder = Array::builder([3], DataType::Float32).zarr_format(V3).filters(filters);
    let source = builder.create(store.at("a")).await.unwrap();
    let floats = Slab::from_vec([3], vec![0.25_f32, 7.5, -1.0]).unwrap();
    source.write(.., floats.clone()).await.unwrap();
    copy(source, store.at("b")).chunks([2]).run().await.unwrap();
    assert_eq!(values(store.at("b")).await, floats);
}

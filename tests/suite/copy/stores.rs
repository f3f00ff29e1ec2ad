//! What a copy keeps of groups, documents and single files.

use futures::future::try_join_all;
use hyperslab::{Bundle, Codec, Group, copy};

use super::*;

const ATTRIBUTES: &str = r#"{"z": NaN, "big": 123456789012345678901234567890, "tenth": 0.1}"#;

async fn dataset(store: &Arc<Watched>) -> Group {
    let group = Group::create(store.at("g")).await.unwrap();
    group.create_group("surface").await.unwrap();
    filled(store.at("g/time"), &[6], &[4]).await;
    filled(store.at("g/surface/t2m"), &[6, 4], &[1, 4]).await;
    store.set("g/.zattrs", ATTRIBUTES).await;
    store.set("g/time/.zattrs", ATTRIBUTES).await;
    group.consolidate().await.unwrap();
    Group::open(store.at("g")).await.unwrap()
}

#[tokio::test]
async fn a_group_keeps_its_attributes_and_consolidation() {
    let (from, to) = (store(), store());
    let group = dataset(&from).await;
    let parts = (1..=3).map(|k| copy(&group, to.at("g")).chunks([6, 2]).part(k, 3).run());
    try_join_all(parts).await.unwrap();
    copy(&group, to.at("g")).chunks([6, 2]).resume(true).run().await.unwrap();

    to.take_log();
    let twin = Group::open(to.at("g")).await.unwrap();
    let arrays = twin.arrays().await.unwrap();
    assert_eq!(to.take_log().len(), 1);
    assert_eq!(arrays.iter().map(Array::chunks).collect::<Vec<_>>(), [vec![6, 2], vec![4]]);
    assert_eq!(arrays[0].read(..).await.unwrap(), counting(&[6, 4]));
    assert_eq!(arrays[1].read(..).await.unwrap(), counting(&[6]));
    for attributes in [twin.attributes(), arrays[1].attributes()] {
        assert_eq!(attributes.to_json_string(), group.attributes().to_json_string());
    }
    assert!(hyperslab::verify(twin).run().await.unwrap().findings().is_empty());
}

#[tokio::test]
async fn a_copy_into_a_consolidated_group_is_listed_there() {
    let store = store();
    let group = dataset(&store).await;
    copy(group.group("surface").await.unwrap(), store.at("g/twin")).run().await.unwrap();
    assert_eq!(keys(&store, "g/twin").await[..2], [".zgroup", ".zmetadata"]);
    let group = Group::open(store.at("g")).await.unwrap();
    assert_eq!(group.arrays().await.unwrap()[2].path(), "twin/t2m");
    assert!(hyperslab::verify(group).run().await.unwrap().is_sound());
}

#[tokio::test]
async fn what_cannot_be_decoded_moves_as_it_is() {
    let store = store();
    let document = r#"{"zarr_format": 2, "shape": [4], "chunks": [1], "dtype": "<f16", "order": "C",
        "fill_value": null, "filters": null, "compressor": {"id": "zfpy", "rate": 3}, "by": "me"}"#;
    store.set("a/.zarray", document).await;
    store.set("a/2", "opaque").await;
    store.set("a/4", "outside").await;
    let source = Array::open(store.at("a")).await.unwrap();
    copy(&source, store.at("b")).chunks([1]).run().await.unwrap();
    assert_eq!(keys(&store, "b").await, [".zarray", "2"]);
    assert_eq!(store.content("b/2").await.unwrap(), b"opaque");
    let json = |text: &[u8]| serde_json::from_slice::<serde_json::Value>(text).unwrap();
    assert_eq!(json(&store.content("b/.zarray").await.unwrap()), json(document.as_bytes()));

    let rechunk = copy(&source, store.at("b")).chunks([2]).overwrite(true);
    refused(rechunk.run().await, ErrorKind::Unsupported, "zfpy");
    assert_eq!(keys(&store, "b").await, [".zarray", "2"]);
}

#[tokio::test]
async fn tensors_survive_a_trip_through_zarr() {
    let store = store();
    let half = Slab::from_vec([2], vec![half::bf16::ONE, half::bf16::MIN]).unwrap();
    let bundle = Bundle::new().slab("dense/w", counting(&[3, 2])).slab("half", half);
    let bundle = bundle.slab("scalar", counting(&[])).slab("none", counting(&[0, 2]));
    bundle.attributes([("format", "pt")]).save(store.at("in.safetensors")).await.unwrap();
    for (from, to) in [("in.safetensors", "z"), ("z", "out.safetensors")] {
        copy(hyperslab::open(store.at(from)).await.unwrap(), store.at(to)).run().await.unwrap();
    }
    assert_eq!(store.content("out.safetensors").await, store.content("in.safetensors").await);
    let weights = Array::open(store.at("z/dense/w")).await.unwrap();
    assert_eq!((weights.fill_value(), weights.codecs()[0].name()), (None, "blosc"));
}

#[tokio::test]
async fn names_that_zarr_cannot_hold_are_refused_before_anything_is_written() {
    for (name, words) in [("a/b", "inside the array"), ("../b", ".."), (".zattrs", "name")] {
        let store = store();
        let bundle = Bundle::new().slab("a", counting(&[2])).slab(name, counting(&[2]));
        bundle.save(store.at("in.safetensors")).await.unwrap();
        filled(store.at("z"), &[1], &[1]).await;
        let source = Group::open(store.at("in.safetensors")).await.unwrap();
        let outcome = copy(source, store.at("z")).overwrite(true).run().await;
        refused(outcome, ErrorKind::InvalidInput, words);
        assert_eq!(keys(&store, "z").await, [".zarray", "0"]);
    }
}

#[tokio::test]
async fn strict_refuses_an_absent_chunk() {
    let store = store();
    filled(store.at("a"), &[6], &[2]).await;
    store.delete("a/1").await.unwrap();
    let source = Array::open(store.at("a").with_option("strict", true)).await.unwrap();
    for (cannot_list, chunks) in [(false, 2), (false, 3), (true, 2), (true, 3)] {
        store.habits.lock().unwrap().cannot_list = cannot_list;
        let outcome = copy(&source, self::store().at("b")).chunks([chunks]).run().await;
        refused(outcome, ErrorKind::MissingChunk, "a/1");
    }
}

#[tokio::test]
async fn a_filter_that_would_round_the_values_anew_is_left_out() {
    let store = store();
    let builder = Array::builder([4], DataType::Float32).chunks([2]);
    let builder = builder.filters([Codec::delta(), Codec::shuffle()]);
    let source = builder.create(store.at("a")).await.unwrap();
    // Within one chunk, the step from the second to the third would swallow the third.
    let floats = Slab::from_vec([4], vec![1e9_f32, 2e9, 0.25, 0.5]).unwrap();
    source.write(.., floats.clone()).await.unwrap();
    copy(source, store.at("b")).chunks([4]).run().await.unwrap();
    assert_eq!(values(store.at("b")).await, floats);
    let codecs = Array::open(store.at("b")).await.unwrap().codecs();
    assert_eq!(codecs.iter().map(Codec::name).collect::<Vec<_>>(), ["shuffle", "blosc"]);
}

#[tokio::test]
async fn a_fill_value_never_passes_through_a_filter_that_rounds() {
    let scaled = Codec::fixed_scale_offset(0.0, 1.0, DataType::UInt8);
    for filter in [Codec::bitround(5), Codec::quantize(1), scaled] {
        let (store, builder) = (store(), Array::builder([4], DataType::Float32).chunks([2]));
        let builder = builder.fill_value(-999.9_f32).filters([filter]);
        let source = builder.create(store.at("a")).await.unwrap();
        source.write(..2, Slab::from_vec([2], vec![1_f32, 2.0]).unwrap()).await.unwrap();
        copy(source, store.at("b")).chunks([4]).run().await.unwrap();
        assert_eq!(
            values(store.at("b")).await.to_vec::<f32>().unwrap(),
            [1.0, 2.0, -999.9, -999.9]
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn chunks_behind_links_and_chunks_of_another_array_are_not_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (real, linked) = (folder.path().join("real"), folder.path().join("linked"));
    let builder = Array::builder([2, 2], DataType::Int32).chunks([1, 2]).separator('/');
    builder.clone().create(&real).await.unwrap().write(.., counting(&[2, 2])).await.unwrap();
    let source = builder.create(&linked).await.unwrap();
    std::os::unix::fs::symlink(real.join("1"), linked.join("1")).unwrap();
    let other = filled(folder.path().join("other"), &[2], &[2]).await;
    for (source, dest) in [(source, real.clone()), (other, real.join("1"))] {
        assert!(copy(source, dest).overwrite(true).run().await.is_err());
        assert_eq!(values(&real).await, counting(&[2, 2]));
    }
}

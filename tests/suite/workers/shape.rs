//! Appending, reserving, growing, resizing and refreshing.

use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join_all;
use hyperslab::ErrorKind::{
    Conflict, InvalidInput, InvalidSelection, Io, TypeMismatch, Unavailable,
};
use hyperslab::{Array, DataType, Engine, Group, Location, Slab};

use super::layout::{formatted, in_objects, is_v2, repeat};
use super::scripted::{Act, Scripted, jitter};
use super::{FILL, line, marks, refused, slab, values};

/// Runs a test with an unused place in memory, and one on disk.
async fn on_both(test: impl AsyncFn(Location)) {
    let folder = tempfile::tempdir().unwrap();
    test(Scripted::default().at("a")).await;
    test(formatted(folder.path().join("a")).with_option("fsync", false)).await;
}

#[tokio::test]
async fn appends_go_along_any_axis_and_a_bad_slab_reserves_nothing() {
    on_both(async |place| {
        let array = in_objects(line(0).shape([0, 2]), &[2, 2]).create(place).await.unwrap();
        let block = |shape: [u64; 2], first| {
            slab(first..first + (shape[0] * shape[1]) as i32).reshape(shape).unwrap()
        };
        assert_eq!(array.append(0, block([3, 2], 0)).await.unwrap(), 0..3);
        assert_eq!(array.append(1, block([3, 1], 10)).await.unwrap(), 2..3);
        assert_eq!(array.append(0, block([0, 3], 0)).await.unwrap(), 3..3);
        refused(array.append(0, block([1, 2], 0)).await, InvalidSelection, "does not fit");
        refused(array.append(2, block([3, 3], 0)).await, InvalidSelection, "no axis 2");
        let floats = Slab::from_vec([1, 3], vec![0.0_f32; 3]).unwrap();
        refused(array.append(0, floats).await, TypeMismatch, "cannot write");
        assert_eq!(values(&array).await, [0, 1, 10, 2, 3, 11, 4, 5, 12]);
    })
    .await;
}

#[tokio::test]
async fn reserved_rows_belong_to_one_caller() {
    on_both(async |place| {
        let array = line(0).create(&place).await.unwrap();
        let worker = async |_| {
            let array = Array::open(&place).await?;
            let rows = array.reserve(0, 3).await?;
            array.write(rows.clone(), marks(rows)).await
        };
        try_join_all((0..8).map(worker)).await.unwrap();
        assert_eq!(slab(values(&array).await), marks(0..24));
        refused(array.reserve(0, -1).await, InvalidInput, "-1");
        array.reserve(0, u64::MAX).await.unwrap_err();
        assert_eq!(values(&array).await.len(), 24);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_reservation_that_reports_failure_is_found_by_its_token() {
    let store = Scripted::default();
    let array = line(0).create(store.at("a")).await.unwrap();
    for (kind, row) in [(Unavailable, 0), (Conflict, 1), (Io, 2)] {
        store.on("put a/.zarray", [Act::LoseReply(kind)]);
        assert_eq!(array.reserve(0, 1).await.unwrap(), row..row + 1);
    }
    assert_eq!(values(&array).await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_rival_that_put_the_same_bytes_keeps_its_rows() {
    let store = Scripted::default();
    let array = line(0).create(store.at("a")).await.unwrap();
    let rival = Array::open(store.aside("a")).await.unwrap();
    let first = async move { assert_eq!(rival.append(0, slab([1])).await.unwrap(), 0..1) };
    store.on("put a/.zarray", [Act::After(first.boxed())]);
    assert_eq!(array.append(0, slab([2])).await.unwrap(), 1..2);
    assert_eq!(values(&array).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_token_survives_edits_and_31_reservations_and_after_that_rows_are_reserved_again() {
    for (others, rows) in [(31, 0..1), (32, 100..101)] {
        let store = Scripted::default();
        let array = line(0).create(store.at("a")).await.unwrap();
        let rival = Array::open(store.aside("a")).await.unwrap();
        let meanwhile = async move {
            for _ in 0..others {
                rival.reserve(0, 1).await.unwrap();
            }
            rival.grow_to([100]).await.unwrap();
            rival.update_attributes([("units", "K")]).await.unwrap();
        };
        store.on("put a/.zarray", [Act::LoseReplyAfter(meanwhile.boxed())]);
        assert_eq!(array.reserve(0, 1).await.unwrap(), rows);
    }
}

#[tokio::test]
async fn growth_keeps_unknown_members_and_adds_none() {
    let store = Scripted::default();
    let document = r#"{"zarr_format": 2, "shape": [1], "chunks": [4], "dtype": "<i4", "order": "C",
        "compressor": null, "filters": null, "fill_value": 0, "origin": "survey"}"#;
    let in_v3 = r#"{"zarr_format": 3, "node_type": "array", "shape": [1], "data_type": "int32",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4]}}, "fill_value": 0,
        "chunk_key_encoding": {"name": "default"}, "origin": {"must_understand": false},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}]}"#;
    store.set("a/.zarray", if is_v2() { document } else { in_v3 }).await;
    let mut expected = store.json("a/.zarray").await;
    Array::open(store.at("a")).await.unwrap().append(0, slab([1])).await.unwrap();
    expected["shape"][0] = 2.into();
    assert_eq!(store.json("a/.zarray").await, expected);
}

#[tokio::test(start_paused = true)]
async fn growth_never_shrinks_an_axis() {
    let store = Scripted::default();
    let array = in_objects(line(0).shape([2, 2]), &[2, 2]).create(store.at("a")).await.unwrap();
    store.play(jitter(1));
    let grow = async |shape: [u64; 2]| Array::open(store.at("a")).await?.grow_to(shape).await;
    try_join_all([[9, 1], [1, 7], [5, 5], [0, 0]].map(grow)).await.unwrap();
    array.grow_to([3, 3]).await.unwrap();
    assert_eq!(array.shape(), [9, 7]);
    refused(array.grow_to([3]).await, InvalidInput, "2 axes");
}

#[tokio::test]
async fn a_group_grows_every_array_with_the_dimension() {
    for consolidated in [false, true] {
        on_both(async |place| {
            let group = Group::create(&place).await.unwrap();
            let make = |path, shape: &[u64], names: &[&str]| {
                let builder = Array::builder(shape, DataType::Int32);
                builder.dimension_names(names.to_vec()).create_in(&group, path)
            };
            let time = make("time", &[2], &["time"]).await.unwrap();
            make("deep/field", &[3, 2], &["x", "time"]).await.unwrap();
            make("longer", &[9], &["time"]).await.unwrap();
            make("x", &[3], &["x"]).await.unwrap();
            if consolidated {
                group.consolidate().await.unwrap();
            }
            group.grow_to("time", 5).await.unwrap();
            assert_eq!(time.shape(), [5]);
            let arrays = Group::open(&place).await.unwrap().arrays().await.unwrap();
            let shapes = Vec::from_iter(arrays.iter().map(Array::shape));
            assert_eq!(shapes, [vec![3, 5], vec![9], vec![5], vec![3]]);
            refused(group.grow_to("depth", 5).await, InvalidInput, "\"depth\"");
        })
        .await;
    }
}

#[tokio::test]
async fn an_edge_chunk_keeps_what_another_writer_put_past_the_edge() {
    on_both(async |place| {
        let stale = line(6).create(&place).await.unwrap();
        Array::open(&place).await.unwrap().append(0, marks(6..8)).await.unwrap();
        stale.write(0..6, marks(0..6)).await.unwrap();
        assert_eq!(slab(values(&stale).await), marks(0..8));
    })
    .await;
}

#[tokio::test]
async fn whole_chunks_and_new_edge_chunks_take_one_put_each() {
    let store = Scripted::default();
    let array = line(6).create(store.at("a")).await.unwrap();
    store.mend();
    array.write(.., marks(0..6)).await.unwrap();
    assert_eq!((store.count("put"), store.count("")), (2, 2));
}

#[tokio::test]
async fn values_that_a_resize_cut_off_never_come_back() {
    for (rows, columns) in [(0, 5), (1, 1), (2, 3), (3, 7), (4, 4), (6, 2)] {
        on_both(async |place| {
            let builder = in_objects(line(0).shape([5, 5]), &[2, 3]).separator('/');
            let array = builder.create(place).await.unwrap();
            array.write(.., slab(0..25).reshape([5, 5]).unwrap()).await.unwrap();
            array.resize([rows, columns]).await.unwrap();
            array.resize([7, 7]).await.unwrap();
            let kept = |row, column| row < rows.min(5) && column < columns.min(5);
            let expected =
                (0..49).map(|i| if kept(i / 7, i % 7) { i / 7 * 5 + i % 7 } else { FILL });
            assert_eq!(values(&array).await, Vec::from_iter(expected));
        })
        .await;
    }
}

#[tokio::test]
async fn a_resize_that_fails_keeps_the_shape_and_can_be_repeated() {
    let store = Scripted::default();
    let array = line(12).create(store.at("a")).await.unwrap();
    array.write(.., marks(0..12)).await.unwrap();
    refused(array.resize([1, 1]).await, InvalidInput, "axes");
    store.break_on("put a/0", Io);
    refused(array.resize([2]).await, Io, "a/0");
    assert_eq!(values(&array).await.len(), 12);
    store.mend();
    array.resize([2]).await.unwrap();
    array.grow_to([5]).await.unwrap();
    assert_eq!(values(&array).await, [100, 101, FILL, FILL, FILL]);
}

#[tokio::test]
async fn a_resize_does_not_write_back_what_it_had_cached() {
    on_both(async |place| {
        let engine = Engine::builder().cache(1 << 20, Duration::from_secs(3600)).build().unwrap();
        let other = line(4).create(&place).await.unwrap();
        other.write(.., marks(0..4)).await.unwrap();
        let caching = Array::open(place.with_engine(engine)).await.unwrap();
        caching.read(..).await.unwrap();
        other.write(0..1, slab([7])).await.unwrap();
        caching.resize([2]).await.unwrap();
        assert_eq!(values(&other).await, [7, 101]);
    })
    .await;
}

#[tokio::test]
async fn a_read_keeps_its_shape_until_a_refresh_but_a_write_looks_again() {
    on_both(async |place| {
        let group = Group::create(&place).await.unwrap();
        let writer = line(2).create_in(&group, "b/c").await.unwrap();
        group.consolidate().await.unwrap();
        let (readers, others) =
            (Group::open(&place).await.unwrap(), Group::open(&place).await.unwrap());
        let (reader, other) =
            (readers.array("b/c").await.unwrap(), others.array("b/c").await.unwrap());
        other.write(0..1, slab([0])).await.unwrap();
        writer.grow_to([4]).await.unwrap();
        writer.update_attributes([("units", "K")]).await.unwrap();

        other.write(3..4, slab([3])).await.unwrap();
        refused(other.write(4..5, slab([4])).await, InvalidSelection, "4");
        refused(reader.read(3).await, InvalidSelection, "3");
        readers.refresh().await.unwrap();
        assert_eq!(reader.read(..).await.unwrap(), slab([0, FILL, FILL, 3]));
        assert_eq!(reader.attributes()["units"].as_str(), Some("K"));
    })
    .await;
}

#[tokio::test]
async fn chunks_that_were_cached_at_another_shape_are_not_served() {
    on_both(async |place| {
        let engine = Engine::builder().cache(1 << 20, Duration::from_secs(3600)).build().unwrap();
        let other = line(0).create(&place).await.unwrap();
        other.append(0, slab([10])).await.unwrap();
        let place = place.with_engine(engine.clone());
        let caching = Array::open(&place).await.unwrap();
        assert_eq!((values(&caching).await, values(&caching).await), (vec![10], vec![10]));
        assert!(engine.stats().cache_hits() > 0);

        other.append(0, slab([11])).await.unwrap();
        assert_eq!(values(&Array::open(&place).await.unwrap()).await, [10, 11]);
        assert_eq!(values(&caching).await, [10, 11]);
        other.append(0, slab([12])).await.unwrap();
        caching.grow_to([3]).await.unwrap();
        assert_eq!(caching.read(..).await.unwrap(), slab([10, 11, 12]));

        other.resize([1]).await.unwrap();
        caching.refresh().await.unwrap();
        other.grow_to([3]).await.unwrap();
        assert_eq!(values(&caching).await, [10, FILL, FILL]);
    })
    .await;
}

repeat!(v3 in V3, shards in Shards: [
    appends_go_along_any_axis_and_a_bad_slab_reserves_nothing,
    reserved_rows_belong_to_one_caller,
    a_reservation_that_reports_failure_is_found_by_its_token,
    a_rival_that_put_the_same_bytes_keeps_its_rows,
    a_token_survives_edits_and_31_reservations_and_after_that_rows_are_reserved_again,
    growth_keeps_unknown_members_and_adds_none,
    growth_never_shrinks_an_axis,
    a_group_grows_every_array_with_the_dimension,
    an_edge_chunk_keeps_what_another_writer_put_past_the_edge,
    whole_chunks_and_new_edge_chunks_take_one_put_each,
    values_that_a_resize_cut_off_never_come_back,
    a_resize_that_fails_keeps_the_shape_and_can_be_repeated,
    a_resize_does_not_write_back_what_it_had_cached,
    a_read_keeps_its_shape_until_a_refresh_but_a_write_looks_again,
    chunks_that_were_cached_at_another_shape_are_not_served,
]);

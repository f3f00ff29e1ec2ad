//! The options that change what a read or a write may do.

use hyperslab::ErrorKind::{MissingChunk, ReadOnly, Unsupported};
use hyperslab::{Array, DataType, Group, Location, Slab};

use super::scripted::{Flaw, Scripted};
use super::{FILL, line, marks, refused, slab, values};

#[tokio::test]
async fn strict_refuses_absent_chunks_but_lets_them_be_written() {
    let folder = tempfile::tempdir().unwrap();
    for place in [Scripted::default().at("a"), Location::new(folder.path().join("a"))] {
        let array = line(8).create(place.with_option("strict", true)).await.unwrap();
        array.write(1..2, slab([5])).await.unwrap();
        assert_eq!(array.read(0..2).await.unwrap(), slab([FILL, 5]));
        refused(array.read(..).await, MissingChunk, "a/1");
    }
}

#[tokio::test]
async fn read_only_refuses_every_change_before_any_request() {
    let store = Scripted::default();
    let group = Group::create(store.at("g")).await.unwrap();
    line(4).dimension_names(["x"]).create_in(&group, "a").await.unwrap();
    let place = store.at("g").with_option("read_only", true);
    let group = Group::open(&place).await.unwrap();
    let array = group.array("a").await.unwrap();
    store.mend();
    let outcomes = [
        array.write(.., marks(0..4)).await,
        array.append(0, slab([1])).await.map(drop),
        array.reserve(0, 1).await.map(drop),
        array.grow_to([9]).await,
        array.resize([1]).await,
        array.update_attributes([("a", 1)]).await,
        group.grow_to("x", 9).await,
        group.remove_attributes(["a"]).await,
        group.create_group("b").await.map(drop),
        group.delete("a").await,
        group.consolidate().await,
        line(4).create_in(&group, "b").await.map(drop),
        line(4).overwrite(true).create(&place).await.map(drop),
    ];
    for outcome in outcomes {
        refused(outcome, ReadOnly, "`read_only`");
    }
    assert_eq!(store.count(""), 0);
    assert_eq!(values(&array).await, [FILL; 4]);
}

#[tokio::test]
async fn a_store_that_cannot_swap_takes_only_whole_chunks_unless_there_is_a_single_writer() {
    let store = Scripted::with_flaw(Some(Flaw::CannotSwap));
    refused(line(6).create(store.at("a")).await, Unsupported, "`single_writer`");
    let alone = line(6).create(store.at("a").with_option("single_writer", true)).await.unwrap();
    let shared = Array::open(store.at("a")).await.unwrap();
    Group::create(store.aside("")).await.unwrap();
    shared.write(0..4, marks(0..4)).await.unwrap();
    let outcomes = [
        shared.write(0..1, slab([1])).await,
        shared.write(4..6, slab([1, 2])).await,
        shared.append(0, slab([1])).await.map(drop),
        shared.resize([2]).await,
        Group::open(store.at("")).await.unwrap().delete("a").await,
        shared.update_attributes([("a", 1)]).await,
    ];
    for outcome in outcomes {
        refused(outcome, Unsupported, "`single_writer`");
    }
    alone.write(3..5, slab([3, 4])).await.unwrap();
    assert_eq!(alone.append(0, slab([6])).await.unwrap(), 6..7);
    assert_eq!(values(&shared).await, [100, 101, 102, 3, 4, FILL, 6]);
}

fn skipping(store: &Scripted, path: &str) -> Location {
    store.at(path).with_option("single_writer", true).with_option("skip_fill_chunks", true)
}

#[tokio::test]
async fn chunks_of_fill_values_are_stored_unless_a_single_writer_skips_them() {
    let store = Scripted::default();
    line(8).create(store.at("a")).await.unwrap().write(.., slab([FILL; 8])).await.unwrap();
    assert_eq!(store.keys("a").await, ["a/.zarray", "a/0", "a/1"]);

    // With other writers about, a delete could undo their writes.
    let shared = Array::open(store.at("a").with_option("skip_fill_chunks", true)).await.unwrap();
    shared.grow_to([16]).await.unwrap();
    shared.write(0..2, slab([1, 2])).await.unwrap();
    shared.write(0..2, slab([FILL; 2])).await.unwrap();
    shared.write(4..14, slab([FILL; 10])).await.unwrap();
    assert_eq!(store.keys("a").await, ["a/.zarray", "a/0", "a/1"]);
    assert_eq!(values(&shared).await, [FILL; 16]);

    let array = Array::open(skipping(&store, "a")).await.unwrap();
    array.write(0..5, slab([FILL, FILL, FILL, FILL, 5])).await.unwrap();
    assert_eq!(store.keys("a").await, ["a/.zarray", "a/1"]);
    array.write(4..5, slab([FILL])).await.unwrap();
    assert_eq!(store.keys("a").await, ["a/.zarray"]);
}

#[tokio::test]
async fn skipping_compares_bits_and_needs_a_fill_value() {
    let store = Scripted::default();
    let zeros = Slab::from_vec([2], vec![0.0_f32, -0.0]).unwrap();
    let builder = Array::builder([2], DataType::Float32).chunks([1]);
    let cases = [
        ("zero", builder.clone().fill_value(0), vec![1]),
        ("null", builder.no_fill_value(), vec![0, 1]),
    ];
    for (path, builder, kept) in cases {
        let array = builder.create(skipping(&store, path)).await.unwrap();
        array.write(.., zeros.clone()).await.unwrap();
        let stored = array.stored_chunks().await.unwrap();
        assert_eq!(Vec::from_iter(stored.iter().map(|chunk| chunk.coords()[0])), kept);
        assert_eq!(array.read(..).await.unwrap(), zeros);
    }
}

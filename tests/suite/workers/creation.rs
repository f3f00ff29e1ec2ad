//! Creating, deleting and labelling nodes, alone and in races.

use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use hyperslab::ErrorKind::{AlreadyExists, Io, NotFound, Unavailable};
use hyperslab::{Array, Attributes, Compressor, DataType, Group, Order};

use super::layout::{is_v2, repeat, spelled_keys};
use super::scripted::{Act, Scripted, jitter};
use super::{FILL, line, marks, refused, slab, values};

#[tokio::test(start_paused = true)]
async fn of_racing_creators_exactly_one_wins() {
    for seed in 0..20 {
        let store = Scripted::default();
        store.play(jitter(seed));
        let outcomes = join_all((0..4).map(|_| line(4).create(store.at("a")))).await;
        let errors = Vec::from_iter(outcomes.into_iter().filter_map(|outcome| outcome.err()));
        assert_eq!(Vec::from_iter(errors.iter().map(|error| error.kind())), [AlreadyExists; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn workers_that_open_or_create_at_once_share_one_array() {
    for seed in 0..30 {
        let store = Scripted::default();
        store.play(jitter(seed));
        let worker = async |number: i32| {
            let group = Group::open_or_create(store.at("g")).await?;
            let builder = line(0).dimension_names(["x"]).attributes([(number.to_string(), true)]);
            builder.open_or_create_in(&group, "b/c").await?.append(0, slab([number])).await
        };
        try_join_all((0..4).map(worker)).await.unwrap();
        let array = Array::open(store.aside("g/b/c")).await.unwrap();
        let mut rows = values(&array).await;
        rows.sort_unstable();
        assert_eq!(
            (rows, array.attributes().len()),
            (vec![0, 1, 2, 3], 4 + usize::from(is_v2())),
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn chunks_of_a_creator_that_was_quicker_are_no_obstacle() {
    let store = Scripted::default();
    let place = store.aside("a");
    let quicker = async { line(0).create(place).await.unwrap().append(0, slab([1])).await };
    store.on("list a", [Act::After(quicker.map(|rows| _ = rows.unwrap()).boxed())]);
    assert_eq!(values(&line(0).open_or_create(store.at("a")).await.unwrap()).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_reply_only_a_matching_document_counts_as_created() {
    let store = Scripted::default();
    store.on("put a/.zarray", [Act::LoseReply(Unavailable)]);
    line(4).create(store.at("a")).await.unwrap();

    let rival = line(5).create(store.aside("b")).map(|array| _ = array.unwrap());
    tokio::spawn(tokio::time::sleep(super::scripted::millis(50)).then(|()| rival));
    store.on("put b/.zarray", [Act::Hang]);
    refused(line(4).create(store.at("b")).await, AlreadyExists, "already exists");
}

#[tokio::test]
async fn open_or_create_compares_only_what_was_asked_for() {
    let store = Scripted::default();
    let plain = || Array::builder([2], DataType::Float32);
    let full = || plain().chunks([4]).fill_value(f32::NAN).compressor(Compressor::zstd(3));
    full().dimension_names(["x"]).create(store.at("a")).await.unwrap().grow_to([9]).await.unwrap();
    for builder in [plain(), full(), full().dimension_names(["x"])] {
        assert_eq!(builder.open_or_create(store.at("a")).await.unwrap().shape(), [9]);
    }
    store.mend();
    let differing = [
        (Array::builder([2], DataType::Int32), "data type"),
        (plain().shape([2, 2]), "rank"),
        (plain().chunks([5]), "chunks"),
        (plain().fill_value(0), "fill value"),
        (plain().order(Order::F), "order"),
        (plain().compressor(Compressor::zstd(4)), "compressor"),
        (plain().separator(if is_v2() { '/' } else { '.' }), "separator"),
        (plain().dimension_names(["y"]).attributes([("new", 1)]), "dimension names"),
    ];
    // Zarr v3 stores no order for one axis.
    for (builder, what) in differing.into_iter().filter(|(_, what)| is_v2() || *what != "order") {
        refused(builder.open_or_create(store.at("a")).await, AlreadyExists, what);
    }
    refused(Group::open_or_create(store.at("a")).await, AlreadyExists, "an array");
    assert_eq!(store.count("put"), 0);
}

#[tokio::test]
async fn open_or_create_completes_a_half_made_array_and_keeps_later_attributes() {
    // In Zarr v3 an array and its attributes are one put.
    for &step in &["put g/a/.zattrs", "put g/.zmetadata"][usize::from(!is_v2())..] {
        let store = Scripted::default();
        let group = Group::create(store.at("g")).await.unwrap();
        group.consolidate().await.unwrap();
        let builder = line(4).dimension_names(["x"]).attributes([("units", "K")]);
        store.break_on(step, Io);
        refused(builder.clone().create_in(&group, "a").await, Io, &step[4..]);
        assert!(!store.is_true("g").await);
        store.mend();
        let array = builder.clone().open_or_create_in(&group, "a").await.unwrap();
        assert_eq!(array.dimension_names().unwrap(), ["x"]);
        assert!(store.is_true("g").await);

        array.update_attributes([("units", "C")]).await.unwrap();
        let again = builder.open_or_create_in(&group, "a").await.unwrap();
        assert_eq!(again.attributes()["units"].as_str(), Some("C"));
    }
}

#[tokio::test]
async fn groups_are_made_beneath_a_group_but_never_above_a_location() {
    let store = Scripted::default();
    let group = Group::create(store.at("top/g")).await.unwrap();
    line(4).create_in(&group, "b/c").await.unwrap();
    assert_eq!(
        store.keys("").await,
        spelled_keys(&["top/g/.zgroup", "top/g/b/.zgroup", "top/g/b/c/.zarray"])
    );
    refused(line(4).create_in(&group, "b/c/d").await, AlreadyExists, "an array");
}

#[tokio::test]
async fn deleting_and_overwriting_leave_no_values_and_spare_a_longer_name() {
    let store = Scripted::default();
    let group = Group::create(store.at("g")).await.unwrap();
    for path in ["a", "ab", "c"] {
        let array = line(4).attributes([("old", 1)]).create_in(&group, path).await.unwrap();
        array.write(.., marks(0..4)).await.unwrap();
    }
    group.delete("a").await.unwrap();
    refused(group.delete("a").await, NotFound, "g/a");
    let new = line(4).overwrite(true).create_in(&group, "c").await.unwrap();
    assert_eq!(values(&new).await, [FILL; 4]);
    let left = ["g/.zgroup", "g/ab/.zarray", "g/ab/.zattrs", "g/ab/0", "g/c/.zarray"];
    assert_eq!(store.keys("").await, spelled_keys(&left));
}

#[tokio::test]
async fn the_chunks_of_an_interrupted_delete_never_become_a_new_arrays_values() {
    let store = Scripted::default();
    let group = Group::create(store.at("g")).await.unwrap();
    line(4).create_in(&group, "a").await.unwrap().write(.., marks(0..4)).await.unwrap();
    store.break_on("delete g/a/0", Io);
    refused(group.delete("a").await, Io, "g/a/0");
    store.mend();
    refused(line(4).open_or_create_in(&group, "a").await, AlreadyExists, "chunks without .zarray");
    assert_eq!(
        values(&line(4).overwrite(true).create_in(&group, "a").await.unwrap()).await,
        [FILL; 4]
    );
}

#[cfg(unix)]
#[tokio::test]
async fn deleting_removes_links_and_leftovers_but_not_what_links_lead_to() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let outside = line(4).create(path("outside")).await.unwrap();
    outside.write(.., marks(0..4)).await.unwrap();
    let group = Group::create(path("g")).await.unwrap();
    group.create_group("b").await.unwrap();
    std::fs::write(path("g/b/.hyperslab-0000000000000001.partial"), "half").unwrap();
    for (link, node) in [("g/b/linked", "b"), ("g/linked", "linked")] {
        std::os::unix::fs::symlink(path("outside"), path(link)).unwrap();
        group.delete(node).await.unwrap();
        assert_eq!(slab(values(&outside).await), marks(0..4));
        assert_eq!(std::fs::read_dir(path("g")).unwrap().count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn attribute_changes_of_many_workers_merge() {
    let store = Scripted::default();
    line(4).attributes([("kept", 0), ("gone", 0)]).create(store.at("a")).await.unwrap();
    store.play(jitter(2));
    let worker = async |number: i32| {
        let array = Array::open(store.at("a")).await?;
        array.update_attributes([(format!("w{number}"), number)]).await?;
        array.remove_attributes(["gone"]).await
    };
    try_join_all((1..4).map(worker)).await.unwrap();
    let expected = Attributes::from([("kept", 0), ("w1", 1), ("w2", 2), ("w3", 3)]);
    assert_eq!(Array::open(store.aside("a")).await.unwrap().attributes(), expected);
}

repeat!(v3 in V3, shards in Shards: [
    of_racing_creators_exactly_one_wins,
    workers_that_open_or_create_at_once_share_one_array,
    chunks_of_a_creator_that_was_quicker_are_no_obstacle,
    after_a_lost_reply_only_a_matching_document_counts_as_created,
    open_or_create_compares_only_what_was_asked_for,
    open_or_create_completes_a_half_made_array_and_keeps_later_attributes,
    groups_are_made_beneath_a_group_but_never_above_a_location,
    deleting_and_overwriting_leave_no_values_and_spare_a_longer_name,
    the_chunks_of_an_interrupted_delete_never_become_a_new_arrays_values,
    attribute_changes_of_many_workers_merge,
]);

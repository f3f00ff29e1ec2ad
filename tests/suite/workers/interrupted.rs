//! A delete or an overwrite that is cut off at any request is finished by repeating it.

use hyperslab::ErrorKind::{AlreadyExists, Io, NotFound};
use hyperslab::{Array, Group, Result, copy};

use super::layout::{repeat, spelled_keys};
use super::scripted::{Act, Scripted};
use super::{line, marks, refused, slab, values};

const OLD_ARRAYS: [&str; 3] = ["g/old/a", "g/old/b", "g/old/sub/d"];
/// What lies outside `g/old`, and must stay.
const KEPT: [&str; 5] =
    ["g/.zgroup", "g/.zmetadata", "g/notes.txt", "g/older/.zarray", "g/older/0"];

/// The consolidated group `g`, in which `old` is one too.
async fn dataset() -> Scripted {
    let store = Scripted::default();
    let group = Group::create(store.aside("g")).await.unwrap();
    for key in OLD_ARRAYS {
        let array = line(8).attributes([("old", 1)]).create_in(&group, &key[2..]).await.unwrap();
        array.write(.., marks(0..8)).await.unwrap();
    }
    line(1).create_in(&group, "older").await.unwrap().write(.., slab([1])).await.unwrap();
    let old = group.group("old").await.unwrap();
    old.update_attributes([("old", 1)]).await.unwrap();
    old.consolidate().await.unwrap();
    group.consolidate().await.unwrap();
    for key in ["g/notes.txt", "g/old/a/notes.txt"] {
        store.set(key, "mine").await;
    }
    store
}

/// Lets the store die at each request of `change` in turn. After a repeat it must hold just `left`
/// beneath `folder`, and all else as before.
async fn cut_everywhere(
    folder: &str,
    left: &[&str],
    change: impl AsyncFn(&Scripted) -> Result<()>,
) {
    for answered in 0.. {
        let store = dataset().await;
        let mut expected = store.keys("g").await;
        assert!(spelled_keys(&KEPT).iter().all(|key| expected.contains(key)));
        expected.retain(|key| !key.starts_with(&format!("{folder}/")));
        expected.extend(spelled_keys(left));
        expected.sort();

        store.on("", (0..).map(move |n| if n < answered { Act::Pass } else { Act::Fail(Io) }));
        let is_whole = change(&store).await.is_ok();
        store.mend();
        let listed = Group::open(store.at("g")).await.unwrap().arrays().await.unwrap();
        let stored = futures::future::join_all(OLD_ARRAYS.map(|key| Array::open(store.at(key))));
        for array in listed.into_iter().chain(stored.await.into_iter().flatten()) {
            if array.attributes().get("old").is_some() {
                assert_eq!(array.read(..).await.unwrap(), marks(0..8), "cut at {answered}");
            }
        }
        if !is_whole {
            change(&store).await.unwrap();
        }
        assert_eq!(store.keys("g").await, expected, "cut at {answered}");
        assert!(store.is_true("g").await, "cut at {answered}");
        if is_whole {
            return assert!(answered > 15);
        }
    }
}

#[tokio::test]
async fn a_delete_leaves_nothing() {
    for path in ["old", "old/a"] {
        let delete = async |store: &Scripted| Group::open(store.at("g")).await?.delete(path).await;
        cut_everywhere(&format!("g/{path}"), &[], delete).await;
    }
}

#[tokio::test]
async fn an_overwrite_leaves_only_the_new_array() {
    for folder in ["g/old", "g/old/a"] {
        let create = async |store: &Scripted| {
            line(4).overwrite(true).create(store.at(folder)).await.map(drop)
        };
        cut_everywhere(folder, &[&format!("{folder}/.zarray")], create).await;
    }
}

#[tokio::test]
async fn a_copy_that_overwrites_leaves_only_the_sources_nodes() {
    let source = Group::create(Scripted::default().at("")).await.unwrap();
    line(1).create_in(&source, "b").await.unwrap().write(.., slab([7])).await.unwrap();
    let left = ["g/old/.zgroup", "g/old/b/.zarray", "g/old/b/0"];
    cut_everywhere("g/old", &left, async |store| {
        copy(&source, store.at("g/old")).overwrite(true).run().await
    })
    .await;
}

#[tokio::test]
async fn the_remains_of_a_delete_never_join_a_new_group() {
    let store = dataset().await;
    let group = Group::open(store.at("g")).await.unwrap();
    store.break_on("delete g/old/b/", Io);
    refused(group.delete("old").await, Io, "g/old/b");
    store.mend();
    refused(group.open_or_create_group("old").await, AlreadyExists, "an interrupted delete");
    group.delete("old").await.unwrap();
    refused(group.delete("old").await, NotFound, "g/old");
}

#[tokio::test]
async fn a_full_disk_does_not_prevent_a_delete() {
    let store = dataset().await;
    store.break_on("put g/old/", Io);
    Group::open(store.at("g")).await.unwrap().delete("old").await.unwrap();
    assert_eq!(store.keys("g").await, spelled_keys(&KEPT));
}

#[tokio::test]
async fn nodes_in_a_plain_folder_are_neither_deleted_nor_adopted_by_a_copy() {
    let store = Scripted::default();
    let source = Group::create(store.at("source")).await.unwrap();
    let mine = line(1).create(store.at("home/mine")).await.unwrap();
    mine.write(.., slab([1])).await.unwrap();
    refused(copy(&source, store.at("home")).overwrite(true).run().await, AlreadyExists, "\"mine\"");
    assert_eq!((values(&mine).await, store.keys("home").await.len()), (vec![1], 2));
}

repeat!(v3 in V3: [
    a_delete_leaves_nothing,
    an_overwrite_leaves_only_the_new_array,
    a_copy_that_overwrites_leaves_only_the_sources_nodes,
    the_remains_of_a_delete_never_join_a_new_group,
    a_full_disk_does_not_prevent_a_delete,
    nodes_in_a_plain_folder_are_neither_deleted_nor_adopted_by_a_copy,
]);

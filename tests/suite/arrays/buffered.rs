//! The buffered writer.

use std::sync::{Arc, Mutex};

use hyperslab::store::MemoryStore;
use hyperslab::{Array, ArrayBuilder, DataType, Engine, ErrorKind, Group, Location, Slab};

use crate::process::ran_in_own_process;

fn row(value: i32) -> Slab {
    Slab::from_vec([1, 64], vec![value; 64]).unwrap()
}

fn table(rows: u64) -> ArrayBuilder {
    Array::builder([rows, 64], DataType::Int32).chunks([10, 64])
}

async fn column(array: &Array) -> Vec<i32> {
    array.read((.., 63)).await.unwrap().to_vec().unwrap()
}

#[tokio::test]
async fn rows_wait_until_memory_is_full_and_each_object_is_stored_once() {
    for (builder, objects) in [(table(200), 20), (table(200).shards([20, 64]), 10)] {
        let engine = Engine::builder().build().unwrap();
        let place = Location::in_store(MemoryStore::new(), "").with_engine(engine.clone());
        let array = builder.create(place).await.unwrap();
        // A row costs 512 bytes, and half of the memory holds 47.
        let (mut writer, before) = (array.buffered().memory(47 << 10), engine.stats().requests());
        for at in 0..200 {
            writer.write(at..at + 1, row(at)).await.unwrap();
            assert_eq!(engine.stats().requests() > before, at >= 47, "{at}");
        }
        writer.flush().await.unwrap();
        assert_eq!(engine.stats().requests() - before, objects);
        assert!(column(&array).await.into_iter().eq(0..200));
    }
}

#[tokio::test]
async fn the_last_write_counts_and_repeats_do_not_pass_for_a_whole_chunk() {
    let array = table(10).create(Location::in_store(MemoryStore::new(), "")).await.unwrap();
    array.write(9..10, row(-1)).await.unwrap();
    let mut writer = array.buffered();
    for (value, at) in (0..).zip([8, 1, 2, 3, 4, 5, 6, 7, 0, 8]) {
        writer.write(at..at + 1, row(value)).await.unwrap();
    }
    writer.flush().await.unwrap();
    assert_eq!(column(&array).await, [8, 1, 2, 3, 4, 5, 6, 7, 9, -1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_append_every_row_once_and_in_their_own_order() {
    let folder = tempfile::tempdir().unwrap();
    let place = Location::new(folder.path().join("g")).with_option("fsync", false);
    let group = Group::create(&place).await.unwrap();
    table(0).create_in(&group, "a").await.unwrap();
    group.consolidate().await.unwrap();
    let open = || async { Group::open(&place).await.unwrap().array("a").await.unwrap() };
    let mut workers = tokio::task::JoinSet::new();
    for worker in 0..4 {
        let mut writer = open().await.buffered().memory(20 << 10);
        workers.spawn(async move {
            for step in 0..75 {
                writer.append(0, row(worker * 100 + step)).await.unwrap();
            }
            writer.flush().await.unwrap();
        });
    }
    workers.join_all().await;
    let mut found = column(&open().await).await;
    found.sort_by_key(|value| value / 100);
    assert!(found.into_iter().eq((0..4).flat_map(|worker| worker * 100..worker * 100 + 75)));
}

#[tokio::test]
async fn a_failed_flush_keeps_its_values_and_appends_them_once() {
    let folder = tempfile::tempdir().unwrap();
    let array = table(1).create(folder.path().join("a")).await.unwrap();
    let (mut writer, chunk) = (array.buffered(), folder.path().join("a/0.0"));
    writer.append(0, row(7)).await.unwrap();
    let refused = writer.append(0, Slab::from_vec([1, 2], vec![1, 2]).unwrap()).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidSelection);
    std::fs::write(&chunk, b"damaged").unwrap();
    assert_eq!(writer.flush().await.unwrap_err().kind(), ErrorKind::Corrupt);
    std::fs::remove_file(&chunk).unwrap();
    writer.flush().await.unwrap();
    assert_eq!(column(&array).await, [0, 7]);

    writer.write(1..2, row(8)).await.unwrap();
    array.resize([1, 64]).await.unwrap();
    assert_eq!(writer.flush().await.unwrap_err().kind(), ErrorKind::Conflict);
    array.grow_to([2, 64]).await.unwrap();
    writer.flush().await.unwrap();
    assert_eq!(column(&array).await, [0, 8]);
}

#[tokio::test]
async fn losing_rows_that_another_handle_added_is_a_conflict() {
    let folder = tempfile::tempdir().unwrap();
    let array = table(1).create(folder.path().join("a")).await.unwrap();
    Array::open(folder.path().join("a")).await.unwrap().grow_to([3, 64]).await.unwrap();
    let mut writer = array.buffered();
    writer.write(2..3, row(7)).await.unwrap();
    array.resize([2, 64]).await.unwrap();
    assert_eq!(writer.flush().await.unwrap_err().kind(), ErrorKind::Conflict);
    array.grow_to([3, 64]).await.unwrap();
    writer.flush().await.unwrap();
    assert_eq!(column(&array).await, [0, 0, 7]);
}

#[tokio::test]
async fn dropping_values_is_told() {
    static TOLD: Mutex<Vec<String>> = Mutex::new(Vec::new());
    if ran_in_own_process() {
        return;
    }
    hyperslab::on_warning(|message| TOLD.lock().unwrap().push(message.to_owned()));
    let array =
        table(1).create(Location::in_store(Arc::new(MemoryStore::new()), "")).await.unwrap();
    drop(array.buffered());
    array.buffered().write(.., row(1)).await.unwrap();
    let told = TOLD.lock().unwrap();
    assert!(told.len() == 1 && told[0].contains("last 1 writes are lost"), "{told:?}");
}

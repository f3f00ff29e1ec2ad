//! New chunks: their values, which of them exist, and what they cost.

use std::sync::Mutex;

use futures::future::try_join_all;
use hyperslab::{Order, Selection, copy};

use super::*;

#[tokio::test]
async fn any_grid_in_any_parts_gives_the_same_values_and_gaps() {
    for seed in 0..150 {
        let (mut rng, from, to) = (fastrand::Rng::with_seed(seed), store(), store());
        let rank = rng.usize(0..4);
        let mut lengths = |most: u64| (0..rank).map(|_| rng.u64(1..=most)).collect::<Vec<_>>();
        let (shape, old, new) = (lengths(12), lengths(7), lengths(7));
        let order = if rng.bool() { Order::C } else { Order::F };
        let builder = Array::builder(&shape[..], DataType::Int32).chunks(&old[..]).order(order);
        let source = builder.fill_value(-1).create(from.at("a")).await.unwrap();
        source.write(.., counting(&shape)).await.unwrap();
        let share = rng.f64();
        for key in keys(&from, "a").await.iter().filter(|key| !key.starts_with('.')) {
            if rng.f64() > share {
                from.delete(&format!("a/{key}")).await.unwrap();
            }
        }
        from.habits.lock().unwrap().cannot_list = rng.bool();

        let (parts, least) = (rng.u64(1..5), 4 * new.iter().product::<u64>());
        let part = |k| {
            let memory = least << rng.u32(0..12);
            copy(&source, to.at("b")).chunks(&new[..]).memory(memory).part(k, parts).run()
        };
        try_join_all((1..=parts).map(part)).await.unwrap();

        let expected = source.read(..).await.unwrap();
        assert_eq!(values(to.at("b")).await, expected, "seed {seed}");
        let chunk_of = |value: &i32| {
            let mut index = *value as u64 - 1;
            let mut coords = new.clone();
            for (at, len) in coords.iter_mut().zip(&shape).rev() {
                (*at, index) = (index % len / *at, index / len);
            }
            coords
        };
        let present = expected.as_slice::<i32>().unwrap().iter().filter(|value| **value > 0);
        assert_eq!(stored(to.at("b")).await, present.map(chunk_of).collect(), "seed {seed}");
    }
}

#[tokio::test]
async fn memory_sets_the_number_of_passes() {
    let (store, shape) = (store(), [64, 32, 32]);
    let source = filled(store.at("steps"), &shape, &[1, 32, 32]).await;
    // The values take 256 KiB.
    for (memory, passes) in [(1 << 20, 1), (160 << 10, 2), (96 << 10, 4)] {
        store.take_log();
        let series = copy(&source, store.at("series")).chunks([64, 4, 4]).overwrite(true);
        series.memory(memory).run().await.unwrap();
        assert_eq!(chunk_reads(&store, "steps"), passes * 64);
        assert_eq!(values(store.at("series")).await, counting(&shape));
    }
}

#[tokio::test]
async fn parts_share_no_chunk_and_no_reading() {
    let (from, mut all) = (store(), Vec::new());
    let source = filled(from.at("a"), &[6, 16], &[6, 2]).await;
    for k in 1..=4 {
        let to = store();
        from.take_log();
        copy(&source, to.at("b")).chunks([1, 4]).part(k, 4).memory(100 << k).run().await.unwrap();
        let own = stored(to.at("b")).await;
        assert_eq!(own, (0..6).map(|row| vec![row, k - 1]).collect());
        all.extend(own);
    }
    assert_eq!(all.len(), 24);
    assert_eq!(chunk_reads(&from, "a"), 2);
}

#[tokio::test]
async fn resuming_reads_only_what_is_missing() {
    for (chunks, reads) in [([2, 2], 2), ([4, 2], 4)] {
        let store = store();
        let source = filled(store.at("a"), &[8, 7], &[2, 2]).await;
        let job = copy(&source, store.at("b")).chunks(chunks).resume(true);
        job.clone().run().await.unwrap();
        store.delete("b/0.1").await.unwrap();
        store.delete("b/1.3").await.unwrap();
        store.take_log();
        job.run().await.unwrap();
        assert_eq!(chunk_reads(&store, "a"), reads);
        assert_eq!(values(store.at("b")).await, counting(&[8, 7]));
    }
}

#[tokio::test]
async fn a_trillion_absent_chunks_cost_nothing() {
    let store = store();
    let builder = Array::builder([2_000_000, 2_000_000], DataType::Int32).chunks([2, 2]);
    let source = builder.create(store.at("a")).await.unwrap();
    let corners = [0, 1_234_566, 1_999_998].map(|at| Selection::from(vec![at..at + 2_u64; 2]));
    for corner in &corners {
        source.write(corner.clone(), counting(&[2, 2])).await.unwrap();
    }
    for (chunks, count) in [([2, 2], 3), ([1, 3], 6), ([200, 200], 3)] {
        store.take_log();
        copy(&source, store.at("b")).chunks(chunks).overwrite(true).run().await.unwrap();
        assert!(chunk_reads(&store, "a") <= 9);
        let dest = Array::open(store.at("b")).await.unwrap();
        assert_eq!(dest.stored_chunks().await.unwrap().len(), count);
        for corner in &corners {
            assert_eq!(dest.read(corner.clone()).await.unwrap(), counting(&[2, 2]));
        }
    }
    assert_eq!(hyperslab::verify(&source).run().await.unwrap().chunks(), 3);
}

#[tokio::test]
async fn strings_and_empty_arrays_are_rechunked_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    let words = Slab::from_strings([5], ["a", "", "ünï", "four", "5"]).unwrap();
    let source = Array::builder([5], DataType::String).chunks([2]).create(at("a")).await.unwrap();
    source.write(.., words.clone()).await.unwrap();
    let job = copy(&source, at("b")).chunks([3]).compressor(Compressor::gzip(1));
    tokio::spawn(job.run()).await.unwrap().unwrap();
    assert_eq!(values(at("b")).await, words);
    assert_eq!(Array::open(at("b")).await.unwrap().codecs()[0].name(), "gzip");

    let empty = filled(at("c"), &[0, 3], &[1, 1]).await;
    copy(empty, at("d")).chunks([4, 2]).part(1, 2).run().await.unwrap();
    assert_eq!(values(at("d")).await.shape(), [0, 3]);
}

#[tokio::test]
async fn progress_rises_to_the_size_of_the_values() {
    let store = store();
    let source = filled(store.at("a"), &[9, 7], &[2, 7]).await;
    for (name, chunks) in [("b", Some([2, 7])), ("c", Some([4, 7])), ("d.npy", None)] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let mut job = copy(&source, store.at(name))
            .on_progress(move |now| log.lock().unwrap().push((now.done(), now.total())));
        if let Some(chunks) = chunks {
            job = job.chunks(chunks);
        }
        job.run().await.unwrap();
        let seen = seen.lock().unwrap();
        assert!(seen.is_sorted() && seen.last() == Some(&(252, 252)), "{seen:?}");
        assert!(chunks.is_none() || seen.iter().any(|(done, _)| (1..252).contains(done)));
    }
}

#[tokio::test]
async fn long_strings_are_rechunked_within_the_memory() {
    let store = store();
    let builder = Array::builder([16, 16], DataType::String).chunks([1, 16]);
    let source = builder.create(store.at("a")).await.unwrap();
    let words = (0..256).map(|number| format!("{number:4096}"));
    let words = Slab::from_strings([16, 16], words.collect::<Vec<_>>()).unwrap();
    source.write(.., words.clone()).await.unwrap();
    // They take 1 MiB, twice while they are read, and one more chunk is read to learn that.
    for (memory, passes) in [(4 << 20, 1), (1 << 20, 6)] {
        store.take_log();
        copy(&source, store.at("b"))
            .chunks([16, 1])
            .memory(memory)
            .overwrite(true)
            .run()
            .await
            .unwrap();
        assert_eq!(chunk_reads(&store, "a"), passes * 16 + 1);
        assert_eq!(values(store.at("b")).await, words);
    }
}

//! Copies into, out of and between shards.

use futures::future::try_join_all;
use hyperslab::{Engine, Group, copy, verify};

use super::*;

#[tokio::test]
async fn any_shards_in_any_parts_give_the_same_values_and_gaps() {
    for seed in 0..200 {
        let (mut rng, from) = (fastrand::Rng::with_seed(seed), store());
        let rank = rng.usize(1..4);
        let mut lengths = |most: u64| (0..rank).map(|_| rng.u64(1..=most)).collect::<Vec<_>>();
        let (shape, old, other, old_counts, counts) =
            (lengths(11), lengths(4), lengths(4), lengths(4), lengths(4));
        let new = if rng.bool() { other } else { old.clone() };
        let times = |a: &[u64], b: &[u64]| a.iter().zip(b).map(|(a, b)| a * b).collect::<Vec<_>>();
        let shards = (rng.u8(..4) > 0).then(|| times(&new, &counts));
        let builder = Array::builder(&shape[..], DataType::Int32).chunks(&old[..]).fill_value(-1);
        let builder =
            if rng.u8(..4) > 0 { builder.shards(times(&old, &old_counts)) } else { builder };
        let source = builder.create(from.at("a")).await.unwrap();
        let mut present = BTreeSet::new();
        for _ in 0..rng.u32(0..6) {
            // Whole chunks, so that the values tell which are stored.
            let span = |(&len, &chunk): (&u64, &u64)| {
                let start = rng.u64(0..len) / chunk * chunk;
                start..len.min(start + chunk * rng.u64(1..6))
            };
            let window: Vec<_> = shape.iter().zip(&old).map(span).collect();
            source
                .write(window.clone(), counting(&source.shape_of(window).unwrap()))
                .await
                .unwrap();
        }
        let expected = source.read(..).await.unwrap();
        for (mut index, _) in (0..).zip(expected.as_slice::<i32>().unwrap()).filter(|it| *it.1 > 0)
        {
            let mut coords = new.clone();
            for (at, len) in coords.iter_mut().zip(&shape).rev() {
                (*at, index) = (index % len / *at, index / len);
            }
            present.insert(coords);
        }
        from.habits.lock().unwrap().cannot_list = rng.bool();

        // Each part also writes to a store of its own, which shows what it writes.
        let (parts, least, to) = (rng.u64(1..4), 4 * new.iter().product::<u64>(), store());
        let apart: Vec<_> = (0..parts).map(|_| store()).collect();
        let targets = (1..).zip(&apart).chain((1..=parts).map(|k| (k, &to)));
        let part = |(k, to): (u64, &Arc<Watched>)| {
            let job = copy(&source, to.at("b")).chunks(&new[..]).memory(least << rng.u32(0..12));
            match &shards {
                Some(shards) => job.shards(&shards[..]).part(k, parts).run(),
                None => job.no_shards().part(k, parts).run(),
            }
        };
        try_join_all(targets.map(part)).await.unwrap();

        let dest = Array::open(to.at("b")).await.unwrap();
        assert_eq!(
            (dest.shards(), dest.read(..).await.unwrap()),
            (shards, expected),
            "seed {seed}"
        );
        assert_eq!(stored(to.at("b")).await, present, "seed {seed}");
        let mut written = Vec::new();
        for store in apart.iter().chain([&to]) {
            let mut objects = keys(store, "b").await;
            objects.retain(|key| !key.contains("zar"));
            written.push(objects);
        }
        let (all, mut by_parts) = (written.pop().unwrap(), written.concat());
        by_parts.sort();
        assert_eq!(by_parts, all, "seed {seed}");
    }
}

#[tokio::test]
async fn chunks_move_into_between_and_out_of_shards_undecoded() {
    let store = store();
    let source = filled(store.at("a"), &[5, 6], &[1, 2]).await;
    let names = keys(&store, "a").await.split_off(1);
    for name in &names {
        store.set(&format!("a/{name}"), format!("no zstd in {name}")).await;
    }
    store.delete("a/2.1").await.unwrap();
    let open = async |name| Array::open(store.at(name)).await.unwrap();
    copy(source, store.at("b")).shards([2, 4]).run().await.unwrap();
    copy(open("b").await, store.at("c")).run().await.unwrap();
    assert_eq!(store.content("c/c/1/0").await.unwrap(), store.content("b/c/1/0").await.unwrap());
    copy(open("c").await, store.at("d")).shards([3, -1]).memory(1).run().await.unwrap();
    assert_eq!(keys(&store, "d").await, ["c/0/0", "c/1/0", "zarr.json"]);
    copy(open("d").await, store.at("e")).no_shards().run().await.unwrap();
    copy(open("d").await, store.at("f")).zarr_format(ZarrFormat::V2).run().await.unwrap();
    for name in &names {
        let original = store.content(&format!("a/{name}")).await;
        assert_eq!(store.content(&format!("e/c/{}", name.replace('.', "/"))).await, original);
        assert_eq!(store.content(&format!("f/{name}")).await, original);
    }

    store.set("a/0.0", "").await;
    let outcome = copy(open("a").await, store.at("g")).shards([2, 4]).run().await;
    refused(outcome, ErrorKind::Corrupt, "a/0.0");
}

#[tokio::test]
async fn resuming_makes_only_the_missing_shard() {
    for (chunks, shards) in [([2, 2], [4, 4]), ([2, 2], [4, 2]), ([1, 4], [4, 4])] {
        let store = store();
        let source = sharded(store.at("a"), &[8, 8], &[2, 2], &[4, 4]).await;
        let job = copy(&source, store.at("b")).chunks(chunks).shards(shards);
        job.clone().run().await.unwrap();
        refused(
            job.clone().part(1, 2).run().await,
            ErrorKind::AlreadyExists,
            "a shard of this part",
        );
        refused(
            job.clone().shards([8, 8]).resume(true).run().await,
            ErrorKind::AlreadyExists,
            "shards",
        );
        store.delete("b/c/1/0").await.unwrap();
        store.take_log();
        job.resume(true).run().await.unwrap();
        let read =
            store.take_log().into_iter().map(|(key, _)| key).filter(|key| key.contains("/c/"));
        assert_eq!(Vec::from_iter(read.collect::<BTreeSet<_>>()), ["a/c/1/0"]);
        assert_eq!(values(store.at("b")).await, counting(&[8, 8]));
    }
}

#[tokio::test]
async fn a_shard_larger_than_the_memory_is_never_held_whole() {
    let (store, shape) = (store(), [40, 1 << 17]);
    let builder = Array::builder(shape, DataType::Int32).compressor(Compressor::none());
    let builder = builder.chunks([1, 1 << 16]).shards(shape);
    builder.create(store.at("a")).await.unwrap().write(.., counting(&shape)).await.unwrap();
    let (expected, folder) = (counting(&shape), tempfile::tempdir().unwrap());
    // A read of more than 2 MiB fails, and the shard has 20 MiB.
    let engine = Engine::builder().max_read(2 << 20).build().unwrap();
    let source = Array::open(store.at("a").with_engine(engine)).await.unwrap();
    let job = |name: &str| copy(&source, folder.path().join(name)).memory(2 << 20);
    for (name, job) in [
        ("same", job("same")),
        ("same.zip", job("same.zip")),
        ("halves", job("halves").shards([20, -1])),
        ("rechunked", job("rechunked").chunks([2, 1 << 16])),
    ] {
        store.take_log();
        job.run().await.unwrap();
        let sizes: Vec<u64> = store.take_log().iter().map(|(_, bytes)| *bytes).collect();
        assert!(sizes.iter().all(|&bytes| bytes <= 16 << 20), "{name}");
        assert!(sizes.iter().sum::<u64>() < 21 << 20, "{name}");
        assert!(values(folder.path().join(name)).await == expected, "{name}");
    }
    let copied = std::fs::read(folder.path().join("same/c/0/0")).unwrap();
    assert!(Some(copied) == store.content("a/c/0/0").await);
    store.take_log();
    assert_eq!(verify(&source).run().await.unwrap().chunks(), 80);
    assert!(store.take_log().iter().all(|(_, bytes)| *bytes <= 16 << 20));
}

#[tokio::test]
async fn lengths_go_by_dimension_names() {
    let store = store();
    let group = Group::create(store.at("g")).await.unwrap();
    for (name, shape, chunks, names) in [
        ("t2m", &[10, 8, 6][..], &[1, 8, 3][..], &["time", "lat", "lon"][..]),
        ("height", &[6, 8], &[6, 8], &["lon", "lat"]),
        ("time", &[10], &[1], &["time"]),
        ("lat", &[8], &[8], &["lat"]),
    ] {
        let builder = Array::builder(shape, DataType::Int32).dimension_names(names.iter().copied());
        let array = builder.chunks(chunks).create_in(&group, name).await.unwrap();
        array.write(.., counting(shape)).await.unwrap();
    }
    let grids = async |name| {
        let mut grids = Vec::new();
        for array in Group::open(store.at(name)).await.unwrap().arrays().await.unwrap() {
            assert_eq!(array.read(..).await.unwrap(), counting(&array.shape()));
            grids.push(format!(
                "{} {:?} {:?}",
                array.path(),
                array.chunks(),
                array.shards().unwrap_or_default()
            ));
        }
        grids
    };
    let job = |name| copy(&group, store.at(name));
    let series = job("a").chunks_by_name([("time", -1), ("lat", 3)]);
    series.shards_by_name([("lat", -1)]).run().await.unwrap();
    let expected =
        ["height [6, 3] [6, 9]", "lat [8] []", "t2m [10, 3, 3] [10, 9, 3]", "time [10] []"];
    assert_eq!(grids("a").await, expected);
    // Chunks give way to shards that are given, and shards to chunks.
    job("b").shards_by_name([("time", 4), ("lon", 4)]).run().await.unwrap();
    assert_eq!(grids("b").await[2], "t2m [1, 8, 4] [4, 8, 4]");
    let sharded = Group::open(store.at("b")).await.unwrap();
    copy(sharded, store.at("c")).chunks([3, -1, 2]).run().await.unwrap();
    assert_eq!(grids("c").await[2], "t2m [3, 8, 2] [6, 8, 4]");

    for (job, words) in [
        (
            job("x").chunks_by_name([("depth", 1)]),
            r#""depth", but the source has ["lat", "lon", "time"]"#,
        ),
        (job("x").shards_by_name([("lat", -2)]), "not -2"),
        (job("x").shards([0, 1]), "at least 1"),
        (job("x").shards([1; 4]), "rank 4"),
        (job("x").chunks([4, 4]).shards([6, 8]), "[8, 8] would fit"),
        (job("x").shards([6, 8]).zarr_format(ZarrFormat::V2), "v2 has no shards"),
        (job("x.zip").shards([6, 8]), "`shards`"),
        (job("x.zip").zarr_format(ZarrFormat::V3), "`zarr_format`"),
    ] {
        refused(job.run().await, ErrorKind::InvalidInput, words);
        assert!(keys(&store, "x").await.is_empty());
    }
}

#[tokio::test]
async fn a_single_file_gets_chunks_that_divide_its_shards() {
    let store = store();
    counting(&[700, 900]).save(store.at("a.npy")).await.unwrap();
    let source = Array::open(store.at("a.npy")).await.unwrap();
    copy(source, store.at("b")).shards([600, 1000]).run().await.unwrap();
    let dest = Array::open(store.at("b")).await.unwrap();
    assert_eq!((dest.chunks(), dest.shards()), (vec![300, 500], Some(vec![600, 1000])));
    assert!(dest.read(..).await.unwrap() == counting(&[700, 900]));
}

#[tokio::test]
async fn strict_refuses_a_chunk_that_is_absent_from_its_shard() {
    let store = store();
    let array = Array::builder([4], DataType::Int32).chunks([2]).shards([4]);
    array.create(store.at("a")).await.unwrap().write(..2, counting(&[2])).await.unwrap();
    let source = Array::open(store.at("a").with_option("strict", true)).await.unwrap();
    let job = copy(&source, store.at("b")).overwrite(true);
    for job in [job.clone(), job.clone().no_shards(), job.chunks([1])] {
        refused(job.run().await, ErrorKind::MissingChunk, "a/c/0");
    }
    assert!(!verify(source).run().await.unwrap().is_sound());
}

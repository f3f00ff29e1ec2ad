//! Copies into single files: from Zarr v3, and what they fetch.

use hyperslab::{Engine, Group, copy, verify};

use super::*;

/// The stored bytes of chunks that were fetched since the last look.
fn fetched(store: &Watched) -> u64 {
    store.take_log().iter().filter(|(key, _)| !key.contains("zar")).map(|(_, bytes)| bytes).sum()
}

#[tokio::test]
async fn a_sharded_group_goes_into_every_format() {
    let store = store();
    let group = Group::create(store.at("g").with_option("zarr_format", 3)).await.unwrap();
    sharded(store.at("g/v"), &[5, 7], &[1, 2], &[2, 4]).await;
    for name in ["a.npz", "a.safetensors", "a.zip"] {
        copy(&group, store.at(name)).run().await.unwrap();
        assert_eq!(values(store.at(&format!("{name}/v"))).await, counting(&[5, 7]));
    }
    let zipped = Group::open(store.at("a.zip")).await.unwrap();
    let array = zipped.array("v").await.unwrap();
    assert_eq!((zipped.zarr_format(), array.shards()), (Some(ZarrFormat::V3), Some(vec![2, 4])));
    assert_eq!(verify(&zipped).run().await.unwrap().chunks(), 20);
    for name in ["b.npy", "b.zip", "b"] {
        copy(&array, store.at(name)).run().await.unwrap();
        assert_eq!(values(store.at(name)).await, counting(&[5, 7]));
    }
}

#[tokio::test]
async fn time_series_are_fetched_once_for_a_local_file_or_with_enough_memory() {
    let folder = tempfile::tempdir().unwrap();
    for (rows, is_sharded) in [(12, false), (12, true), (120, false), (120, true)] {
        let (store, shape) = (store(), [276, rows, 42]);
        match is_sharded {
            true => sharded(store.at("a"), &shape, &[276, 4, 8], &[276, 4, 16]).await,
            false => filled(store.at("a"), &shape, &[276, 4, 8]).await,
        };
        // A stream in C order would fetch each chunk many times with so little memory.
        let engine = Engine::builder().memory(1 << 20).build().unwrap();
        let source = store.at("a").with_engine(engine).with_option("hedge", false);
        let (source, expected) = (Array::open(source).await.unwrap(), counting(&shape));
        store.take_log();
        source.read(..).await.unwrap();
        let once = fetched(&store);
        for name in ["a.npy", "a.npz", "a.safetensors"] {
            let path = folder.path().join(name);
            copy(&source, &path).memory(256 << 10).overwrite(true).run().await.unwrap();
            assert_eq!(fetched(&store), once, "{name}");
            let file = hyperslab::open(&path).await.unwrap();
            let array = match file.clone().into_group() {
                Ok(group) => group.array("a").await,
                Err(_) => file.into_array(),
            };
            assert!(array.unwrap().read(..).await.unwrap() == expected, "{name}");
        }
        // An upload is in C order, so it takes a pass for each half of its memory.
        let bytes = expected.as_bytes().len() as u64;
        for (memory, passes) in [(2 * bytes, 1), (bytes, 2)] {
            let to = self::store();
            copy(&source, to.at("a.npy")).memory(memory).run().await.unwrap();
            assert_eq!(fetched(&store), passes * once);
            assert!(values(to.at("a.npy")).await == expected);
        }
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 3);
}

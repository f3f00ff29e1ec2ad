//! What a read of a remote array asks for.

use std::sync::Arc;

use hyperslab::{Array, Compressor, DataType, Engine, ErrorKind, Selection, Slab};

use super::watched::Watched;

const SHAPE: [usize; 2] = [2100, 1024];

fn values(salt: u32) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..SHAPE[0] * SHAPE[1]).map(|_| rng.u32(0..1 << 16) + salt).collect()
}

/// An array that is one chunk of over 8 MiB, and that chunk as it would be with other values.
async fn large_chunk(compressor: Compressor) -> (Arc<Watched>, Array, Vec<u8>) {
    let store = Arc::new(Watched::default());
    let builder = Array::builder(SHAPE, DataType::UInt32).chunks(SHAPE).compressor(compressor);
    let array = builder.create(store.at("")).await.unwrap();
    array.write(.., Slab::from_vec(SHAPE, values(1)).unwrap()).await.unwrap();
    let other = store.content("0.0").await.unwrap();
    array.write(.., Slab::from_vec(SHAPE, values(0)).unwrap()).await.unwrap();
    store.take_log();
    (store, array, other)
}

#[tokio::test]
async fn a_row_costs_only_its_bytes_or_its_block() {
    for (compressor, requests, bytes) in
        [(Compressor::none(), 1, 4096), (Compressor::default(), 2, 400_000)]
    {
        let (store, array, _) = large_chunk(compressor).await;
        assert_eq!(
            array.read(1500).await.unwrap().as_slice::<u32>().unwrap(),
            &values(0)[1500 * 1024..][..1024]
        );
        let log = store.take_log();
        assert_eq!(log.len(), requests, "{log:?}");
        assert!(log.iter().map(|(_, sent)| sent).sum::<u64>() <= bytes, "{log:?}");
    }
}

#[tokio::test]
async fn a_large_chunk_comes_in_ranges_of_one_version_whatever_the_store_does() {
    let (old, new) = (values(0), values(1));
    for compressor in [Compressor::none(), Compressor::default(), Compressor::zstd(1)] {
        let (store, array, other) = large_chunk(compressor).await;
        let read = async || {
            (array.read(..).await.unwrap().to_vec::<u32>().unwrap(), store.take_log().len())
        };
        let (got, requests) = read().await;
        assert!(got == old && requests > 2);

        store.habits.lock().unwrap().ignores_ranges = true;
        assert!(read().await == (old.clone(), 1));
        *store.habits.lock().unwrap() = Default::default();
        store.habits.lock().unwrap().hides_versions = true;
        assert!(read().await.0 == old);

        *store.habits.lock().unwrap() = Default::default();
        store.habits.lock().unwrap().replace = Some((2, other));
        assert!(read().await.0 == new);
    }
}

#[tokio::test]
async fn a_range_that_is_cut_short_is_an_error() {
    for (compressor, words) in
        [(Compressor::default(), "ends too soon"), (Compressor::zstd(1), "cut short")]
    {
        let (store, array, _) = large_chunk(compressor).await;
        store.habits.lock().unwrap().cuts_ranges = true;
        let error = array.read(..).await.unwrap_err().to_string();
        assert!(error.starts_with("0.0: ") && error.contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_chunk_of_the_wrong_size_is_refused_even_when_read_in_part() {
    for compressor in [Compressor::none(), Compressor::default()] {
        let (store, array, other) = large_chunk(compressor).await;
        store.set("0.0", &other[..other.len() - 1]).await;
        let error = array.read(0).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(error.to_string().starts_with("0.0: "), "{error}");
    }
}

#[tokio::test]
async fn lists_and_points_fetch_each_touched_chunk_once_and_no_other() {
    let store = Arc::new(Watched::default());
    let array =
        Array::builder([9, 9], DataType::UInt8).chunks([3, 3]).create(store.at("")).await.unwrap();
    array.write(.., Slab::from_vec([9, 9], (0..81_u8).collect()).unwrap()).await.unwrap();
    let cases: [(Selection, &[u8], &[&str]); 2] = [
        (([8, 0, 8], [1, 2]).into(), &[73, 74, 1, 2, 73, 74], &["0.0", "2.0"]),
        (Selection::points([[8, 8], [0, 4], [7, 6]]), &[80, 4, 69], &["0.1", "2.2"]),
    ];
    for (selection, want, keys) in cases {
        store.take_log();
        assert_eq!(array.read(selection).await.unwrap().as_bytes(), want);
        let mut asked: Vec<String> = store.take_log().into_iter().map(|(key, _)| key).collect();
        asked.sort();
        assert_eq!(asked, keys);
    }
}

#[tokio::test(start_paused = true)]
async fn a_straggler_is_hedged_and_no_other_request() {
    let (store, engine) =
        (Arc::new(Watched::default()), Engine::builder().max_requests(16).build().unwrap());
    let place = store.at("").with_engine(engine.clone());
    let array = Array::builder([100], DataType::UInt8).chunks([1]).create(place).await.unwrap();
    array.write(.., Slab::from_vec([100], vec![5_u8; 100]).unwrap()).await.unwrap();
    // A handle of its own, which has not learnt from the instant replies above.
    store.habits.lock().unwrap().straggler = Some(50);
    store.take_log();
    let array = Array::open(store.at("").with_engine(engine.clone())).await.unwrap();
    assert_eq!(array.read(..).await.unwrap().as_bytes(), [5; 100]);
    assert_eq!((engine.stats().hedges(), engine.stats().retries()), (1, 0));
}

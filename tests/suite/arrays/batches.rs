//! Many windows in one read, masks, and reads on the caller's thread.

use std::sync::Arc;

use hyperslab::{Array, Compressor, DataType, ErrorKind, Order, Selection, Slab};

use super::watched::Watched;

fn counting(shape: [u64; 2]) -> Slab {
    Slab::from_vec(shape, (0..(shape[0] * shape[1]) as u32).collect()).unwrap()
}

#[tokio::test]
async fn many_windows_equal_single_reads_wherever_the_chunks_lie() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let shape = [1100, 1000];
    let plain = || Array::builder(shape, DataType::UInt32);
    let builders = [
        plain().chunks([70, 300]),
        plain().chunks([70, 300]).order(Order::F),
        plain().chunks([50, 100]).shards([500, 500]),
        // These are large enough to be fetched in ranges, and shared among threads.
        plain().chunks(shape),
        plain().chunks(shape).compressor(Compressor::none()),
    ];
    for (number, builder) in builders.into_iter().enumerate() {
        let local = hyperslab::Location::new(folder.path().join(number.to_string()));
        for place in [local, Arc::new(Watched::default()).at("")] {
            let array = builder.clone().create(place).await.unwrap();
            array.write(.., counting(shape)).await.unwrap();
            for (count, rows, columns) in [(40, 9, 30), (3, 2, 5), (4, 400, 600)] {
                let corners: Vec<_> = (0..count)
                    .map(|_| (rng.u32(..1100 - rows), rng.u32(..1000 - columns)))
                    .collect();
                let windows = corners.iter().map(|&(y, x)| (y..y + rows, x..x + columns));
                let expected = windows.clone().flat_map(|(rows, columns)| {
                    rows.flat_map(move |y| columns.clone().map(move |x| y * 1000 + x))
                });
                let found = array.read_many(windows).await.unwrap();
                assert_eq!(found.shape(), [count, rows.into(), columns.into()]);
                assert!(found.as_slice::<u32>().unwrap().iter().copied().eq(expected), "{number}");
            }
        }
    }
}

#[tokio::test]
async fn windows_and_masks_fetch_each_touched_chunk_once_and_no_other() {
    let store = Arc::new(Watched::default());
    let array = Array::builder([9, 9], DataType::UInt32).chunks([3, 3]);
    let array = array.create(store.at("")).await.unwrap();
    array.write(.., counting([9, 9])).await.unwrap();
    let asked = || {
        let mut keys: Vec<String> = store.take_log().into_iter().map(|(key, _)| key).collect();
        keys.sort();
        keys
    };
    asked();

    let spare = counting([4, 4]);
    let address = spare.as_bytes().as_ptr();
    let read = array.read_many([(0, 2..4), (1, 1..3), (0, 2..4), (8, 7..9)]).reusing(spare);
    let found = read.await.unwrap();
    assert_eq!(found.as_slice::<u32>().unwrap(), [2, 3, 10, 11, 2, 3, 79, 80]);
    assert_eq!(found.as_bytes().as_ptr(), address);
    assert_eq!(asked(), ["0.0", "0.1", "2.2"]);

    let booleans: Vec<bool> = (0..81).map(|at| [1, 9, 80].contains(&at)).collect();
    let mask = Selection::mask([9, 9], &booleans).unwrap();
    assert_eq!(array.read(&mask).await.unwrap().as_slice::<u32>().unwrap(), [1, 9, 80]);
    assert_eq!(asked(), ["0.0", "2.2"]);
    array.write(&mask, Slab::from_vec([3], vec![100_u32, 200, 300]).unwrap()).await.unwrap();
    assert_eq!(asked(), ["0.0", "2.2"]);
    let found = array.read_many([(0, 0..3), (1, 0..1), (8, 7..9)]).concatenate().await.unwrap();
    assert_eq!(found.as_slice::<u32>().unwrap(), [0, 100, 2, 200, 79, 300]);
}

#[tokio::test]
async fn windows_that_do_not_go_together_are_named() {
    let array = Array::builder([9], DataType::UInt8).create(Arc::new(Watched::default()).at(""));
    let array = array.await.unwrap();
    for (read, words) in [
        (array.read_many([0..2, 0..3]), "selection 1 has shape [3], but the first [2]"),
        (array.read_many([0, 9]), "selection 1"),
        (array.read_many([0, 1]).concatenate(), "no axis"),
    ] {
        let error = read.await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidSelection);
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!(array.read_many([0; 0]).await.unwrap().shape(), [0]);
}

#[test]
fn only_a_small_local_read_is_done_on_the_callers_thread_and_needs_no_runtime() {
    let (folder, runtime) = (tempfile::tempdir().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let builder = Array::builder([1024, 512], DataType::UInt32).chunks([64, 512]);
    let (local, remote) = runtime.block_on(async {
        let local = builder.clone().create(folder.path().join("a")).await.unwrap();
        local.write(.., counting([1024, 512])).await.unwrap();
        (local, builder.create(Arc::new(Watched::default()).at("")).await.unwrap())
    });
    let column = |rows| local.try_read_blocking((0..rows, 1)).unwrap();
    let found = column(256).unwrap();
    assert!(found.as_slice::<u32>().unwrap().iter().copied().eq((0..256).map(|y| y * 512 + 1)));
    assert!(column(257).is_none());
    assert!(remote.try_read_blocking(0).unwrap().is_none());
    std::fs::write(folder.path().join("a/0.0"), b"damaged").unwrap();
    let error = local.try_read_blocking(0).unwrap_err();
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains("0.0"), "{error}");
}

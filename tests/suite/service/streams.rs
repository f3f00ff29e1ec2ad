//! Arrays larger than the memory limit, as streams of slabs.

use futures::{StreamExt, TryStreamExt, stream};
use hyperslab::{Array, DataType, Engine, Error, ErrorKind, Selection, Slab};

use super::support::{Fate, Watched, counting, rows, settle};

fn small_engine() -> Engine {
    Engine::builder().memory(64 << 10).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_stream_reads_one_slab_ahead_and_then_waits() {
    let store = Watched::new();
    let array = rows(store.at("a", &small_engine()), 100, 256).await;
    let mut slabs = array.read_stream(..);
    settle().await;
    assert!(store.take_gets().is_empty());

    let first = slabs.try_next().await.unwrap().unwrap();
    let len = first.shape()[0];
    assert!((1..=8).contains(&len));
    assert_eq!(first, counting([len, 256], 0));
    settle().await;
    assert_eq!(store.take_gets().len() as u64, 2 * len);

    // The second slab is there already, and the third stalls.
    store.close_gate(true);
    assert_eq!(slabs.try_next().await.unwrap(), Some(counting([len, 256], len as u32 * 256)));
    settle().await;
    assert_eq!(store.requests.now() as u64, len);
    drop(slabs);
    settle().await;
    assert_eq!(store.requests.now(), 0);
}

#[tokio::test(start_paused = true)]
async fn idle_streams_hold_up_no_other_read() {
    let array = rows(Watched::new().at("a", &small_engine()), 100, 256).await;
    let mut streams: Vec<_> = (0..50).map(|_| array.read_stream(..)).collect();
    for slabs in &mut streams {
        slabs.try_next().await.unwrap();
    }
    assert_eq!(super::support::ends(array.read(..)).await.unwrap(), counting([100, 256], 0));
}

#[tokio::test]
async fn slabs_end_on_the_edges_of_chunks() {
    let store = Watched::new();
    // A slab may have 8 rows, which 3 does not divide.
    let builder = Array::builder([30, 256], DataType::UInt32).chunks([3, 256]);
    let array = builder.create(store.at("a", &small_engine())).await.unwrap();
    let slabs: Vec<Slab> = array.read_stream(..).try_collect().await.unwrap();
    assert!(slabs.len() > 1);
    assert_eq!(store.take_gets().len(), 10);
}

#[tokio::test]
async fn slabs_laid_end_to_end_are_the_selection() {
    let store = Watched::new();
    let builder = Array::builder([5, 7, 6], DataType::UInt32).chunks([2, 3, 4]);
    let whole = builder.create(store.at("a", &small_engine())).await.unwrap();
    whole.write(.., counting([5, 7, 6], 0)).await.unwrap();
    let texts = ["", "3", "1:, ::3, 2", "[4, 0, 4], 1:6", "..., [5, 1]", "2:2", "1, 2, 3"];
    let points = Selection::points((0..40).map(|at| [at % 5, at % 7, at % 6]));
    for max_read in [4, 20, 100, 400] {
        let engine = Engine::builder().max_read(max_read).build().unwrap();
        let array = Array::open(store.at("a", &engine)).await.unwrap();
        for selection in texts.iter().map(|text| text.parse().unwrap()).chain([points.clone()]) {
            let slabs: Vec<Slab> = array.read_stream(&selection).try_collect().await.unwrap();
            let bytes: Vec<&[u8]> = slabs.iter().map(Slab::as_bytes).collect();
            assert!(bytes.iter().all(|bytes| bytes.len() as u64 <= max_read));
            let expected = whole.read(&selection).await.unwrap();
            assert_eq!(bytes.concat(), expected.as_bytes(), "{selection:?}");

            let copy = Array::builder_like(&whole).create(Watched::new().at("b", &small_engine()));
            let copy = copy.await.unwrap();
            let slabs = stream::iter(slabs).map(Ok::<_, Error>);
            copy.write_stream(&selection, slabs).await.unwrap();
            assert_eq!(copy.read(&selection).await.unwrap(), expected, "{selection:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_ends_at_its_first_error() {
    let store = Watched::new();
    let array = rows(store.at("a", &small_engine()), 100, 256).await;
    let mut slabs = array.read_stream(..);
    slabs.try_next().await.unwrap();
    store.next_get(Fate::Fails(ErrorKind::Io));
    assert_eq!(slabs.try_next().await.unwrap_err().kind(), ErrorKind::Io);
    assert!(slabs.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_written_stream_is_pulled_no_faster_than_the_store_takes_it() {
    let store = Watched::new();
    let array = rows(store.at("a", &small_engine()), 100, 4).await;
    let pulled = std::cell::Cell::new(0);
    let slabs = stream::iter(0..100).map(|row| {
        pulled.set(row + 1);
        Ok::<_, Error>(counting([2], 1000 + 2 * row))
    });
    store.close_gate(true);
    let watch = async {
        settle().await;
        assert_eq!(pulled.get(), 1);
        store.close_gate(false);
    };
    tokio::join!(array.write_stream((.., 0..2), slabs), watch).0.unwrap();
    assert_eq!(array.read((.., 0..2)).await.unwrap(), counting([100, 2], 1000));
}

#[tokio::test]
async fn a_written_stream_must_fill_its_selection_exactly() {
    let array = rows(Watched::new().at("a", &small_engine()), 3, 4).await;
    let row = || Ok(counting([4], 7));
    let cases = [
        (vec![row(), row()], ErrorKind::InvalidSelection),
        (vec![row(), row(), row(), row()], ErrorKind::InvalidSelection),
        (vec![Ok(counting([2, 3], 0))], ErrorKind::InvalidSelection),
        (vec![Ok(Slab::scalar(1.5_f32))], ErrorKind::TypeMismatch),
        (vec![row(), Err(Error::new(ErrorKind::Io, "the source broke"))], ErrorKind::Io),
    ];
    for (slabs, kind) in cases {
        assert_eq!(array.write_stream(.., stream::iter(slabs)).await.unwrap_err().kind(), kind);
    }
}

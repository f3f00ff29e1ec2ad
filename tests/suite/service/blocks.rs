//! Streams of blocks, and of strings: what they fetch, and how much they hold.

use futures::TryStreamExt;
use hyperslab::{Array, Axis, Compressor, DataType, Engine, Location, Selection, Slab};

use super::support::counting;
use crate::arrays::watched::Watched;

fn at(store: &std::sync::Arc<Watched>, memory: u64) -> Location {
    store.at("a").with_engine(Engine::builder().memory(memory).build().unwrap())
}

/// Puts the blocks together, and checks that each value comes once and each block is small.
async fn assembled(array: &Array, selection: &Selection, max_bytes: usize) -> Slab {
    let shape = array.shape_of(selection).unwrap();
    let mut values = vec![None; shape.iter().product::<u64>() as usize];
    let mut blocks = array.read_blocks(selection);
    while let Some((position, block)) = blocks.try_next().await.unwrap() {
        assert!(block.as_bytes().len() <= max_bytes, "{:?}", block.shape());
        for (mut number, &value) in (0..).zip(block.as_slice::<u32>().unwrap()) {
            let (mut index, mut stride) = (0, 1);
            for axis in (0..shape.len()).rev() {
                index += (position[axis] + number % block.shape()[axis]) * stride;
                (number, stride) = (number / block.shape()[axis], stride * shape[axis]);
            }
            assert_eq!(values[index as usize].replace(value), None);
        }
    }
    Slab::from_vec(shape, values.into_iter().map(Option::unwrap).collect()).unwrap()
}

#[tokio::test]
async fn blocks_cover_any_selection_and_fetch_each_chunk_once() {
    let store = Default::default();
    let builder = Array::builder([5, 7, 6], DataType::UInt32).chunks([2, 3, 4]);
    let whole = builder.create(at(&store, 1 << 20)).await.unwrap();
    whole.write(.., counting([5, 7, 6], 0)).await.unwrap();
    let in_order = ["", "3", "1:, ::3, 2", "[0, 1, 4], 1:6", "1::2, 2:, 3:", "2:2", "1, 2, 3"];
    let points = Selection::points((0..40).map(|at| [at % 5, at % 7, at % 6]));
    let others = ["[4, 0, 4, 4, 4, 4], 1:6".parse().unwrap(), points];
    for max_bytes in [96, 200, 400, 1000] {
        let array = Array::open(at(&store, 8 * max_bytes)).await.unwrap();
        for selection in in_order.iter().map(|text| text.parse().unwrap()).chain(others.clone()) {
            store.take_log();
            let expected = whole.read(&selection).await.unwrap();
            let once = store.take_log().len();
            assert_eq!(assembled(&array, &selection, max_bytes as usize).await, expected);
            assert!(others.contains(&selection) || store.take_log().len() == once, "{selection:?}");
        }
    }
}

#[tokio::test]
async fn blocks_of_time_series_fetch_the_store_once_at_any_size() {
    for (rows, shards) in [(10, None), (100, None), (10, Some([64, 8, 8])), (100, Some([64, 8, 8]))]
    {
        let (store, shape) = (Default::default(), [64, rows, 30]);
        let builder = Array::builder(shape, DataType::UInt32).compressor(Compressor::zstd(1));
        let builder =
            shards.into_iter().fold(builder.chunks([64, 4, 4]), |it, shards| it.shards(shards));
        let array = builder.create(at(&store, 256 << 10)).await.unwrap();
        array.write(.., counting(shape, 0)).await.unwrap();
        let fetched = || store.take_log().iter().map(|(_, bytes)| bytes).sum::<u64>();
        fetched();
        array.read(..).await.unwrap();
        let once = fetched();
        assert!(assembled(&array, &Selection::from(..), 32 << 10).await == counting(shape, 0));
        assert_eq!(fetched(), once);
        array.read_stream(..).try_collect::<Vec<_>>().await.unwrap();
        assert!(fetched() > once * rows / 10);
    }
}

#[tokio::test]
async fn blocks_of_a_sparse_array_ask_only_for_what_is_stored() {
    let store = Default::default();
    let builder = Array::builder([1_000_000, 1_000_000], DataType::UInt32).chunks([1000, 1000]);
    let array = builder.create(at(&store, 1 << 30)).await.unwrap();
    array.write((20_000..20_001, 0..1), counting([1, 1], 7)).await.unwrap();
    store.take_log();
    let sampled = Selection::from(vec![Axis::from(..).step(10_000); 2]);
    let values = assembled(&array, &sampled, 40_000).await.to_vec::<u32>().unwrap();
    assert_eq!((values[200], values.iter().sum::<u32>()), (7, 7));
    assert!(store.take_log().iter().all(|(key, _)| ["a/", "a/20.0"].contains(&&key[..])));
}

#[tokio::test]
async fn slabs_of_long_strings_keep_their_size_however_many_there_are() {
    for (rows, shards) in [(40, None), (400, None), (400, Some([100, 6]))] {
        let store = Default::default();
        let builder = Array::builder([rows, 6], DataType::String).chunks([2, 3]);
        let builder = shards.into_iter().fold(builder, |it, shards| it.shards(shards));
        let array = builder.create(at(&store, 1 << 20)).await.unwrap();
        let words: Vec<_> = (0..rows * 6).map(|number| format!("{number:2000}")).collect();
        let words = Slab::from_strings([rows, 6], words).unwrap();
        array.write(.., words.clone()).await.unwrap();
        let in_order: Vec<Slab> = array.read_stream(..).try_collect().await.unwrap();
        assert!(
            in_order.iter().map(Slab::as_bytes).collect::<Vec<_>>().concat() == words.as_bytes()
        );
        let blocks: Vec<Slab> =
            array.read_blocks(..).map_ok(|it| it.1).try_collect().await.unwrap();
        for slabs in [in_order, blocks] {
            let sizes = || slabs.iter().map(|slab| slab.as_bytes().len());
            assert_eq!(sizes().sum::<usize>(), words.as_bytes().len());
            assert!(
                (32 << 10..=128 << 10).contains(&sizes().max().unwrap()),
                "{:?}",
                sizes().max()
            );
        }
    }
}

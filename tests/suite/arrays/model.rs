//! Random reads and writes, compared with a plain vector.

use std::sync::Arc;

use fastrand::Rng;
use futures::TryStreamExt;
use hyperslab::store::MemoryStore;
use hyperslab::{
    Array, Axis, BloscCodec, BloscShuffle, ByteOrder, Codec, Compressor, DataType, Engine,
    Location, Order, Selection, Slab, ZarrFormat,
};

/// A random selection, with the shape of its slab and the flat index of each of its values.
fn select(rng: &mut Rng, shape: &[usize]) -> (Selection, Vec<usize>, Vec<usize>) {
    if rng.u8(0..8) == 0 && !shape.contains(&0) {
        let point = |_| shape.iter().map(|&len| rng.usize(0..len)).collect::<Vec<_>>();
        let points: Vec<_> = (0..9).map(point).collect();
        let flatten =
            |point: &Vec<usize>| point.iter().zip(shape).fold(0, |flat, (at, len)| flat * len + at);
        return (Selection::points(&points), vec![9], points.iter().map(flatten).collect());
    }
    let (mut axes, mut kept, mut flat) = (Vec::new(), Vec::new(), vec![0]);
    for &len in shape {
        let form = if len == 0 { 2 } else { rng.u8(0..8) };
        let (start, step) = (rng.usize(0..=len), if form == 3 { rng.usize(2..9) } else { 1 });
        let (axis, positions): (Axis, Vec<usize>) = match form {
            0 => ((start % len).into(), vec![start % len]),
            1 => {
                let list: Vec<usize> = (0..rng.u8(0..6)).map(|_| rng.usize(0..len)).collect();
                (list.clone().into(), list)
            }
            2 | 4 | 5 => ((..).into(), (0..len).collect()),
            _ => {
                let end = rng.usize(start..=len);
                (Axis::from(start..end).step(step), (start..end).step_by(step).collect())
            }
        };
        axes.push(axis);
        kept.extend((form != 0).then_some(positions.len()));
        flat =
            flat.iter().flat_map(|head| positions.iter().map(move |at| head * len + at)).collect();
    }
    (axes.into(), kept, flat)
}

fn compressor(rng: &mut Rng) -> Compressor {
    let inner = [BloscCodec::Lz4, BloscCodec::BloscLz, BloscCodec::Zlib, BloscCodec::Zstd];
    let shuffles = [BloscShuffle::None, BloscShuffle::Byte, BloscShuffle::Bit, BloscShuffle::Auto];
    match rng.u8(0..8) {
        0 | 1 => Compressor::none(),
        2 => Compressor::zstd(1),
        3 => Compressor::gzip(1),
        4 => Compressor::lz4(),
        _ => Compressor::blosc(rng.choice(inner).unwrap(), 1, rng.choice(shuffles).unwrap()),
    }
}

/// Seeds take turns in Zarr v2, v3 and v3 with shards.
async fn compare_with_model(seed: u64, rank: std::ops::Range<u8>, lengths: std::ops::Range<usize>) {
    let rng = &mut Rng::with_seed(seed);
    let shape: Vec<usize> = (0..rng.u8(rank)).map(|_| rng.usize(lengths.clone())).collect();
    let chunks: Vec<usize> =
        shape.iter().map(|&len| rng.usize(1 + lengths.start / 2..len + 3)).collect();
    let types = [
        DataType::UInt8,
        DataType::Int16,
        DataType::Float32,
        DataType::UInt64,
        DataType::Complex128,
    ];
    let data_type = rng.choice(types).unwrap();
    let size = data_type.item_size().unwrap();
    let slab = |shape: &[usize], bytes| {
        Slab::from_bytes(data_type.clone(), shape, ByteOrder::Little, bytes).unwrap()
    };

    let folder = tempfile::tempdir().unwrap();
    let mut place = match rng.bool() {
        true => Location::new(folder.path()).with_option("fsync", rng.u8(0..8) == 0),
        false => Location::in_store(Arc::new(MemoryStore::new()), "a"),
    };
    if rng.u8(0..4) == 0 {
        let small =
            Engine::builder().max_requests(rng.usize(1..4)).memory(1 + 500 * lengths.end as u64);
        place = place.with_engine(small.threads(3).build().unwrap());
    }
    let fill = Slab::scalar(7_u8).cast(data_type.clone()).unwrap();
    let builder = Array::builder(&shape[..], data_type.clone());
    let builder = match seed % 3 {
        0 => builder,
        1 => builder.zarr_format(ZarrFormat::V3),
        _ => builder.shards(Vec::from_iter(chunks.iter().map(|len| len * rng.usize(1..4)))),
    };
    let array = builder
        .chunks(chunks)
        .fill_value(7)
        .order(rng.choice([Order::C, Order::F]).unwrap())
        .byte_order(rng.choice([ByteOrder::Little, ByteOrder::Big]).unwrap())
        .separator(rng.choice(['.', '/']).unwrap())
        .filters((rng.u8(0..4) == 0).then(Codec::shuffle))
        .compressor(compressor(rng))
        .create(&place)
        .await
        .unwrap();

    let mut model = fill.as_bytes().repeat(shape.iter().product());
    let mut spare = Slab::scalar(0_u8);
    for _ in 0..4 {
        let (selection, kept, flat) = select(rng, &shape);
        let salt = rng.usize(0..1000);
        let bytes: Vec<u8> = (0..flat.len() * size)
            .map(|i| (((i + salt) / size) >> (i % size * 3 % 24)) as u8)
            .collect();
        for (item, at) in bytes.chunks(size).zip(flat) {
            model[at * size..][..size].copy_from_slice(item);
        }
        array.write(selection, slab(&kept, bytes)).await.unwrap();

        let (selection, kept, flat) = select(rng, &shape);
        let want: Vec<u8> =
            flat.iter().map(|at| &model[at * size..][..size]).collect::<Vec<_>>().concat();
        let streamed: Vec<Slab> = array.read_stream(&selection).try_collect().await.unwrap();
        assert!(
            streamed.iter().map(Slab::as_bytes).collect::<Vec<_>>().concat() == want,
            "seed {seed}"
        );
        spare = array.read_into(&selection, spare).await.unwrap();
        assert!(spare == slab(&kept, want), "seed {seed}: {selection:?}");
    }
    let whole = Array::open(&place).await.unwrap().read(..).await.unwrap();
    assert!(whole == slab(&shape, model), "seed {seed}");
}

#[tokio::test]
async fn small_arrays_of_any_rank_match_the_model() {
    for seed in 0..750 {
        compare_with_model(seed, 0..5, 0..9).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn arrays_with_large_chunks_match_the_model() {
    for seed in 1000..1024 {
        tokio::spawn(compare_with_model(seed, 2..3, 300..700)).await.unwrap();
    }
}

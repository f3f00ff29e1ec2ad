//! Every way through a pipeline against a naive model, and what each does with damage.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::ErrorKind;
use crate::codec::Output;
use crate::codec::walk::tests::{Sample, random_order};
use crate::dtype::{ByteOrder, Descr, Dialect};
use crate::metadata::{BloscSettings, Codec};
use crate::selection::{Picks, Span};
use crate::slab::Slab;
use crate::store::{ReadAt, Uninit};
use std::sync::Arc;

mod faults;
mod v3;

/// An object that lends nothing, like a file, and counts the bytes that are read.
struct File<'a> {
    content: &'a [u8],
    allowed: Range<u64>,
    read: AtomicU64,
}

fn file(content: &[u8]) -> File<'_> {
    File { content, allowed: 0..content.len() as u64, read: AtomicU64::new(0) }
}

impl ReadAt for File<'_> {
    fn size(&self) -> u64 {
        self.content.len() as u64
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        assert!(self.allowed.start <= offset && offset + buffer.len() as u64 <= self.allowed.end);
        self.read.fetch_add(buffer.len() as u64, Ordering::Relaxed);
        Ok(buffer.write_copy_of_slice(&self.content[offset as usize..][..buffer.len()]))
    }
}

fn metadata(shape: &[usize], data_type: Value, codecs: &[Value]) -> ArrayMetadata {
    let descr = match data_type.as_str() {
        Some("text") => Descr::new(DataType::String, ByteOrder::Little),
        _ => Descr::from_json(&data_type, Dialect::Zarr).unwrap(),
    };
    let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
    let mut metadata = ArrayMetadata::new(shape.clone(), shape, descr);
    metadata.codecs = codecs.iter().map(|codec| Codec::from_v2(codec).unwrap()).collect();
    metadata
}

fn blosc_codec(name: &str, shuffle: u8, level: u8, block_size: usize) -> Value {
    json!({"id": "blosc", "cname": name, "shuffle": shuffle, "clevel": level, "blocksize": block_size})
}

/// A box of a chunk, that goes to `slab_start` of a slab of `slab_shape`.
fn boxed(ranges: &[Range<usize>], slab_start: &[usize], slab_shape: &[usize]) -> ChunkSelection {
    let span = |axis: usize| {
        let (start, count) = (ranges[axis].start, ranges[axis].len());
        let picks = Picks::Strided { start, step: 1, count, slab_start: slab_start[axis] };
        Span { picks, slab_stride: slab_shape[axis + 1..].iter().product() }
    };
    ChunkSelection::Grid((0..ranges.len()).map(span).collect())
}

/// The ways to get a part from a stored object.
#[derive(Clone, Copy, Debug)]
enum Way {
    Memory,
    File,
    Cache,
    Fragments { gap: u64, max_len: u64 },
}

const WAYS: [Way; 5] = [
    Way::Memory,
    Way::File,
    Way::Cache,
    Way::Fragments { gap: 0, max_len: 300 },
    Way::Fragments { gap: 1000, max_len: 150_000 },
];

impl Way {
    fn read(
        self,
        pipeline: &Pipeline,
        stored: &[u8],
        part: &ChunkSelection,
        output: &Arc<Output>,
    ) -> Result<()> {
        let claim = &output.claim(0, part.clone()).unwrap();
        let (gap, max_len) = match self {
            Way::Memory => return pipeline.read(&stored.to_vec(), claim),
            Way::File => return pipeline.read(&file(stored), claim),
            Way::Cache => {
                return pipeline.read_decoded(&pipeline.decode(&file(stored))?, claim);
            }
            Way::Fragments { gap, max_len } => (gap, max_len),
        };
        let mut head = &stored[..0];
        let fragments = loop {
            match pipeline.fragments(part, head, stored.len() as u64, gap, max_len)? {
                Fragments::Ready(fragments) => break fragments,
                Fragments::NeedHead(len) => head = &stored[..len as usize],
                Fragments::Whole => return pipeline.read(&file(stored), claim),
            }
        };
        fragments.iter().try_for_each(|fragment| {
            let range = File { allowed: fragment.bytes.clone(), ..file(stored) };
            pipeline.read_fragment(fragment, &range, claim)
        })
    }
}

/// A random array of one chunk.
struct Model {
    metadata: ArrayMetadata,
    pipeline: Pipeline,
    shape: Vec<usize>,
    /// Little-endian, in the stored order.
    items: Vec<Vec<u8>>,
}

impl Model {
    fn new(rng: &mut Rng, large: bool) -> Model {
        let shape: Vec<usize> = match (large, rng.u8(..3)) {
            (true, 0) => vec![rng.usize(4..9), rng.usize(9000..12_000)],
            (true, _) => vec![rng.usize(20..40), rng.usize(20..40), rng.usize(60..80)],
            (false, 0) => vec![rng.usize(1..70), rng.usize(1..70)],
            (false, _) => (0..rng.usize(..6)).map(|_| rng.usize(1..7)).collect(),
        };
        let record = json!([["a", ">i2"], ["b", "<f4"]]);
        let types =
            json!(["|u1", "<u2", ">u2", "<f4", ">f8", "|V3", ">c16", record, "text", "|V300"]);
        let data_type = types[rng.usize(..if large { 6 } else { 10 })].clone();
        let block_size = if large { 0 } else { [0, 130, 200, 512][rng.usize(..4)] };
        let codecs = match rng.u8(..10) {
            0 | 1 => vec![],
            2 => vec![json!({"id": "zstd", "level": 1})],
            3 if data_type != "text" => {
                vec![json!({"id": "shuffle", "elementsize": 0}), json!({"id": "zlib", "level": 1})]
            }
            4 => vec![json!({"id": "lz4"})],
            5 => vec![blosc_codec("lz4", 1, 1, block_size), json!({"id": "crc32c"})],
            _ => {
                let name = ["lz4", "lz4", "zstd", "blosclz"][rng.usize(..4)];
                vec![blosc_codec(name, rng.u8(..3), rng.u8(..8).min(1), block_size)]
            }
        };
        let mut metadata = metadata(&shape, data_type, &codecs);
        metadata.order = random_order(rng, shape.len());
        while !large && rng.u8(..4) == 0 {
            v3::nest(rng, &mut metadata);
        }
        if rng.bool() {
            let data_type = &metadata.descr.data_type;
            metadata.fill = Some(slab(data_type, &[], &random_items(rng, data_type, 1)));
        }
        let items = random_items(rng, &metadata.descr.data_type, shape.iter().product());
        Model { pipeline: Pipeline::new(&metadata).unwrap(), metadata, shape, items }
    }

    fn data_type(&self) -> &DataType {
        &self.metadata.descr.data_type
    }

    fn fill(&self) -> Vec<u8> {
        let zero = vec![0; self.data_type().item_size().unwrap_or(0)];
        self.metadata.fill.as_ref().map_or(zero, |fill| fill.item(0).to_vec())
    }

    /// The bytes that the chain takes and gives.
    fn chunk(&self) -> Vec<u8> {
        if self.data_type() == &DataType::String {
            let items = slab(self.data_type(), &[self.items.len() as u64], &self.items);
            return [&(self.items.len() as u32).to_le_bytes(), items.as_bytes()].concat();
        }
        let mut bytes = self.items.concat();
        self.metadata.descr.swap().apply(&mut bytes);
        bytes
    }

    /// At times a frame that the metadata does not describe, whose blocks cut through items.
    fn stored(&self, rng: &mut Rng) -> Vec<u8> {
        if self.pipeline.form == Form::Blosc && rng.u8(..4) == 0 {
            let settings = BloscSettings { block_size: rng.usize(100..700), ..Default::default() };
            let mut frame = Vec::new();
            blosc::encode(&self.chunk(), rng.usize(1..20), &settings, &mut frame).unwrap();
            return [frame, vec![0; 16]].concat();
        }
        self.pipeline.chain.encode(&self.chunk(), &mut ChainScratch::default()).unwrap().to_vec()
    }
}

/// Items with noisy first bytes, so that Blosc stores some streams raw and compresses others.
fn random_items(rng: &mut Rng, data_type: &DataType, count: usize) -> Vec<Vec<u8>> {
    let item = |index: usize| match data_type.item_size() {
        Some(size) => {
            let is_noisy = |byte: usize| {
                byte <= size / 2 - usize::from(size == 2) && (size > 1 || index % 3 == 1)
            };
            (0..size)
                .map(|byte| if is_noisy(byte) { rng.u8(..) } else { (index / 99) as u8 })
                .collect()
        }
        None => format!("{}{}", rng.u8(..), "é".repeat(rng.usize(..3))).into_bytes(),
    };
    (0..count).map(item).collect()
}

fn slab(data_type: &DataType, shape: &[u64], items: &[Vec<u8>]) -> Slab {
    let (data_type, shape) = (data_type.clone(), shape.to_vec());
    match data_type {
        DataType::String => Slab::from_items(data_type, shape, items.iter().map(Vec::as_slice)),
        _ => Slab::from_bytes(data_type, shape, ByteOrder::Little, items.concat()),
    }
    .unwrap()
}

fn models() -> impl Iterator<Item = (u64, Rng, Model, Sample)> {
    (0..480).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let model = Model::new(&mut rng, seed % 16 == 0);
        let sample = Sample::new(&mut rng, &model.shape);
        (seed, rng, model, sample)
    })
}

#[test]
fn every_way_of_reading_gives_the_selected_items() {
    for (seed, mut rng, model, sample) in models() {
        let output =
            || Output::new(model.data_type().clone(), sample.slab_shape.clone(), 1, None).unwrap();
        let expect = |items: &[Vec<u8>]| slab(model.data_type(), &sample.slab_shape, items);
        let numbers = sample.items(&model.shape, &model.metadata.order);
        let items: Vec<_> = numbers.iter().map(|&number| model.items[number].clone()).collect();
        let (stored, expected) = (model.stored(&mut rng), expect(&items));
        for way in WAYS {
            let output = output();
            way.read(&model.pipeline, &stored, &sample.part, &output).unwrap();
            assert_eq!(output.finish().unwrap(), expected, "seed {seed}, {way:?}");
        }
        let output = output();
        model.pipeline.fill(&output.claim(0, sample.part.clone()).unwrap()).unwrap();
        assert_eq!(
            output.finish().unwrap(),
            expect(&vec![model.fill(); items.len()]),
            "seed {seed}"
        );
    }
}

#[test]
fn encoding_merges_the_part_with_old_items_or_fill_values() {
    for (seed, mut rng, mut model, sample) in models() {
        let old = rng.bool().then(|| model.stored(&mut rng));
        if old.is_none() {
            model.items = vec![model.fill(); model.items.len()];
        }
        let new = random_items(&mut rng, model.data_type(), sample.part.len());
        for (number, item) in
            sample.items(&model.shape, &model.metadata.order).into_iter().zip(&new)
        {
            model.items[number] = item.clone();
        }
        let values = slab(model.data_type(), &sample.slab_shape, &new);
        let old = old.as_deref().map(file);
        let old = old.as_ref().map(|old| old as &dyn ReadAt);
        let copy = |stored: Option<&[u8]>| stored.unwrap().to_vec();
        let stored = model.pipeline.encode(&values, &sample.part, old, false, copy).unwrap();
        let scratch = &mut ChainScratch::default();
        let decoded = model.pipeline.chain.decode(&stored, None, scratch).unwrap();
        let mut chunk = decoded.bytes.to_vec();
        if let (true, Some(size)) = (decoded.shuffled, model.pipeline.item_size) {
            crate::codec::simd::unshuffle(decoded.bytes, &mut chunk, size);
        }
        assert!(chunk == model.chunk(), "seed {seed}");
    }
}

#[test]
fn threads_write_and_read_the_chunks_of_a_large_slab() {
    let (shape, chunks) = ([128, 128, 272], [64, 64, 136]);
    let values = (0..128 * 128 * 272_u32).map(|i| (i / 3) as u16).collect();
    let values = Slab::from_vec(shape, values).unwrap();
    let lz4 = [blosc_codec("lz4", 1, 5, 0)];
    let bits = [blosc_codec("zstd", 2, 1, 0)];
    for (codecs, order) in
        [(&lz4[..], AxisOrder::C), (&lz4, AxisOrder::F), (&bits, AxisOrder::C), (&[], AxisOrder::C)]
    {
        let mut metadata = metadata(&chunks, json!("<u2"), codecs);
        metadata.order = order;
        let pipeline = Pipeline::new(&metadata).unwrap();
        let output = Output::new(DataType::UInt16, values.shape().to_vec(), 8, None).unwrap();
        let round_trip = |chunk: usize| {
            let start = [0, 1, 2].map(|axis| (chunk >> axis & 1) * chunks[axis]);
            let part = boxed(&chunks.map(|len| 0..len), &start, &shape);
            let claim = output.claim(chunk, part.clone()).unwrap();
            let read = |stored: Option<&[u8]>| pipeline.read(&file(stored.unwrap()), &claim);
            pipeline.encode(&values, &part, None, false, read).unwrap().unwrap();
        };
        std::thread::scope(|scope| {
            scope.spawn(|| (0..4).for_each(round_trip));
            (4..8).for_each(round_trip);
        });
        assert_eq!(output.finish().unwrap(), values);
    }
}

#[test]
fn a_point_costs_the_head_and_part_of_one_block() {
    let shape = [1, 728, 1440];
    let pipeline =
        Pipeline::new(&metadata(&shape, json!("<u4"), &[blosc_codec("lz4", 1, 5, 0)])).unwrap();
    let mut rng = Rng::with_seed(3);
    let values: Vec<u32> = (0..728 * 1440).map(|_| rng.u16(..).into()).collect();
    let slab = Slab::from_vec(shape, values.clone()).unwrap();
    let copy = |stored: Option<&[u8]>| stored.unwrap().to_vec();
    let stored = pipeline.encode(&slab, &ChunkSelection::whole(&shape), None, false, copy).unwrap();

    let point = boxed(&[0..1, 300..301, 7..8], &[0; 3], &[1; 3]);
    assert_eq!(pipeline.access(&point), Access::Ranged { head_len: 4096, share: 0.125 });
    let cut = pipeline.fragments(&point, &stored[..4096], stored.len() as u64, 1 << 20, 1 << 22);
    let Ok(Fragments::Ready(fragments)) = cut else { panic!("{cut:?}") };
    assert_eq!(fragments.len(), 1);
    assert!(fragments[0].bytes.end - fragments[0].bytes.start < stored.len() as u64 / 7);

    let (stored, output) = (file(&stored), Output::new(DataType::UInt32, vec![], 1, None).unwrap());
    pipeline.read(&stored, &output.claim(0, point).unwrap()).unwrap();
    assert_eq!(output.finish().unwrap(), Slab::scalar(values[300 * 1440 + 7]));
    assert!(stored.read.into_inner() < 32 << 10);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_huge_raw_chunk_is_cut_by_what_is_selected() {
    let pipeline = Pipeline::new(&metadata(&[5_000_000, 500], json!("<f4"), &[])).unwrap();
    let ranges = |part: &ChunkSelection| match pipeline.fragments(
        part,
        &[],
        10_000_000_000,
        4096,
        1 << 30,
    ) {
        Ok(Fragments::Ready(all)) => all.into_iter().map(|one| one.bytes).collect::<Vec<_>>(),
        other => panic!("{other:?}"),
    };
    let row = ranges(&boxed(&[4_000_000..4_000_001, 0..500], &[0, 0], &[1, 500]));
    assert_eq!((row.len(), &row[0]), (1, &(8_000_000_000..8_000_002_000)));
    assert_eq!(ranges(&boxed(&[0..5_000_000, 3..4], &[0, 0], &[5_000_000, 1])).len(), 10);
    assert_eq!(pipeline.check_writable().unwrap_err().kind(), ErrorKind::TooLarge);

    let compressed = metadata(&[5_000_000, 500], json!("<f4"), &[json!({"id": "lz4"})]);
    assert_eq!(Pipeline::new(&compressed).err().unwrap().kind(), ErrorKind::TooLarge);
}

#[test]
fn a_chunk_that_is_contiguous_in_the_slab_is_lent() {
    let pipeline = Pipeline::new(&metadata(&[2, 3], json!("|u1"), &[])).unwrap();
    let values = Slab::from_vec([4, 3], vec![1_u8; 12]).unwrap();
    let part = boxed(&[0..2, 0..3], &[2, 0], &[4, 3]);
    let lent =
        pipeline.encode(&values, &part, None, false, |stored| stored.map(<[u8]>::as_ptr_range));
    assert_eq!(lent.unwrap(), Some(values.as_bytes()[6..].as_ptr_range()));
}

#[test]
fn only_a_chunk_with_the_bits_of_a_fill_value_is_skipped() {
    let cases = [
        (Some(0.0), 0.0, true),
        (Some(0.0), -0.0, false),
        (Some(f32::NAN), f32::NAN, true),
        (None, 0.0, false),
    ];
    for (fill, value, expected) in cases {
        for data_type in ["<f4", ">f4"] {
            let mut metadata = metadata(&[2], json!(data_type), &[]);
            metadata.fill = fill.map(Slab::scalar::<f32>);
            let (pipeline, values) =
                (Pipeline::new(&metadata).unwrap(), Slab::from_vec([2], vec![value; 2]).unwrap());
            let skipped =
                pipeline.encode(&values, &ChunkSelection::whole(&[2]), None, true, |stored| {
                    stored.is_none()
                });
            assert_eq!(skipped.unwrap(), expected, "{fill:?} {value} {data_type}");
        }
    }
}

//! What only Zarr v3 has: any transposition, shards within a chunk, and checksums after Blosc.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::*;
use crate::codec::ShardLayout;
use crate::metadata::{Document, IndexSpec, Sharding, ZarrFormat};

const SHAPE: [usize; 3] = [2, 4, 6];

/// Moves the array's codecs into a random shard, or adds a checksum after the one that it has.
pub(super) fn nest(rng: &mut Rng, metadata: &mut ArrayMetadata) {
    let shape = metadata.order.to_stored(&metadata.chunks);
    let mut divisor = |len: u64| (1..=rng.u64(1..=len)).rfind(|n| len.is_multiple_of(*n)).unwrap();
    let chunks: Vec<u64> = shape.iter().map(|&len| divisor(len)).collect();
    if metadata.codecs.iter().any(Codec::takes_items) {
        return metadata.codecs.push(Codec::crc32c());
    }
    let order = random_order(rng, shape.len() + 1);
    let sharding = Sharding {
        order: random_order(rng, shape.len()),
        chunks,
        byte_order: if rng.bool() { ByteOrder::Big } else { ByteOrder::Little },
        codecs: std::mem::take(&mut metadata.codecs),
        index: IndexSpec { at_start: rng.bool(), order, ..IndexSpec::default() },
    };
    metadata.descr = metadata.descr.with_byte_order(ByteOrder::Little);
    metadata.codecs = vec![Codec(CodecKind::Sharding(Arc::new(sharding)))];
}

fn array(members: &Value) -> ArrayMetadata {
    let document = json!({
        "zarr_format": 3, "node_type": "array", "shape": SHAPE, "chunk_key_encoding": "default",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": SHAPE}},
        "data_type": members["data_type"], "fill_value": members["fill_value"],
        "codecs": members["codecs"],
    });
    ZarrFormat::V3.parse_array(&Document::parse(document.to_string().as_bytes()).unwrap()).unwrap()
}

/// Each item's number, but for a corner that has the fill value 7.
fn values(data_type: &DataType, ranges: &[Range<usize>]) -> Slab {
    let mut numbers = Vec::new();
    for i in ranges[0].clone() {
        for j in ranges[1].clone() {
            let number = |k| if j < 2 && k < 3 { 7 } else { (24 * i + 6 * j + k) as u8 };
            numbers.extend(ranges[2].clone().map(number));
        }
    }
    let shape: Vec<u64> = ranges.iter().map(|range| range.len() as u64).collect();
    match data_type {
        DataType::String => Slab::from_strings(shape, numbers.iter().map(u8::to_string)),
        _ => Slab::from_vec(shape, numbers).unwrap().cast(data_type.clone()),
    }
    .unwrap()
}

fn read(metadata: &ArrayMetadata, stored: &[u8], ranges: &[Range<usize>]) -> Result<Slab> {
    let shape: Vec<usize> = ranges.iter().map(Range::len).collect();
    let lengths = shape.iter().map(|&len| len as u64).collect();
    let output = Output::new(metadata.descr.data_type.clone(), lengths, 1, None)?;
    Way::File.read(&Pipeline::new(metadata)?, stored, &boxed(ranges, &[0; 3], &shape), &output)?;
    output.finish()
}

fn encode(metadata: &ArrayMetadata, values: &Slab) -> Vec<u8> {
    let shape: Vec<usize> = values.shape().iter().map(|&len| len as usize).collect();
    let (pipeline, whole) = (Pipeline::new(metadata).unwrap(), ChunkSelection::whole(&shape));
    pipeline.encode(values, &whole, None, false, |stored| stored.unwrap().to_vec()).unwrap()
}

/// The file holds one chunk or shard of `values` each, as zarr-python 3.4 stored it.
#[test]
fn chunks_and_shards_of_zarr_python_are_read_and_written_again() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("zarr_python.json")).unwrap();
    let mut absent = 0;
    for case in &cases {
        let (metadata, codecs) = (array(case), &case["codecs"]);
        let stored = BASE64.decode(case["stored"].as_str().unwrap()).unwrap();
        let check = |chunk: Option<&[u8]>, coords: &[u64]| {
            let lengths = metadata.chunks.iter().map(|&len| len as usize);
            let whole: Vec<_> = lengths.clone().map(|len| 0..len).collect();
            let in_array =
                lengths.zip(coords).map(|(len, &at)| at as usize * len..(at as usize + 1) * len);
            let expected = values(&metadata.descr.data_type, &Vec::from_iter(in_array));
            let Some(chunk) = chunk else {
                let fill = metadata.fill.as_ref().unwrap();
                return assert_eq!(expected.as_bytes(), fill.as_bytes().repeat(expected.len()));
            };
            assert_eq!(read(&metadata, chunk, &whole).unwrap(), expected, "{codecs}");
            let ours = encode(&metadata, &expected);
            assert_eq!(read(&metadata, &ours, &whole).unwrap(), expected, "{codecs}");
        };
        let Some(shards) = &metadata.shards else {
            check(Some(&stored), &[0; 3]);
            continue;
        };
        let (layout, size) =
            (ShardLayout::new(shards, &metadata.chunks).unwrap(), stored.len() as u64);
        let at = |range: Range<u64>| &stored[range.start as usize..range.end as usize];
        let index = layout.decode_index(at(layout.index_range(size).unwrap()), size).unwrap();
        for slot in 0..layout.len() {
            let chunk = index.get(slot).unwrap().map(at);
            absent += usize::from(chunk.is_none());
            check(chunk, &layout.coords(slot));
        }
    }
    assert_eq!((cases.len(), absent), (8, 2));
}

#[test]
fn damage_to_an_inner_chunk_spares_the_others() {
    for (data_type, fill, serializer) in
        [("uint8", json!(7), "bytes"), ("string", json!("7"), "vlen-utf8")]
    {
        let index = [json!({"name": "bytes", "configuration": {"endian": "little"}})];
        let shard = json!({"chunk_shape": [2, 2, 3], "codecs": [serializer, "crc32c"], "index_codecs": index});
        let codecs =
            json!([{"name": "sharding_indexed", "configuration": shard}, "numcodecs.crc32"]);
        let metadata =
            array(&json!({"data_type": data_type, "fill_value": fill, "codecs": codecs}));
        let values = |ranges: &[Range<usize>]| values(&metadata.descr.data_type, ranges);
        let mut stored = encode(&metadata, &values(&SHAPE.map(|len| 0..len)));
        // The first inner chunk is left out, so this is a byte of the second.
        stored[4] ^= 1;
        let outer_sum = crc_fast::crc32_iso_hdlc(&stored[4..]);
        stored[..4].copy_from_slice(&outer_sum.to_le_bytes());

        for sound in [[0..2, 2..4, 0..6], [0..2, 0..4, 1..3]] {
            assert_eq!(read(&metadata, &stored, &sound).unwrap(), values(&sound));
        }
        let error = read(&metadata, &stored, &[1..2, 1..3, 2..4]).unwrap_err().to_string();
        assert!(error.contains("inner chunk [0, 0, 1]") && error.contains("checksum"), "{error}");
    }
}

#[test]
fn blosc_before_a_checksum_is_decoded_by_blocks_and_still_checked() {
    let codecs = |codecs| array(&json!({"data_type": "uint8", "fill_value": 0, "codecs": codecs}));
    let form = |metadata: &ArrayMetadata| Pipeline::new(metadata).unwrap().form;
    assert_eq!(form(&codecs(json!(["bytes", "blosc"]))), Form::Blosc);
    let checked = codecs(json!(["bytes", "blosc", "crc32c"]));
    assert!(matches!(form(&checked), Form::CheckedBlosc(_)));

    let mut stored = encode(&checked, &values(&DataType::UInt8, &SHAPE.map(|len| 0..len)));
    let first = [0..1, 0..1, 0..1];
    assert_eq!(read(&checked, &stored, &first).unwrap().as_bytes(), [7]);
    stored[60] ^= 1;
    assert!(read(&checked, &stored, &first).unwrap_err().to_string().contains("checksum"));
}

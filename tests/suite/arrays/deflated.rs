//! Large deflated members, which are inflated from front to back.

use std::io::Write;
use std::sync::Arc;

use futures::TryStreamExt;
use hyperslab::store::MemoryStore;
use hyperslab::{Array, Axis, CopyBuilder, DataType, Engine, ErrorKind, Group, Location};

use super::watched::Watched;

const ROWS: u64 = 40;
const ROW_LEN: u64 = 1 << 20;

/// Each row has its number, but for its first value.
fn rows() -> Vec<u8> {
    let mut values = Vec::from_iter((0..ROWS).map(|row| vec![row as u8; ROW_LEN as usize]));
    values.iter_mut().for_each(|row| row[0] = 200);
    values.concat()
}

/// At level 0 the zip is as large as its content, so each pass shows in the bytes that are fetched.
fn zip(members: &[(&str, &[u8])], crc_error: u32) -> Vec<u8> {
    let mut zip = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, content) in members {
        let file = zip.new_file(*name).compression_method(rawzip::CompressionMethod::DEFLATE);
        let (entry, _) = file.start().unwrap();
        let mut encoder = flate2::write::DeflateEncoder::new(entry, flate2::Compression::none());
        encoder.write_all(content).unwrap();
        let crc = zlib_rs::crc32::crc32(0, content) ^ crc_error;
        let descriptor = rawzip::DataDescriptorOutput::new(crc, content.len() as u64);
        encoder.finish().unwrap().finish(descriptor).unwrap();
    }
    zip.finish().unwrap()
}

async fn npz(header: Vec<u8>, crc_error: u32) -> (Arc<Watched>, Array) {
    let store = Arc::new(Watched::default());
    store.set("a.npz", zip(&[("a.npy", &[header, rows()].concat())], crc_error)).await;
    let array = Group::open(store.at("a.npz")).await.unwrap().array("a").await.unwrap();
    store.take_log();
    (store, array)
}

fn header() -> Vec<u8> {
    DataType::UInt8.npy_header([ROWS, ROW_LEN]).unwrap()
}

fn fetched_mebibytes(store: &Watched) -> u64 {
    store.take_log().iter().map(|(_, bytes)| bytes).sum::<u64>() >> 20
}

#[tokio::test]
async fn a_read_goes_on_where_the_last_one_ended_or_starts_over() {
    let (store, array) = npz(header(), 0).await;
    for (row, mebibytes) in [(2, 8), (5, 0), (20, 16), (1, 8)] {
        let slab = array.read((u64::from(row), 0..2)).await.unwrap();
        assert_eq!((slab.as_bytes(), fetched_mebibytes(&store)), (&[200, row][..], mebibytes));
    }
    let (odd, column) = (Axis::from(1..ROWS).step(2), Axis::from(..));
    let (odd, column) = tokio::join!(array.read((odd, 7)), array.read((column, 7)));
    assert!(odd.unwrap().as_bytes().iter().copied().eq((1..40).step_by(2)));
    assert!(column.unwrap().as_bytes().iter().copied().eq(0..40));
    assert!(fetched_mebibytes(&store) <= 2 * ROWS);
}

#[tokio::test]
async fn a_copy_inflates_once_whatever_its_chunks() {
    let ((store, array), values) = (npz(header(), 0).await, rows());
    let settings: [fn(CopyBuilder) -> CopyBuilder; 4] = [
        |copy| copy,
        |copy| copy.chunks([1, ROW_LEN / 2]),
        |copy| copy.chunks([ROWS, 1 << 16]),
        |copy| copy.chunks([4, 1 << 18]).shards([ROWS, ROW_LEN]),
    ];
    for (number, set) in settings.into_iter().enumerate() {
        let dest = Location::in_store(MemoryStore::new(), "");
        let copy = hyperslab::copy(&array, dest.clone()).compressor("lz4".parse().unwrap());
        set(copy).memory(32 << 20).run().await.unwrap();
        assert_eq!(fetched_mebibytes(&store), ROWS, "{number}");
        assert!(Array::open(dest).await.unwrap().read(..).await.unwrap().as_bytes() == values);
    }
}

#[tokio::test]
async fn an_array_in_f_order_is_inflated_once_for_a_stream() {
    let mut header = DataType::UInt8.npy_header([ROW_LEN, ROWS]).unwrap();
    let at = header.windows(5).position(|word| word == b"False").unwrap();
    header[at..at + 5].copy_from_slice(b"True ");
    let (store, _) = npz(header, 0).await;
    let engine = Engine::builder().memory(64 << 20).build().unwrap();
    let array = Array::open(store.at("a.npz/a").with_engine(engine)).await.unwrap();
    store.take_log();
    let slabs =
        array.read_stream((.., Axis::from(..).step(2))).try_collect::<Vec<_>>().await.unwrap();
    assert!(slabs.len() > 1);
    assert!(slabs[1].as_bytes()[..20].iter().copied().eq((0..40).step_by(2)));
    assert_eq!(fetched_mebibytes(&store), ROWS);
}

#[tokio::test]
async fn the_read_that_reaches_the_end_checks_the_crc() {
    let (_, array) = npz(header(), 1).await;
    let error = array.read(ROWS - 1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(error.to_string().contains("a.npz (a): it is damaged: its CRC-32"), "{error}");
}

#[tokio::test]
async fn a_large_chunk_of_a_zipped_store_is_read_and_checked() {
    let shape = [ROWS, ROW_LEN];
    let document = serde_json::json!({
        "zarr_format": 2, "shape": shape, "chunks": shape, "dtype": "|u1", "order": "C",
    });
    let mut content = zip(&[(".zarray", document.to_string().as_bytes()), ("0.0", &rows())], 0);
    let (folder, store) = (tempfile::tempdir().unwrap(), Arc::new(Watched::default()));
    for is_sound in [true, false] {
        content[1 << 20] ^= u8::from(!is_sound);
        std::fs::write(folder.path().join("a.zip"), &content).unwrap();
        store.set("a.zip", &content).await;
        for place in [folder.path().join("a.zip").into(), store.at("a.zip")] {
            match Array::open(place).await.unwrap().read((39, 0..2)).await {
                Ok(slab) => assert_eq!((slab.as_bytes(), is_sound), (&[200, 39][..], true)),
                Err(error) => assert!(!is_sound && error.to_string().contains("CRC-32"), "{error}"),
            }
        }
    }
}

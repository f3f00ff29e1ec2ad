//! Record files that are written in other ways than kerchunk's, and damaged ones.

use std::sync::Arc;

use hyperslab::{Array, Engine, ErrorKind, Result};
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::{document, read, store_with};
use crate::arrays::watched::Watched;

/// Row groups of this many rows, each of which points at one byte of `target`.
fn record(settings: WriterPropertiesBuilder, target: &str, groups: &[usize]) -> Vec<u8> {
    let schema = "message m { optional binary path; required int64 offset; required int64 size; }";
    let (schema, settings) = (Arc::new(parse_message_type(schema).unwrap()), settings.build());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(settings)).unwrap();
    for &rows in groups {
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let paths = vec![ByteArray::from(target); rows];
        column.typed::<ByteArrayType>().write_batch(&paths, Some(&vec![1; rows]), None).unwrap();
        column.close().unwrap();
        for numbers in [Vec::from_iter((0..rows as i64).map(|row| row % 256)), vec![1; rows]] {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<Int64Type>().write_batch(&numbers, None, None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

async fn set_of(rows: u64, record: &[u8]) -> Arc<Watched> {
    let store = store_with("").await;
    let metadata = json!({"record_size": rows, "metadata": {"a/.zarray": document(rows, 1)}});
    store.set("set.parq/.zmetadata", metadata.to_string()).await;
    store.set("set.parq/a/refs.0.parq", record).await;
    store
}

async fn values(rows: u64, record: &[u8]) -> Result<Vec<u8>> {
    read(set_of(rows, record).await.at("set.parq/a")).await
}

#[tokio::test]
async fn pages_of_both_versions_in_several_row_groups() {
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        for compression in [Compression::SNAPPY, Compression::ZSTD(Default::default())] {
            let settings = WriterProperties::builder().set_writer_version(version);
            let record = record(settings.set_compression(compression), "values", &[200, 2]);
            assert_eq!(values(202, &record).await.unwrap(), Vec::from_iter((0..200).chain(0..2)));
        }
    }
}

#[tokio::test]
async fn a_record_file_is_fetched_once_however_little_memory_there_is() {
    let record = record(WriterProperties::builder(), "values", &[20_000]);
    for memory in [16 << 20, 1 << 30] {
        let (store, engine) = (set_of(20_000, &record).await, Engine::builder().memory(memory));
        let location = store.at("set.parq/a").with_engine(engine.build().unwrap());
        let array = Array::open(location).await.unwrap();
        for at in [3, 19_999] {
            assert_eq!(array.read(at).await.unwrap().to_vec::<u8>().unwrap(), [at as u8]);
        }
        assert_eq!(store.take_log().iter().filter(|(key, _)| key.contains("refs.")).count(), 1);
    }
}

#[tokio::test]
async fn rows_must_agree_with_the_record_size_and_the_limits() {
    let settings = WriterProperties::builder;
    // Snappy starts with the inflated length, and this dictionary page with that of "values".
    let mut bomb = record(settings().set_compression(Compression::SNAPPY), "values", &[1]);
    let page = bomb.windows(3).position(|bytes| bytes == b"\x0a\x24\x06").unwrap();
    bomb[page..page + 5].copy_from_slice(b"\x81\x80\x80\x80\x02");
    for (rows, record, complaint) in [
        (3, record(settings(), "values", &[2]), "it has 2 rows"),
        (3, record(settings(), "values", &[4]), "it has 4 rows"),
        (600, record(settings(), "values", &[1; 600]), "limit of 64 KiB"),
        (1, bomb, "limit of 512 MiB"),
    ] {
        let error = values(rows, &record).await.unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn the_deepest_schema_that_fits_a_footer_is_an_error() {
    // In Thrift: version 1, and a list of 9,000 groups that are required, unnamed and have one child.
    let groups = b"\x35\x00\x18\x00\x15\x02\x00".repeat(9000);
    let footer = [b"\x15\x02\x19\xfc\xa8\x46", &groups[..], b"\x00"].concat();
    let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    assert_eq!(values(1, &file).await.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn any_damage_is_values_or_an_error() {
    let sound = record(WriterProperties::builder(), "values", &[4]);
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..400 {
        let mut damaged = sound.clone();
        for _ in 0..rng.usize(1..4) {
            damaged[rng.usize(..sound.len())] = rng.u8(..);
        }
        if let Err(error) = values(4, &damaged).await {
            assert!(
                error.kind() != ErrorKind::Io && !error.to_string().contains("gave up"),
                "{error}"
            );
            refused += 1;
        }
    }
    assert!(refused > 100, "{refused}");
}

//! Parses one record file of references, within limits that the `parquet` crate lacks.

use std::collections::HashSet;
use std::io::Read;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::value;
use crate::chunks::Reference;
use crate::error::{Error, Result, refuse_lfs_pointer};

pub(super) const MAX_ROWS: u64 = 2_000_000;
/// The most that the pages of one file may inflate to.
const MAX_INFLATED_BYTES: u64 = 512 << 20;
const MAX_FOOTER_BYTES: u32 = 64 << 10;
/// The crate parses a schema by recursion. This holds the deepest one that fits in a footer.
const STACK_BYTES: usize = 64 << 20;

pub(super) struct Record {
    /// Without the nulls at the end.
    pub rows: Vec<Option<Reference>>,
    /// About the memory that it takes.
    pub size: u64,
}

impl Record {
    pub fn get(&self, row: usize) -> Option<Reference> {
        self.rows.get(row)?.clone()
    }
}

/// Parses a file that must have so many `rows`.
pub(super) fn parse(file: Bytes, rows: RangeInclusive<u64>) -> Result<Record> {
    refuse_lfs_pointer(&file)?;
    if let Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) = file.last_chunk()
        && u32::from_le_bytes([a, b, c, d]) > MAX_FOOTER_BYTES
    {
        let limit = MAX_FOOTER_BYTES >> 10;
        return Err(Error::too_large(format_args!(
            "the Parquet footer is past the limit of {limit} KiB"
        )));
    }
    // The crate also panics on some damage, which the thread turns into an error.
    let builder = thread::Builder::new().name("parquet".to_owned()).stack_size(STACK_BYTES);
    let parser = builder.spawn(move || read(file, rows));
    let parser = parser.map_err(|cause| Error::io("start a thread", &cause))?;
    parser.join().map_err(|_| damaged("its reader gave up"))?
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the Parquet file is damaged: {cause}"))
}

fn read(file: Bytes, expected: RangeInclusive<u64>) -> Result<Record> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(damaged)?;
    let counts = metadata.row_groups().iter().map(|group| group.num_rows() as u64);
    let count = counts.fold(0, u64::saturating_add);
    if count > MAX_ROWS {
        return Err(Error::too_large(format_args!(
            "its {count} rows are past the limit of {MAX_ROWS}"
        )));
    }
    if !expected.contains(&count) {
        return Err(damaged(format_args!(
            "it has {count} rows, which does not agree with `record_size`"
        )));
    }
    let mut reader = Reader { file: Arc::new(file), bytes_left: MAX_INFLATED_BYTES, kept: 0 };
    let (mut rows, mut targets) = (Vec::new(), HashSet::new());
    for group in metadata.row_groups() {
        if column(group, "path").or(column(group, "raw")).is_none() {
            return Err(damaged("it has neither the column `path` nor `raw`"));
        }
        let (paths, raws) = (reader.bytes(group, "path")?, reader.bytes(group, "raw")?);
        let ranges =
            reader.numbers(group, "offset")?.into_iter().zip(reader.numbers(group, "size")?);
        for ((path, raw), range) in paths.into_iter().zip(raws).zip(ranges) {
            rows.push(match (raw, path, range) {
                (Some(raw), ..) => {
                    reader.keep(raw.len())?;
                    Some(Reference::Inline(Bytes::copy_from_slice(raw.data())))
                }
                (_, Some(path), (Some(offset), Some(size))) => {
                    let target = reader.target(&path, &mut targets)?;
                    Some(match (offset, size) {
                        (0, 0) => Reference::At(target, None),
                        _ => value::range(target, offset, size)?,
                    })
                }
                (_, Some(_), _) => return Err(damaged("a row has a path, but no offset or size")),
                _ => None,
            });
        }
    }
    rows.truncate(rows.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
    rows.shrink_to_fit();
    Ok(Record { size: size_of_val(&*rows) as u64 + reader.kept, rows })
}

fn column<'a>(group: &'a RowGroupMetaData, name: &str) -> Option<&'a ColumnChunkMetaData> {
    group.columns().iter().find(|column| column.column_path().parts() == [name])
}

struct Reader {
    file: Arc<Bytes>,
    bytes_left: u64,
    /// The bytes of the targets and the inline chunks so far.
    kept: u64,
}

impl Reader {
    /// Counts bytes that are inflated, or copied out of a dictionary.
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes as u64).ok_or_else(|| {
            let limit = MAX_INFLATED_BYTES >> 20;
            Error::too_large(format_args!(
                "the Parquet file inflates past the limit of {limit} MiB"
            ))
        })?;
        Ok(())
    }

    fn keep(&mut self, bytes: usize) -> Result<()> {
        self.kept += bytes as u64;
        self.spend(bytes)
    }

    fn target(&mut self, path: &ByteArray, known: &mut HashSet<Arc<str>>) -> Result<Arc<str>> {
        self.spend(path.len())?;
        let path = str::from_utf8(path.data()).map_err(damaged)?;
        if let Some(target) = known.get(path) {
            return Ok(target.clone());
        }
        self.kept += path.len() as u64;
        let target = Arc::<str>::from(path);
        known.insert(target.clone());
        Ok(target)
    }

    fn bytes(&mut self, group: &RowGroupMetaData, name: &str) -> Result<Vec<Option<ByteArray>>> {
        if column(group, name).is_some_and(|it| it.column_type() == Type::BYTE_ARRAY) {
            return self.values::<ByteArrayType>(group, name);
        }
        // A column of nulls alone has whichever type its writer guessed.
        match self.numbers(group, name)? {
            all if all.iter().all(Option::is_none) => Ok(vec![None; all.len()]),
            _ => Err(damaged(format_args!("the column `{name}` holds numbers"))),
        }
    }

    fn numbers(&mut self, group: &RowGroupMetaData, name: &str) -> Result<Vec<Option<i64>>> {
        match column(group, name).map(ColumnChunkMetaData::column_type) {
            Some(Type::INT32) => {
                let narrow = self.values::<Int32Type>(group, name)?;
                Ok(narrow.into_iter().map(|value| value.map(i64::from)).collect())
            }
            None | Some(Type::INT64) => self.values::<Int64Type>(group, name),
            Some(other) => Err(damaged(format_args!("the column `{name}` has the type {other}"))),
        }
    }

    /// A value for each row. A column that is left out holds nulls.
    fn values<T: DataType>(
        &mut self,
        group: &RowGroupMetaData,
        name: &str,
    ) -> Result<Vec<Option<T::T>>> {
        let count = group.num_rows() as usize;
        let Some(column) = column(group, name) else { return Ok(vec![None; count]) };
        let pages = Box::new(Pages(self.pages(column, count)?.into_iter()));
        let mut reader = ColumnReaderImpl::<T>::new(column.column_descr_ptr(), pages);
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let (read, ..) =
            reader.read_records(count, Some(&mut levels), None, &mut values).map_err(damaged)?;
        if read != count {
            return Err(damaged(format_args!("the column `{name}` has {read} of {count} rows")));
        }
        let mut values = values.into_iter();
        Ok((0..count).map(|row| (levels.get(row) != Some(&0)).then(|| values.next())?).collect())
    }

    /// The pages of a column. The crate would inflate and allocate whatever their headers claim.
    fn pages(&mut self, column: &ColumnChunkMetaData, rows: usize) -> Result<Vec<Page>> {
        let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
        if start < 0 || column.compressed_size() < 0 {
            return Err(damaged("a column has a negative offset or size"));
        }
        let stored =
            column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build();
        let reader =
            SerializedPageReader::new(self.file.clone(), &stored.map_err(damaged)?, rows, None);
        let mut pages = Vec::new();
        for page in reader.map_err(damaged)? {
            let mut page = page.map_err(damaged)?;
            self.spend(size_of::<Page>())?;
            if u64::from(page.num_values()) > MAX_ROWS {
                return Err(damaged("a page has more values than a file may have rows"));
            }
            let encoding = page.encoding();
            if !matches!(
                encoding,
                Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
            ) {
                return Err(Error::unsupported(format_args!(
                    "the Parquet encoding {encoding} is not supported"
                )));
            }
            match &mut page {
                Page::DataPageV2 { is_compressed: false, .. } => {}
                Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                    let levels = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                    *buf = self.inflate(buf, levels, column.compression())?;
                }
                Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => {
                    *buf = self.inflate(buf, 0, column.compression())?;
                }
            }
            pages.push(page);
        }
        Ok(pages)
    }

    /// A page whose bytes after the first `plain` are compressed.
    fn inflate(&mut self, page: &Bytes, plain: usize, compression: Compression) -> Result<Bytes> {
        let (head, stored) =
            page.split_at_checked(plain).ok_or_else(|| damaged("a page is cut short"))?;
        let decoder: Box<dyn Read> = match compression {
            _ if stored.is_empty() => return Ok(page.clone()),
            Compression::UNCOMPRESSED => return Ok(page.clone()),
            Compression::SNAPPY => {
                self.spend(snap::raw::decompress_len(stored).map_err(damaged)?)?;
                let values = snap::raw::Decoder::new().decompress_vec(stored).map_err(damaged)?;
                return Ok([head, &values].concat().into());
            }
            Compression::GZIP(_) => Box::new(MultiGzDecoder::new(stored)),
            Compression::ZSTD(_) => Box::new(zstd::Decoder::with_buffer(stored).map_err(damaged)?),
            other => {
                let problem = format!("the Parquet compression {other} is not supported");
                return Err(Error::unsupported(problem).advise("write the references with zstd"));
            }
        };
        let mut inflated = head.to_vec();
        let len = decoder.take(self.bytes_left + 1).read_to_end(&mut inflated).map_err(damaged)?;
        self.spend(len).map(|()| inflated.into())
    }
}

/// Pages that were checked and inflated.
struct Pages(std::vec::IntoIter<Page>);

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Ok)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        Ok(self.0.next())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        Ok(self.0.as_slice().first().map(|page| PageMetadata {
            num_rows: None,
            num_levels: Some(page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.get_next_page().map(drop)
    }
}

//! IDX, the format of MNIST: two zeros, a type, a rank, the shape and the values, all big-endian.

use super::content::{Content, GZIP_MAGIC};
use super::method::Method;
use super::tensor::{Tensor, byte_len};
use super::window::{Window, check_length};
use crate::dtype::{ByteOrder, DataType, Descr};
use crate::error::{Error, Result};

const MAX_HEADER_LEN: u64 = 4 + 4 * 255;

fn data_type(code: u8) -> Option<DataType> {
    Some(match code {
        0x08 => DataType::UInt8,
        0x09 => DataType::Int8,
        0x0b => DataType::Int16,
        0x0c => DataType::Int32,
        0x0d => DataType::Float32,
        0x0e => DataType::Float64,
        _ => return None,
    })
}

pub(super) fn is_likely(head: &[u8]) -> bool {
    matches!(head, [0, 0, code, 1..=64, ..] if data_type(*code).is_some())
}

pub(super) async fn read(file: Window) -> Result<Tensor> {
    let gzipped = file.blob().head().starts_with(GZIP_MAGIC);
    let file = Content::new(file, if gzipped { Method::Gzip } else { Method::Stored });
    let start = file.prefix(MAX_HEADER_LEN).await?;
    check_length("the IDX header", 4, start.len() as u64)?;
    let [0, 0, code, rank, ..] = start[..] else {
        return Err(match gzipped {
            true => {
                Error::unsupported("unknown format: this gzip file holds no IDX; gunzip it first")
            }
            false => Error::corrupt("not an IDX file: its magic is not two zero bytes"),
        });
    };
    let data_type = data_type(code)
        .ok_or_else(|| Error::corrupt(format_args!("unknown IDX type code {code:#04x}")))?;
    let header_len = 4 + 4 * usize::from(rank);
    check_length("the IDX header", header_len as u64, start.len() as u64)?;
    let lengths = start[4..header_len].as_chunks().0;
    let shape: Vec<u64> = lengths.iter().map(|&len| u32::from_be_bytes(len).into()).collect();
    let (chunk, decoding) = file.chunk(&start[..header_len], byte_len(&data_type, &shape)?)?;
    let descr = Descr::new(data_type, ByteOrder::Big);
    Ok(Tensor { descr, shape, fortran_order: false, chunk, decoding })
}

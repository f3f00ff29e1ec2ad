//! pcodec's standalone format, which holds numbers and names their type.

use bytemuck::Pod;
use half::f16;
use pco::data_types::{Number, NumberType};
use pco::standalone::{DecompressorItem, FileDecompressor, simple_compress};
use pco::{ChunkConfig, DeltaSpec, FULL_BATCH_N, ModeSpec, PagingSpec};

use super::scratch::{Size, cannot_compress, damaged};
use crate::codec::scratch::reserve;
use crate::dtype::DataType;
use crate::error::{Error, Result};
use crate::metadata::{PcodecDelta, PcodecSettings};

/// How many numbers are decoded at a time.
const BATCH: usize = 16 * FULL_BATCH_N;

/// Gives the bytes of the numbers, whatever their type: after `bitround`, numcodecs stores integers.
pub(crate) fn decode(src: &[u8], size: Size, out: &mut Vec<u8>) -> Result<usize> {
    let (file, chunks) = FileDecompressor::new(src).map_err(damaged)?;
    let decode = match file.peek_number_type_or_termination(chunks).map_err(damaged)? {
        Some(NumberType::F16) => decode_as::<f16>,
        Some(NumberType::F32) => decode_as::<f32>,
        Some(NumberType::F64) => decode_as::<f64>,
        Some(NumberType::I8) => decode_as::<i8>,
        Some(NumberType::I16) => decode_as::<i16>,
        Some(NumberType::I32) => decode_as::<i32>,
        Some(NumberType::I64) => decode_as::<i64>,
        Some(NumberType::U8) | None => decode_as::<u8>,
        Some(NumberType::U16) => decode_as::<u16>,
        Some(NumberType::U32) => decode_as::<u32>,
        Some(NumberType::U64) => decode_as::<u64>,
        Some(other) => return Err(Error::unsupported(format_args!("it holds {other:?}"))),
    };
    out.clear();
    decode(&file, chunks, size, out).map(|()| out.len())
}

fn decode_as<T: Number + Pod>(
    file: &FileDecompressor,
    mut src: &[u8],
    size: Size,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut batch = [T::zeroed(); BATCH];
    while let DecompressorItem::Chunk(mut chunk) = file.chunk_decompressor(src).map_err(damaged)? {
        let mut left = chunk.n();
        if out.len() + left * size_of::<T>() > size.max() {
            return Err(size.exceeded());
        }
        while left > 0 {
            let numbers = &mut batch[..left.min(BATCH)];
            chunk.read(numbers).map_err(damaged)?;
            reserve(out, size_of_val(numbers))?;
            out.extend_from_slice(bytemuck::cast_slice(numbers));
            left -= numbers.len();
        }
        src = chunk.into_src();
    }
    Ok(())
}

pub(crate) fn encode(
    src: &[u8],
    data_type: Option<&DataType>,
    settings: &PcodecSettings,
    out: &mut Vec<u8>,
) -> Result<usize> {
    let encode = match data_type {
        Some(DataType::Float16) => encode_as::<f16>,
        Some(DataType::Float32) => encode_as::<f32>,
        Some(DataType::Float64) => encode_as::<f64>,
        Some(DataType::Int8) => encode_as::<i8>,
        Some(DataType::Int16) => encode_as::<i16>,
        Some(DataType::Int32) => encode_as::<i32>,
        Some(DataType::Int64 | DataType::DateTime(_) | DataType::TimeDelta(_)) => encode_as::<i64>,
        Some(DataType::UInt8) => encode_as::<u8>,
        Some(DataType::UInt16) => encode_as::<u16>,
        Some(DataType::UInt32) => encode_as::<u32>,
        Some(DataType::UInt64) => encode_as::<u64>,
        _ => return Err(cannot_compress("it holds no numbers")),
    };
    let config = ChunkConfig::default()
        .with_compression_level(settings.level.into())
        .with_mode_spec(if settings.classic { ModeSpec::Classic } else { ModeSpec::Auto })
        .with_delta_spec(match settings.delta {
            PcodecDelta::Auto => DeltaSpec::Auto,
            PcodecDelta::None => DeltaSpec::NoOp,
            PcodecDelta::Consecutive(order) => DeltaSpec::TryConsecutive(order.into()),
            PcodecDelta::Lookback => DeltaSpec::TryLookback,
        })
        .with_paging_spec(PagingSpec::EqualPagesUpTo(settings.page_len.get()))
        .with_enable_8_bit(true);
    *out = encode(src, &config)?;
    Ok(out.len())
}

fn encode_as<T: Number + Pod>(src: &[u8], config: &ChunkConfig) -> Result<Vec<u8>> {
    match bytemuck::try_cast_slice::<u8, T>(src) {
        Ok(numbers) => simple_compress(numbers, config),
        Err(_) => simple_compress(&bytemuck::pod_collect_to_vec::<u8, T>(src), config),
    }
    .map_err(cannot_compress)
}

//! The safetensors format: a length, a JSON header, and the tensors back to back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::blob::Blob;
use super::json::{duplicate, for_each_member, utf8};
use super::tensor::{Tensor, byte_len};
use super::window::{Window, check_length};
use crate::dtype::{ByteOrder, DataType, Descr};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::Attributes;

pub(crate) const MAX_HEADER_LEN: u64 = 100_000_000;

/// The member of the header that is no tensor.
pub(crate) const METADATA: &str = "__metadata__";

/// The types, in the order in which the `safetensors` package writes their tensors.
pub(crate) static TYPES: [(&str, DataType); 22] = [
    ("U64", DataType::UInt64),
    ("I64", DataType::Int64),
    ("F64", DataType::Float64),
    ("C64", DataType::Complex64),
    ("F32", DataType::Float32),
    ("U32", DataType::UInt32),
    ("I32", DataType::Int32),
    ("BF16", DataType::BFloat16),
    ("F16", DataType::Float16),
    ("U16", DataType::UInt16),
    ("I16", DataType::Int16),
    ("F8_E5M2FNUZ", DataType::Float8E5M2Fnuz),
    ("F8_E4M3FNUZ", DataType::Float8E4M3Fnuz),
    ("F8_E8M0", DataType::Float8E8M0Fnu),
    ("F8_E4M3", DataType::Float8E4M3Fn),
    ("F8_E5M2", DataType::Float8E5M2),
    ("I8", DataType::Int8),
    ("U8", DataType::UInt8),
    ("F6_E3M2", DataType::Float6E3M2Fn),
    ("F6_E2M3", DataType::Float6E2M3Fn),
    ("F4", DataType::Float4E2M1Fn),
    ("BOOL", DataType::Bool),
];

pub(super) struct Header {
    pub tensors: BTreeMap<String, Tensor>,
    /// `__metadata__`.
    pub attributes: Attributes,
}

/// The format has no magic, but a length that fits and the start of an object are unlikely else.
pub(super) fn is_likely(head: &[u8], size: u64) -> bool {
    head.split_first_chunk().is_some_and(|(len, text)| {
        let len = u64::from_le_bytes(*len);
        (1..=size - 8).contains(&len) && text.trim_ascii_start().starts_with(b"{")
    })
}

pub(super) async fn read(blob: &Arc<Blob>) -> Result<Header> {
    check_length("the length of the safetensors header", 8, blob.size())?;
    let len = blob.head().first_chunk().copied().map_or(0, u64::from_le_bytes);
    check_header_len(len)?;
    let (file, what) = (Window::whole(blob), "the safetensors header");
    let text = file.part(8, len, what)?.prefix(len).await?;
    let data = file.part(8 + len, blob.size() - 8 - len, what)?;
    blob.compute(move || parse(&text, &data).map_err(|error| error.context("safetensors header")))
        .await
}

pub(crate) fn check_header_len(len: u64) -> Result<()> {
    if len > MAX_HEADER_LEN {
        return Err(Error::too_large(format_args!(
            "the safetensors header takes {len} bytes; the limit is 100 MB"
        )));
    }
    Ok(())
}

fn parse(text: &Bytes, data: &Window) -> Result<Header> {
    let (mut entries, mut metadata) = (BTreeMap::new(), None);
    for_each_member(utf8(text)?, |name, value| {
        let repeated = if name == METADATA {
            metadata
                .replace(parse_metadata(value).map_err(|error| error.context(METADATA))?)
                .is_some()
        } else {
            let entry = check_name(&name).and_then(|()| Entry::parse(value));
            let entry = entry.map_err(|error| error.context(format_args!("tensor {name:?}")))?;
            entries.insert(name.clone(), entry).is_some()
        };
        if repeated { Err(duplicate(&name)) } else { Ok(()) }
    })?;
    check_coverage(&entries, data.len())?;
    let tensors = entries.into_iter().map(|(name, Entry { data_type, shape, offsets })| {
        let chunk = data.part(offsets.start, offsets.end - offsets.start, "a tensor")?;
        let descr = Descr::new(data_type, ByteOrder::Little);
        Ok((name, Tensor { descr, shape, fortran_order: false, chunk, decoding: None }))
    });
    Ok(Header {
        tensors: tensors.collect::<Result<_>>()?,
        attributes: metadata.unwrap_or_default(),
    })
}

fn parse_metadata(value: &RawValue) -> Result<Attributes> {
    if value.get() == "null" {
        return Ok(Attributes::new());
    }
    for_each_member(value.get(), |name, value| match value.get().starts_with('"') {
        true => Ok(()),
        false => Err(Error::corrupt(format_args!("{name:?} is not a string"))),
    })?;
    value.get().parse().map_err(|error: Error| match error.kind() {
        ErrorKind::InvalidInput => error.with_kind(ErrorKind::Corrupt),
        _ => error,
    })
}

struct Entry {
    data_type: DataType,
    shape: Vec<u64>,
    offsets: Range<u64>,
}

impl Entry {
    fn parse(value: &RawValue) -> Result<Entry> {
        let (mut dtype, mut shape, mut offsets) = (None, None, None);
        for_each_member(value.get(), |name, value| {
            let slot = match name.as_str() {
                "dtype" => &mut dtype,
                "shape" => &mut shape,
                "data_offsets" => &mut offsets,
                _ => return Ok(()),
            };
            slot.replace(value).map_or(Ok(()), |_| Err(duplicate(&name)))
        })?;
        let dtype: String = field("dtype", dtype)?;
        let (_, data_type) = TYPES
            .iter()
            .find(|(name, _)| *name == dtype)
            .ok_or_else(|| Error::unsupported(format_args!("unknown dtype {dtype:?}")))?;
        let shape: Vec<u64> = field("shape", shape)?;
        let [start, end]: [u64; 2] = field("data_offsets", offsets)?;
        let len = byte_len(data_type, &shape)?;
        if end.checked_sub(start) != Some(len) {
            return Err(Error::corrupt(format_args!(
                "shape {shape:?} of {dtype} takes {len} bytes, but `data_offsets` is [{start}, {end}]"
            )));
        }
        Ok(Entry { data_type: data_type.clone(), shape, offsets: start..end })
    }
}

fn field<T: DeserializeOwned>(name: &str, value: Option<&RawValue>) -> Result<T> {
    const MAX_LEN: usize = 64 << 10;
    let text = value.ok_or_else(|| Error::corrupt(format_args!("`{name}` is missing")))?.get();
    if text.len() > MAX_LEN {
        return Err(Error::too_large(format_args!(
            "`{name}` is over the limit of {MAX_LEN} bytes"
        )));
    }
    serde_json::from_str(text).map_err(|cause| Error::corrupt(format_args!("`{name}`: {cause}")))
}

/// The tensors must tile the data, or a file could hide bytes or give the same ones two meanings.
fn check_coverage(entries: &BTreeMap<String, Entry>, data_len: u64) -> Result<()> {
    let mut by_offset: Vec<_> =
        entries.iter().map(|(name, entry)| (&entry.offsets, name)).collect();
    by_offset.sort_unstable_by_key(|(offsets, _)| (offsets.start, offsets.end));
    let mut end = 0;
    for (offsets, name) in by_offset {
        if offsets.start != end {
            let fault =
                if offsets.start < end { "overlap the tensor before" } else { "leave a gap" };
            return Err(Error::corrupt(format_args!(
                "the offsets of tensor {name:?} {fault}: they start at {}, not at {end}",
                offsets.start
            )));
        }
        end = offsets.end;
    }
    check_length("the tensors' data", end, data_len)?;
    if end < data_len {
        return Err(Error::corrupt(format_args!(
            "the offsets cover only {end} of the {data_len} bytes of data"
        )));
    }
    Ok(())
}

/// Any name will do but the empty one, which is the group's own.
pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() { Err(Error::unsupported("a tensor's name is empty")) } else { Ok(()) }
}

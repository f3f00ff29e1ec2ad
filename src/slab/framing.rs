//! How a slab holds items of variable length: each after its length.

use super::buffer::out_of_memory;
use crate::dtype::DataType;
use crate::error::{Error, Result};

/// The bytes of the length before each variable-length item.
pub(super) const PREFIX: usize = size_of::<u32>();

/// Finds the bounds of `count` variable-length items that fill `bytes`, and checks their text.
pub(super) fn index_items(data_type: &DataType, bytes: &[u8], count: usize) -> Result<Vec<usize>> {
    let mut bounds = Vec::new();
    let max_len = count.min(bytes.len() / PREFIX) + 1;
    bounds.try_reserve_exact(max_len).map_err(|_| out_of_memory(max_len * size_of::<usize>()))?;
    bounds.push(0);
    let (mut rest, may_be_invalid) = (bytes, *data_type == DataType::String && !bytes.is_ascii());
    for index in 0..count {
        let (item, after) = rest
            .split_first_chunk()
            .and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize))
            .ok_or_else(|| Error::corrupt(format_args!("the bytes end within item {index}")))?;
        if may_be_invalid {
            utf8(index, item)?;
        }
        rest = after;
        bounds.push(bytes.len() - rest.len());
    }
    if !rest.is_empty() {
        return Err(Error::corrupt(format_args!("{} bytes follow the last item", rest.len())));
    }
    Ok(bounds)
}

pub(super) fn utf8(index: usize, item: &[u8]) -> Result<&str> {
    str::from_utf8(item)
        .map_err(|cause| Error::corrupt(format_args!("item {index} is not UTF-8: {cause}")))
}

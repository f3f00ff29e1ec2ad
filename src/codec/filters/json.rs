//! Reads the strings of a `json2` chunk: nested lists of items, then NumPy's type and the shape.

use crate::codec::scratch::reserve;
use crate::codec::vlen;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::Attribute;

/// Gives the chunk in `vlen` framing.
///
/// An item that is no string fails only the reads that select it, since zarr-python pads edge chunks
/// with 0 or null.
pub(crate) fn decode(src: &[u8]) -> Result<Vec<u8>> {
    let text = str::from_utf8(src).map_err(Error::corrupt)?;
    let chunk: Attribute = text.parse().map_err(|error: Error| match error.kind() {
        ErrorKind::TooLarge => error,
        _ => error.with_kind(ErrorKind::Corrupt),
    })?;
    let malformed = || Error::corrupt("the chunk is no list of items, their type and their shape");
    let Some([rows @ .., _, shape]) = chunk.as_array() else { return Err(malformed()) };
    let shape: Option<Vec<u64>> =
        shape.as_array().and_then(|lengths| lengths.iter().map(Attribute::as_u64).collect());
    let shape = shape.ok_or_else(malformed)?;
    let mut items = Vec::new();
    flatten(rows, if shape.is_empty() { &[1] } else { &shape }, &mut items)?;
    vlen::frame(&items)
}

/// The parser's limit on nesting bounds the recursion.
fn flatten<'a>(rows: &'a [Attribute], shape: &[u64], items: &mut Vec<&'a [u8]>) -> Result<()> {
    let ragged = || Error::corrupt("the items do not have the shape that follows them");
    match shape.split_first().filter(|(len, _)| **len == rows.len() as u64).ok_or_else(ragged)?.1 {
        [] => {
            reserve(items, rows.len())?;
            let bytes = |item: &'a Attribute| item.as_unicode().map(str::as_bytes);
            items.extend(rows.iter().map(|item| bytes(item).unwrap_or(vlen::NO_STRING)));
            Ok(())
        }
        inner => rows
            .iter()
            .try_for_each(|row| flatten(row.as_array().ok_or_else(ragged)?, inner, items)),
    }
}

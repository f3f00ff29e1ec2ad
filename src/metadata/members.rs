//! Reads the members of a document, with errors that name them.

use super::json::{Attribute, Attributes, Excerpt};
use crate::error::{Error, ErrorKind, Result};

pub(super) const FORMAT: &str = "zarr_format";

/// The most JSON values in a type or in a list of codecs, which are copied as they are read.
const MAX_VALUES: usize = 1 << 18;

pub(super) fn check_version(members: &Attributes, name: &str, known: i128) -> Result<()> {
    let value = required(members, name)?;
    match value.as_whole() {
        Some(version) if version == known => Ok(()),
        Some(version) => Err(Error::unsupported(format!(
            "`{name}` says version {version}, but only version {known} is supported"
        ))),
        None => Err(malformed(name, &known.to_string(), value)),
    }
}

pub(super) fn required<'a>(members: &'a Attributes, name: &str) -> Result<&'a Attribute> {
    members.get(name).ok_or_else(|| Error::corrupt(format!("the member `{name}` is missing")))
}

pub(super) fn malformed(name: &str, expected: &str, found: &Attribute) -> Error {
    Error::corrupt(format!("`{name}` must be {expected}, not {}", Excerpt(found)))
}

pub(super) fn lengths(members: &Attributes, name: &str) -> Result<Vec<u64>> {
    let value = required(members, name)?;
    let length = |item: &Attribute| u64::try_from(item.as_whole()?).ok();
    let lengths = value.as_array().and_then(|items| items.iter().map(length).collect());
    lengths
        .ok_or_else(|| malformed(name, "a list of integers from 0 to the limit of 2^63 - 1", value))
}

pub(super) fn check_counts(members: &Attributes, names: &[&str]) -> Result<()> {
    match names.iter().find(|name| members[name].count() > MAX_VALUES) {
        Some(name) => {
            Err(Error::too_large(format!("`{name}` is over the limit of {MAX_VALUES} values")))
        }
        None => Ok(()),
    }
}

/// Writers that take the shape for the chunks give 0 on an empty axis, which is read as 1.
pub(super) fn chunk_lengths(members: &Attributes, name: &str, shape: &[u64]) -> Result<Vec<u64>> {
    let mut chunks = lengths(members, name)?;
    chunks.iter_mut().zip(shape).filter(|(_, len)| **len == 0).for_each(|(chunk, _)| {
        *chunk = (*chunk).max(1);
    });
    Ok(chunks)
}

/// Spells out what [`chunk_lengths`] reads, as 0 is valid only while its axis is empty.
pub(super) fn replace_zero_lengths(members: &mut Attributes, name: &str) {
    if let Some(chunks) = lengths(members, name).ok().filter(|chunks| chunks.contains(&0)) {
        members.insert(name, Attribute::from_iter(chunks.into_iter().map(|len| len.max(1))));
    }
}

/// In a stored document the fault lies with the store, not the caller.
pub(super) fn as_corrupt(error: Error) -> Error {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::TypeMismatch => error.with_kind(ErrorKind::Corrupt),
        _ => error,
    }
}

pub(super) fn separator(members: &Attributes, name: &str) -> Result<Option<char>> {
    let value = &members[name];
    match value.as_str() {
        Some(".") => Ok(Some('.')),
        Some("/") => Ok(Some('/')),
        None if value.is_null() => Ok(None),
        _ => Err(malformed(name, r#""." or "/""#, value)),
    }
}

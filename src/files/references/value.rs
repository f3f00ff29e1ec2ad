//! Makes one reference of what a set spells.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;

use crate::chunks::Reference;
use crate::error::{Error, Result};

/// References by their keys.
pub(super) type References = BTreeMap<Box<str>, Reference>;

/// The bytes that a JSON string stands for.
pub(super) fn inline(text: String) -> Result<Reference> {
    let Some(encoded) = text.strip_prefix("base64:") else {
        return Ok(Reference::Inline(text.into()));
    };
    let bytes = BASE64_STANDARD.decode(encoded);
    bytes
        .map(|bytes| Reference::Inline(bytes.into()))
        .map_err(|cause| Error::corrupt(cause).context("invalid base64"))
}

pub(super) fn range(target: Arc<str>, offset: i64, length: i64) -> Result<Reference> {
    let (Ok(start), Ok(len)) = (u64::try_from(offset), u64::try_from(length)) else {
        return Err(Error::corrupt(format_args!(
            "the offset {offset} or the length {length} is negative"
        )));
    };
    Ok(match len {
        0 => Reference::Inline(Bytes::new()),
        _ => Reference::At(target, Some(start..start + len)),
    })
}

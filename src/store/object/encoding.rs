//! Keys, notes and versions, as `object_store` takes them.

use object_store::path::Path;
use object_store::{Attribute, Attributes, UpdateVersion};

use crate::error::{Error, ErrorKind, Result};
use crate::store::key::check_key;
use crate::store::messages::Version;

/// The user metadata that holds a put's note. Azure allows no `-` in the name, and proxies no `_`.
pub(super) const NOTE: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("hyperslab"));

/// The longest key that S3, GCS and Azure take.
const MAX_KEY: usize = 1024;

/// `Path::from` would escape some characters, and so name another object.
pub(super) fn any_path(key: &str) -> Result<Path> {
    check_key(key)?;
    if key.len() > MAX_KEY {
        return Err(Error::invalid(format_args!("a key has at most {MAX_KEY} bytes")));
    }
    Path::parse(key).map_err(Error::invalid)
}

/// A request for the empty key would act on the bucket itself.
pub(super) fn object_path(key: &str) -> Result<Path> {
    if key.is_empty() { Err(Error::invalid("an object needs a name")) } else { any_path(key) }
}

/// Whether text can go into a header. `object_store` panics on text that cannot.
pub(super) fn is_printable(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

pub(super) fn note_attributes(note: String) -> Result<Attributes> {
    if !is_printable(&note) {
        return Err(Error::invalid("a note must be printable ASCII"));
    }
    Ok(Attributes::from_iter([(NOTE, note)]))
}

/// S3 conditions on the ETag and GCS on the generation, so a version holds both.
pub(super) fn encode_version(tag: Option<&str>, generation: Option<&str>) -> Option<Version> {
    match (tag, generation) {
        (tag, Some(generation)) => {
            Some(Version::new(format!("{}\n{generation}", tag.unwrap_or(""))))
        }
        (tag, None) => tag.map(Version::new),
    }
}

pub(super) fn decode_version(version: &Version) -> Result<UpdateVersion> {
    let (tag, generation) = version.as_str().split_once('\n').unwrap_or((version.as_str(), ""));
    if !is_printable(tag) || !is_printable(generation) {
        return Err(Error::new(ErrorKind::Conflict, "the version is not one of this store's"));
    }
    let field = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Ok(UpdateVersion { e_tag: field(tag), version: field(generation) })
}

//! The member `codecs`: filters and transpositions, one serializer, then codecs of bytes.
//!
//! The model has no serializer. `bytes` becomes the byte order of what reaches it, and the `vlen`
//! codecs follow from the data type.

mod parse;
mod spell;

pub(super) use parse::{Encoding, parse};
pub(super) use spell::spell;

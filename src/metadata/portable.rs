//! Respells a stored array's document for a copy, so that other libraries read it too.

use super::{ArrayMetadata, Attribute, AxisOrder, Codec, CodecKind, Document};
use crate::dtype::DataType;

const CODECS: [&str; 3] = ["codecs", "compressor", "filters"];
const ITEMS: [&str; 3] = ["data_type", "dtype", "fill_value"];
/// It has no loose spelling, and `""` would become null.
const NAMES: &str = "dimension_names";

impl ArrayMetadata {
    /// The document that this was read from, with each member that is wholly understood spelled as
    /// that of a new array is.
    pub fn portable_document(&self) -> Option<Document> {
        let own = self.document()?;
        // A transposition around a shard would move into its index.
        let transposes = self.shards.as_ref().is_some_and(|it| it.index.order != AxisOrder::C);
        let keeps_codecs =
            transposes || !are_understood(&self.codecs) || has_optional(&own.0["codecs"]);
        // `r16` is the specification's name, and `raw_bytes` zarr-python's. Each has its readers.
        let keeps_items = own.0["data_type"].as_str().is_some_and(|name| name.starts_with('r'))
            || matches!(self.descr.data_type, DataType::Unsupported(_));
        let mut plain = self.clone();
        if keeps_codecs {
            plain.codecs.clear();
        }
        let Ok(new) = plain.to_document() else { return Some(own.clone()) };
        let mut members = own.0.clone();
        members.retain(|name, value| name != "dimension_separator" || !value.is_null());
        for (name, value) in new.0.iter() {
            let is_kept = (keeps_codecs && CODECS.contains(&name))
                || (keeps_items && ITEMS.contains(&name))
                || name == NAMES;
            if !is_kept {
                members.insert(name, value.clone());
            }
        }
        let means_the_same = |new: ArrayMetadata| {
            new.same_chunk_bytes(self) && new.same_fill(self) && new.shards == self.shards
        };
        let portable = Document(members);
        let is_sound = self.format.parse_array(&portable).is_ok_and(means_the_same);
        Some(if is_sound { portable } else { own.clone() })
    }
}

fn are_understood(codecs: &[Codec]) -> bool {
    codecs.iter().enumerate().all(|(at, codec)| match &codec.0 {
        CodecKind::Unknown { .. } | CodecKind::ReadOnly { .. } => false,
        CodecKind::Sharding(inner) => are_understood(&inner.codecs),
        // After a codec of bytes it may meet a remainder, which no size that is spelled out allows.
        CodecKind::Shuffle { size: None } => codecs[..at].iter().all(Codec::takes_items),
        _ => true,
    })
}

/// Whether there is a codec that was passed over, which other readers may know.
fn has_optional(codecs: &Attribute) -> bool {
    let inner = |codec: &Attribute| {
        ["codecs", "index_codecs"].iter().any(|&name| has_optional(&codec["configuration"][name]))
    };
    let codecs = codecs.as_array().unwrap_or_default();
    codecs.iter().any(|codec| super::v3::is_optional(codec) || inner(codec))
}

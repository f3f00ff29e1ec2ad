//! The document that may hold a group's consolidated metadata, in whichever format.

use bytes::Bytes;

use super::{Consolidated, Documents, ZarrFormat, v2, v3};
use crate::error::Result;

/// What that document holds.
pub(crate) struct Listing {
    /// In Zarr v3, the node whose own document it is.
    pub node: Option<Documents>,
    /// Damage here leaves the node intact.
    pub entries: Result<Option<Consolidated>>,
}

impl Listing {
    pub fn name(format: ZarrFormat) -> &'static str {
        match format {
            ZarrFormat::V2 => v2::CONSOLIDATED,
            ZarrFormat::V3 => v3::DOCUMENT,
        }
    }

    /// That of an absent document.
    pub fn none() -> Listing {
        Listing { node: None, entries: Ok(None) }
    }

    pub fn parse(format: ZarrFormat, bytes: &[u8]) -> Result<Listing> {
        if format == ZarrFormat::V2 {
            return Ok(Listing { node: None, entries: v2::parse_consolidated(bytes).map(Some) });
        }
        let document = Documents::parse_v3(bytes)?;
        let node = Documents::of_v3(document.clone())?;
        Ok(Listing { entries: v3::parse_consolidated(node.clone(), &document), node: Some(node) })
    }

    pub fn spell(entries: &Consolidated) -> Bytes {
        match entries.root().format {
            ZarrFormat::V2 => v2::consolidated_document(entries),
            ZarrFormat::V3 => v3::consolidated_document(entries),
        }
    }
}

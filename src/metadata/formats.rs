//! Reads and spells a node in whichever format it has.

use super::{ArrayMetadata, Attributes, Document, KeyEncoding, ZarrFormat, v2, v3};
use crate::error::Result;

impl ZarrFormat {
    /// Reads `.zarray`, or the `zarr.json` of an array.
    pub(crate) fn parse_array(self, document: &Document) -> Result<ArrayMetadata> {
        match self {
            ZarrFormat::V2 => v2::parse_array(document),
            ZarrFormat::V3 => v3::parse_array(document),
        }
    }

    /// The same document of an array, with another shape.
    pub(crate) fn with_shape(self, document: &Document, shape: &[u64]) -> Document {
        match self {
            ZarrFormat::V2 => v2::with_shape(document, shape),
            ZarrFormat::V3 => v3::with_shape(document, shape),
        }
    }

    /// The document of a new group, without attributes.
    pub(crate) fn group_document(self) -> Document {
        match self {
            ZarrFormat::V2 => v2::group_document(),
            ZarrFormat::V3 => v3::group_document(),
        }
    }
}

impl ArrayMetadata {
    /// Chooses the format of a new array, and the keys that are usual in it.
    pub fn set_format(&mut self, format: ZarrFormat) {
        self.format = format;
        self.key_encoding = match format {
            ZarrFormat::V2 => KeyEncoding::V2,
            ZarrFormat::V3 => KeyEncoding::V3,
        };
    }

    /// The document of a new array, without attributes. What the format lacks is refused by name.
    pub fn to_document(&self) -> Result<Document> {
        match self.format {
            ZarrFormat::V2 => v2::array_document(self),
            ZarrFormat::V3 => v3::array_document(self),
        }
    }

    /// A name for each axis, from where the format keeps them. That of an unnamed axis is empty.
    pub fn dimension_names(&self, attributes: &Attributes) -> Option<Vec<String>> {
        match self.format {
            ZarrFormat::V2 => v2::dimension_names(self, attributes),
            ZarrFormat::V3 => self.dimension_names.clone(),
        }
    }

    /// Puts the names of a new array where its format keeps them.
    pub fn set_dimension_names(&mut self, attributes: &mut Attributes, names: &[String]) {
        match self.format {
            ZarrFormat::V2 => v2::set_dimension_names(attributes, names),
            ZarrFormat::V3 => self.dimension_names = Some(names.to_vec()),
        }
    }
}

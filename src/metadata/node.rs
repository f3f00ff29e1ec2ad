//! The documents of one array or group.

use super::json::MAX_NESTING;
use super::{ArrayMetadata, Attributes, Document, ZarrFormat, v2, v3};
use crate::error::Result;

/// The names of all documents, in both formats.
pub(crate) const DOCUMENTS: [&str; 5] =
    [v2::ARRAY, v2::GROUP, v2::ATTRIBUTES, v2::CONSOLIDATED, v3::DOCUMENT];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeKind {
    Array,
    Group,
}

impl NodeKind {
    pub fn with_article(self) -> &'static str {
        match self {
            NodeKind::Array => "an array",
            NodeKind::Group => "a group",
        }
    }

    pub fn other(self) -> NodeKind {
        if self == NodeKind::Array { NodeKind::Group } else { NodeKind::Array }
    }
}

impl ZarrFormat {
    /// The name of the document that makes a folder such a node.
    pub(crate) fn node_document(self, kind: NodeKind) -> &'static str {
        match (self, kind) {
            (ZarrFormat::V2, NodeKind::Array) => v2::ARRAY,
            (ZarrFormat::V2, NodeKind::Group) => v2::GROUP,
            (ZarrFormat::V3, _) => v3::DOCUMENT,
        }
    }
}

/// A node as it is spelled.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Documents {
    pub format: ZarrFormat,
    pub kind: NodeKind,
    /// The one that makes its folder a node, without any consolidated metadata.
    pub own: Document,
    /// Only Zarr v2 keeps them apart.
    pub attributes: Option<Document>,
}

impl Documents {
    /// Those of a group without attributes.
    pub fn group(format: ZarrFormat) -> Documents {
        Documents { format, kind: NodeKind::Group, own: format.group_document(), attributes: None }
    }

    pub fn array(format: ZarrFormat, own: Document) -> Documents {
        Documents { format, kind: NodeKind::Array, own, attributes: None }
    }

    /// From the content of [`ZarrFormat::node_document`], which in Zarr v3 may be of the other kind.
    pub fn from_bytes(format: ZarrFormat, kind: NodeKind, bytes: &[u8]) -> Result<Documents> {
        match format {
            ZarrFormat::V2 => {
                Ok(Documents { format, kind, own: Document::parse(bytes)?, attributes: None })
            }
            ZarrFormat::V3 => Documents::of_v3(Documents::parse_v3(bytes)?),
        }
    }

    /// A whole `zarr.json`. Three more levels let every valid document be one of its entries.
    pub fn parse_v3(bytes: &[u8]) -> Result<Document> {
        Document::parse_nested(bytes, MAX_NESTING + 3)
    }

    pub fn of_v3(mut own: Document) -> Result<Documents> {
        let kind = if v3::is_array(&own)? { NodeKind::Array } else { NodeKind::Group };
        if kind == NodeKind::Group {
            own.0.remove(v3::CONSOLIDATED);
        }
        own.check_nesting()?;
        Ok(Documents { format: ZarrFormat::V3, kind, own, attributes: None })
    }

    /// The name of its own document.
    pub fn name(&self) -> &'static str {
        self.format.node_document(self.kind)
    }

    /// Checks the node's own document, and gives the array unless it is a group's.
    pub fn parse(&self) -> Result<Option<ArrayMetadata>> {
        match (self.kind, self.format) {
            (NodeKind::Array, format) => format.parse_array(&self.own).map(Some),
            (NodeKind::Group, ZarrFormat::V2) => v2::check_group(&self.own).map(|()| None),
            (NodeKind::Group, ZarrFormat::V3) => v3::check_group(&self.own).map(|()| None),
        }
    }

    /// Malformed ones count as none, since [`parse`](Self::parse) refuses them.
    pub fn attributes(&self) -> Attributes {
        match self.format {
            ZarrFormat::V2 => self.attributes.clone().unwrap_or_default().into(),
            ZarrFormat::V3 => v3::attributes(&self.own).unwrap_or_default(),
        }
    }

    pub fn with_attributes(self, attributes: Attributes) -> Documents {
        match self.format {
            ZarrFormat::V2 => Documents {
                attributes: (!attributes.is_empty()).then(|| attributes.into()),
                ..self
            },
            ZarrFormat::V3 => Documents { own: v3::with_attributes(&self.own, attributes), ..self },
        }
    }

    pub fn with_shape(&self, shape: &[u64]) -> Documents {
        Documents { own: self.format.with_shape(&self.own, shape), ..self.clone() }
    }

    /// Each with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Document)> {
        let attributes = self.attributes.iter().map(|document| (v2::ATTRIBUTES, document));
        [(self.name(), &self.own)].into_iter().chain(attributes)
    }

    /// Refuses documents that could be written, but not read again.
    pub fn check_limits(&self) -> Result<()> {
        self.iter().try_for_each(|(_, document)| document.check_limits())
    }

    /// What differs in the meaning of two nodes, apart from attributes, however they are spelled.
    pub fn difference(&self, other: &Documents) -> Option<&'static str> {
        if self.kind != other.kind {
            return Some("kind (array or group)");
        }
        let (a, b) = match (self.parse(), other.parse()) {
            (Ok(a), Ok(b)) => a.zip(b)?,
            _ => return (self.own != other.own).then_some(self.name()),
        };
        let checks = [
            ("shape", a.shape == b.shape),
            ("data type", a.descr == b.descr),
            ("chunks", a.chunks == b.chunks),
            ("shards", a.shards == b.shards),
            ("dimension names", a.dimension_names == b.dimension_names),
            ("compressor or filters", a.codecs == b.codecs),
            ("fill value, order or separator", a.same_encoding(&b)),
        ];
        checks.into_iter().find(|(_, same)| !same).map(|(what, _)| what)
    }
}

//! The documents of one array or group.

use super::{ArrayMetadata, Attributes, Document, v2};
use crate::error::Result;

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

    /// The name of the document that makes a folder such a node.
    pub fn document(self) -> &'static str {
        match self {
            NodeKind::Array => v2::ARRAY,
            NodeKind::Group => v2::GROUP,
        }
    }
}

/// A node as it is spelled.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Documents {
    pub kind: NodeKind,
    /// The one that makes its folder a node.
    pub own: Document,
    pub attributes: Option<Document>,
}

impl Documents {
    /// Those of a group without attributes.
    pub fn group() -> Documents {
        Documents { kind: NodeKind::Group, own: v2::group_document(), attributes: None }
    }

    pub fn array(own: Document) -> Documents {
        Documents { kind: NodeKind::Array, own, attributes: None }
    }

    /// Checks the node's own document, and gives the array unless it is a group's.
    pub fn parse(&self) -> Result<Option<ArrayMetadata>> {
        match self.kind {
            NodeKind::Array => v2::parse_array(&self.own).map(Some),
            NodeKind::Group => v2::check_group(&self.own).map(|()| None),
        }
    }

    pub fn attributes(&self) -> Attributes {
        self.attributes.clone().unwrap_or_default().into()
    }

    pub fn with_attributes(self, attributes: Attributes) -> Documents {
        Documents { attributes: (!attributes.is_empty()).then(|| attributes.into()), ..self }
    }

    pub fn with_shape(&self, shape: &[u64]) -> Documents {
        Documents { own: v2::with_shape(&self.own, shape), ..self.clone() }
    }

    /// Each with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Document)> {
        let attributes = self.attributes.iter().map(|document| (v2::ATTRIBUTES, document));
        [(self.kind.document(), &self.own)].into_iter().chain(attributes)
    }

    /// What differs in the meaning of two nodes, apart from attributes, however they are spelled.
    pub fn difference(&self, other: &Documents) -> Option<&'static str> {
        if self.kind != other.kind {
            return Some("kind (array or group)");
        }
        let (a, b) = match (self.parse(), other.parse()) {
            (Ok(a), Ok(b)) => a.zip(b)?,
            _ => return (self.own != other.own).then_some(self.kind.document()),
        };
        let checks = [
            ("shape", a.shape == b.shape),
            ("data type", a.descr == b.descr),
            ("chunks", a.chunks == b.chunks),
            ("compressor or filters", a.codecs == b.codecs),
            ("fill value, order or separator", a.same_encoding(&b)),
        ];
        checks.into_iter().find(|(_, same)| !same).map(|(what, _)| what)
    }
}

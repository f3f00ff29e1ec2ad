//! What the `zarr.json` of an array and that of a group have in common.

use super::extension::is_optional;
use crate::error::{Error, Result};
use crate::metadata::members::{FORMAT, check_version, malformed, required};
use crate::metadata::{Attribute, Attributes, Document};

pub(crate) const DOCUMENT: &str = "zarr.json";
/// The member of a group that holds its consolidated metadata.
pub(crate) const CONSOLIDATED: &str = "consolidated_metadata";

const NODE_TYPE: &str = "node_type";
const ATTRIBUTES: &str = "attributes";

/// Whether the document is that of an array, or else of a group. It reads no further.
pub(crate) fn is_array(document: &Document) -> Result<bool> {
    check_version(&document.0, FORMAT, 3)?;
    let node_type = required(&document.0, NODE_TYPE)?;
    match node_type.as_str() {
        Some("array") => Ok(true),
        Some("group") => Ok(false),
        _ => Err(malformed(NODE_TYPE, r#""array" or "group""#, node_type)),
    }
}

pub(crate) fn check_group(document: &Document) -> Result<()> {
    check_node(document, "group", &[CONSOLIDATED])
}

/// Checks the common members, and refuses any other that is not `known` and must be understood.
pub(super) fn check_node(document: &Document, node_type: &str, known: &[&str]) -> Result<()> {
    let members = &document.0;
    if is_array(document)? != (node_type == "array") {
        return Err(malformed(NODE_TYPE, &format!("{node_type:?}"), &members[NODE_TYPE]));
    }
    attributes(document)?;
    let is_known =
        |name: &&str| [FORMAT, NODE_TYPE, ATTRIBUTES].contains(name) || known.contains(name);
    match members.iter().find(|(name, value)| !is_known(name) && !is_optional(value)) {
        Some((name, _)) => Err(Error::unsupported(format_args!(
            "the member `{name}` is not supported, and lacks `\"must_understand\": false`"
        ))),
        None => Ok(()),
    }
}

pub(crate) fn attributes(document: &Document) -> Result<Attributes> {
    match &document.0[ATTRIBUTES] {
        none if none.is_null() => Ok(Attributes::new()),
        given => {
            given.as_object().cloned().ok_or_else(|| malformed(ATTRIBUTES, "an object", given))
        }
    }
}

/// The same document with other attributes.
pub(crate) fn with_attributes(document: &Document, attributes: Attributes) -> Document {
    let mut members = document.0.clone();
    members.insert(ATTRIBUTES, attributes);
    Document(members)
}

pub(crate) fn group_document() -> Document {
    Document(new_node("group"))
}

pub(super) fn new_node(node_type: &str) -> Attributes {
    let attributes = Attributes::new().into();
    [(FORMAT, Attribute::from(3)), (NODE_TYPE, node_type.into()), (ATTRIBUTES, attributes)].into()
}

//! `.zmetadata`: the documents of a whole hierarchy in one.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{ARRAY, ATTRIBUTES, CONSOLIDATED, GROUP, check_version};
use crate::error::{Error, Result};
use crate::metadata::json::MAX_NESTING;
use crate::metadata::{Attribute, Attributes, Document};
use crate::store::{beneath, split};

const VERSION: &str = "zarr_consolidated_format";
const ENTRIES: &str = "metadata";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeKind {
    Array,
    Group,
}

/// Documents by key, such as `a/b/.zarray`, relative to the folder that holds the `.zmetadata`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Consolidated {
    documents: BTreeMap<String, Document>,
    /// Entries that are no document of a node.
    other_entries: Attributes,
    /// Unknown members beside the version and the entries.
    other_members: Attributes,
}

impl Consolidated {
    pub fn new() -> Consolidated {
        Consolidated::default()
    }

    pub fn parse(bytes: &[u8]) -> Result<Consolidated> {
        // Two more levels, so that every valid document can be an entry.
        Document::parse_nested(bytes, MAX_NESTING + 2)
            .and_then(Consolidated::from_document)
            .map_err(|error| {
                error
                    .context(format_args!("cannot read the consolidated metadata ({CONSOLIDATED})"))
            })
    }

    fn from_document(Document(mut other_members): Document) -> Result<Consolidated> {
        check_version(&other_members, VERSION, 1)?;
        other_members.remove(VERSION);
        let entries = other_members.remove(ENTRIES).unwrap_or_default();
        let Document(mut other_entries) =
            Document::from_value(entries).map_err(|error| error.context("`metadata`"))?;
        let mut documents = Vec::new();
        other_entries.retain(|key, value| match read_entry(key, value) {
            Ok(None) => true,
            Ok(Some(document)) => {
                documents.push(Ok((key.to_owned(), document)));
                false
            }
            Err(error) => {
                documents.push(Err(error.context(format_args!("entry {key:?}"))));
                false
            }
        });
        let documents = documents.into_iter().collect::<Result<_>>()?;
        Ok(Consolidated { documents, other_entries, other_members })
    }

    pub fn to_bytes(&self) -> Bytes {
        let mut entries = self.other_entries.clone();
        entries.extend(self.iter().map(|(key, document)| (key, document.0.clone())));
        // zarr-python 3 loses members of a group unless they are next to one another.
        entries.sort();
        let mut members = self.other_members.clone();
        members.insert(ENTRIES, entries);
        members.insert(VERSION, 1);
        members.sort();
        Document(members).to_bytes()
    }

    pub fn get(&self, key: &str) -> Option<&Document> {
        self.documents.get(key)
    }

    pub fn insert(&mut self, key: impl Into<String>, document: Document) {
        self.documents.insert(key.into(), document);
    }

    pub fn remove(&mut self, key: &str) {
        self.documents.remove(key);
    }

    /// Removes a node and all beneath it. The root's path is empty.
    pub fn remove_node(&mut self, path: &str) {
        let outside = |key: &str| beneath(path, key).is_none();
        self.documents.retain(|key, _| outside(key));
        self.other_entries.retain(|key, _| outside(key));
    }

    /// Every node, the root included. A path with both kinds of document is an array.
    pub fn nodes(&self) -> impl Iterator<Item = (&str, NodeKind)> {
        self.documents.keys().filter_map(|key| match split(key) {
            (path, ARRAY) => Some((path, NodeKind::Array)),
            (path, GROUP) => {
                let twin = [key.strip_suffix(GROUP)?, ARRAY].concat();
                self.get(&twin).is_none().then_some((path, NodeKind::Group))
            }
            _ => None,
        })
    }

    /// The documents, sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Document)> {
        self.documents.iter().map(|(key, document)| (key.as_str(), document))
    }
}

/// The document of an entry, or `None` if its key names no document of a node.
fn read_entry(key: &str, value: &Attribute) -> Result<Option<Document>> {
    // A backslash separates too, on Windows.
    let separators = ['/', '\\'];
    if key.starts_with(separators) || key.split(separators).any(|segment| segment == "..") {
        return Err(Error::corrupt("the key leads outside the store's root"));
    }
    let (_, name) = split(key);
    if ![ARRAY, GROUP, ATTRIBUTES].contains(&name) {
        return Ok(None);
    }
    let mut document = match value.as_str() {
        // Early versions of zarr-python stored each document as text.
        Some(text) => Document::parse(text.as_bytes())?,
        None => Document::from_value(value.clone())?,
    };
    if name == GROUP {
        // zarr-python 3 adds this empty list of members, which the `.zgroup` itself lacks. It
        // takes the members from the other entries, and here the list would only look stale.
        document.0.remove("consolidated_metadata");
    }
    Ok(Some(document))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::v2::group_document;

    fn with_entries(entries: &str) -> Result<Consolidated> {
        let text =
            format!(r#"{{"zarr_consolidated_format": 1, "by": NaN, "metadata": {entries}}}"#);
        Consolidated::parse(text.as_bytes())
    }

    #[test]
    fn a_rewrite_sorts_keys_and_keeps_what_is_unknown() {
        let mut all = with_entries(r#"{"b/.zattrs": {"z": 1e999, "a": 1}, "b/notes": 7}"#).unwrap();
        all.insert("a/.zgroup", group_document());
        let written = Attributes::from(Document::parse(&all.to_bytes()).unwrap());
        let entries =
            r#""a/.zgroup": {"zarr_format": 2}, "b/.zattrs": {"z": 1e999, "a": 1}, "b/notes": 7"#;
        let expected =
            format!(r#"{{"by": NaN, "metadata": {{{entries}}}, "zarr_consolidated_format": 1}}"#);
        assert_eq!(written.to_string(), expected);
    }

    #[test]
    fn entries_of_other_writers_equal_the_documents_themselves() {
        let all = with_entries(
            r#"{".zgroup": "{\"zarr_format\": 2}",
                "a/.zgroup": {"zarr_format": 2, "consolidated_metadata": {"metadata": {}}}}"#,
        );
        let expected = group_document();
        assert!(all.unwrap().iter().eq([(".zgroup", &expected), ("a/.zgroup", &expected)]));
    }

    #[test]
    fn removing_a_node_spares_longer_names() {
        let keys = [".zgroup", "a/.zgroup", "a/b/.zarray", "ab/.zarray", "ab/.zgroup", "c/.zattrs"];
        let mut all = Consolidated::new();
        keys.into_iter().for_each(|key| all.insert(key, Document::default()));
        all.remove_node("a");
        assert_eq!(Vec::from_iter(all.nodes()), [("", NodeKind::Group), ("ab", NodeKind::Array)]);
        all.remove_node("");
        assert_eq!(all, Consolidated::new());
    }

    #[test]
    fn refusals_name_the_consolidated_metadata() {
        for (result, cause) in [
            (with_entries(r#"{"a/../../b/.zarray": {}}"#), "outside"),
            (with_entries(r#"{"/b/.zarray": {}}"#), "outside"),
            (with_entries(r#"{"..\\b/.zarray": {}}"#), "outside"),
            (with_entries(r#"{"b/.zarray": 3}"#), "entry \"b/.zarray\": expected a JSON object"),
            (with_entries("[]"), "`metadata`"),
            (with_entries("{"), "line 1"),
            (Consolidated::parse(br#"{"zarr_consolidated_format": 2}"#), "version"),
        ] {
            let message = result.unwrap_err().to_string();
            assert!(message.contains("(.zmetadata)") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn the_deepest_document_can_be_an_entry() {
        let text = format!(r#"{{"a": {}{}}}"#, "[".repeat(127), "]".repeat(127));
        let mut all = Consolidated::new();
        all.insert(".zattrs", Document::parse(text.as_bytes()).unwrap());
        assert_eq!(Consolidated::parse(&all.to_bytes()).unwrap(), all);
    }
}

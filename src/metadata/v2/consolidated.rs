//! `.zmetadata`: the documents of a whole hierarchy in one.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{ARRAY, ATTRIBUTES, CONSOLIDATED, GROUP, check_version};
use crate::error::{Error, Result};
use crate::metadata::ZarrFormat::V2;
use crate::metadata::consolidated::check_entry_key;
use crate::metadata::json::MAX_NESTING;
use crate::metadata::{Attribute, Consolidated, Document, Documents, NodeKind};
use crate::store::{join, split};

const VERSION: &str = "zarr_consolidated_format";
const ENTRIES: &str = "metadata";

pub(crate) fn parse_consolidated(bytes: &[u8]) -> Result<Consolidated> {
    // Two more levels, so that every valid document can be an entry.
    Document::parse_nested(bytes, MAX_NESTING + 2).and_then(read).map_err(|error| {
        error.context(format_args!("cannot read the consolidated metadata ({CONSOLIDATED})"))
    })
}

fn read(Document(mut other_members): Document) -> Result<Consolidated> {
    // Its arrays would open, and read as fill values.
    if other_members.get("record_size").is_some() {
        let advice = "give their folder a name that ends in .parq or .parquet";
        return Err(Error::unsupported("these are references in Parquet").advise(advice));
    }
    check_version(&other_members, VERSION, 1)?;
    other_members.remove(VERSION);
    let entries = other_members.remove(ENTRIES).unwrap_or_default();
    let Document(mut other_entries) =
        Document::from_value(entries).map_err(|error| error.context("`metadata`"))?;
    let mut documents = BTreeMap::new();
    for (key, value) in other_entries.iter() {
        let entry = read_entry(key, value);
        let entry = entry.map_err(|error| error.context(format_args!("entry {key:?}")))?;
        documents.extend(entry.map(|document| (key.to_owned(), document)));
    }
    let mut nodes = BTreeMap::from([(String::new(), Documents::group(V2))]);
    // A path with both kinds of document is an array.
    for kind in [NodeKind::Group, NodeKind::Array] {
        for (key, own) in documents.iter().filter(|(key, _)| split(key).1 == V2.node_document(kind))
        {
            let node = Documents { format: V2, kind, own: own.clone(), attributes: None };
            nodes.insert(split(key).0.to_owned(), node);
        }
    }
    for (path, node) in &mut nodes {
        node.attributes = documents.get(&join(path, ATTRIBUTES)).cloned();
    }
    other_entries
        .retain(|key, _| !documents.contains_key(key) || !nodes.contains_key(split(key).0));
    Ok(Consolidated { nodes, other_entries, other_members })
}

pub(crate) fn consolidated_document(consolidated: &Consolidated) -> Bytes {
    let mut entries = consolidated.other_entries.clone();
    // A new node must not inherit attributes that were listed without one.
    entries.retain(|key, _| split(key).1 != ATTRIBUTES || consolidated.get(split(key).0).is_none());
    for (path, node) in consolidated.iter() {
        entries.extend(node.iter().map(|(name, document)| (join(path, name), document.0.clone())));
    }
    // zarr-python 3 loses members of a group unless they are next to one another.
    entries.sort();
    let mut members = consolidated.other_members.clone();
    members.insert(ENTRIES, entries);
    members.insert(VERSION, 1);
    members.sort();
    Document(members).to_bytes()
}

/// The document of an entry, or `None` if its key names no document of a node.
fn read_entry(key: &str, value: &Attribute) -> Result<Option<Document>> {
    if !key.is_empty() {
        check_entry_key(key)?;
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
    use crate::metadata::Attributes;

    fn with_entries(entries: &str) -> Result<Consolidated> {
        let text =
            format!(r#"{{"zarr_consolidated_format": 1, "by": NaN, "metadata": {entries}}}"#);
        parse_consolidated(text.as_bytes())
    }

    #[test]
    fn a_rewrite_sorts_keys_and_keeps_what_is_unknown() {
        let mut all = with_entries(r#"{"b/.zattrs": {"z": 1e999, "a": 1}, "b/notes": 7}"#).unwrap();
        all.insert("a", Documents::group(V2));
        let written = Attributes::from(Document::parse(&consolidated_document(&all)).unwrap());
        let groups = r#"".zgroup": {"zarr_format": 2}, "a/.zgroup": {"zarr_format": 2}"#;
        let entries = format!(r#"{groups}, "b/.zattrs": {{"z": 1e999, "a": 1}}, "b/notes": 7"#);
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
        let expected = Documents::group(V2);
        assert!(all.unwrap().iter().eq([("", &expected), ("a", &expected)]));
    }

    #[test]
    fn a_path_with_both_documents_is_an_array() {
        let all = with_entries(r#"{"a/.zarray": {}, "a/.zgroup": {}, "c/.zattrs": {}}"#).unwrap();
        let kinds = Vec::from_iter(all.iter().map(|(path, node)| (path, node.kind)));
        assert_eq!(kinds, [("", NodeKind::Group), ("a", NodeKind::Array)]);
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
            (parse_consolidated(br#"{"zarr_consolidated_format": 2}"#), "version"),
        ] {
            let message = result.unwrap_err().to_string();
            assert!(message.contains("(.zmetadata)") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn the_deepest_document_can_be_an_entry() {
        let text = format!(r#"{{"a": {}{}}}"#, "[".repeat(127), "]".repeat(127));
        let all = Consolidated::new(Documents::group(V2).with_attributes(text.parse().unwrap()));
        assert_eq!(parse_consolidated(&consolidated_document(&all)).unwrap(), all);
    }
}

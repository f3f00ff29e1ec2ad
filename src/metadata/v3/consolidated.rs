//! The documents of a whole hierarchy, inline in its root's `zarr.json`.

use bytes::Bytes;

use super::extension::is_optional;
use super::node::CONSOLIDATED;
use crate::error::{Error, Result};
use crate::metadata::consolidated::check_entry_key;
use crate::metadata::members::{FORMAT, malformed};
use crate::metadata::{Attribute, Attributes, Consolidated, Document, Documents, NodeKind};
use crate::store::join;

const ENTRIES: &str = "metadata";
const KIND: &str = "kind";
const INLINE: &str = "inline";
/// The longest path of a group with a list of its own. Each of its entries copies the path.
const MAX_INNER_PATH_BYTES: usize = 1024;

/// What a `zarr.json` lists, if anything. `root` is its own node.
pub(crate) fn parse_consolidated(
    root: Documents,
    document: &Document,
) -> Result<Option<Consolidated>> {
    let inline = &document.0[CONSOLIDATED];
    let is_other_kind = inline[KIND].as_str().is_some_and(|kind| kind != INLINE);
    if root.kind == NodeKind::Array || inline.is_null() || (is_other_kind && is_optional(inline)) {
        return Ok(None);
    }
    let mut all = Consolidated::new(root);
    let read = match is_other_kind {
        true => Err(malformed(KIND, r#""inline""#, &inline[KIND])),
        false => read_entries(&mut all, "", inline),
    };
    read.map_err(|error| error.context("cannot read the consolidated metadata"))?;
    all.other_members = inline.as_object().cloned().unwrap_or_default();
    all.other_members.insert(ENTRIES, Attribute::default());
    Ok(Some(all))
}

fn read_entries(all: &mut Consolidated, group: &str, inline: &Attribute) -> Result<()> {
    let entries = &inline[ENTRIES];
    for (key, value) in
        entries.as_object().ok_or_else(|| malformed(ENTRIES, "an object", entries))?
    {
        if group.len() > MAX_INNER_PATH_BYTES {
            return Err(Error::too_large(format_args!(
                "the path of an inner list is past the limit of {MAX_INNER_PATH_BYTES} bytes"
            )));
        }
        let path = join(group, key);
        // A Zarr v3 group has no members of v2.
        if value[FORMAT].as_u64() == Some(2) {
            all.other_entries.insert(path, value.clone());
            continue;
        }
        let node = check_entry_key(key).and_then(|()| Document::from_value(value.clone()));
        let node = node.and_then(Documents::of_v3);
        all.insert(&path, node.map_err(|error| error.context(format_args!("entry {path:?}")))?);
        // Paths are flat, and the lists of inner groups empty, but nothing is lost if they are not.
        if value[CONSOLIDATED][ENTRIES].as_object().is_some() {
            read_entries(all, &path, &value[CONSOLIDATED])?;
        }
    }
    Ok(())
}

/// The root's `zarr.json`.
pub(crate) fn consolidated_document(consolidated: &Consolidated) -> Bytes {
    let inline = |mut members: Attributes, entries: Attributes| {
        members.insert(KIND, INLINE);
        members.insert("must_understand", false);
        members.insert(ENTRIES, entries);
        members
    };
    let mut entries = consolidated.other_entries.clone();
    for (path, node) in consolidated.beneath("") {
        let mut entry = node.own.0.clone();
        if node.kind == NodeKind::Group {
            // Without this, zarr-python looks for an empty group's members in the store.
            entry.insert(CONSOLIDATED, inline(Attributes::new(), Attributes::new()));
        }
        entries.insert(path, entry);
    }
    let mut root = consolidated.root().own.0.clone();
    root.insert(CONSOLIDATED, inline(consolidated.other_members.clone(), entries));
    Document(root).to_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::ZarrFormat;

    const GROUP: &str = r#""zarr_format": 3, "node_type": "group""#;

    fn parse(bytes: &[u8]) -> Result<Option<Consolidated>> {
        let document = Documents::parse_v3(bytes)?;
        parse_consolidated(Documents::of_v3(document.clone())?, &document)
    }

    fn with_inline(inline: &str) -> Result<Option<Consolidated>> {
        parse(format!(r#"{{{GROUP}, "consolidated_metadata": {inline}}}"#).as_bytes())
    }

    fn with_entries(entries: &str) -> Result<Option<Consolidated>> {
        with_inline(&format!(r#"{{"kind": "inline", "by": NaN, "metadata": {entries}}}"#))
    }

    #[test]
    fn a_rewrite_is_flat_and_keeps_what_is_unknown() {
        let inner = format!(r#""consolidated_metadata": {{"metadata": {{"b": {{{GROUP}}}}}}}"#);
        let entries = format!(r#"{{"a": {{{GROUP}, {inner}}}, "old": {{"zarr_format": 2}}}}"#);
        let all = with_entries(&entries).unwrap().unwrap();
        assert_eq!(Vec::from_iter(all.iter().map(|(path, _)| path)), ["", "a", "a/b"]);
        let written = Document::parse(&consolidated_document(&all)).unwrap();
        let inline = &written.0[CONSOLIDATED];
        assert!(inline["by"].as_f64().unwrap().is_nan() && is_optional(inline));
        let entries = inline[ENTRIES].as_object().unwrap();
        assert_eq!(Vec::from_iter(entries.iter().map(|(path, _)| path)), ["old", "a", "a/b"]);
        assert_eq!(entries["a"][CONSOLIDATED][ENTRIES].to_string(), "{}");
    }

    #[test]
    fn the_path_of_an_inner_list_is_limited() {
        let inner = format!(r#""consolidated_metadata": {{"metadata": {{"b": {{{GROUP}}}}}}}"#);
        let with_path = |len: usize| {
            let path = "a".repeat(len);
            with_entries(&format!(r#"{{"{path}": {{{GROUP}, {inner}}}}}"#))
        };
        assert_eq!(with_path(1024).unwrap().unwrap().iter().len(), 3);
        assert!(with_path(1025).unwrap_err().to_string().contains("limit of 1024 bytes"));
    }

    #[test]
    fn null_and_an_optional_other_kind_mean_none() {
        assert_eq!(with_inline("null").unwrap(), None);
        assert_eq!(with_inline(r#"{"kind": "url", "must_understand": false}"#).unwrap(), None);
    }

    #[test]
    fn refusals_name_the_consolidated_metadata() {
        for (result, cause) in [
            (with_entries(&format!(r#"{{"../a": {{{GROUP}}}}}"#)), "outside"),
            (with_entries(&format!(r#"{{"": {{{GROUP}}}}}"#)), "outside"),
            (with_entries(r#"{"a": 3}"#), "entry \"a\": expected a JSON object"),
            (with_entries("[]"), "`metadata`"),
            (with_inline(r#"{"kind": "url"}"#), "`kind`"),
        ] {
            let message = result.unwrap_err().to_string();
            assert!(
                message.contains("consolidated metadata") && message.contains(cause),
                "{message}"
            );
        }
    }

    #[test]
    fn the_deepest_document_can_be_an_entry() {
        let nested = |levels| format!(r#"{{"a": {}{}}}"#, "[".repeat(levels), "]".repeat(levels));
        let group = |levels| {
            Documents::group(ZarrFormat::V3).with_attributes(nested(levels).parse().unwrap())
        };
        assert!(group(126).check_limits().is_ok() && group(127).check_limits().is_err());
        let mut all = Consolidated::new(group(1));
        all.insert("deep", group(126));
        assert_eq!(parse(&consolidated_document(&all)).unwrap().unwrap().nodes, all.nodes);
    }
}

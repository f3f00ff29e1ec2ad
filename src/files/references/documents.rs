//! Finds the Zarr documents among the references, and makes nodes of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::chunks::{ArraySnapshot, ChunkMap, ChunkTable};
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::files::blob::describe;
use crate::files::file::{FileNode, Source};
use crate::files::zip::is_key;
use crate::metadata::ZarrFormat::{V2, V3};
use crate::metadata::{
    ArrayMetadata, Attributes, Document, Documents, NodeKind, ZarrFormat, v2, v3,
};
use crate::store::{join, split};

/// The content of documents, by their keys.
pub(super) type Contents = BTreeMap<String, Bytes>;

/// Whether `key` is that of a node's document. A set names all of those, so any consolidated
/// metadata in it is passed over.
pub(super) fn is_document(key: &str) -> bool {
    [v2::ARRAY, v2::GROUP, v2::ATTRIBUTES, v3::DOCUMENT].contains(&split(key).1)
}

/// The key of the file that describes the Parquet references in `folder`.
pub(in crate::files) fn parquet_metadata(folder: &str) -> String {
    join(folder, v2::CONSOLIDATED)
}

/// The rows in each record and the documents, unless this is the metadata of a plain Zarr store.
pub(super) fn parse_parquet_metadata(bytes: &[u8]) -> Result<Option<(u64, Contents)>> {
    let members = Attributes::from(Document::parse(bytes)?);
    let Some(record_size) = members.get("record_size") else { return Ok(None) };
    let record_size = record_size.as_u64().filter(|&size| size > 0);
    let record_size =
        record_size.ok_or_else(|| Error::corrupt("`record_size` is no count of rows"))?;
    let entries = members["metadata"].as_object();
    let entries = entries.ok_or_else(|| Error::corrupt("`metadata` is missing"))?;
    let documents = entries.iter().filter(|(key, _)| is_document(key)).map(|(key, value)| {
        (key.to_owned(), value.as_str().map_or_else(|| value.to_string(), str::to_owned).into())
    });
    Ok(Some((record_size, documents.collect())))
}

/// The nodes of the set at `url`, and their format. As in a folder, v2 wins over v3.
pub(super) fn nodes(
    contents: &Contents,
    client: &Arc<StoreClient>,
    url: &str,
    table: impl Fn(&str, &ArrayMetadata) -> Result<Arc<dyn ChunkTable>>,
) -> Result<(BTreeMap<String, Source>, ZarrFormat)> {
    let named = |name: &'static str| {
        let all = contents.iter().filter(move |(key, _)| split(key).1 == name);
        all.map(move |(key, content)| (key, name, content))
    };
    let has_v2 = named(v2::GROUP).chain(named(v2::ARRAY)).next().is_some();
    let format = client.policy.zarr_format.unwrap_or(if has_v2 { V2 } else { V3 });
    // A path with both kinds of document is an array.
    let names: &[_] = if format == V2 { &[v2::GROUP, v2::ARRAY] } else { &[v3::DOCUMENT] };
    let mut nodes = BTreeMap::new();
    for (key, name, content) in names.iter().flat_map(|name| named(name)) {
        if !is_key(key) {
            return Err(Error::corrupt(format_args!(
                "the key {key:?} is invalid, or leads outside the store"
            )));
        }
        let at = |key: &str| {
            let place = describe(url, key);
            |error: Error| error.at(place)
        };
        let (path, likely) =
            (split(key).0, if name == v2::GROUP { NodeKind::Group } else { NodeKind::Array });
        let own = Documents::from_bytes(format, likely, content);
        let kind = own.as_ref().map_or(likely, |own| own.kind);
        let node = own.and_then(|mut documents| {
            let key = join(path, v2::ATTRIBUTES);
            if let Some(content) = contents.get(&key).filter(|_| format == V2) {
                documents.attributes = Some(Document::parse(content).map_err(at(&key))?);
            }
            let array = documents.parse()?.map(|metadata| {
                let map = ChunkMap::Table(table(path, &metadata)?);
                Ok::<_, Error>(Arc::new(ArraySnapshot::new(
                    client.clone(),
                    path.to_owned(),
                    metadata,
                    map,
                )))
            });
            Ok(FileNode { array: array.transpose()?, attributes: documents.attributes() })
        });
        nodes.insert(path.to_owned(), Source::Parsed(kind, node.map_err(at(key))));
    }
    if nodes.is_empty() {
        return Err(Error::corrupt("these references describe no array or group"));
    }
    Ok((nodes, format))
}

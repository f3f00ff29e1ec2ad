//! A flat set of named arrays, presented as a Zarr group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use futures::{StreamExt, stream};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::checkpoint::CheckpointFile;
use super::json::for_each_member;
use super::store::{GROUP_DOCUMENT, Item, is_regular};
use super::tensor::Tensor;
use super::zip::Member;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::v2::{ARRAY, ATTRIBUTES, CONSOLIDATED, GROUP};
use crate::metadata::{Consolidated, Document, Documents, v2};
use crate::store::{ancestors, join, split};

/// The member of `.zmetadata` for the entries that its usual parser must refuse, such as `../w`.
const IRREGULAR: &str = "hyperslab.irregular";
const HEADERS_AT_ONCE: usize = 32;

pub(super) enum Source {
    Ready(Tensor),
    Member(Arc<Member>, OnceCell<Tensor>),
    CheckpointFile(Arc<CheckpointFile>),
}

impl From<Tensor> for Source {
    fn from(tensor: Tensor) -> Source {
        Source::Ready(tensor)
    }
}

pub(super) struct Arrays {
    sources: BTreeMap<String, Source>,
    /// The root, and the parents of nested names.
    groups: BTreeSet<String>,
    /// The names that are no keys, by the keys of their chunks.
    aliases: BTreeMap<String, String>,
    attributes: Option<Box<RawValue>>,
    /// Whether there is a `.zmetadata`. It takes every header, so it is left out where those cost
    /// requests and a walk of the folders finds every name.
    consolidated: bool,
}

impl Arrays {
    pub(super) fn new(
        sources: BTreeMap<String, impl Into<Source>>,
        attributes: Option<Box<RawValue>>,
    ) -> Arrays {
        let sources: BTreeMap<String, Source> =
            sources.into_iter().map(|(name, source)| (name, source.into())).collect();
        let (mut groups, mut aliases) = (BTreeSet::from([String::new()]), BTreeMap::new());
        let mut walkable = true;
        for name in sources.keys() {
            if !is_regular(name) {
                aliases.insert(alias(name), name.clone());
                walkable = false;
                continue;
            }
            for parent in ancestors(name).filter(|parent| !parent.is_empty()) {
                if sources.contains_key(parent) {
                    walkable = false;
                } else if !groups.contains(parent) {
                    groups.insert(parent.to_owned());
                }
            }
        }
        let ready = sources.values().all(|source| matches!(source, Source::Ready(_)));
        Arrays { sources, groups, aliases, attributes, consolidated: ready || !walkable }
    }

    pub(super) async fn find(&self, key: &str) -> Result<Option<Item>> {
        let (node, file) = split(key);
        if let Some((name, source)) = self.owner(key) {
            // Checked first, so that asking for `.zattrs` or `.zgroup` costs no header.
            if file == ARRAY {
                let document = document(name, source).await?;
                return Ok(Some(Item::Bytes(document.to_string().into())));
            } else if file.starts_with('.') {
                return Ok(None);
            }
            let tensor = tensor(name, source).await?;
            let is_chunk = self.aliases.contains_key(key) || file == tensor.chunk_key();
            return Ok(is_chunk.then_some(Item::Window(tensor.chunk)));
        }
        let document = match key {
            CONSOLIDATED if self.consolidated => Some(self.consolidate().await?),
            ATTRIBUTES => self.attributes.as_ref().map(|json| json.get().to_owned().into()),
            _ => (file == GROUP && self.groups.contains(node)).then(|| GROUP_DOCUMENT.into()),
        };
        Ok(document.map(Item::Bytes))
    }

    /// The key of every node's document.
    pub(super) fn keys(&self) -> impl Iterator<Item = String> {
        let arrays = self.sources.keys().filter(|name| is_regular(name));
        let groups = self.groups.iter().map(|path| join(path, GROUP));
        arrays.map(|name| join(name, ARRAY)).chain(groups)
    }

    /// The array that `key` belongs to, and the place of its file if that is another one.
    pub(super) fn describe(&self, key: &str) -> Option<(&str, Option<String>)> {
        self.owner(key).map(|(name, source)| match source {
            Source::CheckpointFile(shard) => (name, Some(shard.url())),
            _ => (name, None),
        })
    }

    fn owner(&self, key: &str) -> Option<(&str, &Source)> {
        let name = match key.rsplit_once('/') {
            Some((name, _)) => name,
            None => self.aliases.get(key)?,
        };
        self.sources.get_key_value(name).map(|(name, source)| (name.as_str(), source))
    }

    async fn consolidate(&self) -> Result<Bytes> {
        let raw = |value: &Value| to_raw_value(value).map_err(Error::corrupt);
        let mut documents = BTreeMap::new();
        for path in &self.groups {
            documents.insert(join(path, GROUP), raw(&json!({"zarr_format": 2}))?);
        }
        documents.extend(self.attributes.clone().map(|json| (ATTRIBUTES.to_owned(), json)));

        let mut irregular = BTreeMap::new();
        let reads: Vec<_> = self.sources.iter().map(|(name, source)| entry(name, source)).collect();
        let mut reads = stream::iter(reads).buffer_unordered(HEADERS_AT_ONCE);
        while let Some(read) = reads.next().await {
            let (name, document) = read?;
            let entries = if is_regular(name) { &mut documents } else { &mut irregular };
            entries.insert(format!("{name}/{ARRAY}"), raw(&document)?);
        }
        let text = |entries| serde_json::to_string(entries).map_err(Error::corrupt);
        let members =
            format!(r#""metadata":{},"{IRREGULAR}":{}"#, text(&documents)?, text(&irregular)?);
        Ok(format!(r#"{{"zarr_consolidated_format":1,{members}}}"#).into())
    }
}

/// Parses a layout's `.zmetadata`, with the arrays whose names no store could have as paths.
pub(crate) fn parse_consolidated(content: &[u8]) -> Result<Consolidated> {
    let mut consolidated = v2::parse_consolidated(content)?;
    // A zip's own document is no concern here, and need not be strict JSON.
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(content).unwrap_or_default();
    if let Some(irregular) = members.get(IRREGULAR) {
        for_each_member(irregular.get(), |key, document| {
            let node = Documents::array(Document::parse(document.get().as_bytes())?);
            consolidated.insert(crate::store::split(&key).0, node);
            Ok(())
        })?;
    }
    Ok(consolidated)
}

/// An array's entry in `.zmetadata`. Damage is kept in it, so that the others still open.
async fn entry<'a>(name: &'a str, source: &Source) -> Result<(&'a str, Value)> {
    let document = document(name, source).await.or_else(|error| match error.kind() {
        ErrorKind::Corrupt | ErrorKind::Unsupported | ErrorKind::TooLarge => {
            Ok(json!({"hyperslab.error": error.to_string()}))
        }
        _ => Err(error),
    })?;
    Ok((name, document))
}

async fn document(name: &str, source: &Source) -> Result<Value> {
    let mut document = tensor(name, source).await?.document()?;
    if !is_regular(name) {
        document["hyperslab.chunk"] = alias(name).into();
    }
    Ok(document)
}

async fn tensor(name: &str, source: &Source) -> Result<Tensor> {
    match source {
        Source::Ready(tensor) => Ok(tensor.clone()),
        Source::Member(member, tensor) => {
            tensor.get_or_try_init(|| member.read_npy()).await.cloned()
        }
        Source::CheckpointFile(shard) => shard.tensor(name).await,
    }
}

/// The chunk key of an array whose name is no key. It has no `/`, so it is no other array's.
fn alias(name: &str) -> String {
    format!("chunk-{}", URL_SAFE_NO_PAD.encode(name))
}

//! Creates a node, also when many workers try at once.

use std::sync::Arc;

use super::documents::{fetch_own, format_of, parse_own};
use super::pending::named_shape;
use super::remove::{DELETING, is_chunk_name};
use super::swap::{Step, swap};
use super::walk::{concurrently, contents};
use super::{Catalog, MetadataOrigin, NodeMetadata};
use crate::chunks::ArraySnapshot;
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{ArrayMetadata, Attributes, DOCUMENTS, Documents, NodeKind, ZarrFormat, v3};
use crate::store::{check_key, join, split};

/// What to do about a node that is there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Existing {
    Refuse,
    Open,
    Replace,
}

/// Refuses a path that cannot name a new node, here or in other programs.
pub(crate) fn check_name(path: &str) -> Result<()> {
    check_key(path)?;
    match path.split('/').find(|name| DOCUMENTS.contains(name) || name.contains('\\')) {
        Some(name) => {
            Err(Error::invalid(format_args!("{name:?} cannot be the name of an array or a group")))
        }
        None => Ok(()),
    }
}

/// An array or a group that is yet to be created.
#[derive(Clone)]
pub(crate) struct NewNode {
    pub(super) documents: Documents,
    /// Whether a group that is created with its members gets consolidated metadata.
    pub consolidated: bool,
}

impl NewNode {
    pub fn group(format: ZarrFormat, attributes: Attributes) -> NewNode {
        NewNode::new(Documents::group(format), attributes)
    }

    pub fn array(metadata: &ArrayMetadata, attributes: Attributes) -> Result<NewNode> {
        Ok(NewNode::new(Documents::array(metadata.format, metadata.to_document()?), attributes))
    }

    /// An array like a stored one, with the members and codecs that hyperslab does not know.
    pub fn copy_of(stored: &ArrayMetadata, attributes: Attributes) -> Result<NewNode> {
        match stored.portable_document() {
            Some(own) => Ok(NewNode::new(Documents::array(stored.format, own), attributes)),
            None => NewNode::array(stored, attributes),
        }
    }

    fn new(documents: Documents, attributes: Attributes) -> NewNode {
        NewNode { documents: documents.with_attributes(attributes), consolidated: false }
    }

    /// An array's shape, and the names of its dimensions if it has any.
    pub fn named_shape(&self) -> (Vec<u64>, Vec<String>) {
        let shape = || self.documents.parse().ok().flatten().map(|array| array.shape);
        named_shape(&self.documents).unwrap_or_else(|| (shape().unwrap_or_default(), Vec::new()))
    }

    pub fn with_shape(self, shape: &[u64]) -> NewNode {
        NewNode { documents: self.documents.with_shape(shape), ..self }
    }

    pub(super) fn kind(&self) -> NodeKind {
        self.documents.kind
    }
}

impl Catalog {
    /// The array as it will be once it is created.
    pub fn preview(&self, path: &str, new: &NewNode) -> Result<Arc<ArraySnapshot>> {
        self.parse_array(path, &new.documents)
    }

    /// Whether anything but documents lies in an array's folder.
    pub async fn holds_chunks(&self, path: &str) -> Result<bool> {
        let entries = contents(&self.client, &self.key(path)).await?;
        Ok(entries.iter().any(|entry| !DOCUMENTS.contains(&split(&entry.key).1)))
    }

    /// Creates a node, unless one is there that `accept` passes, and adds the attributes that it lacks.
    pub async fn create(
        &self,
        path: &str,
        new: &NewNode,
        existing: Existing,
        accept: impl Fn(&NodeMetadata) -> Result<()>,
    ) -> Result<NodeMetadata> {
        let complete = |found: &Documents, attributes: &mut Attributes| {
            let found = self.parse(path, found, MetadataOrigin::Store)?;
            accept(&NodeMetadata { attributes: attributes.clone(), ..found })?;
            let initial = new.documents.attributes().into_iter();
            let missing = initial.filter(|(name, _)| attributes.get(name).is_none());
            attributes.extend(missing.collect::<Vec<_>>());
            Ok(())
        };
        let stored = self.create_unpublished(path, new, existing, complete).await?;
        self.publish(&[(path, Some(new.kind()))]).await?;
        self.remember(path, stored)
    }

    /// Creates arrays, and leaves those that are there as they are. Two creators' attributes are never
    /// mixed, since together they could describe an encoding that neither has.
    pub async fn create_or_adopt(&self, arrays: &[(String, NewNode)]) -> Result<()> {
        let mut creates = Vec::new();
        for (path, new) in arrays {
            let complete = move |found: &Documents, attributes: &mut Attributes| {
                // Only Zarr v2 has arrays whose attributes are yet to come.
                if found.format == ZarrFormat::V3 || !attributes.is_empty() {
                    return Ok(());
                }
                if let (Some(found), Some(own)) = (found.parse()?, new.documents.parse()?)
                    && (found.descr != own.descr || !found.same_fill(&own))
                {
                    let problem =
                        "another creator has begun this array with another type or fill value";
                    let advice = "try again when it has finished, or delete the array if it died";
                    return Err(Error::new(ErrorKind::AlreadyExists, problem)
                        .advise(advice)
                        .at(self.url(path)));
                }
                *attributes = new.documents.attributes();
                Ok(())
            };
            creates.push(self.create_unpublished(path, new, Existing::Open, complete));
        }
        concurrently(creates).await?;
        let created = arrays.iter().map(|(path, _)| (path.as_str(), Some(NodeKind::Array)));
        self.publish(&created.collect::<Vec<_>>()).await
    }

    /// Puts a node's own document unless one is there, and has `complete` edit its attributes.
    pub(super) async fn create_unpublished(
        &self,
        path: &str,
        new: &NewNode,
        existing: Existing,
        complete: impl Fn(&Documents, &mut Attributes) -> Result<()>,
    ) -> Result<Documents> {
        let (client, folder, kind) = (&*self.client, &self.key(path), new.kind());
        let (key, format) = (&join(folder, new.documents.name()), new.documents.format);
        client.check_updatable(key)?;
        new.documents.check_limits().map_err(|error| error.at(self.url(path)))?;
        check_outside_arrays(client, folder).await?;
        if existing == Existing::Replace {
            self.clear(path).await?;
        }
        let occupied = |what: &str| {
            let problem = format!(
                "{what} already exists here; choose another place, or overwrite it if it is Zarr data"
            );
            Error::new(ErrorKind::AlreadyExists, problem).at(client.describe(folder))
        };
        let own = &Documents { attributes: None, ..new.documents.clone() };
        let found = swap(client, key, |current| async move {
            let found = match parse_own(client, folder, (format, kind), current.content).await? {
                Some(found) => found,
                None => {
                    let Some(what) = find_obstacle(client, folder, format, kind).await? else {
                        return Ok(Step::Put(own.own.to_bytes(), own.clone()));
                    };
                    // Chunks may be those of a worker that has just created the array.
                    let again = fetch_own(client, folder, (format, kind)).await?;
                    again.ok_or_else(|| occupied(what))?
                }
            };
            let is_ours = current.was_unclear && found == *own;
            if found.kind == kind && (existing == Existing::Open || is_ours) {
                return Ok(Step::Done(found));
            }
            Err(occupied(found.kind.with_article()))
        })
        .await?;
        let attributes = self.edit_attributes(path, kind, |all| complete(&found, all)).await?;
        Ok(found.with_attributes(attributes))
    }
}

/// Refuses a folder whose name is that of a chunk of an array above it, or of a folder of chunks.
async fn check_outside_arrays(client: &StoreClient, folder: &str) -> Result<()> {
    let mut key = folder;
    while split(key).1 == "c" || is_chunk_name(split(key).1) {
        key = split(key).0;
        if format_of(client, key, NodeKind::Array, None).await?.is_some() {
            let problem =
                format!("this is a place for chunks of the array {}", client.describe(key));
            return Err(Error::new(ErrorKind::AlreadyExists, problem).at(client.describe(folder)));
        }
    }
    Ok(())
}

/// What is in the way of a node whose own document is absent.
async fn find_obstacle(
    client: &StoreClient,
    folder: &str,
    format: ZarrFormat,
    kind: NodeKind,
) -> Result<Option<&'static str>> {
    let in_v2 = |kind| ZarrFormat::V2.node_document(kind);
    let marks = match format {
        ZarrFormat::V2 => {
            [(in_v2(kind.other()), kind.other().with_article()), (v3::DOCUMENT, "a Zarr v3 node")]
        }
        ZarrFormat::V3 => [kind, kind.other()].map(|kind| (in_v2(kind), "a Zarr v2 node")),
    };
    let files = match format {
        ZarrFormat::V2 => "a folder of other files, or of chunks without .zarray,",
        ZarrFormat::V3 => "a folder of other files, or of chunks without zarr.json,",
    };
    let has = |(name, what)| async move {
        client.exists(&join(folder, name)).await.map(|exists| exists.then_some(what))
    };
    let has_files = async {
        // Old chunks would read as the array's values, and other files would be deleted with it.
        Ok((kind == NodeKind::Array && !contents(client, folder).await?.is_empty())
            .then_some(files))
    };
    let remains = has((DELETING, "what an interrupted delete left"));
    let found = tokio::try_join!(has(marks[0]), has(marks[1]), has_files, remains)?;
    Ok(found.0.or(found.1).or(found.2).or(found.3))
}

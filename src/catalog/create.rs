//! Creates a node, also when many workers try at once.

use std::sync::Arc;

use super::documents::{self, exists_if_permitted, parse};
use super::remove::is_chunk_name;
use super::swap::{Step, swap};
use super::walk::contents;
use super::{Catalog, MetadataOrigin, NodeMetadata};
use crate::chunks::ArraySnapshot;
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{ArrayMetadata, Attributes, Document, Documents, NodeKind, v2};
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
    match path.split('/').find(|name| v2::DOCUMENTS.contains(name) || name.contains('\\')) {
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
    pub fn group(attributes: Attributes) -> NewNode {
        NewNode::new(Documents::group(), attributes)
    }

    pub fn array(metadata: &ArrayMetadata, attributes: Attributes) -> Result<NewNode> {
        Ok(NewNode::new(Documents::array(v2::array_document(metadata)?), attributes))
    }

    /// An array that is spelled as the stored one is, with the members that hyperslab does not know.
    pub fn verbatim(stored: &ArrayMetadata, attributes: Attributes) -> Result<NewNode> {
        match stored.document() {
            Some(own) => Ok(NewNode::new(Documents::array(own.clone()), attributes)),
            None => NewNode::array(stored, attributes),
        }
    }

    fn new(documents: Documents, attributes: Attributes) -> NewNode {
        NewNode { documents: documents.with_attributes(attributes), consolidated: false }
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

    /// Puts a node's own document unless one is there, and has `complete` edit its attributes.
    pub(super) async fn create_unpublished(
        &self,
        path: &str,
        new: &NewNode,
        existing: Existing,
        complete: impl Fn(&Documents, &mut Attributes) -> Result<()>,
    ) -> Result<Documents> {
        let (client, folder, kind) = (&*self.client, &self.key(path), new.kind());
        let (key, own) = (&join(folder, kind.document()), &new.documents.own);
        client.check_updatable(key)?;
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
        let own = swap(client, key, |current| async move {
            let (mut content, mut obstacle) = (current.content, None);
            if content.is_none() {
                obstacle = find_obstacle(client, folder, kind).await?;
            }
            // Chunks may be those of a worker that has just created the array, so look once more.
            if obstacle.is_some() {
                content = documents::get(client, key).await?;
            }
            let is_ours = |found: &Document| current.was_unclear && found == own;
            match (parse(client, key, content, Document::parse).await?, obstacle) {
                (Some(found), _) if existing == Existing::Open || is_ours(&found) => {
                    Ok(Step::Done(found))
                }
                (Some(_), _) => Err(occupied(kind.with_article())),
                (None, Some(what)) => Err(occupied(what)),
                (None, None) => Ok(Step::Put(own.to_bytes(), own.clone())),
            }
        })
        .await?;
        let found = Documents { kind, own, attributes: None };
        let attributes = self.edit_attributes(path, kind, |all| complete(&found, all)).await?;
        Ok(found.with_attributes(attributes))
    }
}

/// Refuses a folder whose name is that of a chunk of an array above it, or of a folder of chunks.
async fn check_outside_arrays(client: &StoreClient, folder: &str) -> Result<()> {
    let mut key = folder;
    while is_chunk_name(split(key).1) {
        key = split(key).0;
        if exists_if_permitted(client, &join(key, v2::ARRAY)).await? {
            let problem =
                format!("this is a place for chunks of the array {}", client.describe(key));
            return Err(Error::new(ErrorKind::AlreadyExists, problem).at(client.describe(folder)));
        }
    }
    Ok(())
}

async fn find_obstacle(
    client: &StoreClient,
    folder: &str,
    kind: NodeKind,
) -> Result<Option<&'static str>> {
    let other = kind.other();
    let has = |name| async move { client.exists(&join(folder, name)).await };
    let has_files = async {
        // Old chunks would read as the array's values, and other files would be deleted with it.
        Ok(kind == NodeKind::Array && !contents(client, folder).await?.is_empty())
    };
    Ok(match tokio::try_join!(has(other.document()), has("zarr.json"), has_files)? {
        (true, _, _) => Some(other.with_article()),
        (_, true, _) => Some("a Zarr v3 node"),
        (_, _, true) => Some("a folder of other files, or of chunks without .zarray,"),
        _ => None,
    })
}

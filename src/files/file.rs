//! The arrays of a single file, and the groups that their names imply.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::blob::{Blob, describe, run};
use super::checkpoint::CheckpointFile;
use super::npz::{self, NpzArray};
use super::tensor::Tensor;
use super::zip::is_key;
use crate::chunks::ArraySnapshot;
use crate::engine::StoreClient;
use crate::error::Result;
use crate::metadata::{Attributes, NodeKind, ZarrFormat};
use crate::store::{Version, ancestors, relative};

/// Where a node's metadata comes from.
pub(super) enum Source {
    Group,
    Tensor(Box<Tensor>),
    Npz(Arc<NpzArray>),
    Checkpoint(Arc<CheckpointFile>),
    /// A node of a set of references. A damaged one does not keep the others from being read.
    Parsed(NodeKind, Result<FileNode>),
}

#[derive(Clone)]
pub(crate) struct FileNode {
    /// `None` for a group.
    pub array: Option<Arc<ArraySnapshot>>,
    pub attributes: Attributes,
}

/// One version of a file. Its paths are the names as they are, even one such as `../w`.
pub(crate) struct File {
    /// That of the store which holds the file.
    client: Arc<StoreClient>,
    blob: Arc<Blob>,
    nodes: BTreeMap<String, Source>,
    /// Those of the root.
    attributes: Attributes,
    url: String,
    /// That of its documents, if it has any.
    zarr_format: Option<ZarrFormat>,
}

impl File {
    pub(super) fn new(
        client: Arc<StoreClient>,
        blob: Arc<Blob>,
        mut nodes: BTreeMap<String, Source>,
        attributes: Attributes,
    ) -> File {
        let mut groups = BTreeMap::from([(String::new(), Source::Group)]);
        for parent in nodes.keys().filter(|name| is_key(name)).flat_map(|name| ancestors(name)) {
            if !groups.contains_key(parent) {
                groups.insert(parent.to_owned(), Source::Group);
            }
        }
        // An array takes the place of a group with its name.
        groups.append(&mut nodes);
        let url = blob.url().to_owned();
        File { client, blob, nodes: groups, attributes, url, zarr_format: None }
    }

    /// Makes it the Zarr store that the references at `url` describe.
    pub(super) fn describing(self, url: String, format: ZarrFormat) -> File {
        File { url, zarr_format: Some(format), ..self }
    }

    pub fn zarr_format(&self) -> Option<ZarrFormat> {
        self.zarr_format
    }

    pub fn contains(&self, path: &str) -> bool {
        self.nodes.contains_key(path)
    }

    /// Whether one header describes every array, as consolidated metadata does.
    pub fn is_consolidated(&self) -> bool {
        self.nodes.values().all(|source| !matches!(source, Source::Npz(_) | Source::Checkpoint(_)))
    }

    /// The node at `path`. An array's header is read the first time.
    pub async fn node(&self, path: &str) -> Result<Option<FileNode>> {
        let tensor = match self.nodes.get(path) {
            None => return Ok(None),
            Some(Source::Group) => {
                let attributes =
                    if path.is_empty() { self.attributes.clone() } else { Attributes::new() };
                return Ok(Some(FileNode { array: None, attributes }));
            }
            Some(Source::Parsed(_, node)) => return node.clone().map(Some),
            Some(Source::Tensor(tensor)) => Ok(&**tensor),
            Some(Source::Npz(array)) => array.tensor().await,
            Some(Source::Checkpoint(file)) => file.tensor(path).await,
        };
        let array = tensor.and_then(|tensor| tensor.snapshot(&self.client, path));
        let array = array.map_err(|error| error.at(self.describe(path)))?;
        Ok(Some(FileNode { array: Some(array), attributes: Attributes::new() }))
    }

    /// The paths of a group's children, or of all its descendants, sorted. It reads nothing.
    pub fn paths(&self, group: &str, deep: bool) -> Vec<String> {
        let prefix = if group.is_empty() { String::new() } else { format!("{group}/") };
        // Only keys name groups. To look up every parent of a longer name would take quadratic time.
        let is_group = |path: &str| {
            let source = if is_key(path) { self.nodes.get(path) } else { None };
            matches!(source, Some(Source::Group | Source::Parsed(NodeKind::Group, _)))
        };
        let is_child = |path: &str| {
            !ancestors(path).any(|parent| relative(group, parent).is_some() && is_group(parent))
        };
        let after = self.nodes.range::<str, _>((Bound::Excluded(&*prefix), Bound::Unbounded));
        let beneath = after.map(|(path, _)| path).take_while(|path| path.starts_with(&prefix));
        let mut paths: Vec<String> =
            beneath.filter(|path| deep || is_child(path)).cloned().collect();
        paths.sort_by(|a, b| a.split('/').cmp(b.split('/')));
        paths
    }

    /// Reads the headers of these nodes together, which takes fewer reads than opening each.
    pub async fn prefetch(&self, paths: &[String]) -> Result<()> {
        let arrays = paths.iter().filter_map(|path| match self.nodes.get(path)? {
            Source::Npz(array) => Some(array.clone()),
            _ => None,
        });
        npz::prefetch(&self.blob, arrays.collect()).await
    }

    /// The file that holds a node. In a checkpoint, that is not the index.
    pub fn url_of(&self, path: &str) -> &str {
        match self.nodes.get(path) {
            Some(Source::Checkpoint(file)) => file.url(),
            _ => &self.url,
        }
    }

    /// The version of the file that holds a node, once that is open.
    pub fn version_of(&self, path: &str) -> Option<Version> {
        match self.nodes.get(path) {
            Some(Source::Checkpoint(file)) => file.blob().map(|blob| blob.version()),
            _ => Some(self.blob.version()),
        }
    }

    /// Whether it is known without a request that neither it nor a file that it names has changed.
    pub async fn is_unchanged(&self) -> Result<bool> {
        let named = self.nodes.values().filter_map(|source| match source {
            Source::Checkpoint(file) => file.blob(),
            _ => None,
        });
        let blobs: BTreeMap<u64, Arc<Blob>> =
            named.chain([&self.blob]).map(|blob| (blob.id(), blob.clone())).collect();
        run(self.blob.blocks(), async move { Ok(blobs.values().all(|blob| blob.is_unchanged())) })
            .await
    }

    /// A node, as messages name it.
    pub fn describe(&self, path: &str) -> String {
        describe(self.url_of(path), path)
    }
}

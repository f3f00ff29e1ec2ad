//! The nodes beneath one folder or in a single file.

use std::sync::Arc;

use parking_lot::RwLock;

use super::documents::{self, NODE_BYTES, absent, exists_if_permitted, not_found, offload};
use super::walk::{concurrently, walk, walk_past_damage};
use crate::chunks::{ArraySnapshot, ChunkMap};
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::files::{self, File, FileNode, Opened, Zip};
use crate::location::Location;
use crate::metadata::{Attributes, Consolidated, Documents, NodeKind, ZarrFormat, v2};
use crate::store::{Version, check_key, join, relative};

/// Its methods take paths from its folder.
pub(crate) struct Catalog {
    pub client: Arc<StoreClient>,
    pub folder: String,
    /// A group's members all have its format.
    pub format: ZarrFormat,
    /// The folder's consolidated metadata as it was read, with the changes made through this catalog.
    pub(super) consolidated: RwLock<Option<Consolidated>>,
    pub(super) backing: Backing,
}

pub(super) enum Backing {
    Store,
    /// The store is a zip file.
    Zip(Zip),
    /// The file has the nodes, and the store only holds the file.
    File(RwLock<Arc<File>>, Box<Location>),
}

/// An array or a group, as it was at one moment.
#[derive(Clone)]
pub(crate) struct NodeMetadata {
    /// `None` for a group.
    pub array: Option<Arc<ArraySnapshot>>,
    pub attributes: Attributes,
    pub origin: MetadataOrigin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MetadataOrigin {
    Store,
    /// It may be too stale to write by.
    Consolidated,
}

impl NodeMetadata {
    pub(super) fn new(
        client: &Arc<StoreClient>,
        folder: String,
        documents: &Documents,
        origin: MetadataOrigin,
    ) -> Result<NodeMetadata> {
        let url = || client.describe(&join(&folder, documents.name()));
        let array = (documents.parse().map_err(|error| error.at(url()))?).map(|metadata| {
            Arc::new(ArraySnapshot::new(client.clone(), folder, metadata, ChunkMap::Keys))
        });
        Ok(NodeMetadata { array, attributes: documents.attributes(), origin })
    }

    pub fn kind(&self) -> NodeKind {
        if self.array.is_some() { NodeKind::Array } else { NodeKind::Group }
    }

    pub fn dimension_names(&self) -> Option<Vec<String>> {
        self.array.as_ref()?.metadata.dimension_names(&self.attributes)
    }
}

impl From<FileNode> for NodeMetadata {
    fn from(FileNode { array, attributes }: FileNode) -> NodeMetadata {
        NodeMetadata { array, attributes, origin: MetadataOrigin::Store }
    }
}

impl Catalog {
    /// One that has read nothing yet.
    pub(super) fn new(client: Arc<StoreClient>, folder: String, format: ZarrFormat) -> Catalog {
        Catalog { client, folder, format, consolidated: RwLock::default(), backing: Backing::Store }
    }

    /// A catalog of its own for the node at `path`, which has read nothing yet.
    pub fn detached(&self, path: &str) -> Catalog {
        Catalog::new(self.client.clone(), self.key(path), self.format)
    }

    /// A node's key in the store.
    pub fn key(&self, path: &str) -> String {
        join(&self.folder, path)
    }

    /// A node, as messages name it.
    pub fn url(&self, path: &str) -> String {
        self.file()
            .map_or_else(|| self.client.describe(&self.key(path)), |file| file.describe(path))
    }

    /// The format of its nodes, unless they lie in a single file that has no Zarr documents.
    pub fn zarr_format(&self) -> Option<ZarrFormat> {
        self.file().map_or(Some(self.format), |file| file.zarr_format())
    }

    /// The single file that holds a node, if one does.
    pub fn file_url(&self, path: &str) -> Option<String> {
        match &self.backing {
            Backing::Store => None,
            Backing::Zip(_) => Some(self.url("")),
            Backing::File(file, _) => Some(file.read().url_of(path).to_owned()),
        }
    }

    /// The version of the single file that holds a node, if one does.
    pub fn file_version(&self, path: &str) -> Option<Version> {
        match &self.backing {
            Backing::Store => None,
            Backing::Zip(zip) => Some(zip.version.clone()),
            Backing::File(file, _) => file.read().version_of(path),
        }
    }

    pub(super) fn file(&self) -> Option<Arc<File>> {
        if let Backing::File(file, _) = &self.backing { Some(file.read().clone()) } else { None }
    }

    /// Opens a single file again, if it may have changed. A zipped store stays as it was opened,
    /// since its other handles would read the new chunks by the old metadata.
    pub async fn reopen_file(&self) -> Result<()> {
        let Backing::File(current, location) = &self.backing else { return Ok(()) };
        let old = current.read().clone();
        if old.is_unchanged().await? {
            return Ok(());
        }
        let error = match files::open(location, &self.client, &self.folder).await? {
            Some(Opened::File(file)) => {
                *current.write() = Arc::new(file);
                return Ok(());
            }
            Some(Opened::Store(..)) => {
                Error::mismatch("the file was replaced by a zipped store").advise("open it again")
            }
            None => Error::new(ErrorKind::NotFound, "no such file"),
        };
        Err(error.at(self.url("")))
    }

    /// Whether a node is known to have this very path, which need not be a valid key.
    pub fn names(&self, path: &str) -> bool {
        self.file().map_or_else(|| self.entry(path).is_some(), |file| file.contains(path))
    }

    /// Reads the consolidated metadata again, if it may be used.
    pub async fn reload(&self) -> Result<()> {
        if self.client.policy.consolidated && self.file().is_none() {
            let fresh = documents::fetch_listing(&self.client, &self.folder, self.format).await?;
            *self.consolidated.write() = fresh.entries?;
        }
        Ok(())
    }

    /// The node as the consolidated metadata has it, if it is there.
    pub fn listed(&self, path: &str) -> Option<Result<NodeMetadata>> {
        Some(self.parse(path, &self.entry(path)?, MetadataOrigin::Consolidated))
    }

    /// The node as it is listed, or else as it is stored.
    pub async fn node(&self, path: &str, likely: Option<NodeKind>) -> Result<NodeMetadata> {
        if let Some(listed) = self.listed(path) {
            return listed;
        }
        if let Some(file) = self.file()
            && let Some(node) = file.node(path).await?
        {
            return Ok(node.into());
        }
        check_key(path).map_err(|error| error.at(self.url("")))?;
        self.parse(path, &self.stored(path, likely).await?, MetadataOrigin::Store)
    }

    /// The path of the one store that a zip only wraps.
    pub fn wrapped(&self) -> Option<&str> {
        if let Backing::Zip(zip) = &self.backing { zip.wrapped.as_deref() } else { None }
    }

    /// The node that a caller means by `path` from the root, with its own path. The folder that a zip only
    /// wraps may be left out.
    pub async fn find(
        &self,
        path: String,
        likely: Option<NodeKind>,
    ) -> Result<(String, NodeMetadata)> {
        let is_absent = |error: &Error| error.kind() == ErrorKind::NotFound;
        match (self.node(&path, likely).await, self.wrapped()) {
            (Err(error), Some(wrapped)) if is_absent(&error) => {
                let path = join(wrapped, &path);
                let found = self.node(&path, likely).await;
                found
                    .map(|node| (path, node))
                    .map_err(|inner| if is_absent(&inner) { error } else { inner })
            }
            (found, _) => found.map(|node| (path, node)),
        }
    }

    /// The node as it is stored now, which is remembered.
    pub async fn fetch(&self, path: &str, likely: NodeKind) -> Result<NodeMetadata> {
        if self.file().is_some() {
            return self.node(path, Some(likely)).await;
        }
        self.remember(path, self.stored(path, Some(likely)).await?)
    }

    /// An array as its own document has it now, unless it is gone.
    pub async fn fetch_array(&self, path: &str) -> Result<Option<Arc<ArraySnapshot>>> {
        let kind = (self.format, NodeKind::Array);
        let Some(own) = documents::fetch_own(&self.client, &self.key(path), kind).await? else {
            return Ok(None);
        };
        Ok(self.parse(path, &own, MetadataOrigin::Store)?.array)
    }

    /// The children or the descendants of a group, sorted by their paths.
    pub async fn members(&self, group: &str, deep: bool) -> Result<Vec<(String, NodeMetadata)>> {
        if let Some(file) = self.file() {
            let paths = file.paths(group, deep);
            file.prefetch(&paths).await?;
            let open =
                |path: String| async move { self.node(&path, None).await.map(|node| (path, node)) };
            return concurrently(paths.into_iter().map(open).collect()).await;
        }
        let (mut found, origin) = match self.listed_members(group, deep) {
            Some(listed) => (listed, MetadataOrigin::Consolidated),
            None => {
                let found =
                    walk(&self.client, &self.key(group), self.format, deep).await?.into_iter();
                let found = found.map(|(path, node)| (join(group, &path), node));
                (found.collect(), MetadataOrigin::Store)
            }
        };
        let (client, folder) = (self.client.clone(), self.folder.clone());
        offload(&self.client, found.len() * NODE_BYTES, move || {
            found.sort_unstable_by(|a, b| a.0.split('/').cmp(b.0.split('/')));
            let parse = |(path, node): (String, Documents)| {
                let node = NodeMetadata::new(&client, join(&folder, &path), &node, origin)?;
                Ok((path, node))
            };
            found.into_iter().map(parse).collect()
        })
        .await
    }

    /// The paths of a group's children, sorted, damaged ones too. In a single file, that reads none.
    pub async fn child_paths(&self, group: &str) -> Result<Vec<String>> {
        if let Some(file) = self.file() {
            return Ok(file.paths(group, false));
        }
        let mut paths: Vec<String> = match self.listed_members(group, false) {
            Some(listed) => listed.into_iter().map(|(path, _)| path).collect(),
            None => {
                let found =
                    walk_past_damage(&self.client, &self.key(group), self.format, false).await?;
                found.into_iter().map(|(path, _)| join(group, &path)).collect()
            }
        };
        paths.sort_unstable_by(|a, b| a.split('/').cmp(b.split('/')));
        Ok(paths)
    }

    /// Whether a group has consolidated metadata of its own.
    pub async fn is_consolidated(&self, group: &str) -> Result<bool> {
        if let Some(file) = self.file() {
            return Ok(group.is_empty() && file.is_consolidated());
        }
        let (client, folder) = (&self.client, self.key(group));
        if self.format == ZarrFormat::V2 {
            return exists_if_permitted(client, &join(&folder, v2::CONSOLIDATED)).await;
        }
        let listing = documents::fetch_listing(client, &folder, self.format).await?;
        Ok(!matches!(listing.entries, Ok(None)))
    }

    fn listed_members(&self, group: &str, deep: bool) -> Option<Vec<(String, Documents)>> {
        let consolidated = self.consolidated.read();
        // A group that was made after the metadata was read has to be listed in the store.
        let all = consolidated.as_ref().filter(|all| all.get(group).is_some())?;
        let in_subgroup = |inside: &str| {
            let mut ends = inside.match_indices('/').map(|(end, _)| end);
            ends.any(|end| end > 0 && all.has_group(&join(group, &inside[..end])))
        };
        let is_wanted = |path| deep || !relative(group, path).is_some_and(in_subgroup);
        let wanted = all.beneath(group).filter(|(path, _)| is_wanted(path));
        Some(wanted.map(|(path, node)| (path.to_owned(), node.clone())).collect())
    }

    async fn stored(&self, path: &str, likely: Option<NodeKind>) -> Result<Documents> {
        let found = match self.file() {
            Some(_) => None,
            None => documents::fetch(&self.client, &self.key(path), self.format, likely).await?,
        };
        found.ok_or_else(|| self.absent(path))
    }

    pub(super) fn absent(&self, path: &str) -> Error {
        match self.backing {
            Backing::Store => absent(&self.client, &self.key(path), Some(self.format)),
            _ => not_found("the file has none of that name").at(self.url(path)),
        }
    }

    pub(super) fn entry(&self, path: &str) -> Option<Documents> {
        self.consolidated.read().as_ref()?.get(path).cloned()
    }

    pub(super) fn parse(
        &self,
        path: &str,
        documents: &Documents,
        origin: MetadataOrigin,
    ) -> Result<NodeMetadata> {
        NodeMetadata::new(&self.client, self.key(path), documents, origin)
    }

    /// Parses what was just read or written, and keeps it for handles that are opened later.
    pub(super) fn remember(&self, path: &str, documents: Documents) -> Result<NodeMetadata> {
        let node = self.parse(path, &documents, MetadataOrigin::Store)?;
        self.change_listing(|all| all.insert(path, documents));
        Ok(node)
    }

    pub(super) fn change_listing(&self, change: impl FnOnce(&mut Consolidated)) {
        self.consolidated.write().as_mut().map(change);
    }
}

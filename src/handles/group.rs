//! The handle on a group.

use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tracing::{Instrument, debug_span};

use super::state::{NodeState, node_methods};
use super::tree::{MetadataOrigin, Tree};
use super::{Array, Node};
use crate::catalog::{self, Documents, Existing};
use crate::dtype::{Index, length};
use crate::engine::{StoreClient, on_own_task};
use crate::error::{Error, ErrorKind, Result};
use crate::location::{Location, ResolvedLocation};
use crate::metadata::{Attributes, NodeKind, v2};
use crate::store::join;

/// How many of a group's nodes are changed or reloaded at once.
const AT_ONCE: usize = 32;

/// A folder of arrays and groups, or the members of an npz, safetensors or zip file.
///
/// Clones share their state. Nodes that are opened through a group use its store, options and engine,
/// and its consolidated metadata if it has any.
///
/// ```
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let place = folder.path().join("era5.zarr");
/// use hyperslab::{Array, DataType, Group};
///
/// let group = Group::create(&place).await?;
/// group.update_attributes([("title", "Reanalysis")]).await?;
/// Array::builder([24, 721, 1440], DataType::Float32).create_in(&group, "surface/t2m").await?;
/// group.consolidate().await?;
///
/// let arrays = Group::open(&place).await?.arrays().await?; // one request
/// assert_eq!(arrays[0].path(), "surface/t2m");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Group(pub(super) Arc<NodeState>);

impl Group {
    /// Opens the group at a location, with one request if it is consolidated.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if there is none, and
    /// [`TypeMismatch`](ErrorKind::TypeMismatch) if it is an array.
    pub async fn open(location: impl Into<Location>) -> Result<Group> {
        Node::open(location.into(), Some(NodeKind::Group)).await?.into_group()
    }

    /// Creates an empty group. It makes no groups above the location.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if an array or a group is there, and
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a location that is named like a single file, such
    /// as `a.npz`.
    pub async fn create(location: impl Into<Location>) -> Result<Group> {
        Group::make_root(&location.into(), Existing::Refuse).await
    }

    /// Opens the group at a location, or creates it. Many workers may call this at once.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if an array is there.
    pub async fn open_or_create(location: impl Into<Location>) -> Result<Group> {
        Group::make_root(&location.into(), Existing::Open).await
    }

    node_methods!(&[]);

    /// Opens the array or the group at a path beneath this one, such as `surface/t2m`.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if there is none.
    pub async fn node(&self, path: &str) -> Result<Node> {
        self.find(path, None).await
    }

    /// Opens the array at a path beneath this group. In a consolidated group that takes no request,
    /// and gives the array as it was when the group was opened or [refreshed](Group::refresh).
    ///
    /// # Errors
    ///
    /// As for [`Array::open`].
    pub async fn array(&self, path: &str) -> Result<Array> {
        self.find(path, Some(NodeKind::Array)).await?.into_array()
    }

    /// Opens the group at a path beneath this one.
    ///
    /// # Errors
    ///
    /// As for [`Group::open`].
    pub async fn group(&self, path: &str) -> Result<Group> {
        self.find(path, Some(NodeKind::Group)).await?.into_group()
    }

    /// The arrays and groups directly in this one, sorted by name.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) on plain HTTP without consolidated metadata.
    pub async fn children(&self) -> Result<Vec<Node>> {
        self.beneath(false).await
    }

    /// The arrays and groups at every depth, each group before its children.
    ///
    /// # Errors
    ///
    /// As for [`children`](Group::children).
    pub async fn descendants(&self) -> Result<Vec<Node>> {
        self.beneath(true).await
    }

    /// The arrays at every depth, sorted by path.
    ///
    /// # Errors
    ///
    /// As for [`children`](Group::children).
    pub async fn arrays(&self) -> Result<Vec<Array>> {
        Ok(self
            .descendants()
            .await?
            .into_iter()
            .filter_map(|node| node.into_array().ok())
            .collect())
    }

    /// Creates a group beneath this one, with any missing groups between.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if a node is there or an array lies between, and
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a path that is empty or holds `..`.
    pub async fn create_group(&self, path: &str) -> Result<Group> {
        self.make_beneath(path, Existing::Refuse).await
    }

    /// Opens a group beneath this one, or creates it. Many workers may call this at once.
    ///
    /// # Errors
    ///
    /// As for [`create_group`](Group::create_group), unless it is a group that is there.
    pub async fn open_or_create_group(&self, path: &str) -> Result<Group> {
        self.make_beneath(path, Existing::Open).await
    }

    /// Deletes the array or the group at a path beneath this one, with everything in it. Nothing else
    /// may write to it meanwhile.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if there is none.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let (this, path) = (self.clone(), path.to_owned());
        on_own_task(async move {
            let (tree, path) = (&this.0.tree, this.checked(&path)?);
            let (folder, was_listed) = (join(&tree.folder, &path), tree.listed(&path).is_some());
            if !catalog::remove(this.client(), &folder).await? {
                if !was_listed {
                    return Err(catalog::absent(this.client(), &folder));
                }
                catalog::republish(this.client(), &folder, None).await?;
            }
            tree.forget(&path);
            Ok(())
        })
        .await
    }

    /// Writes `.zmetadata`, so that the group and all in it open with one request. From then on,
    /// every change made through hyperslab keeps it true.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if the group is gone, and
    /// [`Unsupported`](ErrorKind::Unsupported) if the store has no listings.
    pub async fn consolidate(&self) -> Result<()> {
        let this = self.clone();
        on_own_task(async move {
            let consolidated = catalog::consolidate(this.client(), &this.0.folder).await?;
            if this.path().is_empty() && this.client().policy.consolidated {
                *this.0.tree.consolidated.write() = Some(consolidated);
            }
            Ok(())
        })
        .await
    }

    /// Reloads this group and every handle that came from it. Handles whose nodes are gone stay as
    /// they are.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if this group is gone.
    pub async fn refresh(&self) -> Result<()> {
        let this = self.clone();
        on_own_task(async move {
            let (this, tree) = (&this, &this.0.tree);
            tree.reload().await?;
            let refresh = |node: Node| async move {
                let outcome = match tree.listed(node.path()) {
                    Some(listed) => node.take_listed(&listed).await,
                    None => node.reload().await,
                };
                let is_gone = |error: &Error| {
                    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::TypeMismatch)
                };
                outcome.or_else(|error| {
                    if is_gone(&error) && node.path() != this.path() { Ok(()) } else { Err(error) }
                })
            };
            stream::iter(tree.alive(this.path()))
                .map(refresh)
                .buffer_unordered(AT_ONCE)
                .try_collect()
                .await
        })
        .await
    }

    /// Grows every array beneath this group that has the dimension, to at least `len` along it. It
    /// never shrinks one, so any worker may call it at any time.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if no array has that dimension.
    pub async fn grow_to(&self, dimension: &str, len: impl Index) -> Result<()> {
        let len = length(len)?;
        let (this, dimension) = (self.clone(), dimension.to_owned());
        on_own_task(async move {
            this.client().check_writable(&this.0.folder)?;
            this.0.tree.reload().await?;
            let least = |array: Array| {
                let names = array.dimension_names().filter(|names| names.contains(&dimension))?;
                Some((
                    array,
                    names.iter().map(|name| if *name == dimension { len } else { 0 }).collect(),
                ))
            };
            let arrays: Vec<(Array, Vec<u64>)> =
                this.arrays().await?.into_iter().filter_map(least).collect();
            if arrays.is_empty() {
                let problem = format!("no array in this group has a dimension named {dimension:?}");
                return Err(Error::invalid(problem).at(this.0.url()));
            }
            let grow =
                |(array, least): (Array, Vec<u64>)| async move { array.grow_to(least).await };
            stream::iter(arrays).map(grow).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
            this.refresh().await
        })
        .await
    }

    fn state(&self) -> &NodeState {
        &self.0
    }

    pub(crate) fn client(&self) -> &Arc<StoreClient> {
        self.0.client()
    }

    /// The group's key in its store.
    pub(crate) fn folder(&self) -> &str {
        &self.0.folder
    }

    /// Whether its nodes come from consolidated metadata.
    pub(crate) fn is_consolidated(&self) -> bool {
        self.0.tree.consolidated.read().is_some()
    }

    async fn beneath(&self, deep: bool) -> Result<Vec<Node>> {
        let this = self.clone();
        on_own_task(async move { this.0.tree.beneath(this.path(), deep).await }).await
    }

    async fn make_beneath(&self, path: &str, existing: Existing) -> Result<Group> {
        let (this, path) = (self.clone(), path.to_owned());
        on_own_task(async move {
            Group::make(&this.0.tree, &this.prepare(&path).await?, existing).await
        })
        .await
    }

    async fn find(&self, path: &str, likely: Option<NodeKind>) -> Result<Node> {
        let tree = &self.0.tree;
        // A tensor's name is taken as it is, slashes and all.
        let verbatim = join(self.path(), path);
        let path = if tree.listed(&verbatim).is_some() {
            verbatim
        } else {
            join(self.path(), path.trim_matches('/'))
        };
        if path == self.path() {
            return Ok(self.clone().into());
        }
        let span =
            debug_span!("open", location = %tree.client.describe(&join(&tree.folder, &path)));
        let tree = tree.clone();
        on_own_task(async move { tree.open(&path, likely).await }.instrument(span)).await
    }

    /// The tree's path for a node that is to be created or deleted.
    fn checked(&self, path: &str) -> Result<String> {
        self.client().check_writable(&self.0.folder)?;
        let path = path.trim_matches('/');
        let checked = if path.is_empty() {
            Err(Error::invalid("the name is empty"))
        } else {
            catalog::check_name(path)
        };
        checked.map(|()| join(self.path(), path)).map_err(|error| error.at(self.0.url()))
    }

    /// Creates the missing groups above a new node, and gives its path in the tree.
    pub(super) async fn prepare(&self, path: &str) -> Result<String> {
        let path = self.checked(path)?;
        let ends: Vec<usize> = path.match_indices('/').map(|(end, _)| end).collect();
        for end in ends.into_iter().filter(|&end| end > self.path().len()) {
            Group::make(&self.0.tree, &path[..end], Existing::Open).await?;
        }
        Ok(path)
    }

    async fn make_root(location: &Location, existing: Existing) -> Result<Group> {
        let ResolvedLocation { client, key } = location.resolve_folder().await?;
        let tree = Tree::new(client, key, None);
        on_own_task(async move {
            let group = Group::make(&tree, "", existing).await?;
            if existing == Existing::Open {
                tree.reload().await?;
            }
            Ok(group)
        })
        .await
    }

    async fn make(tree: &Arc<Tree>, path: &str, existing: Existing) -> Result<Group> {
        let (client, folder) = (&tree.client, join(&tree.folder, path));
        catalog::create(client, &folder, NodeKind::Group, v2::group_document(), existing).await?;
        catalog::republish(client, &folder, Some(NodeKind::Group)).await?;
        let documents = Documents::fetch(client, &folder, Some(NodeKind::Group)).await?;
        tree.remember(path, |listed| *listed = documents.clone());
        tree.node(path, &documents, MetadataOrigin::Store)?.into_group()
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Group").field(&self.0.url()).finish()
    }
}

//! The handle on a group.

mod members;

use std::fmt;
use std::sync::Arc;

use super::state::{NodeState, Tree, node_methods};
use crate::catalog::{self, Catalog, Existing, FormatChoice, NewNode, concurrently};
use crate::engine::on_own_task;
use crate::error::{Error, ErrorKind, Result};
use crate::location::Location;
use crate::metadata::{Attributes, NodeKind};
use crate::store::join;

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
        Group::new(NodeState::open(location.into(), Some(NodeKind::Group)).await?)
    }

    /// Creates an empty group. It makes no groups above the location.
    ///
    /// It is Zarr v2, unless it lies in a v3 group or the option `zarr_format` asks for v3. All that
    /// is created in it takes its format.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("image.zarr");
    /// use hyperslab::{Group, Location, ZarrFormat};
    ///
    /// let group = Group::create(Location::new(&path).with_option("zarr_format", 3)).await?;
    /// assert_eq!(group.create_group("labels").await?.zarr_format(), Some(ZarrFormat::V3));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if an array or a group is there, and
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a location that is named like a single file, such
    /// as `a.npz`.
    pub async fn create(location: impl Into<Location>) -> Result<Group> {
        Group::make_root(location.into(), Existing::Refuse).await
    }

    /// Opens the group at a location, or creates it. Many workers may call this at once.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if an array is there.
    pub async fn open_or_create(location: impl Into<Location>) -> Result<Group> {
        Group::make_root(location.into(), Existing::Open).await
    }

    node_methods!(&[]);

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
    /// may write to it meanwhile. If it is interrupted, repeating it finishes it.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if there is none, and [`Conflict`](ErrorKind::Conflict) for
    /// an array of a dataset that has pending appends.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let (this, path) = (self.clone(), path.to_owned());
        on_own_task(async move { this.0.catalog().delete(&this.checked(&path)?).await }).await
    }

    /// Writes consolidated metadata, so that the group and all in it open with one request. From
    /// then on, every change made through hyperslab keeps it true.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if the group is gone, and
    /// [`Unsupported`](ErrorKind::Unsupported) if the store has no listings.
    pub async fn consolidate(&self) -> Result<()> {
        let this = self.clone();
        on_own_task(async move { this.0.catalog().consolidate(this.path()).await }).await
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
            let (tree, top) = (&this.0.tree, this.path());
            tree.catalog.reopen_file().await?;
            tree.catalog.reload().await?;
            let is_gone = |error: &Error| {
                matches!(error.kind(), ErrorKind::NotFound | ErrorKind::TypeMismatch)
            };
            let each = tree.alive(top).into_iter().map(|node| async move {
                match node.reload_listed().await {
                    Err(error) if is_gone(&error) && node.path != top => Ok(()),
                    outcome => outcome,
                }
            });
            concurrently(each.collect()).await.map(drop)
        })
        .await
    }

    pub(super) fn new(state: Arc<NodeState>) -> Result<Group> {
        state.of_kind(NodeKind::Group).map(Group)
    }

    /// The group in a catalog's folder, as it is now.
    pub(crate) async fn of_catalog(catalog: Catalog) -> Result<Group> {
        catalog.reload().await?;
        let node = catalog.node("", Some(NodeKind::Group)).await?;
        Group::new(Tree::new(catalog).adopt(String::new(), node))
    }

    async fn make_beneath(&self, path: &str, existing: Existing) -> Result<Group> {
        let (this, path) = (self.clone(), path.to_owned());
        on_own_task(async move {
            Group::make(&this.0.tree, &this.prepare(&path).await?, existing).await
        })
        .await
    }

    /// The tree's path for a node that is to be created or deleted.
    fn checked(&self, path: &str) -> Result<String> {
        self.0.check_writable()?;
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

    async fn make_root(location: Location, existing: Existing) -> Result<Group> {
        on_own_task(async move {
            let catalog =
                Catalog::for_new(&location, NodeKind::Group, existing, FormatChoice::default());
            let tree = Tree::new(catalog.await?);
            let group = Group::make(&tree, "", existing).await?;
            if existing == Existing::Open {
                tree.catalog.reload().await?;
            }
            Ok(group)
        })
        .await
    }

    async fn make(tree: &Arc<Tree>, path: &str, existing: Existing) -> Result<Group> {
        let new = NewNode::group(tree.catalog.format, Attributes::new());
        let node = tree.catalog.create(path, &new, existing, |_| Ok(())).await?;
        Group::new(tree.adopt(path.to_owned(), node))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Group").field(&self.0.url()).finish()
    }
}

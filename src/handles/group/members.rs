//! Finding a group's members, and growing them together.

use futures::FutureExt;
use tracing::{Instrument, debug_span};

use super::Group;
use crate::catalog::concurrently;
use crate::dtype::{Index, length};
use crate::engine::on_own_task;
use crate::error::{Error, Result};
use crate::handles::{Array, Node};
use crate::metadata::NodeKind;
use crate::store::{join, relative};

impl Group {
    /// Opens the array or the group at a path beneath this one, such as `surface/t2m`.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) if there is none.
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

    /// The path of the one store that this group only wraps, if it is the root of a zipped folder.
    ///
    /// Listings show that folder. A path that is looked up may leave it out, and a
    /// [`Dataset`](crate::Dataset) is that of the store.
    #[doc(hidden)]
    pub fn wrapped_path(&self) -> Option<&str> {
        self.0.catalog().wrapped().filter(|_| self.path().is_empty())
    }

    /// The arrays and groups directly in this one, sorted by name.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) on plain HTTP without consolidated metadata.
    pub async fn children(&self) -> Result<Vec<Node>> {
        self.beneath(false).await
    }

    /// The names of the arrays and groups directly in this one, sorted. In an npz file or a
    /// checkpoint that reads nothing, where [`children`](Group::children) reads every header. It
    /// names damaged members too, for which `children` fails.
    ///
    /// # Errors
    ///
    /// As for [`children`](Group::children).
    pub async fn child_names(&self) -> Result<Vec<String>> {
        let state = self.0.clone();
        on_own_task(async move {
            let paths = state.catalog().child_paths(&state.path).await?;
            Ok(paths
                .iter()
                .filter_map(|path| relative(&state.path, path))
                .map(Into::into)
                .collect())
        })
        .await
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

    /// Grows every array beneath this group that has the dimension, to at least `len` along it. It
    /// never shrinks one, so any worker may call it at any time.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if no array has that dimension.
    pub async fn grow_to(&self, dimension: &str, len: impl Index) -> Result<()> {
        let len = length(len)?;
        let (this, dimension) = (self.clone(), dimension.to_owned());
        on_own_task(async move {
            let catalog = this.0.catalog();
            this.0.check_writable()?;
            catalog.reload().await?;
            let least = |array: Array| {
                let names = array.dimension_names().filter(|names| names.contains(&dimension))?;
                let least = names.iter().map(|name| if *name == dimension { len } else { 0 });
                Some((array, least.collect()))
            };
            let arrays: Vec<(Array, Vec<u64>)> =
                this.arrays().await?.into_iter().filter_map(least).collect();
            if arrays.is_empty() {
                let problem = format!("no array in this group has a dimension named {dimension:?}");
                return Err(Error::invalid(problem).at(this.0.url()));
            }
            let each = arrays.iter().map(|(array, least)| array.grow_unpublished(least).boxed());
            let grown = concurrently(each.collect()).await;
            // Those that grew are published even if another failed.
            let changed = arrays.iter().map(|(array, _)| (array.path(), Some(NodeKind::Array)));
            let changed: Vec<_> = changed.collect();
            grown.and(catalog.publish(&changed).await)?;
            drop(arrays);
            this.refresh().await
        })
        .await
    }

    /// Its descendants, with none of the rows that a dataset's append has given to only some arrays.
    pub(crate) async fn visible_descendants(&self) -> Result<Vec<Node>> {
        let state = self.0.clone();
        on_own_task(async move {
            let mut members = state.catalog().members(&state.path, true).await?;
            state.catalog().cut_pending(&mut members).await?;
            Ok(members
                .into_iter()
                .map(|(path, node)| Node::new(state.tree.adopt(path, node)))
                .collect())
        })
        .await
    }

    async fn beneath(&self, deep: bool) -> Result<Vec<Node>> {
        let state = self.0.clone();
        on_own_task(async move {
            let members = state.catalog().members(&state.path, deep).await?.into_iter();
            Ok(members.map(|(path, node)| Node::new(state.tree.adopt(path, node))).collect())
        })
        .await
    }

    async fn find(&self, path: &str, likely: Option<NodeKind>) -> Result<Node> {
        let tree = self.0.tree.clone();
        // A tensor's name is taken as it is, slashes and all.
        let verbatim = join(self.path(), path);
        let path = match tree.catalog.names(&verbatim) {
            true => verbatim,
            false => join(self.path(), path.trim_matches('/')),
        };
        if path == self.path() {
            return Ok(self.clone().into());
        }
        let span = debug_span!("open", location = %tree.catalog.url(&path));
        let is_root = self.path().is_empty();
        let open = async move {
            let (path, node) = match is_root {
                true => tree.catalog.find(path, likely).await?,
                false => (path.clone(), tree.catalog.node(&path, likely).await?),
            };
            Ok(Node::new(tree.adopt(path, node)))
        };
        on_own_task(open.instrument(span)).await
    }
}

//! A handle on either an array or a group.

use std::sync::Arc;

use super::state::NodeState;
use super::{Array, Group};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::location::Location;
use crate::metadata::{Attributes, NodeKind, ZarrFormat};
use crate::store::Version;

/// An array or a group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Node {
    /// An array.
    Array(Array),
    /// A group.
    Group(Group),
}

/// Opens whatever is at a location: an array, a group or a single file.
///
/// ```
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let place = folder.path().join("something.npy");
/// # hyperslab::Slab::from_vec([2], vec![1, 2])?.save(&place).await?;
/// match hyperslab::open(&place).await? {
///     hyperslab::Node::Array(array) => println!("shape {:?}", array.shape()),
///     other => println!("attributes {}", other.attributes()),
/// }
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// [`NotFound`](crate::ErrorKind::NotFound) if there is none.
pub async fn open(location: impl Into<Location>) -> Result<Node> {
    NodeState::open(location.into(), None).await.map(Node::new)
}

impl Node {
    /// The path from the group that was opened by its location.
    pub fn path(&self) -> &str {
        &self.state().path
    }

    /// The version of the Zarr format, or `None` in a single file such as an npy.
    pub fn zarr_format(&self) -> Option<ZarrFormat> {
        self.catalog().zarr_format()
    }

    /// The node's attributes.
    pub fn attributes(&self) -> Attributes {
        self.state().known.read().attributes.clone()
    }

    /// The version of the single file that holds the node, as it was last opened or refreshed, or
    /// `None` in a Zarr folder. Processes that open one file can compare theirs, to be sure that it
    /// was not replaced in between. A local file's version holds on one machine only.
    pub fn file_version(&self) -> Option<Version> {
        self.catalog().file_version(self.path())
    }

    /// The array.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if it is a group.
    pub fn into_array(self) -> Result<Array> {
        Array::new(self.state().clone())
    }

    /// The group.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if it is an array.
    pub fn into_group(self) -> Result<Group> {
        Group::new(self.state().clone())
    }

    pub(super) fn new(state: Arc<NodeState>) -> Node {
        match state.kind {
            NodeKind::Array => Node::Array(Array(state)),
            NodeKind::Group => Node::Group(Group(state)),
        }
    }

    pub(crate) fn kind(&self) -> NodeKind {
        self.state().kind
    }

    /// The catalog in which it has its path.
    pub(crate) fn catalog(&self) -> &Catalog {
        self.state().catalog()
    }

    fn state(&self) -> &Arc<NodeState> {
        let (Node::Array(Array(state)) | Node::Group(Group(state))) = self;
        state
    }
}

impl From<Array> for Node {
    fn from(array: Array) -> Node {
        Node::Array(array)
    }
}

impl From<Group> for Node {
    fn from(group: Group) -> Node {
        Node::Group(group)
    }
}

impl From<&Array> for Node {
    fn from(array: &Array) -> Node {
        array.clone().into()
    }
}

impl From<&Group> for Node {
    fn from(group: &Group) -> Node {
        group.clone().into()
    }
}

impl From<&Node> for Node {
    fn from(node: &Node) -> Node {
        node.clone()
    }
}

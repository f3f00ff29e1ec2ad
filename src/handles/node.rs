//! A handle on either an array or a group.

use tracing::{Instrument, debug_span};

use super::state::NodeState;
use super::tree::{MetadataOrigin, Tree};
use super::{Array, Group};
use crate::catalog::{self, Documents, Root};
use crate::engine::on_own_task;
use crate::error::Result;
use crate::location::Location;
use crate::metadata::{Attributes, NodeKind};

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
    Node::open(location.into(), None).await
}

impl Node {
    /// The path from the group that was opened by its location.
    pub fn path(&self) -> &str {
        &self.state().path
    }

    /// The node's attributes.
    pub fn attributes(&self) -> Attributes {
        self.state().attributes.read().clone()
    }

    /// The array.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if it is a group.
    pub fn into_array(self) -> Result<Array> {
        match self {
            Node::Array(array) => Ok(array),
            Node::Group(group) => Err(group.0.wrong_kind(NodeKind::Group, NodeKind::Array)),
        }
    }

    /// The group.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if it is an array.
    pub fn into_group(self) -> Result<Group> {
        match self {
            Node::Group(group) => Ok(group),
            Node::Array(array) => Err(array.state().wrong_kind(NodeKind::Array, NodeKind::Group)),
        }
    }

    pub(super) async fn open(location: Location, likely: Option<NodeKind>) -> Result<Node> {
        let span = debug_span!("open", %location);
        let open = async move {
            let (root, inside) = catalog::probe(&location.resolve().await?, likely).await?;
            let Root { client, folder, documents, consolidated } = root;
            let source = if consolidated.is_some() {
                MetadataOrigin::Consolidated
            } else {
                MetadataOrigin::Store
            };
            let tree = Tree::new(client, folder, consolidated);
            if inside.is_empty() {
                tree.node("", &documents, source)
            } else {
                tree.open(&inside, likely).await
            }
        };
        on_own_task(open.instrument(span)).await
    }

    pub(super) fn state(&self) -> &NodeState {
        match self {
            Node::Array(array) => array.state(),
            Node::Group(group) => &group.0,
        }
    }

    /// Takes in the node's entries in consolidated metadata.
    pub(super) async fn take_listed(&self, listed: &Documents) -> Result<()> {
        let turn = self.state().update_lock.lock().await;
        // An entry lags behind a change that this very handle is still publishing.
        if let (Node::Array(array), Some(document)) = (self, &listed.array)
            && array.would_shrink(document)
        {
            drop(turn);
            return self.reload().await;
        }
        self.take_in(listed, MetadataOrigin::Consolidated)
    }

    fn take_in(&self, documents: &Documents, source: MetadataOrigin) -> Result<()> {
        self.state().check_kind(documents)?;
        if let (Node::Array(array), Some(document)) = (self, &documents.array) {
            array.take_in(document, source)?;
        }
        self.state().take_attributes(documents);
        Ok(())
    }

    /// Reads the node's own documents again.
    pub(super) async fn reload(&self) -> Result<()> {
        let state = self.state();
        let _turn = state.update_lock.lock().await;
        let documents = state.fetch().await?;
        self.take_in(&documents, MetadataOrigin::Store)?;
        state.tree.remember(&state.path, |listed| *listed = documents);
        Ok(())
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

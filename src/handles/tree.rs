//! What all handles that came from one location share.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::array::ArrayState;
use super::state::NodeState;
use super::{Array, Group, Node};
use crate::catalog::{self, Documents};
use crate::engine::StoreClient;
use crate::error::Result;
use crate::metadata::{Consolidated, NodeKind, v2};
use crate::store::{check_key, join, relative};

pub(super) struct Tree {
    pub client: Arc<StoreClient>,
    /// The folder that paths start from.
    pub folder: String,
    /// That folder's `.zmetadata` as it was read, with the changes made through these handles.
    pub consolidated: RwLock<Option<Consolidated>>,
    /// The handles that a refresh must reach.
    live: Mutex<Vec<WeakNode>>,
}

enum WeakNode {
    Array(Weak<ArrayState>),
    Group(Weak<NodeState>),
}

impl WeakNode {
    fn upgrade(&self) -> Option<Node> {
        match self {
            WeakNode::Array(state) => state.upgrade().map(Array).map(Node::Array),
            WeakNode::Group(state) => state.upgrade().map(Group).map(Node::Group),
        }
    }
}

/// Where a node's documents came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MetadataOrigin {
    Store,
    Consolidated,
}

impl Tree {
    pub fn new(
        client: Arc<StoreClient>,
        folder: String,
        consolidated: Option<Consolidated>,
    ) -> Arc<Tree> {
        Arc::new(Tree {
            client,
            folder,
            consolidated: RwLock::new(consolidated),
            live: Mutex::default(),
        })
    }

    /// A new handle for a node.
    pub fn node(
        self: &Arc<Self>,
        path: &str,
        documents: &Documents,
        source: MetadataOrigin,
    ) -> Result<Node> {
        let folder = join(&self.folder, path);
        let (node, weak) = match (&documents.array, &documents.group) {
            (Some(array), _) => {
                let array = Array::new(
                    NodeState::new(self, NodeKind::Array, path, documents),
                    array,
                    source,
                )?;
                (Node::Array(array.clone()), WeakNode::Array(Arc::downgrade(&array.0)))
            }
            (_, Some(group)) => {
                v2::check_group(group)
                    .map_err(|error| error.at(self.client.describe(&join(&folder, v2::GROUP))))?;
                let state = Arc::new(NodeState::new(self, NodeKind::Group, path, documents));
                (Node::Group(Group(state.clone())), WeakNode::Group(Arc::downgrade(&state)))
            }
            _ => return Err(catalog::absent(&self.client, &folder)),
        };
        let mut live = self.live.lock();
        if live.len() == live.capacity() {
            live.retain(|node| node.upgrade().is_some());
            let room = live.len();
            live.reserve(room);
        }
        live.push(weak);
        Ok(node)
    }

    /// Opens a node from the consolidated metadata, or else from the store.
    pub async fn open(self: &Arc<Self>, path: &str, likely: Option<NodeKind>) -> Result<Node> {
        if let Some(listed) = self.listed(path) {
            return self.node(path, &listed, MetadataOrigin::Consolidated);
        }
        let folder = join(&self.folder, path);
        if !path.is_empty() {
            check_key(path).map_err(|error| error.at(self.client.describe(&self.folder)))?;
        }
        let documents = Documents::fetch(&self.client, &folder, likely).await?;
        self.node(path, &documents, MetadataOrigin::Store)
    }

    pub fn listed(&self, path: &str) -> Option<Documents> {
        let listed = Documents::listed(self.consolidated.read().as_ref()?, path);
        listed.kind().is_some().then_some(listed)
    }

    /// The children or the descendants of a group, sorted by path.
    pub async fn beneath(self: &Arc<Self>, group: &str, deep: bool) -> Result<Vec<Node>> {
        if let Some(listed) = self.listed_beneath(group, deep) {
            return listed
                .iter()
                .map(|(path, documents)| self.node(path, documents, MetadataOrigin::Consolidated))
                .collect();
        }
        let found = catalog::walk(&self.client, &join(&self.folder, group), deep).await?;
        found
            .iter()
            .map(|(path, documents)| {
                self.node(&join(group, path), documents, MetadataOrigin::Store)
            })
            .collect()
    }

    fn listed_beneath(&self, group: &str, deep: bool) -> Option<Vec<(String, Documents)>> {
        let consolidated = self.consolidated.read();
        let consolidated = consolidated.as_ref()?;
        // A group that was made after the metadata was read has to be listed in the store.
        Documents::listed(consolidated, group)
            .kind()
            .map(drop)
            .or(group.is_empty().then_some(()))?;
        let is_wanted = |path: &str| {
            let in_subgroup = |inside: &str| {
                let is_group = |end| {
                    consolidated.get(&join(&join(group, &inside[..end]), v2::GROUP)).is_some()
                };
                inside.match_indices('/').any(|(end, _)| end > 0 && is_group(end))
            };
            relative(group, path).is_some_and(|inside| deep || !in_subgroup(inside))
        };
        let mut paths: Vec<&str> =
            consolidated.nodes().map(|(path, _)| path).filter(|path| is_wanted(path)).collect();
        paths.sort_unstable_by(|a, b| a.split('/').cmp(b.split('/')));
        paths.dedup();
        Some(
            paths
                .into_iter()
                .map(|path| (path.to_owned(), Documents::listed(consolidated, path)))
                .collect(),
        )
    }

    /// The handles that are alive, of a node and all beneath it.
    pub fn alive(&self, top: &str) -> Vec<Node> {
        let live = self.live.lock();
        let is_covered = |node: &Node| node.path() == top || relative(top, node.path()).is_some();
        live.iter().filter_map(WeakNode::upgrade).filter(is_covered).collect()
    }

    /// Keeps a change in the consolidated metadata, for handles that are opened later.
    pub fn remember(&self, path: &str, change: impl FnOnce(&mut Documents)) {
        if let Some(consolidated) = &mut *self.consolidated.write() {
            let mut listed = Documents::listed(consolidated, path);
            change(&mut listed);
            if listed.kind().is_some() {
                listed.enter(consolidated, path);
            }
        }
    }

    /// Forgets a node that was deleted, and all beneath it.
    pub fn forget(&self, top: &str) {
        if let Some(consolidated) = &mut *self.consolidated.write() {
            consolidated.remove_node(top);
        }
    }

    pub async fn reload(&self) -> Result<()> {
        let fresh = catalog::read_consolidated(&self.client, &self.folder).await?;
        *self.consolidated.write() = fresh;
        Ok(())
    }
}

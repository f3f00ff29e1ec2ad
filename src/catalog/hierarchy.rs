//! Creates many nodes as one change, also when other processes create the same ones.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::documents;
use super::walk::concurrently;
use super::{Catalog, Existing, NewNode};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Attributes, Consolidated, Documents, NodeKind, v2};
use crate::store::{ancestors, join};

/// Nodes by their paths from a root, with every group between.
pub(crate) struct NewHierarchy(BTreeMap<String, NewNode>);

impl NewHierarchy {
    /// Consolidated metadata and single files may name an array and none of its parents.
    pub fn new(named: Vec<(String, NewNode)>) -> Result<NewHierarchy> {
        let mut nodes = BTreeMap::from_iter(named.iter().cloned());
        for (path, _) in &named {
            for parent in ancestors(path) {
                let node = nodes.entry(parent.to_owned());
                if node.or_insert_with(|| NewNode::group(Attributes::new())).kind()
                    == NodeKind::Array
                {
                    return Err(Error::invalid(format_args!(
                        "Zarr cannot hold {path:?} inside the array {parent:?}"
                    )));
                }
            }
        }
        Ok(NewHierarchy(nodes))
    }

    /// The keys and contents of its documents, for a store that is written in one go. The root's
    /// consolidated metadata is among them.
    pub fn objects(&self) -> Vec<(String, Bytes)> {
        let (mut objects, mut all) = (Vec::new(), Consolidated::new(Documents::group()));
        for (path, NewNode { documents, .. }) in &self.0 {
            objects.extend(documents.iter().map(|(name, own)| (join(path, name), own.to_bytes())));
            all.insert(path, documents.clone());
        }
        if all.has_group("") && !objects.is_empty() {
            objects.push((v2::CONSOLIDATED.to_owned(), v2::consolidated_document(&all)));
        }
        objects
    }
}

impl Catalog {
    /// With [`Existing::Open`], what is there must be what the same call could have made.
    pub async fn create_all(&self, new: &NewHierarchy, existing: Existing) -> Result<()> {
        let nodes = &new.0;
        if existing == Existing::Open {
            let checks = nodes.iter().map(|(path, node)| self.check_same(path, node));
            concurrently(checks.collect()).await?;
        }
        let mut levels = BTreeMap::<usize, Vec<_>>::new();
        for (path, node) in nodes {
            let complete = |found: &Documents, attributes: &mut Attributes| {
                *attributes = node.documents.attributes();
                check(found.difference(&node.documents)).map_err(|error| error.at(self.url(path)))
            };
            let create = self.create_unpublished(path, node, existing, complete);
            levels.entry(ancestors(path).count()).or_default().push(create);
        }
        for level in levels.into_values() {
            concurrently(level).await?;
        }
        let created = nodes.iter().map(|(path, node)| (path.as_str(), Some(node.kind())));
        self.publish(&created.collect::<Vec<_>>()).await?;
        // Every process has made all the nodes by now, so whichever consolidates sees them all.
        for (path, node) in nodes {
            if node.consolidated {
                self.consolidate(path).await?;
            }
        }
        Ok(())
    }

    async fn check_same(&self, path: &str, node: &NewNode) -> Result<()> {
        let found = documents::fetch(&self.client, &self.key(path), Some(node.kind())).await?;
        let difference = found.and_then(|found| {
            // They are written after the node's own document, so they may be missing still.
            let attributes = found.attributes();
            let others = !attributes.is_empty() && attributes != node.documents.attributes();
            found.difference(&node.documents).or(others.then_some("attributes"))
        });
        check(difference).map_err(|error| error.at(self.url(path)))
    }
}

fn check(difference: Option<&str>) -> Result<()> {
    let Some(what) = difference else { return Ok(()) };
    let problem = format!("what already exists here differs from this copy in its {what}");
    Err(Error::new(ErrorKind::AlreadyExists, problem)
        .advise("use the settings that made it, or choose another place"))
}

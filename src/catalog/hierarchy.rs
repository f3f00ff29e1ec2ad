//! Creates many nodes as one change, also when other processes create the same ones.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::documents;
use super::walk::{concurrently, walk};
use super::{Catalog, Existing, NewNode};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Attributes, Consolidated, Documents, Listing, NodeKind, ZarrFormat};
use crate::store::{ancestors, join};

/// Nodes by their paths from a root, with every group between.
pub(crate) struct NewHierarchy(BTreeMap<String, NewNode>);

impl NewHierarchy {
    /// Consolidated metadata and single files may name an array and none of its parents.
    pub fn new(format: ZarrFormat, named: Vec<(String, NewNode)>) -> Result<NewHierarchy> {
        let mut nodes = BTreeMap::from_iter(named.iter().cloned());
        for (path, node) in &named {
            if node.documents.format != format {
                let problem = format!("a Zarr v{} group cannot hold {path:?}", format.version());
                return Err(Error::invalid(problem).advise("copy it to that format first"));
            }
            for parent in ancestors(path) {
                let node = nodes.entry(parent.to_owned());
                if node.or_insert_with(|| NewNode::group(format, Attributes::new())).kind()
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
        let Some(root) = self.0.get("") else { return Vec::new() };
        let (mut objects, mut all) = (BTreeMap::new(), Consolidated::new(root.documents.clone()));
        for (path, NewNode { documents, .. }) in &self.0 {
            objects.extend(documents.iter().map(|(name, own)| (join(path, name), own.to_bytes())));
            all.insert(path, documents.clone());
        }
        if all.has_group("") {
            objects.insert(Listing::name(root.documents.format).to_owned(), Listing::spell(&all));
        }
        objects.into_iter().collect()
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
        if existing == Existing::Replace && !self.is_deletable("").await? {
            self.check_no_strangers(new).await?;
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

    /// Only a node is overwritten, so what lies in a plain folder would join the new group.
    async fn check_no_strangers(&self, new: &NewHierarchy) -> Result<()> {
        let children = walk(&self.client, &self.folder, self.format, false);
        let children = self.client.if_listable(children).await?.unwrap_or_default();
        let strangers =
            children.iter().map(|(name, _)| name).filter(|name| !new.0.contains_key(*name));
        let Some(name) = strangers.min() else { return Ok(()) };
        let problem =
            format!("this folder is no group, so {name:?} in it would not be overwritten");
        let error = Error::new(ErrorKind::AlreadyExists, problem);
        Err(error.advise("delete what it holds, or choose another place").at(self.url("")))
    }

    async fn check_same(&self, path: &str, node: &NewNode) -> Result<()> {
        let found =
            documents::fetch(&self.client, &self.key(path), self.format, Some(node.kind())).await?;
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

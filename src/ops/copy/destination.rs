//! Writes the documents of a copy, also when other processes write the same ones.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::outline::{NewNode, Outline};
use crate::catalog::{self, Documents, Existing};
use crate::error::{Error, ErrorKind, Result};
use crate::location::ResolvedLocation;
use crate::metadata::{Attributes, Document, NodeKind, v2};
use crate::store::{ancestors, join, split};

const NODES_AT_ONCE: usize = 16;

pub(super) struct Destination<'a> {
    pub place: &'a ResolvedLocation,
    pub outline: &'a Outline,
    pub existing: Existing,
}

impl Destination<'_> {
    pub async fn create(&self) -> Result<()> {
        let nodes = &self.outline.nodes;
        if self.existing == Existing::Open {
            all(nodes.iter().map(|(path, node)| self.check(path, node)).collect()).await?;
        }
        let mut levels = BTreeMap::<usize, Vec<_>>::new();
        for (path, node) in nodes {
            levels.entry(ancestors(path).count()).or_default().push(self.create_node(path, node));
        }
        for level in levels.into_values() {
            all(level).await?;
        }
        self.publish().await
    }

    /// Refuses what is there already, unless the same copy could have made it.
    async fn check(&self, path: &str, node: &NewNode) -> Result<()> {
        let ResolvedLocation { client, key } = self.place;
        let folder = join(key, path);
        let found = Documents::fetch(client, &folder, Some(node.kind)).await?;
        let difference = match (found.kind(), &found.array) {
            (Some(kind), _) if kind != node.kind => Some("kind (array or group)"),
            (_, Some(array)) => difference(array, &node.document),
            _ => None,
        };
        // They are written after the node's own document, so they may be missing still.
        let attributes = found.attributes.filter(|found| !found.is_empty()).map(Attributes::from);
        let other_attributes = attributes.is_some_and(|found| found != node.attributes);
        let difference = difference.or(other_attributes.then_some("attributes"));
        difference.map_or(Ok(()), |what| Err(differs(what).at(client.describe(&folder))))
    }

    async fn create_node(&self, path: &str, node: &NewNode) -> Result<()> {
        let ResolvedLocation { client, key } = self.place;
        let (folder, document) = (join(key, path), node.document.clone());
        let found = catalog::create(client, &folder, node.kind, document, self.existing).await?;
        if node.kind == NodeKind::Array
            && let Some(what) = difference(&found, &node.document)
        {
            return Err(differs(what).at(client.describe(&folder)));
        }
        let replace = |attributes: &mut Attributes| *attributes = node.attributes.clone();
        catalog::edit_attributes(client, &folder, node.kind, replace).await.map(drop)
    }

    /// Every process has made all the nodes by now, so whichever consolidates last sees them all.
    async fn publish(&self) -> Result<()> {
        let ResolvedLocation { client, key } = self.place;
        let in_group = !key.is_empty()
            && catalog::exists_if_permitted(client, &join(split(key).0, v2::GROUP)).await?;
        for (path, node) in self.outline.nodes.iter().filter(|_| in_group) {
            catalog::republish(client, &join(key, path), Some(node.kind)).await?;
        }
        for (path, node) in &self.outline.nodes {
            let folder = join(key, path);
            if node.kind == NodeKind::Group
                && (node.consolidated || client.exists(&join(&folder, v2::CONSOLIDATED)).await?)
            {
                catalog::consolidate(client, &folder).await?;
            }
        }
        Ok(())
    }
}

async fn all(work: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    stream::iter(work).buffer_unordered(NODES_AT_ONCE).try_collect().await
}

/// What differs in the meaning of two `.zarray` documents, however they are spelled.
pub(crate) fn difference(one: &Document, other: &Document) -> Option<&'static str> {
    let (Ok(a), Ok(b)) = (v2::parse_array(one), v2::parse_array(other)) else {
        return (one != other).then_some(v2::ARRAY);
    };
    let checks = [
        ("shape", a.shape == b.shape),
        ("data type", a.descr == b.descr),
        ("chunks", a.chunks == b.chunks),
        ("compressor or filters", a.codecs == b.codecs),
        ("fill value, order or separator", a.same_encoding(&b)),
    ];
    checks.into_iter().find(|(_, same)| !same).map(|(what, _)| what)
}

fn differs(what: &str) -> Error {
    let problem = format!("what already exists here differs from this copy in its {what}");
    Error::new(ErrorKind::AlreadyExists, problem)
        .advise("use the settings that made it, or choose another place")
}

//! Finds the nodes to check, and compares their documents with consolidated metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::report::Log;
use crate::catalog::{self, Documents};
use crate::chunks::ArraySnapshot;
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::files;
use crate::handles::Node;
use crate::metadata::{Attributes, Consolidated, Document, NodeKind, v2};
use crate::ops::copy::difference;
use crate::ops::inventory;
use crate::store::{Get, ancestors, join, relative, split};

const NODES_AT_ONCE: usize = 32;

pub(super) struct Survey {
    pub client: Arc<StoreClient>,
    pub folder: String,
    /// Every key beneath the folder, if the store can list them.
    pub keys: Option<Vec<String>>,
    /// Each node's own documents by its folder, or `None` if they are damaged.
    pub nodes: BTreeMap<String, Option<Documents>>,
    pub arrays: Vec<Arc<ArraySnapshot>>,
}

/// A `.zmetadata`.
struct Summary {
    folder: String,
    entries: Consolidated,
    /// Whether it stands in place of the documents, as some publishers have it.
    is_alone: bool,
}

impl Summary {
    /// Its entries for the node in `folder`, if that is a node which it covers.
    fn entries_of(&self, folder: &str) -> Option<Documents> {
        if folder != self.folder {
            return Some(Documents::listed(&self.entries, relative(&self.folder, folder)?));
        }
        Some(Documents {
            group: Some(v2::group_document()),
            ..Documents::listed(&self.entries, "")
        })
    }
}

impl Survey {
    pub async fn take(root: &Node, log: &Log) -> Result<Survey> {
        let (client, folder) = inventory::home(root);
        let listing = client.if_listable(client.list_all(&folder)).await?;
        let keys = listing.map(|entries| entries.into_iter().map(|entry| entry.key).collect());
        let mut survey =
            Survey { client, folder, keys, nodes: BTreeMap::new(), arrays: Vec::new() };
        let summaries = survey.summaries(root, log).await?;
        if let (Node::Group(group), None, []) = (root, &survey.keys, &summaries[..]) {
            // Nothing names its members, which this reports.
            group.descendants().await?;
        }
        survey.nodes = survey.fetch_nodes(&summaries, log).await?;
        for (folder, own) in &survey.nodes {
            let Some(own) = own else { continue };
            summaries.iter().for_each(|summary| survey.compare(summary, folder, own, log));
            let is_node = |documents: &Documents| documents.kind().is_some();
            let listed = || summaries.iter().filter_map(|all| all.entries_of(folder)).find(is_node);
            let documents = Some(own.clone()).filter(is_node).or_else(listed).unwrap_or_default();
            if let Some(document) = &documents.array {
                let array = log.sift(survey.array(root, folder, document).await)?;
                survey.arrays.extend(array);
            } else if let Some(document) = &documents.group {
                let place = survey.client.describe(&join(folder, v2::GROUP));
                log.sift(v2::check_group(document).map_err(|error| error.at(place)))?;
            } else if *folder == survey.folder {
                return Err(catalog::absent(&survey.client, folder));
            }
        }
        Ok(survey)
    }

    /// The folders of the listing that hold one of these documents.
    fn holders(&self, names: &[&str]) -> Vec<String> {
        let documents = self.keys.iter().flatten().map(|key| split(key));
        documents.filter(|(_, name)| names.contains(name)).map(|(at, _)| at.to_owned()).collect()
    }

    /// Those in and beneath the node, and above it up to the group that it was opened through.
    async fn summaries(&self, root: &Node, log: &Log) -> Result<Vec<Summary>> {
        let above = ancestors(&self.folder).take(ancestors(root.path()).count());
        let mut folders: BTreeSet<String> = above.map(str::to_owned).collect();
        folders.extend(self.holders(&[v2::CONSOLIDATED]));
        folders.extend(matches!(root, Node::Group(_)).then(|| self.folder.clone()));
        let mut summaries = Vec::new();
        for folder in folders {
            summaries.extend(log.sift(self.summary(folder).await)?.flatten());
        }
        Ok(summaries)
    }

    async fn summary(&self, folder: String) -> Result<Option<Summary>> {
        let (client, key) = (&self.client, join(&folder, v2::CONSOLIDATED));
        let Some(stored) = client.get(&key, Get::default(), v2::MAX_DOCUMENT).await? else {
            return Ok(None);
        };
        let parse = if client.is_layout { files::parse_consolidated } else { Consolidated::parse };
        let entries = parse(&stored.content).map_err(|error| error.at(client.describe(&key)))?;
        let is_alone = client.is_layout || !client.exists(&join(&folder, v2::GROUP)).await?;
        Ok(Some(Summary { folder, entries, is_alone }))
    }

    async fn fetch_nodes(
        &self,
        summaries: &[Summary],
        log: &Log,
    ) -> Result<BTreeMap<String, Option<Documents>>> {
        let mut folders = BTreeSet::from_iter(self.holders(&[v2::ARRAY, v2::GROUP]));
        for summary in summaries {
            folders.extend(summary.entries.nodes().map(|(path, _)| join(&summary.folder, path)));
        }
        folders.retain(|folder| relative(&self.folder, folder).is_some());
        folders.insert(self.folder.clone());
        let fetch = |folder: String| async move {
            let own = log.sift(Documents::fetch(&self.client, &folder, None).await)?;
            Ok::<_, Error>((folder, own))
        };
        stream::iter(folders).map(fetch).buffer_unordered(NODES_AT_ONCE).try_collect().await
    }

    fn compare(&self, summary: &Summary, folder: &str, own: &Documents, log: &Log) {
        let Some(listed) = summary.entries_of(folder) else { return };
        let arrays = listed.array.as_ref().zip(own.array.as_ref());
        // zarr-python 3 gives every node an entry for its attributes, even if it has none.
        let attributes = |documents: &Documents| documents.attributes.clone().unwrap_or_default();
        let problem = match (listed.kind(), own.kind()) {
            (None, None) => return,
            (Some(_), None) if summary.is_alone => return,
            (Some(_), None) => "is listed, but is not in the store".to_owned(),
            (None, Some(_)) if !self.is_member(&summary.folder, folder) => return,
            (None, Some(_)) => "is in the store, but is not listed".to_owned(),
            (Some(was), Some(is)) if was != is => format!("is {} now", catalog::a(is)),
            _ => match arrays.and_then(|(listed, own)| difference(listed, own)) {
                Some(what) => format!("differs in its {what}"),
                None if attributes(&listed) == attributes(own) => return,
                None => "differs in its attributes".to_owned(),
            },
        };
        let path = relative(&summary.folder, folder).unwrap_or("/");
        let stale = format!("the consolidated metadata is stale: {path:?} {problem}");
        let place = self.client.describe(&join(&summary.folder, v2::CONSOLIDATED));
        log.fault(Error::corrupt(stale).advise("run `hyperslab consolidate`").at(place));
    }

    /// Whether only groups lie between a group and a node, as far as they were looked at.
    fn is_member(&self, group: &str, folder: &str) -> bool {
        let is_between = |parent: &&str| relative(group, parent).is_some();
        let is_group = |parent: &str| match self.nodes.get(parent) {
            Some(own) => own.as_ref().and_then(Documents::kind) == Some(NodeKind::Group),
            None => relative(&self.folder, parent).is_none(),
        };
        ancestors(folder).take_while(is_between).all(is_group)
    }

    async fn array(
        &self,
        root: &Node,
        folder: &str,
        document: &Document,
    ) -> Result<Arc<ArraySnapshot>> {
        // A single file has members of its own in its documents, which only a handle makes sense of.
        let members = Attributes::from(document.clone());
        if self.client.is_layout && members.iter().any(|(name, _)| name.starts_with("hyperslab.")) {
            return Ok(match root {
                Node::Array(array) => array.current(),
                Node::Group(group) => {
                    group.array(relative(&self.folder, folder).unwrap_or(folder)).await?.current()
                }
            });
        }
        let metadata = v2::parse_array(document)
            .map_err(|error| error.at(self.client.describe(&join(folder, v2::ARRAY))))?;
        Ok(Arc::new(ArraySnapshot::new(self.client.clone(), folder.to_owned(), metadata, None)))
    }
}

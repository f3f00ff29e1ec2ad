//! Reads every document beneath a node, and compares it with consolidated metadata.

use std::collections::{BTreeMap, BTreeSet};

use super::documents::{self, absent};
use super::ledger::{self, LEDGER, Ledger};
use super::pending::{coordinates_of, named_shape};
use super::walk::concurrently;
use super::{Catalog, MetadataOrigin, NodeMetadata};
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::files::File;
use crate::metadata::{Consolidated, Documents, Listing, NodeKind, ZarrFormat, v2, v3};
use crate::remedy;
use crate::store::{ancestors, join, relative, split};

/// What is stored at and beneath a node.
pub(crate) struct Survey {
    /// Every key, if the store can list them.
    pub keys: Option<Vec<String>>,
    /// By their folders. One that is damaged or gone is `None`.
    pub nodes: BTreeMap<String, Option<NodeMetadata>>,
    /// The folders that are a node in Zarr v2 and in v3.
    pub in_both_formats: Vec<String>,
    pub ledgers: Ledgers,
}

/// Ledgers of appends, by the folders of their coordinates.
#[derive(Default)]
pub(crate) struct Ledgers(pub BTreeMap<String, Ledger>);

impl Ledgers {
    /// Whether the array in `folder` has rows of pending appends, and may be growing over them.
    pub fn include(&self, folder: &str) -> bool {
        let (group, name) = split(folder);
        self.0.iter().any(|(own, ledger)| split(own).0 == group && ledger.includes(name))
    }
}

/// The consolidated metadata of one group.
struct GroupListing {
    folder: String,
    entries: Consolidated,
    /// Whether it stands in place of the documents, as some publishers have it.
    is_alone: bool,
}

impl GroupListing {
    /// The path of the node in `folder`, if it is one that this covers.
    fn path_of<'a>(&self, folder: &'a str) -> Option<&'a str> {
        if folder == self.folder { Some("") } else { relative(&self.folder, folder) }
    }
}

struct Surveyor<'a> {
    client: &'a StoreClient,
    folder: &'a str,
    /// What is stored in each folder, but for those whose documents are damaged.
    stored: BTreeMap<String, Option<Documents>>,
    ledgers: Ledgers,
}

impl Catalog {
    /// `report` is given each error, and ends the survey by giving it back.
    pub async fn survey(
        &self,
        path: &str,
        kind: NodeKind,
        report: impl Fn(Error) -> Result<()>,
    ) -> Result<Survey> {
        if let Some(file) = self.file() {
            return self.survey_file(&file, path, kind, report).await;
        }
        let (client, top) = (&*self.client, &self.key(path));
        let entries = client.if_listable(client.list_all(top)).await?;
        let keys: Option<Vec<String>> =
            entries.map(|entries| entries.into_iter().map(|entry| entry.key).collect());
        let holders = |names: &[&str]| -> BTreeSet<String> {
            let found = keys.iter().flatten().filter(|key| names.contains(&split(key).1));
            found.map(|key| split(key).0.to_owned()).collect()
        };

        let (format, report) = (self.format, &report);
        let mut groups = holders(&[Listing::name(format)]);
        groups.extend(ancestors(path).map(|above| self.key(above)));
        groups.extend((kind == NodeKind::Group).then(|| top.clone()));
        let read = |folder| async move {
            Ok(sift(listing(client, folder, format).await, report)?.flatten())
        };
        let listings = concurrently(groups.into_iter().map(read).collect()).await?;
        let mut listings: Vec<GroupListing> = listings.into_iter().flatten().collect();
        if kind == NodeKind::Group && keys.is_none() && listings.is_empty() {
            // Nothing names its members, which this reports.
            self.members(path, true).await?;
        }

        let (in_v2, in_v3) = (holders(&[v2::ARRAY, v2::GROUP]), holders(&[v3::DOCUMENT]));
        let in_both_formats = in_v2.intersection(&in_v3).cloned().collect();
        let mut folders = if format == ZarrFormat::V2 { in_v2 } else { in_v3 };
        for listing in &listings {
            folders.extend(listing.entries.iter().map(|(path, _)| join(&listing.folder, path)));
        }
        folders.retain(|folder| relative(top, folder).is_some());
        folders.insert(top.clone());
        let fetches = folders.iter().map(|folder| async move {
            let stored = sift(documents::fetch(client, folder, format, None).await, report)?;
            Ok(stored.map(|stored| (folder.clone(), stored)))
        });
        let stored: BTreeMap<String, Option<Documents>> =
            concurrently(fetches.collect()).await?.into_iter().flatten().collect();
        let (mut coordinates, mut ledgers) = (holders(&[LEDGER]), Ledgers::default());
        coordinates
            .extend(stored.get(top).into_iter().flatten().flat_map(|own| coordinates_of(top, own)));
        for folder in coordinates {
            let found = sift(ledger::fetch(client, &folder).await, report)?.flatten();
            ledgers.0.extend(found.map(|ledger| (folder, ledger)));
        }
        let surveyor = Surveyor { client, folder: top, stored, ledgers };
        // In Zarr v3 the root is always stored, so there it stands alone if no member is.
        for listing in listings.iter_mut().filter(|_| format == ZarrFormat::V3) {
            let mut members =
                listing.entries.beneath("").map(|(path, _)| join(&listing.folder, path));
            let is_bare =
                members.all(|folder| !matches!(surveyor.stored.get(&folder), Some(Some(_))));
            // With nothing but the root left, its members were deleted.
            let has_objects = keys.as_ref().is_none_or(|keys| keys.len() > 1);
            listing.is_alone = is_bare && has_objects;
        }

        let mut nodes = BTreeMap::from_iter(folders.into_iter().map(|folder| (folder, None)));
        for (folder, own) in &surveyor.stored {
            let mut faults = listings.iter().filter_map(|all| surveyor.compare(all, folder, own));
            faults.try_for_each(report)?;
            let listed = || listings.iter().find_map(|all| all.entries.get(all.path_of(folder)?));
            if let Some(documents) = own.as_ref().or_else(listed) {
                let origin = MetadataOrigin::Store;
                let node = NodeMetadata::new(&self.client, folder.clone(), documents, origin);
                nodes.insert(folder.clone(), sift(node, report)?);
            } else if folder == top {
                return Err(absent(client, folder, Some(format)));
            }
        }
        Ok(Survey { keys, nodes, in_both_formats, ledgers: surveyor.ledgers })
    }

    async fn survey_file(
        &self,
        file: &File,
        path: &str,
        kind: NodeKind,
        report: impl Fn(Error) -> Result<()>,
    ) -> Result<Survey> {
        let mut paths = if kind == NodeKind::Group { file.paths(path, true) } else { Vec::new() };
        file.prefetch(&paths).await?;
        paths.push(path.to_owned());
        let report = &report;
        let open = |path: String| async move {
            Ok((self.key(&path), sift(self.node(&path, None).await, report)?))
        };
        let nodes = concurrently(paths.into_iter().map(open).collect()).await?;
        let (in_both_formats, ledgers) = Default::default();
        Ok(Survey { keys: None, nodes: nodes.into_iter().collect(), in_both_formats, ledgers })
    }
}

fn sift<T>(outcome: Result<T>, report: impl Fn(Error) -> Result<()>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| report(error).map(|()| None))
}

async fn listing(
    client: &StoreClient,
    folder: String,
    format: ZarrFormat,
) -> Result<Option<GroupListing>> {
    let key = join(&folder, Listing::name(format));
    let content = documents::get(client, &key).await?;
    // Damage to a node's own document is reported with the node.
    let parsed = documents::parse_listing(client, &key, format, content).await;
    let Some(entries) = parsed.map_or(Ok(None), |listing| listing.entries)? else {
        return Ok(None);
    };
    let is_alone =
        format == ZarrFormat::V2 && !documents::exists(client, &join(&folder, v2::GROUP)).await?;
    Ok(Some(GroupListing { folder, entries, is_alone }))
}

impl Surveyor<'_> {
    /// The fault, if the listing is not true to the node in `folder`.
    fn compare(
        &self,
        listing: &GroupListing,
        folder: &str,
        own: &Option<Documents>,
    ) -> Option<Error> {
        let problem = match (listing.entries.get(listing.path_of(folder)?), own) {
            (Some(_), None) if !listing.is_alone => "is listed, but is not in the store".to_owned(),
            (None, Some(_)) if self.is_member(&listing.folder, folder) => {
                "is in the store, but is not listed".to_owned()
            }
            (Some(was), Some(is)) if was.kind != is.kind => {
                format!("is {} now", is.kind.with_article())
            }
            (Some(was), Some(is)) => {
                let attributes = (was.attributes() != is.attributes()).then_some("attributes");
                let held = named_shape(was).filter(|_| self.ledgers.include(folder));
                let held = held.map(|(shape, _)| is.with_shape(&shape));
                format!(
                    "differs in its {}",
                    was.difference(held.as_ref().unwrap_or(is)).or(attributes)?
                )
            }
            _ => return None,
        };
        let path = relative(&listing.folder, folder).unwrap_or("/");
        let stale = format!("the consolidated metadata is stale: {path:?} {problem}");
        let url = self
            .client
            .describe(&join(&listing.folder, Listing::name(listing.entries.root().format)));
        Some(Error::corrupt(stale).advise(remedy::CONSOLIDATE).at(url))
    }

    /// Whether only groups lie between a group and a node, as far as they were looked at.
    fn is_member(&self, group: &str, folder: &str) -> bool {
        let is_between = |parent: &&str| relative(group, parent).is_some();
        let is_group = |parent: &str| match self.stored.get(parent) {
            Some(own) => own.as_ref().is_some_and(|own| own.kind == NodeKind::Group),
            None => relative(self.folder, parent).is_none() && parent != self.folder,
        };
        ancestors(folder).take_while(is_between).all(is_group)
    }
}

//! Finds out what is at a location.

use std::sync::Arc;

use super::documents::{self, absent, holds_node};
use super::nodes::Backing;
use super::{Catalog, MetadataOrigin, NodeMetadata};
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::files::{self, Format, Opened};
use crate::location::{Location, ResolvedLocation};
use crate::metadata::NodeKind;
use crate::store::join;

/// A catalog, with the node at its empty path.
type Root = (Catalog, NodeMetadata);

impl Catalog {
    /// Finds the node at a location, with its path. That is empty unless it lies in a single file.
    pub async fn open(
        location: &Location,
        likely: Option<NodeKind>,
    ) -> Result<(Catalog, String, NodeMetadata)> {
        let resolved = location.resolve().await?;
        let ((catalog, root), path) = match location.mapped_path() {
            None => probe(&resolved, likely).await?,
            Some(path) => {
                let opened = files::open_mapped(&resolved.client, path).await?;
                (root_of(opened, &resolved.client, &resolved.key).await?, String::new())
            }
        };
        let node = if path.is_empty() { root } else { catalog.node(&path, likely).await? };
        Ok((catalog, path, node))
    }

    /// The catalog of a node that is to be created. Elsewhere a file's extension picks its format,
    /// so one here shows that a file is expected, unless a node has that name already.
    pub async fn for_new(location: &Location) -> Result<Catalog> {
        let ResolvedLocation { client, key } = location.resolve().await?;
        client.check_writable(&key)?;
        if Format::from_name(&key).is_some_and(Format::is_writable)
            && !holds_node(&client, &key).await?
        {
            let advice = "write a single file with `Slab::save`, `Bundle` or `copy`";
            let problem = "this would make a Zarr folder with the name of a single file";
            return Err(Error::invalid(problem).advise(advice).at(location));
        }
        Ok(Catalog::new(client, key))
    }
}

/// Looks for a Zarr node and for a single file, first for the one that the name suggests. If the key
/// leads into a single file, it gives that file and the path that is left.
async fn probe(location: &ResolvedLocation, likely: Option<NodeKind>) -> Result<(Root, String)> {
    let ResolvedLocation { client, key } = location;
    let hinted = Format::from_name(key).is_some();
    let mut refusal = None;
    if hinted {
        match file(client, key).await {
            Ok(Some(root)) => return Ok((root, String::new())),
            Ok(None) => {}
            Err(error) if error.is(Mark::Forbidden) => refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    match node(client, key, likely).await {
        Ok(Some(root)) => return Ok((root, String::new())),
        Ok(None) => {}
        // A link that is signed for one file is refused for every key beneath it.
        Err(error) if error.is(Mark::Forbidden) => refusal = refusal.or(Some(error)),
        Err(error) => return Err(error),
    }
    let inside = key
        .match_indices('/')
        .map(|(end, _)| end)
        .filter(|&end| Format::from_name(&key[..end]).is_some());
    let ends: Vec<usize> =
        (!hinted && !key.is_empty()).then_some(key.len()).into_iter().chain(inside).collect();
    for end in ends {
        match file(client, &key[..end]).await {
            Ok(Some(root)) => return Ok((root, key.get(end + 1..).unwrap_or_default().to_owned())),
            // A web server refuses a folder like that.
            Err(error) if !error.is(Mark::Forbidden) => return Err(error),
            _ => {}
        }
    }
    let nothing = || match hinted {
        true => Error::new(ErrorKind::NotFound, "no such file").at(client.describe(key)),
        false => absent(client, key),
    };
    Err(refusal.unwrap_or_else(nothing))
}

async fn node(
    client: &Arc<StoreClient>,
    key: &str,
    likely: Option<NodeKind>,
) -> Result<Option<Root>> {
    let root = zarr(client, key, likely).await?;
    if root.is_none() && client.exists(&join(key, "zarr.json")).await? {
        let problem =
            "this is a Zarr v3 store (it has zarr.json), and hyperslab reads only Zarr v2";
        return Err(Error::unsupported(problem).at(client.describe(key)));
    }
    Ok(root)
}

async fn zarr(
    client: &Arc<StoreClient>,
    folder: &str,
    likely: Option<NodeKind>,
) -> Result<Option<Root>> {
    let catalog = Catalog::new(client.clone(), folder.to_owned());
    if likely != Some(NodeKind::Array) {
        catalog.reload().await?;
    }
    let root = match catalog.listed("") {
        None => (documents::fetch(client, folder, likely).await?)
            .map(|stored| catalog.parse("", &stored, MetadataOrigin::Store)),
        listed => listed,
    };
    Ok(root.transpose()?.map(|root| (catalog, root)))
}

async fn file(client: &Arc<StoreClient>, key: &str) -> Result<Option<Root>> {
    let Some(opened) = files::open(client, key).await? else { return Ok(None) };
    root_of(opened, client, key).await.map(Some)
}

/// The root of the file at `key`.
async fn root_of(opened: Opened, client: &Arc<StoreClient>, key: &str) -> Result<Root> {
    match opened {
        Opened::File(file) => {
            let backing = Backing::File(Arc::new(file).into());
            let catalog = Catalog { backing, ..Catalog::new(client.clone(), key.to_owned()) };
            catalog.node("", None).await.map(|root| (catalog, root))
        }
        Opened::Store(zip, version) => {
            let (catalog, root) = node(&zip, "", None).await?.ok_or_else(|| absent(&zip, ""))?;
            Ok((Catalog { backing: Backing::Zip(version), ..catalog }, root))
        }
    }
}

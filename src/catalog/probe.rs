//! Finds out what is at a location.

use std::pin::pin;
use std::sync::Arc;

use futures::future::{Either, select};

use super::documents::{self, absent};
use super::hint::with_hint;
use super::nodes::Backing;
use super::{Catalog, MetadataOrigin, NodeMetadata};
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::files::{self, Format, Opened};
use crate::location::{Location, ResolvedLocation};
use crate::metadata::ZarrFormat::{V2, V3};
use crate::metadata::{Documents, Listing, NodeKind, ZarrFormat};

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
            None => probe(location, &resolved, likely).await?,
            Some(path) => {
                let opened = files::open_mapped(&resolved.client, path).await?;
                (root_of(opened, location, &resolved.client, &resolved.key).await?, String::new())
            }
        };
        let (path, node) = match catalog.wrapped() {
            _ if !path.is_empty() => catalog.find(path, likely).await?,
            Some(wrapped) if likely == Some(NodeKind::Array) => {
                catalog.find(wrapped.into(), likely).await?
            }
            _ => (path, root),
        };
        Ok((catalog, path, node))
    }

    /// The array that a document describes at a location. The store is not asked.
    pub async fn assume(
        location: &Location,
        format: ZarrFormat,
        document: &[u8],
    ) -> Result<(Catalog, NodeMetadata)> {
        let ResolvedLocation { client, key } = location.resolve().await?;
        let catalog = Catalog::new(client, key, format);
        let documents = Documents::from_bytes(format, NodeKind::Array, document);
        let documents = documents.map_err(|error| error.at(location))?;
        let node = catalog.parse("", &documents, MetadataOrigin::Store)?;
        Ok((catalog, node))
    }
}

/// Looks for a Zarr node and for a single file, first for the one that the name suggests. If the key
/// leads into a single file, it gives that file and the path that is left.
async fn probe(
    location: &Location,
    resolved: &ResolvedLocation,
    likely: Option<NodeKind>,
) -> Result<(Root, String)> {
    let ResolvedLocation { client, key } = resolved;
    let hinted = Format::from_name(key).is_some();
    let mut refusal = None;
    if hinted {
        match file(location, client, key).await {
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
        inside.chain((!hinted && !key.is_empty()).then_some(key.len())).collect();
    for end in ends {
        match file(location, client, &key[..end]).await {
            Ok(Some(root)) => return Ok((root, key.get(end + 1..).unwrap_or_default().to_owned())),
            // A web server refuses a folder like that.
            Err(error) if !error.is(Mark::Forbidden) => return Err(error),
            _ => {}
        }
    }
    Err(match refusal {
        Some(refusal) => refusal,
        None if hinted => Error::new(ErrorKind::NotFound, "no such file").at(client.describe(key)),
        None => with_hint(absent(client, key, client.policy.zarr_format), client, key).await,
    })
}

/// Zarr v2 wins. The request for v3 goes with those for a v2 node's own documents, and is not
/// waited for if they find one.
async fn node(
    client: &Arc<StoreClient>,
    folder: &str,
    likely: Option<NodeKind>,
) -> Result<Option<Root>> {
    let catalog = |format| Catalog::new(client.clone(), folder.to_owned(), format);
    let is_wanted = |format| client.policy.zarr_format.is_none_or(|only| only == format);
    let (in_v2, mut reloaded) = (catalog(V2), Ok(()));
    if is_wanted(V2) && likely != Some(NodeKind::Array) {
        reloaded = in_v2.reload().await;
    }
    if let Some(root) = in_v2.listed("") {
        return Ok(Some((in_v2, root?)));
    }
    let v2 = pin!(async move {
        reloaded?;
        if is_wanted(V2) { documents::fetch_v2(client, folder, likely).await } else { Ok(None) }
    });
    let v3 = pin!(async {
        if is_wanted(V3) {
            documents::fetch_listing(client, folder, V3).await
        } else {
            Ok(Listing::none())
        }
    });
    let (mut v2, v3) = match select(v2, v3).await {
        Either::Left((v2 @ Ok(Some(_)), _)) => (v2, Ok(Listing::none())),
        Either::Left((Err(error), _)) if !error.is(Mark::Forbidden) => return Err(error),
        Either::Left((v2, v3)) => (v2, v3.await),
        Either::Right((v3, v2)) => (v2.await, v3),
    };
    let kind_in_v3 = v3.as_ref().ok().and_then(|listing| Some(listing.node.as_ref()?.kind));
    if let (Ok(None), Some(likely)) = (&v2, likely)
        && is_wanted(V2)
        && kind_in_v3 != Some(likely)
    {
        v2 = documents::fetch_v2(client, folder, Some(likely.other())).await;
    }
    let (catalog, stored) = match v2 {
        Ok(Some(stored)) => (in_v2, stored),
        // Some servers refuse every key that is absent.
        Err(error) if !error.is(Mark::Forbidden) || kind_in_v3.is_none() => return Err(error),
        _ => {
            let (Listing { node, entries }, in_v3) = (v3?, catalog(V3));
            let Some(stored) = node else { return Ok(None) };
            if client.policy.consolidated {
                *in_v3.consolidated.write() = entries?;
            }
            (in_v3, stored)
        }
    };
    let root = catalog.parse("", &stored, MetadataOrigin::Store)?;
    Ok(Some((catalog, root)))
}

async fn file(location: &Location, client: &Arc<StoreClient>, key: &str) -> Result<Option<Root>> {
    let Some(opened) = files::open(location, client, key).await? else { return Ok(None) };
    root_of(opened, location, client, key).await.map(Some)
}

/// The root of the file at `key`.
async fn root_of(
    opened: Opened,
    location: &Location,
    client: &Arc<StoreClient>,
    key: &str,
) -> Result<Root> {
    match opened {
        Opened::File(file) => {
            let format = file.zarr_format().unwrap_or(V2);
            let backing = Backing::File(Arc::new(file).into(), Box::new(location.clone()));
            let catalog =
                Catalog { backing, ..Catalog::new(client.clone(), key.to_owned(), format) };
            catalog.node("", None).await.map(|root| (catalog, root))
        }
        Opened::Store(store, zip) => {
            let (catalog, root) = node(&store, "", None)
                .await?
                .ok_or_else(|| absent(&store, "", store.policy.zarr_format))?;
            Ok((Catalog { backing: Backing::Zip(zip), ..catalog }, root))
        }
    }
}

//! Finds out what is at a location.

use std::sync::Arc;

use super::{Documents, absent, read_consolidated};
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::files;
use crate::location::ResolvedLocation;
use crate::metadata::{Consolidated, NodeKind, v2};
use crate::store::join;

/// The node that a location names.
pub(crate) struct Root {
    pub client: Arc<StoreClient>,
    pub folder: String,
    pub documents: Documents,
    pub consolidated: Option<Consolidated>,
}

/// Looks for a Zarr node and for a single file, first for the one that the name suggests. If the key
/// leads into a single file, it gives that file and the path that is left.
pub(crate) async fn probe(
    place: &ResolvedLocation,
    likely: Option<NodeKind>,
) -> Result<(Root, String)> {
    let ResolvedLocation { client, key } = place;
    let hinted = files::hinted(key);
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
    let inside =
        key.match_indices('/').map(|(end, _)| end).filter(|&end| files::hinted(&key[..end]));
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
    let consolidated = match likely {
        Some(NodeKind::Array) if !client.is_layout => None,
        _ => read_consolidated(client, folder).await?,
    };
    let documents = match &consolidated {
        None => Documents::fetch(client, folder, likely).await?,
        Some(consolidated) => {
            let mut listed = Documents::listed(consolidated, "");
            if listed.kind().is_none() {
                listed.group = Some(v2::group_document());
            }
            listed
        }
    };
    let found = documents.kind().is_some();
    Ok(found.then(|| Root {
        client: client.clone(),
        folder: folder.to_owned(),
        documents,
        consolidated,
    }))
}

async fn file(client: &Arc<StoreClient>, key: &str) -> Result<Option<Root>> {
    // A host that ignores `Range` sends the whole file now, and that download may be cut.
    let opened = client.retrying(key, || files::open(client.as_store(), key)).await?;
    let Some(layout) = opened else { return Ok(None) };
    zarr(&Arc::new(client.for_layout(layout)), "", None).await
}

//! Changes attributes without losing another writer's change.

use super::absent;
use super::documents::{document_of, parse};
use crate::engine::{StoreClient, Update};
use crate::error::Result;
use crate::metadata::{Attributes, Document, NodeKind, v2};
use crate::store::join;

/// Applies `edit`, perhaps several times, to the newest attributes, and gives the result.
pub(crate) async fn edit_attributes(
    client: &StoreClient,
    folder: &str,
    kind: NodeKind,
    edit: impl Fn(&mut Attributes),
) -> Result<Attributes> {
    let key = join(folder, v2::ATTRIBUTES);
    let mut update = Update::new(client, &key, v2::MAX_DOCUMENT)?;
    if !client.exists(&join(folder, document_of(kind))).await? {
        return Err(absent(client, folder));
    }
    loop {
        let old = parse(client, &key, update.read().await?.as_ref())?
            .map(Attributes::from)
            .unwrap_or_default();
        let mut new = old.clone();
        edit(&mut new);
        let document = Document::from(new.clone());
        document.check_limits().map_err(|error| error.at(client.describe(&key)))?;
        let content = document.to_bytes();
        if content == Document::from(old).to_bytes() || update.put(content, None).await? {
            return Ok(new);
        }
    }
}

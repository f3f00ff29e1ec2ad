//! Changes a node's shape or attributes, without losing another writer's change.
//!
//! The caller then publishes the node, with any others that it changed.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use super::documents::parse;
use super::swap::{Current, Step, swap};
use super::{Catalog, MetadataOrigin};
use crate::chunks::ArraySnapshot;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{ArrayMetadata, Attributes, Document, Documents, NodeKind, v2};
use crate::store::join;

/// Refuses a shape with which an array could not be opened again.
pub(crate) fn check_shape(metadata: &ArrayMetadata, shape: &[u64]) -> Result<()> {
    let mut reshaped = metadata.clone();
    reshaped.shape = shape.to_vec();
    reshaped.validate().map_err(|error| match error.kind() {
        ErrorKind::Corrupt => error.with_kind(ErrorKind::InvalidInput),
        _ => error,
    })
}

impl Catalog {
    /// Applies `edit`, perhaps several times, to the newest attributes, and gives the result.
    pub async fn edit_attributes(
        &self,
        path: &str,
        kind: NodeKind,
        edit: impl Fn(&mut Attributes) -> Result<()>,
    ) -> Result<Attributes> {
        let (client, folder, edit) = (&*self.client, self.key(path), &edit);
        let key = &join(&folder, v2::ATTRIBUTES);
        client.check_updatable(key)?;
        if !client.exists(&join(&folder, kind.document())).await? {
            return Err(self.absent(path));
        }
        let edited = swap(client, key, |current| async move {
            let old =
                parse(client, key, current.content, Document::parse).await?.unwrap_or_default();
            let mut new = Attributes::from(old.clone());
            edit(&mut new)?;
            let document = Document::from(new.clone());
            document.check_limits().map_err(|error| error.at(client.describe(key)))?;
            let content = document.to_bytes();
            Ok(if content == old.to_bytes() { Step::Done(new) } else { Step::Put(content, new) })
        })
        .await?;
        self.change_entry(path, |listed| listed.with_attributes(edited.clone()));
        Ok(edited)
    }

    /// Gives the array the shape that `decide` makes of its newest metadata.
    pub async fn reshape(
        &self,
        path: &str,
        decide: impl Fn(&ArrayMetadata) -> Result<Vec<u64>>,
    ) -> Result<Arc<ArraySnapshot>> {
        let (key, decide) = (&join(&self.key(path), v2::ARRAY), &decide);
        let stored = swap(&self.client, key, |current| async move {
            let (old, array) = self.current_array(path, key, &current).await?;
            let shape = decide(&array.metadata)?;
            if shape == array.metadata.shape {
                return Ok(Step::Done(old));
            }
            check_shape(&array.metadata, &shape)?;
            let new = old.with_shape(&shape);
            Ok(Step::Put(new.own.to_bytes(), new))
        });
        self.remember_array(path, stored.await?)
    }

    /// Claims `count` new rows at the end of an axis, once `check` has passed the newest metadata.
    /// Only the call's token in the note shows that rows are its own.
    pub async fn reserve(
        &self,
        path: &str,
        axis: usize,
        count: u64,
        check: impl Fn(&ArrayMetadata) -> Result<()>,
    ) -> Result<(Range<u64>, Arc<ArraySnapshot>)> {
        let (key, token, check) = (&join(&self.key(path), v2::ARRAY), &new_token(), &check);
        let rows_from = move |start: u64| Some(start..start.checked_add(count)?);
        let own_rows = move |claim: &String| {
            rows_from(claim.strip_prefix(token)?.strip_prefix(':')?.parse().ok()?)
        };
        let (rows, stored) = swap(&self.client, key, |current| async move {
            let (old, array) = self.current_array(path, key, &current).await?;
            if let Some(rows) = current.claims.iter().find_map(own_rows) {
                return Ok(Step::Done((rows, old)));
            }
            check(&array.metadata)?;
            let mut shape = array.metadata.shape.clone();
            let rows = rows_from(shape[axis])
                .ok_or_else(|| Error::too_large("the length would overflow"))?;
            if count == 0 {
                return Ok(Step::Done((rows, old)));
            }
            shape[axis] = rows.end;
            check_shape(&array.metadata, &shape)?;
            let (new, claim) = (old.with_shape(&shape), format!("{token}:{}", rows.start));
            Ok(Step::Claim(new.own.to_bytes(), (rows, new), claim))
        })
        .await?;
        Ok((rows, self.remember_array(path, stored)?))
    }

    async fn current_array(
        &self,
        path: &str,
        key: &str,
        current: &Current,
    ) -> Result<(Documents, Arc<ArraySnapshot>)> {
        let own = parse(&self.client, key, current.content.clone(), Document::parse).await?;
        let documents = own.map(Documents::array).ok_or_else(|| self.absent(path))?;
        self.parse_array(path, &documents).map(|array| (documents, array))
    }

    pub(super) fn parse_array(
        &self,
        path: &str,
        documents: &Documents,
    ) -> Result<Arc<ArraySnapshot>> {
        self.parse(path, documents, MetadataOrigin::Store)?.array.ok_or_else(|| self.absent(path))
    }

    fn remember_array(&self, path: &str, stored: Documents) -> Result<Arc<ArraySnapshot>> {
        let array = self.parse_array(path, &stored)?;
        self.change_entry(path, |listed| Documents { attributes: listed.attributes, ..stored });
        Ok(array)
    }

    fn change_entry(&self, path: &str, change: impl FnOnce(Documents) -> Documents) {
        self.change_listing(|all| {
            if let Some(listed) = all.get(path).cloned() {
                all.insert(path, change(listed));
            }
        });
    }
}

/// A forked child inherits the state of every generator, so the process and the time go in too.
fn new_token() -> String {
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), SystemTime::now())))
}

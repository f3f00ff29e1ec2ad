//! Changes a node's shape or attributes, without losing another writer's change.
//!
//! The caller then publishes the node, with any others that it changed.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::documents::{offload, parse_own};
use super::swap::{Current, Step, swap};
use super::{Catalog, MetadataOrigin};
use crate::chunks::ArraySnapshot;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{
    ArrayMetadata, Attributes, Document, Documents, NodeKind, ZarrFormat, v2, v3,
};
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
        let (client, folder, edit, format) = (&*self.client, self.key(path), &edit, self.format);
        let own = join(&folder, format.node_document(kind));
        client.check_updatable(&own)?;
        let key = &match format {
            ZarrFormat::V2 if !client.exists(&own).await? => return Err(self.absent(path)),
            ZarrFormat::V2 => join(&folder, v2::ATTRIBUTES),
            ZarrFormat::V3 => own,
        };
        let here = |error: Error| error.at(client.describe(key));
        let edited = swap(client, key, |Current { content, .. }| async move {
            let len = content.as_ref().map_or(0, Bytes::len);
            let read = offload(client, len, move || read_attributes(format, kind, content));
            let (old, rest) = read.await.map_err(here)?.ok_or_else(|| self.absent(path))?;
            let mut new = old.clone();
            edit(&mut new)?;
            let spell = offload(client, len, move || {
                Documents::group(format).with_attributes(new.clone()).check_limits()?;
                let content = Document::from(new.clone()).to_bytes();
                Ok(match rest {
                    _ if content == Document::from(old).to_bytes() => Step::Done(new),
                    Some(rest) => {
                        Step::Put(v3::with_attributes(&rest, new.clone()).to_bytes(), new)
                    }
                    None => Step::Put(content, new),
                })
            });
            spell.await.map_err(here)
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
        let (key, decide) = (&self.array_key(path), &decide);
        let stored = swap(&self.client, key, |current| async move {
            let (old, array) = self.current_array(path, &current).await?;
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
        let (key, token, check) = (&self.array_key(path), &new_token(), &check);
        let rows_from = move |start: u64| Some(start..start.checked_add(count)?);
        let own_rows = move |claim: &String| {
            rows_from(claim.strip_prefix(token)?.strip_prefix(':')?.parse().ok()?)
        };
        let (rows, stored) = swap(&self.client, key, |current| async move {
            let (old, array) = self.current_array(path, &current).await?;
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

    fn array_key(&self, path: &str) -> String {
        join(&self.key(path), self.format.node_document(NodeKind::Array))
    }

    async fn current_array(
        &self,
        path: &str,
        current: &Current,
    ) -> Result<(Documents, Arc<ArraySnapshot>)> {
        let (folder, content) = (self.key(path), current.content.clone());
        let own = parse_own(&self.client, &folder, (self.format, NodeKind::Array), content).await?;
        let documents = own.ok_or_else(|| self.absent(path))?;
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

/// A node's attributes, and in Zarr v3 the whole document that they are part of, unless it is gone.
fn read_attributes(
    format: ZarrFormat,
    kind: NodeKind,
    content: Option<Bytes>,
) -> Result<Option<(Attributes, Option<Document>)>> {
    Ok(match (format, content) {
        (ZarrFormat::V2, None) => Some((Attributes::new(), None)),
        (ZarrFormat::V2, Some(content)) => Some((Document::parse(&content)?.into(), None)),
        (ZarrFormat::V3, None) => None,
        (ZarrFormat::V3, Some(content)) => {
            let whole = Documents::parse_v3(&content)?;
            let is_same_kind = Documents::of_v3(whole.clone())?.kind == kind;
            is_same_kind.then_some((v3::attributes(&whole)?, Some(whole)))
        }
    })
}

/// A forked child inherits the state of every generator, so the process and the time go in too.
fn new_token() -> String {
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), SystemTime::now())))
}

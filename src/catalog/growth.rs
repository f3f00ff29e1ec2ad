//! Changes an array's shape by compare-and-swap on `.zarray`.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::time::SystemTime;

use super::absent;
use super::documents::parse;
use crate::engine::{Fetched, StoreClient, Update};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{ArrayMetadata, Document, v2};
use crate::store::join;

/// How many reservations a note remembers. With 16 and 20 digits each, they fit S3's 2 KB.
const REMEMBERED: usize = 32;

/// `.zarray` as it was read.
struct Current {
    document: Document,
    metadata: ArrayMetadata,
    /// The latest reservations, newest first, each as `token:first_row`.
    note: Option<String>,
}

impl Current {
    fn new(client: &StoreClient, folder: &str, fetched: Option<Fetched>) -> Result<Current> {
        let key = join(folder, v2::ARRAY);
        let document =
            parse(client, &key, fetched.as_ref())?.ok_or_else(|| absent(client, folder))?;
        let metadata =
            v2::parse_array(&document).map_err(|error| error.at(client.describe(&key)))?;
        Ok(Current { document, metadata, note: fetched.and_then(|fetched| fetched.note) })
    }

    fn claims(&self) -> impl Iterator<Item = &str> {
        self.note.iter().flat_map(|note| note.split(','))
    }

    fn first_row_of(&self, token: &str) -> Option<u64> {
        self.claims().find_map(|claim| claim.strip_prefix(token)?.strip_prefix(':')?.parse().ok())
    }

    fn with_shape(&self, shape: &[u64]) -> Result<Document> {
        check_shape(&self.metadata, shape).map(|()| v2::with_shape(&self.document, shape))
    }
}

/// Refuses a shape with which an array could not be opened again.
pub(crate) fn check_shape(metadata: &ArrayMetadata, shape: &[u64]) -> Result<()> {
    let mut reshaped = metadata.clone();
    reshaped.shape = shape.to_vec();
    reshaped.validate().map_err(|error| match error.kind() {
        ErrorKind::Corrupt => error.with_kind(ErrorKind::InvalidInput),
        _ => error,
    })
}

/// Gives the array the shape that `decide` makes of its newest metadata, and returns its `.zarray`.
pub(crate) async fn reshape(
    client: &StoreClient,
    folder: &str,
    decide: impl Fn(&ArrayMetadata) -> Result<Vec<u64>>,
) -> Result<Document> {
    let key = join(folder, v2::ARRAY);
    let mut update = Update::new(client, &key, v2::MAX_DOCUMENT)?;
    loop {
        let current = Current::new(client, folder, update.read().await?)?;
        let shape = decide(&current.metadata)?;
        if shape == current.metadata.shape {
            return Ok(current.document);
        }
        let document = current.with_shape(&shape)?;
        if update.put(document.to_bytes(), current.note).await? {
            return Ok(document);
        }
    }
}

/// Claims `count` new rows at the end of an axis, once `check` has passed the newest metadata.
///
/// Two writers may put the same bytes, and a put that failed may have been applied. So the call
/// leaves a token in the note, and only that token shows that rows are its own.
pub(crate) async fn reserve(
    client: &StoreClient,
    folder: &str,
    axis: usize,
    count: u64,
    check: impl Fn(&ArrayMetadata) -> Result<()>,
) -> Result<(Range<u64>, Document)> {
    let (key, token) = (join(folder, v2::ARRAY), new_token());
    let mut update = Update::new(client, &key, v2::MAX_DOCUMENT)?;
    let claimed = |current: &Current| {
        let start = current.first_row_of(&token)?;
        Some((start..start.checked_add(count)?, current.document.clone()))
    };
    let mut in_doubt = false;
    let attempts = async {
        loop {
            let current = Current::new(client, folder, update.read().await?)?;
            if let Some(reserved) = claimed(&current) {
                return Ok(reserved);
            }
            check(&current.metadata)?;
            let mut shape = current.metadata.shape.clone();
            let start = shape[axis];
            shape[axis] = start
                .checked_add(count)
                .ok_or_else(|| Error::too_large("the length would overflow"))?;
            let (rows, document) = (start..shape[axis], current.with_shape(&shape)?);
            let claim = format!("{token}:{start}");
            let note: Vec<&str> =
                [&*claim].into_iter().chain(current.claims()).take(REMEMBERED).collect();
            if count == 0 {
                return Ok((rows, document));
            }
            in_doubt = true;
            let stored = update.put(document.to_bytes(), Some(note.join(","))).await;
            if matches!(stored, Ok(true)) {
                return Ok((rows, document));
            }
            // Look before pausing, while other writers have not yet pushed the token out.
            if client.store.direct().is_none() {
                let seen = update.peek().await.and_then(|seen| Current::new(client, folder, seen));
                match seen.map(|seen| claimed(&seen)) {
                    Ok(Some(reserved)) => return Ok(reserved),
                    Ok(None) => {}
                    Err(error) => return stored.and(Err(error)),
                }
            }
            in_doubt = update.was_unclear();
            stored?;
        }
    };
    attempts.await.map_err(|error: Error| match in_doubt {
        true => error
            .advise("rows may have been reserved all the same, and then read as the fill value"),
        false => error,
    })
}

/// A forked child inherits the state of every generator, so the process and the time go in too.
fn new_token() -> String {
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), SystemTime::now())))
}

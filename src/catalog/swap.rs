//! The one loop that changes a document, by compare-and-swap.
//!
//! Two writers may put the same bytes, and a put that failed may have been applied. So a change
//! that must not be made twice leaves a claim in the object's note, which every rewrite carries on.

use bytes::Bytes;

use crate::engine::{Fetched, StoreClient, Update};
use crate::error::{Error, Result};
use crate::metadata::v2::MAX_DOCUMENT;

/// How many claims a note remembers. With 16 and 20 digits each, they fit S3's 2 KB.
const REMEMBERED: usize = 32;

/// A document as it was just read.
pub(super) struct Current {
    pub content: Option<Bytes>,
    /// The latest claims, newest first, each as `token:first_row`.
    pub claims: Vec<String>,
    /// Whether a put of this loop ended without a reply, so that it may have been applied.
    pub was_unclear: bool,
}

impl Current {
    fn new(fetched: Option<Fetched>, update: &Update) -> Current {
        let notes = fetched.iter().flat_map(|fetched| &fetched.note);
        let claims = notes.flat_map(|note| note.split(',')).map(str::to_owned).collect();
        let content = fetched.map(|fetched| fetched.content);
        Current { content, claims, was_unclear: update.was_unclear() }
    }
}

/// What to do about the current document.
pub(super) enum Step<T> {
    Done(T),
    /// Put this, and end with the outcome if it is known to be stored.
    Put(Bytes, T),
    /// The same, with a claim of rows.
    Claim(Bytes, T, String),
    /// Put this, and decide again even if it is stored.
    PutAndRecheck(Bytes),
}

pub(super) async fn swap<T, F: Future<Output = Result<Step<T>>>>(
    client: &StoreClient,
    key: &str,
    decide: impl Fn(Current) -> F,
) -> Result<T> {
    let (mut update, mut in_doubt) = (Update::new(client, key, MAX_DOCUMENT)?, false);
    let attempts = async {
        loop {
            let current = Current::new(update.read().await?, &update);
            let earlier = current.claims.clone();
            let (content, outcome, claim) = match decide(current).await? {
                Step::Done(outcome) => return Ok(outcome),
                Step::Put(content, outcome) => (content, Some(outcome), None),
                Step::Claim(content, outcome, claim) => (content, Some(outcome), Some(claim)),
                Step::PutAndRecheck(content) => (content, None, None),
            };
            in_doubt = claim.is_some();
            let claims: Vec<String> = claim.into_iter().chain(earlier).take(REMEMBERED).collect();
            let stored = update.put(content, (!claims.is_empty()).then(|| claims.join(","))).await;
            if let (Ok(true), Some(outcome)) = (&stored, outcome) {
                return Ok(outcome);
            }
            // Look before pausing, while other writers have not yet pushed the claim out.
            if in_doubt && client.store.direct().is_none() {
                let look = async { decide(Current::new(update.peek().await?, &update)).await };
                match look.await {
                    Ok(Step::Done(outcome)) => return Ok(outcome),
                    Ok(_) => {}
                    Err(error) => return stored.and(Err(error)),
                }
            }
            in_doubt &= update.was_unclear();
            stored?;
        }
    };
    attempts.await.map_err(|error: Error| match in_doubt {
        true => error
            .advise("rows may have been reserved all the same, and then read as the fill value"),
        false => error,
    })
}

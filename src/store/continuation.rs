//! Fetches the rest of a range, from a host that caps the length of its replies.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};

use super::messages::*;
use crate::error::{Error, ErrorKind, Result};

/// Whether `held` starts where `wanted` does, and ends too soon.
pub(super) fn is_short(held: &Range<u64>, wanted: &Range<u64>) -> bool {
    held.start == wanted.start && !held.is_empty() && held.end < wanted.end
}

/// The range that is missing from the reply to `request`, if it is short.
pub(super) fn missing(object: &Object, request: &Get) -> Option<Range<u64>> {
    let (held, wanted) = (object.range.as_ref()?, request.range.within(object.size?));
    is_short(held, &wanted).then_some(held.end..wanted.end)
}

/// Makes a short reply whole. Its body goes on with what `get` gives for `rest`, which may be short
/// again, at the same version.
pub(super) fn continued<F>(
    first: Object,
    rest: Range<u64>,
    request: &Get,
    get: impl Fn(Get) -> F + Send + 'static,
) -> Object
where
    F: Future<Output = Result<Option<Object>>> + Send + 'static,
{
    let (version, size) = (first.version.clone(), first.size);
    // A caller that named no version is served by any, so it starts anew.
    let if_changed =
        if request.version.is_some() { ErrorKind::Conflict } else { ErrorKind::Unavailable };
    let range = first.range.map(|held| held.start..rest.end);
    let bodies = stream::try_unfold(rest, move |rest| {
        let range = ByteRange::Bounded(rest.clone());
        let request = Get { range, version: version.clone(), ..Get::default() };
        let reply = (!rest.is_empty()).then(|| get(request));
        async move {
            let Some(reply) = reply else { return Ok::<_, Error>(None) };
            let next = reply.await.and_then(|next| {
                next.filter(|next| next.size.is_none() || next.size == size).ok_or_else(changed)
            });
            let next = next.map_err(|error| match error.kind() {
                ErrorKind::Conflict => error.with_kind(if_changed),
                _ => error,
            })?;
            let held = next.range.filter(|held| *held == rest || is_short(held, &rest));
            let held = held.ok_or_else(|| {
                Error::new(ErrorKind::Io, "the host sent a part of a range, and not the rest")
            })?;
            Ok(Some((next.body, held.end..rest.end)))
        }
    });
    Object { body: first.body.chain(bodies.try_flatten()).boxed(), range, ..first }
}

//! A table that says where in other files an array's objects lie.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;

use super::grid::Coords;
use crate::engine::{Engine, Fetched, StoreClient};
use crate::error::{Error, Result};
use crate::store::{BoxFuture, ByteRange, Get, Object};

/// Where the bytes of one object are.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reference {
    Inline(Bytes),
    /// A target as the table names it, and a range of it that is not empty. `None` is all of it.
    At(Arc<str>, Option<Range<u64>>),
}

pub(crate) trait ChunkTable: Send + Sync {
    /// The array, or a key of it, as messages name it.
    fn describe(&self, key: &str) -> String;

    /// Differs for each opening, so that nothing cached from another one is used.
    fn origin(&self) -> u64;

    /// Whether a read may have to wait for a network.
    fn is_remote(&self) -> bool;

    /// The reference of each of these objects. `None` is an absent one.
    fn find<'a>(&'a self, objects: &'a [Coords]) -> BoxFuture<'a, Vec<Option<Reference>>>;

    /// All references, in any order.
    fn list(&self) -> BoxFuture<'_, Vec<(Coords, Reference)>>;

    /// Finds a target's store without a request, or refuses to reach it.
    fn resolve<'a>(&'a self, target: &'a str) -> BoxFuture<'a, Target>;
}

/// A file that references point into.
pub(crate) struct Target {
    pub client: Arc<StoreClient>,
    pub key: String,
}

impl Target {
    pub fn url(&self) -> String {
        self.client.describe(&self.key)
    }

    /// Fetches from a range of the target, or from all of it, as if that were an object.
    pub async fn fetch(
        &self,
        within: Option<Range<u64>>,
        request: Get,
        limit: u64,
        budget: Option<&Engine>,
    ) -> Result<Fetched> {
        let (client, key) = (&self.client, &self.key);
        let Some(within) = within else {
            let reply = match budget {
                Some(engine) => client.get_in_budget(engine, key, request, limit).await?,
                None => client.get(key, request, limit).await?,
            };
            return reply.ok_or_else(|| self.missing());
        };
        let size = within.end - within.start;
        let part = request.range.within(size);
        let len = part.end - part.start;
        if len > limit {
            return Err(Error::oversized(limit));
        }
        if len == 0 {
            return Ok(Fetched::of_range(Bytes::new(), part.start, size, None));
        }
        let permit =
            if budget.is_some() { Some(client.budgets()?.buffer(len).await) } else { None };
        let range = within.start + part.start..within.start + part.end;
        let request = Get { range: ByteRange::Bounded(range.clone()), ..request };
        let reply = client.get_range(key, request, |whole| cut(whole, range.clone())).await?;
        let reply = reply.ok_or_else(|| self.missing())?.into_inner();
        self.check_holds(&within, reply.size)?;
        let mut fetched = Fetched::of_range(reply.content, part.start, size, permit);
        fetched.version = reply.version;
        Ok(fetched)
    }

    pub(super) fn missing(&self) -> Error {
        Error::corrupt(format_args!("the target {} is missing", self.url()))
    }

    /// Fails if a target of this size ends before the range does.
    pub(super) fn check_holds(&self, range: &Range<u64>, size: u64) -> Result<()> {
        if range.end <= size {
            return Ok(());
        }
        let problem =
            format!("bytes {range:?} lie past the end of {}, which has {size}", self.url());
        Err(Error::corrupt(problem).advise("was it changed after the references were made?"))
    }
}

/// Takes a range from the reply of a host that ignores `Range`, and reads no further.
async fn cut(mut whole: Object, range: Range<u64>) -> Result<Fetched> {
    let (mut content, mut offset) = (Vec::new(), 0);
    while offset < range.end
        && let Some(piece) = whole.body.try_next().await?
    {
        let inside = |at: u64| at.saturating_sub(offset).min(piece.len() as u64) as usize;
        content.extend_from_slice(&piece[inside(range.start)..inside(range.end)]);
        offset += piece.len() as u64;
    }
    let size = if offset < range.end { offset } else { whole.size.unwrap_or(u64::MAX) };
    let mut fetched = Fetched::of_range(content.into(), range.start, size, None);
    fetched.version = whole.version;
    Ok(fetched)
}

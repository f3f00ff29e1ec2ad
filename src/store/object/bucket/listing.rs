//! Lists a folder page by page, to its end or to an error.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Method};
use percent_encoding::utf8_percent_encode;

use super::page::{Listed, Page};
use super::remote::{IN_QUERY, Remote, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::store::key::is_scratch;
use crate::store::messages::{BoxStream, Entry, List};
use crate::store::net;
use crate::store::object::cloud::{BACKOFF, Cloud};
use crate::store::object::encoding::{any_path, object_path};

/// Azure's 5,000 keys with their metadata are far less.
const MAX_PAGE: usize = 128 << 20;

/// Where a page starts.
#[derive(Default)]
struct Cursor {
    /// The parameter that says so, with its value.
    from: Option<(&'static str, String)>,
    /// The last key of a page that came without a token. Those up to it have been listed.
    floor: Option<String>,
    /// Every `from` so far. A service that leads back to one would be listed for ever.
    visited: HashSet<(&'static str, String)>,
}

impl<C: Cloud> Remote<C> {
    pub fn list<'a>(&'a self, folder: &str, request: List) -> BoxStream<'a, Entry> {
        if let Err(error) = any_path(folder) {
            return stream::iter([Err(error)]).boxed();
        }
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let first = (!request.leftovers).then(Cursor::default);
        let pages =
            stream::try_unfold((first, prefix, request), async |(next, prefix, request)| {
                let Some(cursor) = next else { return Ok::<_, Error>(None) };
                let mut page = self.page_retrying(&prefix, request.recursive, &cursor).await?;
                let next = cursor.advance(&mut page, C::DIALECT.page_token)?;
                Ok(Some((stream::iter(entries(page, &prefix, &request)), (next, prefix, request))))
            });
        pages.try_flatten().boxed()
    }

    /// The engine would repeat the whole listing, so a later page is tried again here.
    async fn page_retrying(&self, prefix: &str, recursive: bool, cursor: &Cursor) -> Result<Page> {
        let retries = if cursor.from.is_some() { self.access.retries() } else { 0 };
        let mut longest = BACKOFF.init_backoff;
        for _ in 0..retries {
            let asked = match self.page(prefix, recursive, cursor).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    net::asked_wait(&error, self.access.patience)?
                }
                outcome => return outcome,
            };
            tokio::time::sleep(asked.unwrap_or(longest.mul_f64(fastrand::f64()))).await;
            longest = longest.mul_f64(BACKOFF.base).min(BACKOFF.max_backoff);
        }
        self.page(prefix, recursive, cursor).await
    }

    async fn page(&self, prefix: &str, recursive: bool, cursor: &Cursor) -> Result<Page> {
        let pairs = (C::DIALECT.listing.iter().copied().filter(|_| !cursor.is_v1()))
            .chain((!recursive).then_some(("delimiter", "/")))
            .chain((!prefix.is_empty()).then_some(("prefix", prefix)))
            .chain(cursor.from.iter().map(|(name, value)| (*name, value.as_str())));
        let pairs =
            pairs.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, IN_QUERY)));
        let target = Target::InBucket(format!("?{}", Vec::from_iter(pairs).join("&")));
        let mut body = self.send(Method::GET, &target, &HeaderMap::new()).await?.into_body();
        let mut content = Vec::new();
        while let Some(piece) = body.try_next().await? {
            if content.len() + piece.len() > MAX_PAGE {
                return Err(Error::too_large(format_args!("a page has over {MAX_PAGE} bytes")));
            }
            content.extend_from_slice(&piece);
        }
        Page::parse(&content)
    }
}

impl Cursor {
    /// Whether it is for the first version of S3's listing. The second refuses a `marker`.
    fn is_v1(&self) -> bool {
        self.floor.is_some() && matches!(self.from, Some(("marker", _)))
    }

    /// Drops what `page` repeats, and gives the start of the next.
    fn advance(self, page: &mut Page, token_name: &'static str) -> Result<Option<Cursor>> {
        let (is_v1, Cursor { floor, mut visited, .. }) = (self.is_v1(), self);
        let is_new = |key: &String| floor.as_ref().is_none_or(|floor| key > floor);
        page.objects.retain(|object| is_new(&object.key));
        page.prefixes.retain(is_new);
        let keys = || page.objects.iter().map(|object| &object.key);
        let last = keys().chain(&page.prefixes).max().cloned();
        let (next, floor) = match (page.token.clone(), last.or(floor.clone())) {
            (Some(token), _) => ((token_name, token), floor),
            (None, _) if !page.is_truncated => return Ok(None),
            (None, Some(last)) if keys().is_sorted() => {
                // A service that has only the first version ignores `start-after`.
                let is_v1 = is_v1 || floor.as_ref() == Some(&last);
                ((if is_v1 { "marker" } else { "start-after" }, last.clone()), Some(last))
            }
            (None, _) => return Err(cut_short()),
        };
        match visited.insert(next.clone()) {
            true => Ok(Some(Cursor { from: Some(next), floor, visited })),
            false => Err(cut_short()),
        }
    }
}

fn cut_short() -> Error {
    let problem = "the service cut its listing short, and gives no way to continue it";
    Error::new(ErrorKind::Io, problem).advise("list it through another endpoint")
}

/// Markers of folders, and keys that no store could read, are listed only to be deleted.
fn entries(page: Page, prefix: &str, request: &List) -> Vec<Result<Entry>> {
    let is_usable = |key: &str| key.starts_with(prefix) && object_path(key).is_ok();
    let folders = page.prefixes.iter().filter_map(|folder| folder.strip_suffix('/'));
    let folders = folders.filter(|key| is_usable(key)).map(|key| Ok(Entry::folder(key)));
    let objects = page.objects.into_iter().filter_map(|Listed { key, size, is_marker }| {
        if request.for_removal && key.starts_with(prefix) {
            return Some(check_deletable(&key).map(|()| Entry::object(key, size)));
        }
        (!is_marker && is_usable(&key) && !is_scratch(&key)).then(|| Ok(Entry::object(key, size)))
    });
    folders.chain(objects).collect()
}

/// A request for such a key would reach another object, or the bucket itself.
pub(super) fn check_deletable(key: &str) -> Result<()> {
    if key.bytes().all(|byte| byte == b'/') || key.split('/').any(|name| matches!(name, "." | ".."))
    {
        let problem = Error::invalid(format_args!("no request can name the key `{key}`"));
        return Err(problem.advise("delete it with the service's own tools"));
    }
    Ok(())
}

//! Remembers where files were redirected to, since hosts such as Hugging Face count each redirect.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hashlink::LruCache;
use http::header::CACHE_CONTROL;
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::error::Error;

const FILES: usize = 1024;
/// For a redirect that states no lifetime. A link that expires sooner says so by a refusal.
const LIFETIME: Duration = Duration::from_secs(60);
const LONGEST_LIFETIME: Duration = Duration::from_secs(3600);

/// Where redirects have led.
#[derive(Clone)]
pub(super) struct Link {
    pub url: Uri,
    /// The caller's headers, token or signature may go there.
    pub takes_secrets: bool,
    /// When the first of those redirects expires.
    expires: Instant,
}

impl Link {
    /// The link after one more redirect, which came with these headers. Secrets that were withheld
    /// once stay so.
    pub fn after(last: Option<&Link>, url: Uri, is_trusted: bool, headers: &HeaderMap) -> Link {
        let expires = Instant::now() + max_age(headers).unwrap_or(LIFETIME).min(LONGEST_LIFETIME);
        Link {
            url,
            takes_secrets: is_trusted && last.is_none_or(|last| last.takes_secrets),
            expires: last.map_or(expires, |last| last.expires.min(expires)),
        }
    }
}

/// A zero is passed over, since it would cost a redirect for each range.
fn max_age(headers: &HeaderMap) -> Option<Duration> {
    let mut directives = headers.get(CACHE_CONTROL)?.to_str().ok()?.split(',');
    let seconds = directives.find_map(|text| text.trim().strip_prefix("max-age=")?.parse().ok())?;
    (seconds > 0).then(|| Duration::from_secs(seconds))
}

/// A get of one object, which can be sent to the object's own URL or to a link.
pub(super) trait Redirected: Sync {
    /// A reply or a failure.
    type Outcome: Send;

    /// Starts at the object's own URL, and gives the link that it ended at, if any.
    fn follow(&self) -> impl Future<Output = (Self::Outcome, Option<Link>)> + Send;

    fn send_to(&self, link: &Link) -> impl Future<Output = Self::Outcome> + Send;

    fn status(outcome: &Self::Outcome) -> Result<StatusCode, &Error>;
}

/// A file's link if it has one, and the status of the first reply there. One request fills it while
/// the others wait.
type Route = Arc<OnceCell<Option<(Link, StatusCode)>>>;

#[derive(Default)]
pub(super) struct Redirects {
    /// By key. A host that has never redirected has none, and its requests take no lock.
    routes: OnceLock<Mutex<LruCache<String, Route>>>,
    is_off: AtomicBool,
}

impl Redirects {
    /// Sends a get. Only one that `may_skip` the redirects takes a link; any other renews it.
    pub async fn send<R: Redirected>(&self, key: &str, get: &R, may_skip: bool) -> R::Outcome {
        if may_skip
            && self.routes.get().is_some()
            && !self.is_off.load(Relaxed)
            && let Some(outcome) = Box::pin(self.send_by_route(key, get)).await
        {
            return outcome;
        }
        let (outcome, link) = get.follow().await;
        if link.is_some() || self.routes.get().is_some() {
            let route = Arc::new(link.zip(R::status(&outcome).ok()).into());
            self.routes().lock().insert(key.to_owned(), route);
        }
        outcome
    }

    /// Stops using links. One may lead to a fixed content, and would hide a write.
    pub fn turn_off(&self) {
        self.is_off.store(true, Relaxed);
    }

    async fn send_by_route<R: Redirected>(&self, key: &str, get: &R) -> Option<R::Outcome> {
        // The second route is that of whichever request first found the other one expired.
        for _ in 0..2 {
            let (route, mut own) = (self.route(key), None);
            let find = async {
                let (outcome, link) = get.follow().await;
                link.zip(R::status(own.insert(outcome)).ok())
            };
            let found = route.get_or_init(|| find).await;
            let Some((link, first)) = found.as_ref().filter(|_| own.is_none()) else { return own };
            let outcome = get.send_to(link).await;
            // An expired link may get any refusal, or a page to log in, which say nothing of the file.
            let stands = match R::status(&outcome).map(|status| status.as_u16()) {
                Ok(206 | 416 | 429 | 503) => true,
                Ok(status) => status == 200 && *first == StatusCode::OK,
                Err(error) => error.wait().is_some(),
            };
            if stands {
                return Some(outcome);
            }
            let mut routes = self.routes().lock();
            if routes.peek(key).is_some_and(|known| Arc::ptr_eq(known, &route)) {
                routes.remove(key);
            }
        }
        None
    }

    fn routes(&self) -> &Mutex<LruCache<String, Route>> {
        self.routes.get_or_init(|| Mutex::new(LruCache::new(FILES)))
    }

    fn route(&self, key: &str) -> Route {
        let mut routes = self.routes().lock();
        let has_expired = |route: &Route| matches!(route.get(), Some(Some((link, _))) if link.expires <= Instant::now());
        if let Some(route) = routes.get(key).filter(|route| !has_expired(route)) {
            return route.clone();
        }
        let route = Route::default();
        routes.insert(key.to_owned(), route.clone());
        route
    }
}

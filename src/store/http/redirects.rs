//! Remembers where files were redirected to, since hosts such as Hugging Face count each redirect.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hashlink::LruCache;
use http::header::CACHE_CONTROL;
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

const FILES: usize = 1024;
/// For a redirect that states no lifetime. A link that expires sooner says so by a refusal.
const LIFETIME: Duration = Duration::from_secs(60);
const LONGEST_LIFETIME: Duration = Duration::from_secs(3600);

/// Where a request goes.
#[derive(Clone)]
pub(super) struct Target {
    pub url: Uri,
    /// No redirect has left the first origin, so the caller's secrets are sent.
    pub at_first_origin: bool,
    /// When the first of the redirects that led here expires.
    expires: Option<Instant>,
}

impl Target {
    pub fn new(url: Uri) -> Target {
        Target { url, at_first_origin: true, expires: None }
    }

    /// Follows a redirect that came with these headers.
    pub fn move_to(&mut self, url: Uri, headers: &HeaderMap) {
        self.at_first_origin &=
            (url.scheme(), url.authority()) == (self.url.scheme(), self.url.authority());
        let expires = Instant::now() + max_age(headers).unwrap_or(LIFETIME).min(LONGEST_LIFETIME);
        (self.url, self.expires) = (url, Some(self.expires.map_or(expires, |at| at.min(expires))));
    }

    pub fn is_redirected(&self) -> bool {
        self.expires.is_some()
    }
}

/// A zero is passed over: it is aimed at shared caches, and comes with links that last an hour.
fn max_age(headers: &HeaderMap) -> Option<Duration> {
    let mut directives = headers.get(CACHE_CONTROL)?.to_str().ok()?.split(',');
    let seconds = directives.find_map(|text| text.trim().strip_prefix("max-age=")?.parse().ok())?;
    (seconds > 0).then(|| Duration::from_secs(seconds))
}

/// The end of a file's redirects, and its answer there. One request fills it while the others wait.
pub(super) type Route = Arc<OnceCell<(Target, StatusCode)>>;

/// The routes by key. A host that has never redirected has none, and its requests take no lock.
#[derive(Default)]
pub(super) struct Redirects(OnceLock<Mutex<LruCache<String, Route>>>);

impl Redirects {
    pub fn route(&self, key: &str) -> Option<Route> {
        let mut routes = self.0.get()?.lock();
        let has_expired = |route: &Route| {
            route
                .get()
                .and_then(|(target, _)| target.expires)
                .is_some_and(|at| at <= Instant::now())
        };
        if let Some(route) = routes.get(key).filter(|route| !has_expired(route)) {
            return Some(route.clone());
        }
        let route = Route::default();
        routes.insert(key.to_owned(), route.clone());
        Some(route)
    }

    /// Notes where a request that took no route ended.
    pub fn remember(&self, key: &str, target: Target, status: StatusCode) {
        if target.is_redirected() || self.0.get().is_some() {
            let routes = self.0.get_or_init(|| Mutex::new(LruCache::new(FILES)));
            routes.lock().insert(key.to_owned(), Arc::new((target, status).into()));
        }
    }

    /// Drops a route that failed, unless another request has replaced it.
    pub fn forget(&self, key: &str, failed: &Route) {
        let Some(mut routes) = self.0.get().map(Mutex::lock) else { return };
        if routes.peek(key).is_some_and(|route| Arc::ptr_eq(route, failed)) {
            routes.remove(key);
        }
    }
}

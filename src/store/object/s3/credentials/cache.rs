//! Keeps each source's credentials for the whole process, and renews them before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use hashlink::LruCache;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use parking_lot::Mutex;

use super::keys::Issued;
use super::source::Source;
use crate::error::{Error, Result};
use crate::store::PerProcess;
use crate::store::object::connector::Failure;

const SOURCES: usize = 256;
/// Credentials are renewed this long before their end, or halfway there if that is later.
const RENEWAL: Duration = Duration::from_secs(15 * 60);
/// They must still be valid when a request arrives.
const MARGIN: Duration = Duration::from_secs(60);
/// For credentials that come expired. EC2 gives such during an outage, and S3 then takes them.
const GRACE: Duration = Duration::from_secs(10);
/// How long a failure is given to other requests, which would otherwise each fetch in turn.
const FAILURE_KEPT: Duration = Duration::from_secs(1);
/// The pause after a failure, while the old credentials last.
const RENEWAL_PAUSE: Duration = Duration::from_secs(20);

type Outcome = Result<Arc<AwsCredential>>;

#[derive(Clone)]
pub(super) struct Cache(Arc<(Source, Mutex<State>)>);

/// Its times are by the wall clock, which unlike `Instant` runs on while a laptop sleeps.
#[derive(Default)]
struct State {
    current: Option<Current>,
    fetch: Option<Shared<oneshot::Receiver<Outcome>>>,
    /// The latest failure, and until when it stands.
    failure: Option<(Error, SystemTime)>,
}

struct Current {
    credential: Arc<AwsCredential>,
    /// When to renew it, and when to stop using it.
    deadlines: Option<(SystemTime, SystemTime)>,
}

impl Current {
    fn new(issued: Issued, now: SystemTime) -> Current {
        let deadlines = issued.expires.map(|end| {
            let life = end.duration_since(now).unwrap_or(GRACE);
            (now + (life - RENEWAL.min(life / 2)), now + (life - MARGIN.min(life / 10)))
        });
        Current { credential: Arc::new(issued.keys.into()), deadlines }
    }
}

impl Cache {
    pub fn of(source: Source) -> Cache {
        static ALL: PerProcess<Mutex<LruCache<Source, Cache>>> = PerProcess::new();
        let mut all = ALL.get_or_init(|| Mutex::new(LruCache::new(SOURCES))).lock();
        all.get(&source).cloned().unwrap_or_else(|| {
            let cache = Cache(Arc::new((source.clone(), Mutex::default())));
            all.insert(source, cache.clone());
            cache
        })
    }

    async fn get(&self, now: SystemTime) -> Outcome {
        let fetch = {
            let mut state = self.0.1.lock();
            if let Some(Current { credential, deadlines }) = &state.current
                && deadlines.is_none_or(|(_, end)| now < end)
            {
                let credential = credential.clone();
                if deadlines.is_some_and(|(renewal, _)| renewal <= now) {
                    drop(self.fetch(&mut state));
                }
                return Ok(credential);
            }
            if let Some((error, until)) = &state.failure
                && let Ok(left) = until.duration_since(now)
            {
                return Err(error.wait().map_or(error.clone(), |_| error.clone().with_wait(left)));
            }
            self.fetch(&mut state)?
        };
        fetch.await.unwrap_or_else(|_| Err(Error::task_lost()))
    }

    /// Joins the fetch that is running, or starts one. It has a thread of its own, since its callers
    /// may be on several runtimes, and may time out while a program waits for its user.
    fn fetch(&self, state: &mut State) -> Result<Shared<oneshot::Receiver<Outcome>>> {
        // One that has ended and is still here has panicked.
        if let Some(fetch) =
            state.fetch.as_ref().filter(|fetch| (*fetch).clone().now_or_never().is_none())
        {
            return Ok(fetch.clone());
        }
        let ((tell, told), cache) = (oneshot::channel(), self.clone());
        let is_renewal = state.current.is_some();
        let cannot = |cause| Error::io("start to fetch AWS credentials", &cause);
        let work = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(cannot);
            let fetch = cache.0.0.fetch(is_renewal);
            let outcome = runtime.as_ref().map_err(Error::clone).and_then(|on| on.block_on(fetch));
            _ = tell.send(cache.settle(outcome, SystemTime::now()));
        };
        std::thread::Builder::new().name("hyperslab-aws".into()).spawn(work).map_err(cannot)?;
        Ok(state.fetch.insert(told.shared()).clone())
    }

    fn settle(&self, outcome: Result<Issued>, now: SystemTime) -> Outcome {
        let mut state = self.0.1.lock();
        (state.fetch, state.failure) = (None, None);
        let issued = outcome.inspect_err(|error| {
            tracing::debug!(%error, "no new AWS credentials");
            let wait = error.wait().unwrap_or(FAILURE_KEPT).min(RENEWAL);
            state.failure = Some((error.clone(), now + wait));
            if let Some(Current { deadlines: Some((renewal, _)), .. }) = &mut state.current {
                *renewal = now + wait.max(RENEWAL_PAUSE);
            }
        })?;
        Ok(state.current.insert(Current::new(issued, now)).credential.clone())
    }
}

#[async_trait]
impl CredentialProvider for Cache {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        Ok(self.get(SystemTime::now()).await.map_err(Failure::from)?)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, Utc};

    use super::*;
    use crate::error::ErrorKind;
    use crate::store::object::s3::credentials::chain;
    use crate::store::object::s3::settings::Settings;
    use crate::store::tests::host::{Host, Reply};

    #[tokio::test]
    async fn credentials_are_renewed_in_the_background_and_never_used_past_their_end() {
        let start = SystemTime::now();
        let after = |hours: f64| start + Duration::from_secs_f64(hours * 3600.0);
        let keys = |id: &str, hours| {
            let end = DateTime::<Utc>::from(after(hours)).to_rfc3339();
            let keys =
                serde_json::json!({"AccessKeyId": id, "SecretAccessKey": "s", "Expiration": end});
            Reply::new(200, keys.to_string())
        };
        let refusal = || Reply::new(403, "");
        let replies = [keys("A", 1.0), keys("B", 2.0), refusal(), refusal(), keys("C", 9.0)];
        let host = Host::replying(replies).await;
        let url = format!("{}/{}", host.url, fastrand::u64(..));
        let environment = |name: &str| name.ends_with("FULL_URI").then(|| url.clone());
        let cache =
            Cache::of(chain::find(&Settings::new(&Default::default(), &environment)).unwrap());
        for (hours, id, fetches) in [
            (0.0, Ok("A"), 1),
            (0.7, Ok("A"), 1),
            (0.8, Ok("A"), 2),
            (0.8, Ok("B"), 2),
            (1.8, Ok("B"), 3),
            (1.99, Err(ErrorKind::PermissionDenied), 4),
            (3.0, Ok("C"), 5),
        ] {
            let found = cache.get(after(hours)).await;
            assert_eq!(found.as_ref().map(|keys| &*keys.key_id).map_err(Error::kind), id);
            let running = cache.0.1.lock().fetch.clone();
            futures::future::OptionFuture::from(running).await;
            assert_eq!(host.requests().len(), fetches, "after {hours} h");
        }
    }
}

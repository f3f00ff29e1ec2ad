//! Slows all of the process's requests to a host that says it gets too many.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::errors::{retry_after, status_error};
use super::pool::Origin;
use crate::error::Result;
use crate::store::per_process::PerProcess;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// A request sits out up to twice this within its attempt, so it is far below the usual timeout.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A wrong `Retry-After` must not cut a long-lived process off for good.
const LONGEST_HOLD: Duration = Duration::from_secs(3600);

/// The throttles of the hosts that one client has asked. A throttle lasts as long as its clients.
#[derive(Default)]
pub(super) struct Throttles {
    /// Most clients have one host, which is found without a lock.
    first: OnceLock<(Origin, Arc<Throttle>)>,
    others: Mutex<HashMap<Origin, Arc<Throttle>>>,
}

impl Throttles {
    pub fn of(&self, origin: &Origin) -> Cow<'_, Arc<Throttle>> {
        let (first, throttle) = self.first.get_or_init(|| (origin.clone(), shared(origin)));
        if first == origin {
            return Cow::Borrowed(throttle);
        }
        let mut others = self.others.lock();
        if others.len() == others.capacity() {
            others.retain(|_, throttle| throttle.is_active.load(Relaxed));
        }
        Cow::Owned(others.entry(origin.clone()).or_insert_with(|| shared(origin)).clone())
    }
}

fn shared(origin: &Origin) -> Arc<Throttle> {
    static HOSTS: PerProcess<Mutex<HashMap<Origin, Weak<Throttle>>>> = PerProcess::new();
    let mut hosts = HOSTS.get_or_init(Mutex::default).lock();
    if hosts.len() == hosts.capacity() {
        hosts.retain(|_, throttle| throttle.strong_count() > 0);
    }
    hosts.get(origin).and_then(Weak::upgrade).unwrap_or_else(|| {
        let throttle = Arc::default();
        hosts.insert(origin.clone(), Arc::downgrade(&throttle));
        throttle
    })
}

/// What one host's refusals ask of later requests.
#[derive(Default)]
pub(super) struct Throttle {
    /// Whether `state` has anything to say. A host that refuses nothing costs no lock.
    is_active: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The time that a `Retry-After` named, and the status that it came with.
    hold: Option<(Instant, StatusCode)>,
    /// The length of the latest pause, which refusals without that header cause.
    pause: Duration,
    pause_ends: Option<Instant>,
    /// Refusals less other replies, since that pause began.
    excess: i64,
}

impl Throttle {
    /// How long a request must sleep before it is sent. Under a `Retry-After` it fails unsent, since
    /// only its caller knows how long it may wait, and can wait without a permit.
    pub fn delay(&self) -> Result<Option<Duration>> {
        if !self.is_active.load(Relaxed) {
            return Ok(None);
        }
        let (state, now) = (self.state.lock(), Instant::now());
        if let Some((end, status)) = state.hold.filter(|(end, _)| now < *end) {
            return Err(status_error(status).with_wait(end - now));
        }
        // Those that slept leave one by one.
        let spread = state.pause.mul_f64(fastrand::f64());
        Ok(state.pause_ends.filter(|end| now < *end).map(|end| end - now + spread))
    }

    pub fn record(&self, status: StatusCode, headers: &HeaderMap) {
        // S3's `SlowDown` and Azure's `ServerBusy` are 503s.
        let is_refusal = matches!(status.as_u16(), 429 | 503);
        if !is_refusal && !self.is_active.load(Relaxed) {
            return;
        }
        let (mut state, now) = (self.state.lock(), Instant::now());
        let over_for = |time| state.pause_ends.is_none_or(|end| end + time <= now);
        if !is_refusal {
            if over_for(LONGEST_PAUSE) && state.hold.is_none_or(|(end, _)| end <= now) {
                *state = State::default();
                self.is_active.store(false, Relaxed);
            }
            state.excess -= 1;
            return;
        }
        if let Some(wait) = retry_after(headers) {
            state.hold = state.hold.max(Some((now + wait.min(LONGEST_HOLD), status)));
        } else if over_for(Duration::ZERO) {
            // Requests that were in flight together lengthen the pause once.
            let pause = if state.excess > 0 { state.pause * 2 } else { state.pause / 4 };
            state.pause = pause.clamp(FIRST_PAUSE, LONGEST_PAUSE);
            (state.pause_ends, state.excess) = (Some(now + state.pause), 0);
        }
        state.excess += 1;
        self.is_active.store(true, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use http::header::RETRY_AFTER;
    use tokio::time::advance;

    use super::*;

    /// Gives a host's replies, and sits out the pause that they cause, in milliseconds.
    async fn pause_after(throttle: &Throttle, statuses: &[u16]) -> Option<u128> {
        for &status in statuses {
            throttle.record(status.try_into().unwrap(), &HeaderMap::new());
        }
        let (delay, pause) = (throttle.delay().unwrap()?, throttle.state.lock().pause);
        assert!((pause..=2 * pause).contains(&delay));
        advance(pause).await;
        Some(pause.as_millis())
    }

    #[tokio::test(start_paused = true)]
    async fn the_pause_grows_while_most_is_refused_and_goes_when_nothing_is() {
        let throttle = Throttle::default();
        assert_eq!(pause_after(&throttle, &[200, 404, 500]).await, None);
        for expected in [10, 20, 40, 80, 160, 320, 640, 1000, 1000] {
            assert_eq!(pause_after(&throttle, &[429, 503, 200]).await, Some(expected));
        }
        for expected in [250, 62, 15, 10] {
            assert_eq!(pause_after(&throttle, &[200, 503]).await, Some(expected));
        }
        advance(LONGEST_PAUSE).await;
        assert_eq!(pause_after(&throttle, &[200]).await, None);
        assert!(!throttle.is_active.load(Relaxed));
    }

    #[tokio::test(start_paused = true)]
    async fn the_latest_time_named_holds_for_an_hour_at_most() {
        let throttle = Throttle::default();
        for (seconds, held) in [(120, 120), (5, 120), (u64::MAX, 3600)] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, seconds.into())]);
            throttle.record(StatusCode::TOO_MANY_REQUESTS, &headers);
            throttle.record(StatusCode::OK, &HeaderMap::new());
            assert_eq!(throttle.delay().unwrap_err().wait(), Some(Duration::from_secs(held)));
        }
        advance(LONGEST_HOLD).await;
        assert_eq!(throttle.delay().unwrap(), None);
    }
}

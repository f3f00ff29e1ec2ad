//! Repeats a request that is far slower than its fellows.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// One hedge is earned by this many requests, which holds hedges to 5%.
const PRICE: u32 = 20;
const BURST: u32 = 16;
/// Replies needed before anything counts as slow.
const SAMPLES: u32 = 8;
/// Below this, a delay is more likely this machine's scheduler than the store.
pub(super) const MARGIN: Duration = Duration::from_millis(20);

/// Load on this machine slows some replies of a nearby store this much, but hardly all of them.
const DISTANT: Duration = Duration::from_millis(10);

/// How fast a store usually answers.
#[derive(Debug, Default)]
pub(super) struct Hedger(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    median: Duration,
    fastest: Option<Duration>,
    samples: u32,
    /// Hedges not yet earned, in requests.
    debt: u32,
}

impl Hedger {
    pub fn record(&self, latency: Duration) {
        let mut state = self.0.lock();
        // Small steps towards each sample settle on the median, whatever the outliers are.
        let step = (state.median / (state.samples + 2).min(16)).max(Duration::from_micros(10));
        state.median = match state.samples {
            0 => latency,
            _ => latency.clamp(state.median.saturating_sub(step), state.median + step),
        };
        state.fastest = Some(state.fastest.map_or(latency, |fastest| fastest.min(latency)));
        state.samples = (state.samples + 1).min(1000);
        state.debt = state.debt.saturating_sub(1);
    }

    /// Whether even the fastest reply was slow. Unlike the median, that does not grow with load.
    pub fn is_distant(&self) -> bool {
        let state = self.0.lock();
        let least = if state.samples < SAMPLES { 2 * DISTANT } else { DISTANT };
        state.fastest.is_some_and(|fastest| fastest >= least)
    }

    /// Ends when a request has become slow, and a hedge can be afforded.
    pub async fn overdue(&self, started: Instant) {
        while let Some(pause) = self.pause(started.elapsed()) {
            sleep(pause).await;
        }
    }

    /// How long to wait before asking again, or `None` once a hedge is paid for.
    fn pause(&self, waited: Duration) -> Option<Duration> {
        let mut state = self.0.lock();
        let slow = state.median * 3 / 2 + MARGIN;
        if waited >= slow && state.samples >= SAMPLES && state.debt < BURST * PRICE {
            state.debt += PRICE;
            return None;
        }
        Some(slow.saturating_sub(waited).max(waited / 4))
    }
}

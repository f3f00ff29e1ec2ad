//! Sends fewer puts at once to a store that only queues them.
//!
//! A distant store answers 64 puts as quickly as one, and wants them all. A busy server or a full
//! link answers them no sooner in sum, and loses time to switching among them.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Enough to keep any server busy.
const FEWEST: usize = 16;
/// A put that takes this many times as long as the fastest of its size has mostly waited.
const QUEUED: u32 = 4;

/// The puts that one write may have in flight.
pub(super) struct Pace {
    slots: Semaphore,
    most: usize,
    state: Mutex<State>,
}

struct State {
    width: usize,
    /// By the number of bits in a put's size.
    fastest: BTreeMap<u32, Duration>,
}

impl Pace {
    pub fn new(most: usize) -> Pace {
        let most = most.min(Semaphore::MAX_PERMITS);
        let state = Mutex::new(State { width: most, fastest: BTreeMap::new() });
        Pace { slots: Semaphore::new(most), most, state }
    }

    pub async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }

    /// Gives back the slot of a put of `len` bytes. Each put narrows or widens the pace by one.
    pub fn record(&self, slot: Option<SemaphorePermit>, len: usize, took: Duration) {
        let mut state = self.state.lock();
        let fastest = state.fastest.entry(usize::BITS - len.leading_zeros()).or_insert(took);
        *fastest = took.min(*fastest);
        match (took > *fastest * QUEUED, slot) {
            (true, Some(slot)) if state.width > FEWEST => {
                state.width -= 1;
                slot.forget();
            }
            (false, _) if state.width < self.most => {
                state.width += 1;
                self.slots.add_permits(1);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_pace_narrows_while_puts_queue_and_widens_when_they_do_not() {
        let pace = Pace::new(64);
        let after = async |puts: &[(usize, u64)]| {
            for &(len, millis) in puts.iter().cycle().take(200) {
                pace.record(pace.slot().await, len, Duration::from_millis(millis));
            }
            pace.slots.available_permits()
        };
        assert_eq!(after(&[(100, 10), (100, 35), (9_000_000, 200)]).await, 64);
        assert_eq!(after(&[(100, 50)]).await, FEWEST);
        assert_eq!(after(&[(100, 12), (100, 500), (100, 12)]).await, 64);
    }
}

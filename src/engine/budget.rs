//! Limits on bytes in flight.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A semaphore takes a `u32` of permits at most, so bytes are counted in KiB.
const UNIT: u64 = 1024;

/// Bytes that tasks borrow, in the order in which they ask.
pub(crate) struct Budget {
    main: ByteSemaphore,
    /// Kept for small items, so that they pass a large one which fills or waits for `main`.
    express: ByteSemaphore,
}

struct ByteSemaphore {
    free: Arc<Semaphore>,
    units: u32,
}

/// Borrowed bytes, which go back when it is dropped.
#[derive(Debug)]
pub(crate) struct Permit(Option<OwnedSemaphorePermit>);

impl Budget {
    pub fn new(bytes: u64) -> Budget {
        Budget {
            main: ByteSemaphore::new(bytes - bytes / 8),
            express: ByteSemaphore::new(bytes / 8),
        }
    }

    /// Waits for room. An item larger than the budget waits until no other large one runs.
    pub async fn take(&self, bytes: u64) -> Permit {
        let units = units(bytes);
        if units > self.express.units / 4 {
            return self.main.take(units).await;
        }
        tokio::select! {
            biased;
            permit = self.main.take(units) => permit,
            permit = self.express.take(units) => permit,
        }
    }

    pub fn try_take(&self, bytes: u64) -> Option<Permit> {
        self.main
            .free
            .clone()
            .try_acquire_many_owned(units(bytes))
            .ok()
            .map(|held| Permit(Some(held)))
    }
}

impl ByteSemaphore {
    fn new(bytes: u64) -> ByteSemaphore {
        let units = units(bytes).min(u32::MAX >> 3);
        ByteSemaphore { free: Arc::new(Semaphore::new(units as usize)), units }
    }

    async fn take(&self, units: u32) -> Permit {
        // The only error is a closed semaphore, and this one is never closed.
        Permit(self.free.clone().acquire_many_owned(units.min(self.units)).await.ok())
    }
}

impl Permit {
    /// Gives back all but `bytes`.
    pub(crate) fn shrink_to(&mut self, bytes: u64) {
        if let Some(held) = &mut self.0 {
            held.split(held.num_permits().saturating_sub(units(bytes) as usize));
        }
    }
}

fn units(bytes: u64) -> u32 {
    u32::try_from(bytes.div_ceil(UNIT).max(1)).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_oversized_item_runs_alone_but_small_ones_pass() {
        let budget = Budget::new(1 << 20);
        let mut huge = budget.take(u64::MAX).await;
        assert!(budget.take(100 << 10).now_or_never().is_none());
        assert!(budget.take(10 << 10).now_or_never().is_some());
        huge.shrink_to(1);
        assert!(budget.take(100 << 10).now_or_never().is_some());
    }
}

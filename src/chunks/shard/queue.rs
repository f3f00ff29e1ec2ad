//! Merges the edits that the writers of one engine make to one shard.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::edit::ShardEdit;
use super::swap::Swap;
use crate::chunks::snapshot::ArraySnapshot;
use crate::error::Result;

/// Whoever has the lock stores all that waits, within its own call. If it is cancelled, the edits
/// of the others still wait, and the next in line stores them.
#[derive(Default)]
struct Queue {
    lock: tokio::sync::Mutex<()>,
    /// In order of arrival. The edit of a writer that was cancelled goes with it.
    waiting: Mutex<Vec<Weak<Waiter>>>,
}

struct Waiter {
    edit: Arc<ShardEdit>,
    outcome: OnceLock<Result<()>>,
}

impl Queue {
    fn waiters(&self) -> Vec<Arc<Waiter>> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|waiter| waiter.upgrade().is_some_and(|it| it.outcome.get().is_none()));
        waiting.iter().filter_map(Weak::upgrade).collect()
    }
}

impl ArraySnapshot {
    pub(in crate::chunks) async fn edit_shard(self: &Arc<Self>, edit: ShardEdit) -> Result<()> {
        let key = self.key(&edit.coords);
        let queue = self
            .client
            .engine()?
            .write_queues()
            .find_or_create::<Queue>(self.origin(), &self.client.describe(&key));
        let own = Arc::new(Waiter { edit: Arc::new(edit), outcome: OnceLock::new() });
        queue.waiting.lock().push(Arc::downgrade(&own));
        let _lock = queue.lock.lock().await;
        if let Some(outcome) = own.outcome.get() {
            return outcome.clone();
        }
        let waiters = queue.waiters();
        let edits = waiters.iter().map(|waiter| waiter.edit.clone()).collect();
        let outcome = Box::pin(Swap::new(self, key, edits)?.run()).await;
        let outcome = outcome.map_err(|error| self.error_at(&own.edit.coords, error));
        waiters.iter().for_each(|waiter| _ = waiter.outcome.set(outcome.clone()));
        outcome
    }
}

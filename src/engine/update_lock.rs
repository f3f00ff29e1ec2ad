//! Fair locks by key, which keep a slow compare-and-swap from losing for ever to quick ones.
//!
//! A key has a lock only from the first lost race until its queue is empty. The locks are no part
//! of what keeps writes safe.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Mutex as FairMutex, OwnedMutexGuard};

/// A store's identity, and a key in it.
type Key = (u64, String);

pub(super) type UpdateGuard = OwnedMutexGuard<()>;

#[derive(Default)]
pub(super) struct UpdateLocks(Mutex<HashMap<Key, Weak<FairMutex<()>>>>);

impl UpdateLocks {
    /// The lock of a key that is contended. A writer that has `lost` makes it so.
    pub fn find(&self, store: u64, key: &str, lost: bool) -> Option<Arc<FairMutex<()>>> {
        let (mut locks, key) = (self.0.lock(), (store, key.to_owned()));
        let found = locks.get(&key).and_then(Weak::upgrade);
        if found.is_some() || !lost {
            return found;
        }
        // Unused locks go before the table would grow.
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let lock = Arc::default();
        locks.insert(key, Arc::downgrade(&lock));
        Some(lock)
    }
}

//! State that the calls on one key share, for as long as any of them holds it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Who may share the state, and the key.
type Key = (u64, String);

#[derive(Default)]
pub(crate) struct Registry(Mutex<HashMap<Key, Weak<dyn Any + Send + Sync>>>);

impl Registry {
    pub fn find<T: Any + Send + Sync>(&self, owner: u64, key: &str) -> Option<Arc<T>> {
        self.0.lock().get(&(owner, key.to_owned()))?.upgrade()?.downcast().ok()
    }

    pub fn find_or_create<T: Any + Default + Send + Sync>(&self, owner: u64, key: &str) -> Arc<T> {
        let (mut all, key) = (self.0.lock(), (owner, key.to_owned()));
        if let Some(found) = all.get(&key).and_then(|state| state.upgrade()?.downcast().ok()) {
            return found;
        }
        // Unused entries go before the table would grow.
        if all.len() == all.capacity() {
            all.retain(|_, state| state.strong_count() > 0);
        }
        let state = Arc::<T>::default();
        all.insert(key, Arc::downgrade(&state) as _);
        state
    }
}

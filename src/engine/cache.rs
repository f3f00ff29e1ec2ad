//! What was made of objects that were read lately, and fetches that readers share.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::store::Version;

/// What an entry costs besides its values, so that absent objects count too.
const OVERHEAD: u64 = 512;

pub(crate) struct Cache {
    capacity: u64,
    max_age: Duration,
    state: Mutex<State>,
}

/// An object's URL, and the origin of the value: who fetched it and what was made of it. Other
/// credentials and other stores must not see it.
type Key = (Arc<str>, u64);

/// The outcome of one fetch, and when that began.
type Slot = OnceCell<(Result<Erased>, Instant)>;

type Erased = Cached<dyn Any + Send + Sync>;

#[derive(Default)]
struct State {
    /// With their sizes, least recently used first.
    slots: LinkedHashMap<Key, (Arc<Slot>, u64)>,
    /// The same keys, so that a write finds all the slots of its URL.
    sorted: BTreeSet<Key>,
    size: u64,
}

/// What was made of one version of an object.
pub(crate) struct Cached<T: ?Sized> {
    /// `None` if the object is absent.
    pub value: Option<Arc<T>>,
    /// The bytes that the value takes.
    pub size: u64,
    pub version: Option<Version>,
}

impl<T: Any + Send + Sync> Cached<T> {
    /// A value that only those get who wait for it now.
    pub fn not_kept(value: Option<Arc<T>>) -> Cached<T> {
        Cached { value, size: u64::MAX, version: None }
    }

    fn erase(self) -> Erased {
        Cached { value: self.value.map(|value| value as _), size: self.size, version: self.version }
    }

    fn restore(erased: &Result<Erased>) -> Result<Cached<T>> {
        let Cached { value, size, version } = erased.as_ref().map_err(Error::clone)?;
        let value = value.clone().map(Arc::downcast).transpose();
        let value = value.map_err(|_| Error::invalid("the cache holds another type of value"))?;
        Ok(Cached { value, size: *size, version: version.clone() })
    }
}

impl Cache {
    pub fn new(capacity: u64, max_age: Duration) -> Cache {
        Cache { capacity, max_age, state: Mutex::default() }
    }

    /// Whether values of this size are kept. Larger ones would push out everything else.
    pub fn suits(&self, bytes: u64) -> bool {
        bytes <= self.capacity / 4
    }

    /// The value for `url`. If it is not there, or too old, one caller runs `load`, which gets the
    /// old entry. The others share its outcome, even a failure, or they would each sit out the
    /// retries in turn. Values of different types need different origins.
    pub async fn get<T: Any + Send + Sync, F: Future<Output = Result<Cached<T>>>>(
        &self,
        url: &str,
        origin: u64,
        load: impl FnOnce(Option<Cached<T>>) -> F,
    ) -> Result<Cached<T>> {
        let key = (url.into(), origin);
        let (slot, expired) = self.slot(&key);
        let fill = || async {
            let asked = Instant::now();
            let expired = expired.and_then(|old| Cached::restore(&old.get()?.0).ok());
            let outcome = load(expired).await.map(Cached::erase);
            self.settle(&key, &slot, &outcome);
            (outcome, asked)
        };
        Cached::restore(&slot.get_or_init(fill).await.0)
    }

    /// Keeps a value in the place of any other.
    pub fn replace<T: Any + Send + Sync>(&self, url: &str, origin: u64, value: Cached<T>) {
        let (key, size, mut state) = ((url.into(), origin), value.size, self.state.lock());
        state.remove(&key);
        if self.suits(size) {
            let slot = Slot::new_with(Some((Ok(value.erase()), Instant::now())));
            state.insert(&key, Arc::new(slot), size, self.capacity);
        }
    }

    /// Whether `get` would answer without a fetch.
    pub fn has(&self, url: &str, origin: u64) -> bool {
        let state = self.state.lock();
        let filled = state.slots.get(&(url.into(), origin)).and_then(|(slot, _)| slot.get());
        filled.is_some_and(|(_, asked)| asked.elapsed() < self.max_age)
    }

    /// Removes what any handle has cached for this URL, even a slot that is still being filled.
    pub fn forget(&self, url: &str) {
        let (url, mut state) = (Arc::<str>::from(url), self.state.lock());
        let keys = (url.clone(), 0)..=(url, u64::MAX);
        while let Some(key) = state.sorted.range(keys.clone()).next().cloned() {
            state.remove(&key);
        }
    }

    /// The same for all URLs beneath a folder's.
    pub fn forget_beneath(&self, url: &str) {
        let (prefix, mut state) = (format!("{}/", url.trim_end_matches('/')), self.state.lock());
        let beneath = state.sorted.range((Arc::from(&*prefix), 0)..);
        let keys: Vec<Key> =
            beneath.take_while(|key| key.0.starts_with(&prefix)).cloned().collect();
        keys.iter().for_each(|key| state.remove(key));
    }

    /// The slot to use, and the one that it replaces for being too old.
    fn slot(&self, key: &Key) -> (Arc<Slot>, Option<Arc<Slot>>) {
        let mut state = self.state.lock();
        let mut expired = None;
        if let Some((slot, _)) = state.slots.to_back(key) {
            match slot.get() {
                Some((_, asked)) if asked.elapsed() >= self.max_age => expired = Some(slot.clone()),
                _ => return (slot.clone(), None),
            }
        }
        let slot = Arc::new(Slot::new());
        state.insert(key, slot.clone(), 0, self.capacity);
        (slot, expired)
    }

    /// Charges a filled slot at its real size, which for strings was only a guess before.
    fn settle(&self, key: &Key, slot: &Arc<Slot>, outcome: &Result<Erased>) {
        let mut state = self.state.lock();
        if !state.slots.get(key).is_some_and(|(current, _)| Arc::ptr_eq(current, slot)) {
            return;
        }
        match outcome.as_ref().map(|cached| cached.size) {
            Ok(size) if self.suits(size) => state.insert(key, slot.clone(), size, self.capacity),
            _ => state.remove(key),
        }
    }
}

impl State {
    fn insert(&mut self, key: &Key, slot: Arc<Slot>, size: u64, capacity: u64) {
        self.remove(key);
        let size = size + OVERHEAD + key.0.len() as u64;
        self.slots.insert(key.clone(), (slot, size));
        self.sorted.insert(key.clone());
        self.size += size;
        while self.size > capacity
            && let Some(oldest) = self.slots.keys().next().cloned()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, key: &Key) {
        self.sorted.remove(key);
        self.size -= self.slots.remove(key).map_or(0, |(_, size)| size);
    }
}

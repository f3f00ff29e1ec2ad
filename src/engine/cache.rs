//! Decoded chunks that were read lately, and fetches that readers share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::codec::Chunk;
use crate::error::Result;
use crate::store::Version;

/// What an entry costs besides its values, so that absent chunks count too.
const OVERHEAD: u64 = 512;

pub(crate) struct Cache {
    capacity: u64,
    max_age: Duration,
    state: Mutex<State>,
}

/// A chunk's URL, and its origin: who fetched it and how it was decoded. Other credentials and other
/// stores must not see it.
type Key = (Arc<str>, u64);

/// The outcome of one fetch, and when that began.
type Slot = OnceCell<(Result<Cached>, Instant)>;

#[derive(Default)]
struct State {
    /// With their sizes, least recently used first.
    slots: LinkedHashMap<Key, (Arc<Slot>, u64)>,
    /// The same keys, so that a write finds all the slots of its URL.
    sorted: BTreeSet<Key>,
    size: u64,
}

/// A chunk as the store had it. `None` is an absent one.
#[derive(Clone)]
pub(crate) struct Cached {
    pub chunk: Option<Arc<Chunk>>,
    pub version: Option<Version>,
}

impl Cache {
    pub fn new(capacity: u64, max_age: Duration) -> Cache {
        Cache { capacity, max_age, state: Mutex::default() }
    }

    /// Whether chunks of this size are kept. Larger ones would push out everything else.
    pub fn suits(&self, chunk_bytes: u64) -> bool {
        chunk_bytes <= self.capacity / 4
    }

    /// The chunk at `place`. If it is not there, or too old, one caller runs `load`, which gets the
    /// old entry. The others share its outcome, even a failure, or they would each sit out the
    /// retries in turn.
    pub async fn get<F: Future<Output = Result<Cached>>>(
        &self,
        place: &str,
        origin: u64,
        load: impl FnOnce(Option<Cached>) -> F,
    ) -> Result<Cached> {
        let key = (place.into(), origin);
        let (slot, expired) = self.slot(&key);
        let fill = || async {
            let asked = Instant::now();
            let outcome = load(expired).await;
            self.settle(&key, &slot, &outcome);
            (outcome, asked)
        };
        slot.get_or_init(fill).await.0.clone()
    }

    /// Removes what any handle has cached for this URL, even a slot that is still being filled.
    pub fn forget(&self, place: &str) {
        let (place, mut state) = (Arc::<str>::from(place), self.state.lock());
        let keys = (place.clone(), 0)..=(place, u64::MAX);
        while let Some(key) = state.sorted.range(keys.clone()).next().cloned() {
            state.remove(&key);
        }
    }

    fn slot(&self, key: &Key) -> (Arc<Slot>, Option<Cached>) {
        let mut state = self.state.lock();
        let mut expired = None;
        if let Some((slot, _)) = state.slots.to_back(key) {
            match slot.get() {
                Some((old, asked)) if asked.elapsed() >= self.max_age => expired = old.clone().ok(),
                _ => return (slot.clone(), None),
            }
        }
        let slot = Arc::new(Slot::new());
        state.insert(key, slot.clone(), 0, self.capacity);
        (slot, expired)
    }

    /// Charges a filled slot at its real size, which for strings was only a guess before.
    fn settle(&self, key: &Key, slot: &Arc<Slot>, outcome: &Result<Cached>) {
        let mut state = self.state.lock();
        if !state.slots.get(key).is_some_and(|(current, _)| Arc::ptr_eq(current, slot)) {
            return;
        }
        let size = |cached: &Cached| cached.chunk.as_ref().map_or(0, |chunk| chunk.size() as u64);
        match outcome.as_ref().map(size) {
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

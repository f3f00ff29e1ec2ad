//! Decoded chunks that were read lately, and fetches that readers share.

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

pub(super) struct Cache {
    capacity: u64,
    max_age: Duration,
    state: Mutex<State>,
}

/// Slots with their sizes, by the chunk's URL, least recently used first. Any handle that writes to
/// that URL removes the slot, even one that is still being filled.
#[derive(Default)]
struct State {
    slots: LinkedHashMap<String, (Arc<Slot>, u64)>,
    size: u64,
}

struct Slot {
    /// Who fetched it and how it was decoded. Other credentials must not see it.
    origin: u64,
    filled: OnceCell<(Cached, Instant)>,
}

/// A chunk as the store had it. `None` is an absent one.
#[derive(Clone)]
pub(super) struct Cached {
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
    /// old entry, and the others wait for it.
    pub async fn get<F: Future<Output = Result<Cached>>>(
        &self,
        place: &str,
        origin: u64,
        load: impl FnOnce(Option<Cached>) -> F,
    ) -> Result<Cached> {
        let (slot, expired) = self.slot(place, origin);
        let fill = || async {
            let asked = Instant::now();
            let cached = load(expired).await?;
            let mut state = self.state.lock();
            if state.slots.get(place).is_some_and(|(current, _)| Arc::ptr_eq(current, &slot)) {
                let size = cached.chunk.as_ref().map_or(0, |chunk| chunk.size() as u64);
                state.insert(place, slot.clone(), size, self.capacity);
            }
            Ok((cached, asked))
        };
        slot.filled.get_or_try_init(fill).await.map(|(cached, _)| cached.clone())
    }

    pub fn forget(&self, place: &str) {
        self.state.lock().remove(place);
    }

    fn slot(&self, place: &str, origin: u64) -> (Arc<Slot>, Option<Cached>) {
        let mut state = self.state.lock();
        let mut expired = None;
        if let Some((slot, _)) =
            state.slots.to_back(place).filter(|(slot, _)| slot.origin == origin)
        {
            match slot.filled.get() {
                Some((old, asked)) if asked.elapsed() >= self.max_age => {
                    expired = Some(old.clone())
                }
                _ => return (slot.clone(), None),
            }
        }
        let slot = Arc::new(Slot { origin, filled: OnceCell::new() });
        state.insert(place, slot.clone(), 0, self.capacity);
        (slot, expired)
    }
}

impl State {
    fn insert(&mut self, place: &str, slot: Arc<Slot>, size: u64, capacity: u64) {
        self.remove(place);
        let size = size + OVERHEAD + place.len() as u64;
        self.slots.insert(place.to_owned(), (slot, size));
        self.size += size;
        while self.size > capacity
            && let Some((_, (_, size))) = self.slots.pop_front()
        {
            self.size -= size;
        }
    }

    fn remove(&mut self, place: &str) {
        self.size -= self.slots.remove(place).map_or(0, |(_, size)| size);
    }
}

//! Counts of what an engine has done.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Debug, Default)]
        pub(crate) struct Counters {
            $(pub $name: Counter,)*
        }

        impl Counters {
            pub fn snapshot(&self) -> Stats {
                Stats { $($name: self.$name.0.load(Relaxed),)* }
            }
        }

        /// What an [`Engine`](crate::Engine) has done since it was built.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Stats {
            $($name: u64,)*
        }

        impl Stats {
            $($(#[$doc])* pub fn $name(&self) -> u64 {
                self.$name
            })*
        }
    };
}

counters! {
    /// Calls to stores, with retries and hedges. A listing or an upload counts once.
    requests,
    /// Bytes that came from stores, before decoding.
    bytes_read,
    /// Bytes that went to stores, after encoding.
    bytes_written,
    /// Requests that were repeated after a failure that may pass.
    retries,
    /// Requests that were repeated because they were far slower than others.
    hedges,
    /// Writes that lost a race with another writer, and were merged again.
    conflicts,
    /// Chunks that came from the cache, or from a fetch that another read had started.
    cache_hits,
}

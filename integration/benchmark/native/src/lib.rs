//! What the zarrs runner and the floor share.

#[path = "../../runners/protocol.rs"]
pub mod protocol;

use std::{sync::Mutex, thread};

use protocol::Result;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Maps `items` on `threads` threads, each with its own state, and returns the results in order.
pub fn in_threads<S: Default, I, T: Send>(
    items: impl Iterator<Item = I> + Send,
    threads: usize,
    work: impl Fn(&mut S, I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let queue = Mutex::new(items.enumerate());
    let worker = || -> Result<Vec<(usize, T)>> {
        let mut state = S::default();
        std::iter::from_fn(|| queue.lock().ok()?.next())
            .map(|(index, item)| Ok((index, work(&mut state, item)?)))
            .collect()
    };
    let mut results = Vec::new();
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        for worker in workers {
            results.extend(worker.join().map_err(|_| "a thread panicked")??);
        }
        Result::Ok(())
    })?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

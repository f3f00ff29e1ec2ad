//! Idle connections, which give way when the process needs their descriptors.

use std::sync::{Arc, Weak};
use std::time::Duration;

use http::uri::{Authority, Scheme};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::connection::Connection;
use crate::store::descriptors::Descriptors;
use crate::store::per_process::PerProcess;

/// S3 closes a connection after about 20 idle seconds.
pub(super) const IDLE: Duration = Duration::from_secs(15);
/// Idle connections are closed past this many open ones, however high the limit on open files is.
const MAX_OPEN: usize = 1024;

pub(super) type Origin = (Scheme, Authority);

/// The connections of one opened location. They belong to its runtime, so no other uses them.
pub(super) struct Pool {
    /// The longest idle first.
    idle: Mutex<Vec<Idle>>,
    /// The task that closes them in time, while there are any.
    closer: Mutex<Option<JoinHandle<()>>>,
}

struct Idle {
    origin: Origin,
    connection: Box<Connection>,
    since: Instant,
}

#[derive(Default)]
struct Process {
    pools: Mutex<Vec<Weak<Pool>>>,
    /// Each open connection holds a clone.
    open: Arc<()>,
}

fn process() -> &'static Process {
    static PROCESS: PerProcess<Process> = PerProcess::new();
    PROCESS.get_or_init(Process::default)
}

/// Counts one more connection until the result is dropped, and closes idle ones that are then too
/// many. The engine bounds those in use.
pub(super) fn count_connection() -> Arc<()> {
    let (process, most) = (process(), Descriptors::of_process().connections.min(MAX_OPEN));
    let counted = process.open.clone();
    while Arc::strong_count(&counted) - 1 > most {
        let pools: Vec<_> = process.pools.lock().iter().filter_map(Weak::upgrade).collect();
        let waiting = pools.iter().filter_map(|pool| Some((pool.idle.lock().first()?.since, pool)));
        let Some((_, oldest)) = waiting.min_by_key(|(since, _)| *since) else { break };
        let mut idle = oldest.idle.lock();
        if !idle.is_empty() {
            idle.remove(0);
        }
    }
    counted
}

impl Pool {
    pub fn new() -> Arc<Pool> {
        let pool = Arc::new(Pool { idle: Mutex::default(), closer: Mutex::default() });
        let mut pools = process().pools.lock();
        if pools.len() == pools.capacity() {
            pools.retain(|pool| pool.strong_count() > 0);
        }
        pools.push(Arc::downgrade(&pool));
        pool
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.idle.lock().len()
    }

    pub fn take(&self, origin: &Origin) -> Option<Box<Connection>> {
        let mut idle = self.idle.lock();
        let latest = idle.iter().rposition(|idle| idle.origin == *origin)?;
        Some(idle.remove(latest))
            .filter(|idle| idle.since.elapsed() < IDLE)
            .map(|idle| idle.connection)
    }

    pub fn keep(self: &Arc<Self>, origin: Origin, connection: Box<Connection>) {
        self.idle.lock().push(Idle { origin, connection, since: Instant::now() });
        let mut closer = self.closer.lock();
        if closer.as_ref().is_none_or(JoinHandle::is_finished) {
            *closer = Handle::try_current()
                .ok()
                .map(|runtime| runtime.spawn(close_idle(Arc::downgrade(self))));
        }
    }
}

async fn close_idle(pool: Weak<Pool>) {
    let any_left = |pool: Arc<Pool>| {
        let mut idle = pool.idle.lock();
        idle.retain(|idle| idle.since.elapsed() < IDLE);
        !idle.is_empty()
    };
    while pool.upgrade().is_some_and(any_left) {
        tokio::time::sleep(IDLE / 3).await;
    }
}

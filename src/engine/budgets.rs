//! How an engine's limits are divided, and how the calls to one store draw on them.

use std::sync::Arc;

use super::budget::{AccountId, Budget, Permit, Purpose, REVIEW};
use super::pool::Pool;
use super::stopwatch::Stopwatch;
use crate::store::Descriptors;

/// The descriptors that one call to local disk may have open at once.
const DESCRIPTORS_PER_CALL: u64 = 4;
/// The bytes in flight that keep one thread busy, if the store is fast.
const WINDOW_PER_THREAD: u64 = 7 << 20;
/// The bodies in flight that keep one thread busy, if the store is distant and caps each connection's
/// speed. More would arrive faster than they are decoded, and only cost memory.
const BODIES_PER_THREAD: u64 = 10;

/// All that the calls through one engine share.
pub(super) struct Limits {
    pub pool: Pool,
    /// Times the copying of bodies out of their connections.
    pub receiving: Stopwatch,
    /// Local disk has budgets of its own, so that it never waits for a remote store.
    local: Tier,
    remote: Tier,
    /// Slabs read ahead. Nothing waits for it, so an idle stream cannot hold up other work.
    ahead: Budget,
}

struct Tier {
    outputs: Budget,
    /// Buffers and bodies.
    transfers: Budget,
    /// Requests, or descriptors on local disk.
    requests: Budget,
}

impl Limits {
    pub fn new(pool: Pool, memory: u64, max_requests: usize, descriptors: Descriptors) -> Limits {
        let sixteenths = |count: u64| memory / 16 * count;
        let window = WINDOW_PER_THREAD.saturating_mul(threads(&pool));
        let files = (max_requests as u64).saturating_mul(DESCRIPTORS_PER_CALL);
        Limits {
            pool,
            receiving: Stopwatch::default(),
            local: Tier {
                outputs: Budget::new(sixteenths(2)),
                transfers: Budget::new(sixteenths(1).min(window + window / 2)),
                requests: Budget::new(files.min(descriptors.files as u64)),
            },
            remote: Tier {
                outputs: Budget::new(sixteenths(6)),
                transfers: Budget::with_window(sixteenths(5), window),
                requests: Budget::new(max_requests.min(descriptors.connections) as u64),
            },
            ahead: Budget::new(sixteenths(2)),
        }
    }

    pub fn try_read_ahead(&self, bytes: u64) -> Option<Permit> {
        self.ahead.try_take(AccountId { store: 0, purpose: Purpose::Output, small: false }, bytes)
    }

    /// The requests that one call may have in flight.
    pub fn requests_per_call(&self) -> usize {
        share_of_call(self.remote.requests.capacity()) as usize
    }
}

/// The threads that transfers must keep busy. The caller's own receive them, so one counts as two.
fn threads(pool: &Pool) -> u64 {
    pool.threads().max(2) as u64
}

/// Less than its store may take, so that a call which stalls holds up no other.
fn share_of_call(capacity: u64) -> u64 {
    capacity - capacity / 5
}

/// What the engine knows of the way to a remote store.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub store: u64,
    /// Even its fastest reply was slow.
    pub distant: bool,
}

/// The budgets, as the calls to one store see them.
///
/// To rule out deadlock, a task takes permits in the order of these methods, and never waits for
/// one of a kind that it holds.
#[derive(Clone)]
pub(crate) struct Budgets {
    limits: Arc<Limits>,
    /// `None` for local disk.
    link: Option<Link>,
}

impl Budgets {
    pub(super) fn new(limits: Arc<Limits>, link: Option<Link>) -> Budgets {
        Budgets { limits, link }
    }

    /// Those of local disk, for a read that needs nothing from its store.
    pub fn local(self) -> Budgets {
        Budgets { link: None, ..self }
    }

    /// Those of remote stores, for a read of a local file that points to them.
    pub fn remote(self) -> Budgets {
        Budgets { link: self.link.or(Some(Link { store: 0, distant: false })), ..self }
    }

    /// For a slab that is being filled.
    pub async fn output(&self, bytes: u64) -> Permit {
        let outputs = &self.tier().outputs;
        outputs.take(self.account(Purpose::Output, bytes <= outputs.capacity() / 8), bytes).await
    }

    /// For bytes that are held across requests: being written, joined from ranges, or cached.
    pub async fn buffer(&self, bytes: u64) -> Permit {
        self.transfer(Purpose::Buffer, bytes).await
    }

    /// For a local file that stays open from one job to the next. A file that is opened and closed
    /// within one step on a worker thread needs none.
    pub async fn open_file(&self) -> Permit {
        self.limits.local.requests.take(self.account(Purpose::OpenFile, false), 1).await
    }

    /// The same, if a descriptor is free now.
    pub fn try_open_file(&self) -> Option<Permit> {
        self.limits.local.requests.try_take(self.account(Purpose::OpenFile, false), 1)
    }

    /// For the descriptor of a claim on a local file, which is not worth waiting for.
    pub(super) fn try_claim(&self) -> Option<Permit> {
        self.limits.local.requests.try_take(self.account(Purpose::Claim, false), 1)
    }

    /// For one request that changes nothing.
    pub(super) async fn request(&self) -> Permit {
        self.call(true).await
    }

    /// For one put or delete. On local disk it covers a staged file from its creation to its
    /// commit, and the file that it replaces.
    pub async fn write(&self) -> Permit {
        // A write may wait for a lock, and reads must pass it.
        self.call(self.link.is_some()).await
    }

    /// For a reply that waits to be decoded.
    pub(super) async fn body(&self, bytes: u64) -> Permit {
        self.transfer(Purpose::Body, bytes).await
    }

    /// How many tasks one call should run, if each has one request of up to `bytes` in flight.
    pub fn tasks(&self, bytes: u64) -> usize {
        let fitting = share_of_call(self.tier().transfers.capacity()) / bytes.max(1);
        (self.limits.requests_per_call() as u64).min(fitting.max(2)) as usize
    }

    async fn call(&self, small: bool) -> Permit {
        let amount = if self.link.is_some() { 1 } else { DESCRIPTORS_PER_CALL };
        self.tier().requests.take(self.account(Purpose::Request, small), amount).await
    }

    async fn transfer(&self, purpose: Purpose, bytes: u64) -> Permit {
        let transfers = &self.tier().transfers;
        let account = self.account(purpose, bytes <= transfers.window() / 256);
        let Limits { pool, receiving, .. } = &*self.limits;
        let assured = match (self.link.is_some_and(|link| link.distant), purpose) {
            (false, _) => 0,
            (true, Purpose::Body) => bytes.saturating_mul(BODIES_PER_THREAD * threads(pool)),
            (true, _) => u64::MAX,
        };
        let mut before = receiving.total();
        let is_idle = move || {
            let now = receiving.total();
            let worked = now.saturating_sub(std::mem::replace(&mut before, now));
            worked < REVIEW / 10 && !receiving.is_running() && pool.is_idle()
        };
        transfers.take_widening(account, bytes, assured, is_idle).await
    }

    fn tier(&self) -> &Tier {
        if self.link.is_some() { &self.limits.remote } else { &self.limits.local }
    }

    fn account(&self, purpose: Purpose, small: bool) -> AccountId {
        AccountId { store: self.link.map_or(0, |link| link.store), purpose, small }
    }
}

//! The engine's budgets, as the calls to one store see them.

use super::Engine;
use super::budget::Permit;

/// To rule out deadlock, a task takes permits in this order: output, buffer, open file, request.
/// It never waits for a permit of a kind that it holds already.
#[derive(Clone)]
pub(crate) struct Budgets {
    engine: Engine,
}

impl Budgets {
    pub(super) fn new(engine: Engine) -> Budgets {
        Budgets { engine }
    }

    /// For a slab that is being filled.
    pub async fn output(&self, bytes: u64) -> Permit {
        self.engine.0.outputs.take(bytes).await
    }

    /// For bytes that are held across requests: being written, joined from ranges, or cached.
    pub async fn buffer(&self, bytes: u64) -> Permit {
        self.engine.0.buffers.take(bytes).await
    }

    /// For a local file that stays open from one job to the next. A file that is opened and closed
    /// within one step on a worker thread needs none.
    pub async fn open_file(&self) -> Permit {
        self.engine.0.files.take(1).await
    }

    /// How many tasks one call should run, if each has one request of up to `bytes` in flight.
    pub fn tasks(&self, _bytes: u64) -> usize {
        self.engine.0.max_requests
    }
}

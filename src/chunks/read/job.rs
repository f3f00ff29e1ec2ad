//! What the tasks and threads of one read share.

use std::sync::Arc;

use tracing::Span;

use crate::chunks::extent::Extent;
use crate::chunks::snapshot::ArraySnapshot;
use crate::codec::{Claim, Output};
use crate::engine::{Budgets, Engine, Permit};
use crate::error::{Error, Result};
use crate::selection::{ChunkTask, Plan};

/// One read. Workers share it, so the output and its permit outlive a dropped future.
pub(super) struct Read {
    pub array: Arc<ArraySnapshot>,
    pub engine: Engine,
    pub budgets: Budgets,
    pub plan: Plan,
    pub output: Arc<Output>,
    /// The parent of the spans that worker threads make.
    pub span: Span,
    pub _permit: Permit,
}

impl Read {
    /// The chunk's part of the output, which no attempt has filled and none is filling.
    pub fn claim(&self, task: ChunkTask) -> Result<Claim> {
        self.output.claim(task.number, task.selection).ok_or_else(Error::task_lost)
    }

    /// Reads an absent chunk.
    pub fn fill(&self, claim: &Claim) -> Result<()> {
        self.array.check_may_be_absent()?;
        self.array.pipeline()?.fill(claim)
    }

    pub async fn fill_later(self: &Arc<Self>, claim: Claim) -> Result<()> {
        let read = self.clone();
        self.array.compute(move |_| read.fill(&claim)).await
    }

    /// A chunk that is an object of its own, and where it lies.
    pub fn locate(&self, object: usize) -> (ChunkTask, Option<Extent>) {
        let task = self.plan.task(object);
        let extent = self.array.locate(&task.coords);
        (task, extent)
    }
}

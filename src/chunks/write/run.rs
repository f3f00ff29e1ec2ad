//! Plans a write, and picks the way to store its objects.

use std::sync::Arc;

use tracing::Span;

use super::job::Write;
use crate::chunks::grid::Coords;
use crate::chunks::shard::Coverage;
use crate::chunks::snapshot::ArraySnapshot;
use crate::engine::on_tasks;
use crate::error::Result;
use crate::selection::Region;
use crate::slab::Slab;

impl ArraySnapshot {
    /// Writes checked values, as many as the region has.
    pub async fn write(self: &Arc<Self>, region: &Region, values: Slab) -> Result<()> {
        self.write_many(vec![region.clone()], values).await
    }

    /// The same for regions whose values follow each other. Where they overlap, the last counts.
    pub async fn write_many(self: &Arc<Self>, regions: Vec<Region>, values: Slab) -> Result<()> {
        self.write_objects(regions, values, None).await
    }

    /// Makes these chunks anew, which are sorted, from the region's values and the fill value. Their
    /// shards will hold no others.
    pub async fn replace_chunks(
        self: &Arc<Self>,
        region: &Region,
        values: Slab,
        chunks: Vec<Coords>,
    ) -> Result<()> {
        self.write_objects(vec![region.clone()], values, Some(chunks)).await
    }

    async fn write_objects(
        self: &Arc<Self>,
        regions: Vec<Region>,
        values: Slab,
        replaced: Option<Vec<Coords>>,
    ) -> Result<()> {
        let write = Arc::new(Write {
            array: self.clone(),
            engine: self.client.engine()?.clone(),
            budgets: self.client.budgets()?,
            plan: self.plan_all(regions).await?,
            values,
            replaced,
            failure: Default::default(),
            unsynced: Default::default(),
            span: Span::current(),
        });
        let outcome = match self.client.store.direct() {
            Some(direct) if !self.is_sharded() && !self.skips_fill() => {
                write.run_local(direct.syncs()).await
            }
            _ => write.run().await,
        };
        let advice = "the write may be partly applied, and repeating it is safe";
        write.failure.get().cloned().map_or(outcome, Err).map_err(|error| error.advise(advice))
    }
}

impl Write {
    async fn run(self: &Arc<Self>) -> Result<()> {
        let (write, tasks) = (self.clone(), self.budgets.tasks(self.array.object_bytes()));
        on_tasks(self.plan.objects(), tasks, move |object| write.clone().write_object(object)).await
    }

    async fn write_object(self: Arc<Self>, object: usize) -> Result<()> {
        if self.failure.get().is_some() {
            return Ok(());
        }
        if !self.array.is_sharded() {
            let task = self.plan.task(object);
            if self.is_wanted(&task.coords) {
                self.record(&task.coords, self.put(&task, self.blind_put(&task)).await);
            }
            return Ok(());
        }
        let tasks = self.plan.tasks_of(object).filter(|task| self.is_wanted(&task.coords));
        let tasks: Vec<_> = tasks.collect();
        if tasks.is_empty() {
            return Ok(());
        }
        let mut edit = self.array.shard_edit(tasks, &self.values)?;
        if self.replaced.is_some() {
            edit.coverage = Coverage::Whole;
        }
        self.record(&edit.coords.clone(), self.array.edit_shard(edit).await);
        Ok(())
    }
}

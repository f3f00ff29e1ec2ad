//! hyperslab's side of the benchmark. It uses the public API, with default settings.

mod protocol;
mod service;

use std::collections::BTreeMap;

use hyperslab::{Array, ByteOrder, DataType, Dataset, Group, Location, Query, Selection, Slab};
use protocol::{Job, Region, Result, in_tasks};
use tokio::runtime::{Builder, Runtime};

fn main() -> Result<()> {
    let (job, runtime) = (Job::from_stdin()?, Runtime::new()?);
    match job.get::<String>("action")?.as_str() {
        "read" => read(&job, &runtime),
        "write" => write(&job, &runtime),
        "open" => open(&job, &runtime),
        "point" => point(&job, &runtime),
        "rechunk" => copy(&job, &runtime, Some(job.get("chunks")?)),
        "export" => copy(&job, &runtime, None),
        "load" => runtime.block_on(service::load(&job)),
        "timer" => {
            Builder::new_current_thread().enable_all().build()?.block_on(service::timer(&job))
        }
        action => Err(format!("unknown action {action}").into()),
    }
}

struct Values(Slab);

impl AsRef<[u8]> for Values {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

fn read(job: &Job, runtime: &Runtime) -> Result<()> {
    let (regions, at_once): (Vec<Region>, usize) = (job.get("regions")?, job.get("at_once")?);
    let node: Option<String> = job.get("node")?;
    let open = async |place: &str| match &node {
        Some(node) => Group::open(place).await?.array(node).await,
        None => Array::open(place).await,
    };
    job.run(
        |place| Ok(runtime.block_on(open(place))?),
        |array| {
            let reads = regions.iter().map(|region| {
                let (array, selection) = (array.clone(), Selection::from(region.clone()));
                async move { Ok(Values(array.read(selection).await?)) }
            });
            runtime.block_on(in_tasks(reads, at_once))
        },
    )
}

fn write(job: &Job, runtime: &Runtime) -> Result<()> {
    let (shape, fsync): (Vec<u64>, bool) = (job.get("shape")?, job.get("fsync")?);
    let values = Slab::from_bytes(DataType::UInt16, shape, ByteOrder::Little, job.input()?)?;
    job.run(
        |place| {
            let mut location = Location::new(place);
            if !fsync {
                location = location.with_option("fsync", "false");
            }
            Ok(runtime.block_on(Array::open(location))?)
        },
        |array| {
            runtime.block_on(array.write(.., values.clone()))?;
            Ok(Vec::<Values>::new())
        },
    )
}

fn copy(job: &Job, runtime: &Runtime, chunks: Option<Vec<u64>>) -> Result<()> {
    let (source, memory): (String, u64) = (job.get("source")?, job.get("memory")?);
    job.run(
        |place| {
            let dest = Location::new(place).with_option("fsync", "false");
            Ok(hyperslab::copy(runtime.block_on(Array::open(&source))?, dest))
        },
        |mut copy| {
            if let Some(chunks) = chunks.clone() {
                copy = copy.chunks(chunks).memory(memory);
            }
            runtime.block_on(copy.run())?;
            Ok(Vec::<Values>::new())
        },
    )
}

fn open(job: &Job, runtime: &Runtime) -> Result<()> {
    let describe = |array: &Array| format!("{} {:?}\n", array.path(), &array.shape()[..]);
    job.run(
        |place| Ok(place.to_owned()),
        |place| {
            let arrays = runtime.block_on(async { Group::open(place).await?.arrays().await })?;
            let mut lines: Vec<String> = arrays.iter().map(describe).collect();
            lines.sort();
            Ok(lines)
        },
    )
}

fn point(job: &Job, runtime: &Runtime) -> Result<()> {
    let (name, point): (String, BTreeMap<String, f64>) = (job.get("node")?, job.get("point")?);
    job.run(
        |place| Ok(place.to_owned()),
        |place| {
            let query = point.iter().fold(Query::all(), |query, (name, &at)| query.at(name, at));
            let series =
                runtime.block_on(async { Dataset::open(place).await?.read(&name, query).await })?;
            let times = series.coordinate("time")?.values().clone();
            Ok(vec![Values(series.into_values()), Values(times)])
        },
    )
}

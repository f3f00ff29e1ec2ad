//! One writer process, for the tests of many workers and of faults.
//!
//! `driver JOB LOCATION ARGUMENT…` prepares its job, prints `ready`, and starts when its standard
//! input ends, so that a test can start many at once or kill one in the middle. At the end it prints
//! how many races it lost.

mod peers;
mod runs;

use std::error::Error;
use std::io;

use hyperslab::{Array, Axis, Compressor, DataType, Engine, Group, Location, Selection, Slab};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let engine = Engine::builder().build()?;
    let at = |source: &str| Location::new(source).with_engine(engine.clone());
    match arguments[..] {
        ["interleave", place, worker, workers, batch] => {
            interleave(at(place), worker.parse()?, workers.parse()?, batch.parse()?).await?
        }
        ["append", place, worker, rows] => {
            append(at(place), worker.parse()?, rows.parse()?).await?
        }
        ["populate", place, worker] => populate(at(place), worker).await?,
        ["write", place, file, start] => write(at(place), file, start.parse()?).await?,
        ["stream", place, mebibytes] => stream(at(place), mebibytes.parse()?).await?,
        ["count", place, ref selections @ ..] => count(at(place), &engine, selections).await?,
        ["runs", place, layout, ref numbers @ ..] => {
            runs::append(at(place), layout, numbers).await?
        }
        ["steps"] => return peers::run_steps().await,
        _ => return Err("unknown job".into()),
    }
    println!("{}", engine.stats().conflicts());
    Ok(())
}

fn wait_for_start() -> io::Result<()> {
    println!("ready");
    io::read_to_string(io::stdin()).map(drop)
}

/// Sets every element that falls to this worker to its index plus one, a few at a time.
async fn interleave(place: Location, worker: u16, workers: usize, batch: usize) -> Result {
    let array = Array::open(place).await?;
    let own: Vec<u16> = (worker..u16::try_from(array.shape()[0])?).step_by(workers).collect();
    wait_for_start()?;
    for indices in own.chunks(batch) {
        let values = Slab::from_vec([indices.len()], indices.iter().map(|i| i + 1).collect())?;
        let indices: Vec<u64> = indices.iter().map(|&index| index.into()).collect();
        array.write(Axis::from(indices), values).await?;
    }
    Ok(())
}

/// Appends the rows `[worker, 0]`, `[worker, 1]` and so on, and prints where each one landed.
/// Between them it edits an attribute of its own.
async fn append(place: Location, worker: i32, rows: i32) -> Result {
    let array = Array::open(place).await?;
    wait_for_start()?;
    for number in 0..rows {
        println!("{}", array.append(0, Slab::from_vec([1, 2], vec![worker, number])?).await?.start);
        if number % 6 == 0 {
            array.update_attributes([(worker.to_string(), number)]).await?;
        }
    }
    Ok(())
}

/// Creates arrays of its own and one that all share, and sets an attribute on each shared node.
async fn populate(place: Location, worker: &str) -> Result {
    let group = Group::open(place).await?;
    wait_for_start()?;
    let builder = Array::builder([3], DataType::Int32).dimension_names(["x"]);
    let shared = builder.clone().open_or_create_in(&group, "deep/shared").await?;
    shared.update_attributes([(worker, true)]).await?;
    for path in [format!("a{worker}"), format!("deep/b{worker}")] {
        let array = builder.clone().create_in(&group, &path).await?;
        array.write(.., Slab::from_vec([3], vec![worker.parse::<i32>()?; 3])?).await?;
        array.update_attributes([("worker", worker)]).await?;
    }
    Ok(group.update_attributes([(worker, true)]).await?)
}

/// Writes the values of an npy file from the row `start` on.
async fn write(place: Location, file: &str, start: u64) -> Result {
    let (array, values) = (Array::open(place).await?, Array::open(file).await?.read(..).await?);
    wait_for_start()?;
    Ok(array.write((start..start + values.shape()[0],), values).await?)
}

/// Writes one uncompressed shard from a stream, with a row of a mebibyte that holds its number.
async fn stream(place: Location, mebibytes: u32) -> Result {
    const ROW: u32 = 1 << 18;
    let builder = Array::builder([mebibytes, ROW], DataType::UInt32).compressor(Compressor::none());
    let builder = builder.chunks([4, ROW / 4]).shards([mebibytes, ROW]);
    let array = builder.create(place.with_option("fsync", false)).await?;
    wait_for_start()?;
    // Slabs of six rows end within chunks, and on their edges.
    let slab = |start: u32| {
        let rows = start..mebibytes.min(start + 6);
        let values: Vec<_> = rows.clone().map(|row| [row].repeat(ROW as usize)).collect();
        Slab::from_vec([rows.len() as u32, ROW], values.concat())
    };
    Ok(array.write_stream(.., futures::stream::iter((0..mebibytes).step_by(6).map(slab))).await?)
}

/// Reads each selection, and prints how many requests it took.
async fn count(place: Location, engine: &Engine, selections: &[&str]) -> Result {
    let array = Array::open(place.with_option("hedge", false)).await?;
    wait_for_start()?;
    for selection in selections {
        let before = engine.stats().requests();
        array.read(selection.parse::<Selection>()?).await?;
        println!("{}", engine.stats().requests() - before);
    }
    Ok(())
}

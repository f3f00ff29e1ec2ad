//! Several processes append a model's runs to one dataset, in a job that can be killed and run again.
//!
//! ```sh
//! cargo run --example workers -- forecast.zarr 8     # or s3://bucket/forecast.zarr
//! cargo run --example workers -- forecast.zarr 20    # later: the first 8 are already there
//! ```
//!
//! A run's times are its identity, so none is stored twice, and no reader sees one half-written.
//! Runs lie in the order in which they arrive.

use std::env;
use std::error::Error;
use std::process::Command;

use hyperslab::{Array, DataType, Dataset, Rows, Slab, TimeUnit};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const WORKERS: usize = 4;
const LATITUDES: usize = 45;

#[tokio::main]
async fn main() -> Result {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [place, runs] => start_workers(place, runs),
        [place, runs, worker] => work(place, runs.parse()?, worker.parse()?).await,
        _ => Err("usage: workers DESTINATION RUNS".into()),
    }
}

fn start_workers(place: &str, runs: &str) -> Result {
    let program = env::current_exe()?;
    let start =
        |worker: usize| Command::new(&program).args([place, runs, &worker.to_string()]).spawn();
    let mut succeeded = true;
    for mut worker in (0..WORKERS).map(start).collect::<std::io::Result<Vec<_>>>()? {
        succeeded &= worker.wait()?.success();
    }
    if succeeded { Ok(()) } else { Err("a worker failed; run the job again".into()) }
}

async fn work(place: &str, runs: i64, worker: usize) -> Result {
    let degrees: Vec<f64> = (0..LATITUDES).map(|row| 4.0 * row as f64 - 88.0).collect();
    let lat = Array::builder([LATITUDES], DataType::Float64).dimension_names(["lat"]);
    let time = Array::builder([0], DataType::Int64).chunks([1024]).dimension_names(["time"]);
    let t2m = Array::builder([0, LATITUDES], DataType::Int16).dimension_names(["time", "lat"]);
    let packing = [("scale_factor", 0.01), ("add_offset", 273.0), ("missing_value", -32768.0)];
    let dataset = Dataset::builder("time")
        .variable("time", time.attributes([("units", "hours since 1970-01-01")]))
        .variable("t2m", t2m.chunks([4, LATITUDES]).attributes(packing))
        .fixed("lat", lat, Slab::from_vec([LATITUDES], degrees.clone())?)
        .open_or_create(place)
        .await?;

    for run in (0..runs).skip(worker).step_by(WORKERS) {
        let day =
            Slab::from_times(DataType::DateTime(TimeUnit::Day.into()), [1], [Some(19_723 + run)])?;
        let kelvin =
            degrees.iter().map(|lat| 300.0 - lat.abs() / 2.0 + run as f64 / 10.0).collect();
        let rows = Rows::new("time", day).variable("t2m", Slab::from_vec([1, LATITUDES], kelvin)?);
        println!("run {run}: {:?}", dataset.append(rows).await?);
    }
    Ok(())
}

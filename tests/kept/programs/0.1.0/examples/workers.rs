//! Several processes fill one dataset, in a job that can be killed and run again.
//!
//! ```sh
//! cargo run --example workers -- forecast.zarr 96    # or s3://bucket/forecast.zarr
//! cargo run --example workers -- forecast.zarr 240   # later: extend it to 240 hours
//! ```
//!
//! Appends land in the order of arrival, and a rerun would add their rows twice. So the job first
//! grows the dataset and writes its coordinates, and each worker then finds the row of a result from
//! its time. Every step is safe to repeat.

use std::env;
use std::error::Error;
use std::process::Command;

use hyperslab::{Array, DataType, Group, Slab};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const WORKERS: usize = 4;
/// The hours between two rows.
const STEP: usize = 3;
const LATITUDES: usize = 45;
const LONGITUDES: usize = 90;

#[tokio::main]
async fn main() -> Result {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [place, hours] => run(place, hours.parse()?).await,
        [place, hours, worker] => work(place, hours.parse()?, worker.parse()?).await,
        _ => Err("usage: workers DESTINATION HOURS".into()),
    }
}

async fn run(place: &str, hours: usize) -> Result {
    prepare(place, hours).await?;
    let program = env::current_exe()?;
    let start = |worker: usize| {
        Command::new(&program).args([place, &hours.to_string(), &worker.to_string()]).spawn()
    };
    let mut succeeded = true;
    for mut worker in (0..WORKERS).map(start).collect::<std::io::Result<Vec<_>>>()? {
        succeeded &= worker.wait()?.success();
    }
    if !succeeded {
        return Err("a worker failed; run the job again".into());
    }
    println!("{place} holds {hours} hours");
    Ok(())
}

/// Creates what is missing, makes room for the results, and writes their coordinates.
async fn prepare(place: &str, hours: usize) -> Result {
    let group = Group::open_or_create(place).await?;
    let time = Array::builder([0], DataType::Int64)
        .chunks([1024])
        .dimension_names(["time"])
        .attributes([("units", "hours since 2024-01-01")])
        .open_or_create_in(&group, "time")
        .await?;
    // Neighbouring rows share a chunk, though different workers write them.
    Array::builder([0, LATITUDES, LONGITUDES], DataType::Float32)
        .chunks([4, LATITUDES, LONGITUDES])
        .dimension_names(["time", "lat", "lon"])
        .attributes([("units", "K")])
        .open_or_create_in(&group, "temperature")
        .await?;
    for (name, len, first) in [("lat", LATITUDES, -88.0), ("lon", LONGITUDES, 0.0)] {
        let builder = Array::builder([len], DataType::Float64).dimension_names([name]);
        let degrees = (0..len).map(|index| first + 4.0 * index as f64).collect();
        let array = builder.open_or_create_in(&group, name).await?;
        array.write(.., Slab::from_vec([len], degrees)?).await?;
    }

    let times: Vec<i64> = (0..hours as i64).step_by(STEP).collect();
    group.grow_to("time", times.len()).await?;
    time.write((0..times.len(),), Slab::from_vec([times.len()], times)?).await?;
    Ok(group.consolidate().await?)
}

/// Computes this worker's share of the times.
async fn work(place: &str, hours: usize, worker: usize) -> Result {
    let temperature = Group::open(place).await?.array("temperature").await?;
    for hour in (0..hours).step_by(STEP).skip(worker).step_by(WORKERS) {
        temperature.write(hour / STEP, forecast(hour)?).await?;
    }
    Ok(())
}

/// Stands for a model's run: warm at the equator, and in the afternoon.
fn forecast(hour: usize) -> hyperslab::Result<Slab> {
    let kelvin = |cell: usize| {
        let (row, column) = (cell / LONGITUDES, cell % LONGITUDES);
        let local_hour = (hour + column * 24 / LONGITUDES) % 24;
        (305 - 2 * row.abs_diff(LATITUDES / 2) - local_hour.abs_diff(14)) as f32
    };
    Slab::from_vec([LATITUDES, LONGITUDES], (0..LATITUDES * LONGITUDES).map(kelvin).collect())
}

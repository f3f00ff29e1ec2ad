//! Appends a model's runs to a dataset that many workers share.

use hyperslab::{Array, DataType, Dataset, Location, Rows, Slab, TimeUnit};

use super::{Result, wait_for_start};

const STEPS: i64 = 2;
const CELLS: i64 = 5;

/// Creates the dataset if there is none, appends these runs, and prints each one's number.
///
/// At the hour `h` and the cell `x`, `t2m` is `h + x / 8`, `rain` is `h / 4 + x`, and `step` is `h + 1`.
pub async fn append(place: Location, layout: &str, runs: &[&str]) -> Result {
    let place = place.with_option("zarr_format", if layout == "v2" { 2 } else { 3 });
    let array = |data_type, chunks: &[u64]| {
        let array = Array::builder(&[0, CELLS][..chunks.len()], data_type).chunks(chunks);
        let array = array.dimension_names(["time", "x"].into_iter().take(chunks.len()));
        let shards = chunks.iter().map(|len| 2 * len).collect::<Vec<_>>();
        if layout == "shards" { array.shards(shards) } else { array }
    };
    let time = array(DataType::Int64, &[64]).attributes([("units", "hours since 1970-01-01")]);
    let builder = Dataset::builder("time")
        .variable("time", time)
        .variable("t2m", array(DataType::Float32, &[3, 5]))
        .variable("rain", array(DataType::Int16, &[16, 3]).attributes([("scale_factor", 0.25)]))
        .variable("step", array(DataType::Int32, &[25]));
    wait_for_start()?;
    let dataset = builder.open_or_create(place).await?;
    for run in runs {
        let first = run.parse::<i64>()? * STEPS;
        let hours = || first..first + STEPS;
        let field = |value: fn(f64, f64) -> f64| {
            let row = |hour| (0..CELLS).map(move |x| value(hour as f64, x as f64));
            Slab::from_vec([STEPS, CELLS], hours().flat_map(row).collect())
        };
        let times = DataType::DateTime(TimeUnit::Hour.into());
        let rows = Rows::new("time", Slab::from_times(times, [STEPS], hours().map(Some))?)
            .variable("t2m", field(|hour, x| hour + x / 8.0)?)
            .variable("rain", field(|hour, x| hour / 4.0 + x)?)
            .variable("step", Slab::from_vec([STEPS], hours().map(|hour| hour + 1).collect())?);
        dataset.append(rows).await?;
        println!("{run}");
    }
    Ok(())
}

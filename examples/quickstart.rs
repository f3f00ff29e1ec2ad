//! Writes a small dataset from concurrent tasks, then reads a window back and prints it.
//!
//! With a path or a URL as its argument, it prints a corner of each array there instead.

use hyperslab::{Array, Axis, DataType, Group, Node, Slab};

const DAYS: u64 = 8;
const GRID: [u64; 2] = [180, 360];

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Some(source) = std::env::args().nth(1) {
        return Ok(show_corners(&source).await?);
    }
    let folder = tempfile::tempdir()?;
    let place = folder.path().join("weather.zarr");
    let group = Group::create(&place).await?;
    let array = Array::builder([DAYS, GRID[0], GRID[1]], DataType::Float32)
        .chunks([4, 90, 90])
        .dimension_names(["day", "lat", "lon"])
        .attributes([("units", "K")])
        .create_in(&group, "temperature")
        .await?;

    // Four days share each chunk, and no task loses another's values.
    let mut tasks = tokio::task::JoinSet::new();
    for day in 0..DAYS {
        let array = array.clone();
        tasks.spawn(async move { array.write(day, temperatures(day)?).await });
    }
    while let Some(written) = tasks.join_next().await {
        written??;
    }
    group.consolidate().await?;

    let array = Group::open(&place).await?.array("temperature").await?;
    let window = array.read((.., 90, 0..4)).await?;
    println!("{} {:?}, at the equator:", array.path(), array.shape());
    for (day, row) in window.as_slice::<f32>()?.chunks(4).enumerate() {
        println!("day {day}: {row:.2?}");
    }
    Ok(())
}

fn temperatures(day: u64) -> hyperslab::Result<Slab> {
    let at = |i: u64| {
        let (lat, lon) = ((i / GRID[1]) as f32 - 90.0, (i % GRID[1]) as f32);
        250.0 + 50.0 * lat.to_radians().cos() + 3.0 * (day as f32 + lon / 10.0).sin()
    };
    Slab::from_vec(GRID, (0..GRID[0] * GRID[1]).map(at).collect())
}

async fn show_corners(source: &str) -> hyperslab::Result<()> {
    let arrays = match hyperslab::open(source).await? {
        Node::Group(group) => group.arrays().await?,
        other => vec![other.into_array()?],
    };
    for array in arrays {
        let shape = array.shape();
        let corner: Vec<Axis> = shape.iter().map(|&len| (0..len.min(2)).into()).collect();
        let slab = array.read(corner).await?;
        print!("{:?}: {} {shape:?}", array.path(), array.data_type());
        match slab.cast(DataType::Float64) {
            Ok(numbers) => println!(", corner {:?}", numbers.as_slice::<f64>()?),
            Err(_) => println!(", corner {slab:?}"),
        }
    }
    Ok(())
}

//! The service rows: clients for the example server, and a timer beside a large read.
//! `service.py` makes the jobs. Each prints its delays, in seconds, and its errors as JSON.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyperslab::{Array, Slab};
use serde_json::json;
use tokio::task::JoinSet;

use crate::protocol::{Job, Result};

/// The values that the server must give: a volume of two-byte items.
struct Volume {
    bytes: Vec<u8>,
    shape: [usize; 3],
    window: usize,
}

impl Volume {
    fn has_at(&self, [z, y, x]: [usize; 3], slab: &Slab) -> bool {
        let (side, [_, height, width]) = (self.window, self.shape);
        let matches = |(number, row): (usize, &[u8])| {
            let start = ((z + number / side) * height + y + number % side) * width + x;
            self.bytes[2 * start..].starts_with(row)
        };
        slab.shape() == [side as u64; 3]
            && slab.as_bytes().chunks(2 * side).enumerate().all(matches)
    }
}

/// Each client asks for one random window after another, and checks it, until the time is up.
pub async fn load(job: &Job) -> Result<()> {
    let volume =
        Volume { bytes: job.input()?, shape: job.get("shape")?, window: job.get("window")? };
    let (volume, port): (_, u16) = (Arc::new(volume), job.get("port")?);
    let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build()?;
    let end = Instant::now() + Duration::from_secs_f64(job.get("seconds")?);
    let mut clients = JoinSet::new();
    for seed in 0..job.get("clients")? {
        let (http, volume) = (http.clone(), volume.clone());
        clients.spawn(async move {
            let (mut random, mut outcomes) = (fastrand::Rng::with_seed(seed), Vec::new());
            while Instant::now() < end {
                let corner = volume.shape.map(|len| random.usize(..=len - volume.window));
                outcomes.push(fetch(&http, port, &volume, corner).await);
            }
            outcomes
        });
    }
    let (mut delays, mut errors) = (Vec::new(), Vec::new());
    for outcome in clients.join_all().await.into_iter().flatten() {
        match outcome {
            Ok(delay) => delays.push(delay),
            Err(error) => errors.push(error.to_string()),
        }
    }
    println!("{}", json!({"delays": delays, "errors": errors}));
    Ok(())
}

async fn fetch(
    http: &reqwest::Client,
    port: u16,
    volume: &Volume,
    corner: [usize; 3],
) -> Result<f64> {
    let select = corner.map(|start| format!("{start}:{}", start + volume.window)).join(",");
    let url = format!("http://127.0.0.1:{port}/arrays/?format=npy&select={select}");
    let start = Instant::now();
    let body = http.get(url).send().await?.error_for_status()?.bytes().await?;
    let delay = start.elapsed().as_secs_f64();
    match volume.has_at(corner, &Slab::from_npy(body)?) {
        true => Ok(delay),
        false => Err(format!("wrong values at {select}").into()),
    }
}

/// Sleeps for 1 ms again and again while a read runs, on a runtime with one thread.
pub async fn timer(job: &Job) -> Result<()> {
    let (array, rows) = (Array::open(job.get::<String>("place")?).await?, job.get::<u64>("rows")?);
    let mut delays = Vec::new();
    let read = tokio::spawn(async move { array.read(0..rows).await });
    while !read.is_finished() {
        let start = Instant::now();
        tokio::time::sleep(Duration::from_millis(1)).await;
        delays.push(start.elapsed().as_secs_f64());
    }
    let (slab, expected) = (read.await??, job.input()?);
    let errors = if slab.as_bytes() == expected { vec![] } else { vec!["wrong values"] };
    println!("{}", json!({"delays": delays, "errors": errors}));
    Ok(())
}

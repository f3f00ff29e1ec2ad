//! What every Rust runner shares: it reads a job from standard input, times it, and prints each
//! repeat as a line of JSON. `measure.py` makes the jobs.

use std::{collections::BTreeMap, ops::Range, time::Instant};

use crc_fast::{CrcAlgorithm, Digest};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A box in an array, as one range for each axis.
pub type Region = Vec<Range<u64>>;

pub struct Job(Value);

impl Job {
    pub fn from_stdin() -> Result<Job> {
        Ok(Job(serde_json::from_reader(std::io::stdin().lock())?))
    }

    pub fn get<T: DeserializeOwned>(&self, field: &str) -> Result<T> {
        T::deserialize(&self.0[field]).map_err(|error| format!("job's {field}: {error}").into())
    }

    /// The values that a write stores.
    pub fn input(&self) -> Result<Vec<u8>> {
        let mut values = std::fs::read(self.get::<String>("input")?)?;
        let (len, copies) = (values.len(), self.get::<usize>("copies")?);
        values.reserve_exact(len * (copies - 1));
        (1..copies).for_each(|_| values.extend_from_within(..len));
        Ok(values)
    }

    /// For each repeat, opens its place and then times `work`, whose outputs are checksummed.
    pub fn run<H, O: AsRef<[u8]>>(
        &self,
        mut open: impl FnMut(&str) -> Result<H>,
        mut work: impl FnMut(H) -> Result<Vec<O>>,
    ) -> Result<()> {
        let mut patience: f64 = self.get("patience")?;
        for place in self.get::<Vec<String>>("places")? {
            let handle = open(&place)?;
            let (start, cpu_start) = (Instant::now(), cpu_seconds());
            let outputs = work(handle)?;
            let (seconds, cpu) = (start.elapsed().as_secs_f64(), cpu_seconds() - cpu_start);

            let mut digest = Digest::new(CrcAlgorithm::Crc32IsoHdlc);
            outputs.iter().for_each(|output| digest.update(output.as_ref()));
            let (crc, peak) = (digest.finalize(), peak_bytes());
            let sample = json!({"seconds": seconds, "cpu": cpu, "peak": peak, "crc": crc});
            println!("{sample}");
            patience -= seconds;
            if patience < 0.0 {
                break;
            }
        }
        Ok(())
    }
}

/// Runs each future as a task, `limit` at once, and returns the results in order.
pub async fn in_tasks<T: Send + 'static>(
    futures: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
    limit: usize,
) -> Result<Vec<T>> {
    let (mut tasks, mut results) = (JoinSet::new(), BTreeMap::new());
    for (index, future) in futures.into_iter().enumerate() {
        if tasks.len() == limit {
            results.extend(tasks.join_next().await.transpose()?);
        }
        tasks.spawn(async move { (index, future.await) });
    }
    results.extend(tasks.join_all().await);
    results.into_values().collect()
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn cpu_seconds() -> f64 {
    let mut time = libc::timespec::default();
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

#[cfg(not(unix))]
fn cpu_seconds() -> f64 {
    f64::NAN
}

/// Known on Linux only. `getrusage` would count the memory of the parent process as well.
fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

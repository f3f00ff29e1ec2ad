//! Lets work that is interrupted clear away its temporary files and unfinished uploads.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};
use tokio::runtime::{Handle, Runtime};
use tokio::time::{sleep, timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// How long the clearing away may take.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The error of work that a signal ended.
#[derive(Debug)]
struct Interrupted(c_int);

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

/// The number of the signal that has come, or 0.
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    /// From now on, Ctrl-C or SIGTERM only cancels work. A second signal ends the process at once.
    pub fn catch() -> Result<Signals> {
        let (received, is_repeated) =
            (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, is_repeated.clone())?;
            flag::register(signal, is_repeated.clone())?;
            flag::register_usize(signal, received.clone(), signal as usize)?;
        }
        Ok(Signals(received))
    }

    /// Drops the work at a signal, and does not begin it after one.
    pub async fn cancelling<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let signal = async {
            while self.0.load(SeqCst) == 0 {
                sleep(POLL_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            () = signal => {}
            outcome = work => return Ok(outcome),
        }
        // An upload is aborted by a task of its own.
        let tasks = async {
            while Handle::current().metrics().num_alive_tasks() > 0 {
                sleep(POLL_INTERVAL).await;
            }
        };
        _ = timeout(GRACE_PERIOD, tasks).await;
        Err(Error::msg(Interrupted(self.0.load(SeqCst) as c_int)))
    }
}

/// Ends the runtime. If the command was interrupted, the process then dies of that signal, as a shell
/// expects.
pub fn shut_down(runtime: Runtime, outcome: &Result<()>) {
    match outcome.as_ref().err().and_then(Error::downcast_ref) {
        Some(&Interrupted(signal)) => {
            // A file that is being written is removed by the thread that writes it.
            runtime.shutdown_timeout(GRACE_PERIOD);
            _ = low_level::emulate_default_handler(signal);
        }
        // Reading ahead for a consumer that has left must not delay the exit.
        None => runtime.shutdown_background(),
    }
}

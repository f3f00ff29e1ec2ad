//! When to try a failed request again.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Error, ErrorKind, Mark, Result};
use crate::store::asked_wait;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The patience with an endpoint that has never answered and takes no connection.
const UNREACHABLE: Duration = Duration::from_secs(2);
/// How often a stale file is opened, where there is no pause between attempts.
pub(crate) const REOPENS: usize = 100;

/// The failures of one request so far.
#[derive(Default)]
pub(super) struct Backoff {
    since: Option<Instant>,
    failures: u32,
}

impl Backoff {
    /// The pause before the next attempt, or the error again if there is to be none.
    pub fn next_pause(
        &mut self,
        error: Error,
        patience: Duration,
        answered: bool,
    ) -> Result<Duration> {
        let may_pass = error.kind() == ErrorKind::Unavailable || error.is(Mark::Stale);
        if !may_pass || error.is(Mark::GivenUp) {
            return Err(error);
        }
        let mistyped = error.is(Mark::Unreachable) && !answered;
        let patience = if mistyped { UNREACHABLE.min(patience) } else { patience };
        let spent = self.since.get_or_insert_with(Instant::now).elapsed();
        self.failures += 1;
        if let Some(wait) = asked_wait(&error, patience.saturating_sub(spent))? {
            tracing::debug!(%error, attempt = self.failures, ?wait, "retrying");
            return Ok(wait);
        }
        if spent >= patience {
            return Err(error
                .marked(Mark::GivenUp)
                .advise(format_args!("gave up after attempt {} in {spent:.1?}", self.failures)));
        }
        tracing::debug!(%error, attempt = self.failures, "retrying");
        let longest = (FIRST_PAUSE * (1 << self.failures.min(10))).min(LONGEST_PAUSE);
        Ok(longest.mul_f64(fastrand::f64()).min(patience - spent))
    }
}

/// Repeats a blocking read of a local file that another host replaced while it was open.
pub(crate) fn reopening<T>(mut read: impl FnMut() -> Result<T>) -> Result<T> {
    let is_stale = |outcome: &Result<T>| outcome.as_ref().is_err_and(|error| error.is(Mark::Stale));
    (1..REOPENS).map(|_| read()).find(|outcome| !is_stale(outcome)).unwrap_or_else(read)
}

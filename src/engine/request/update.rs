//! Compare-and-swap on one key.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until, timeout};

use super::client::KEY_RATE_PAUSE;
use super::retry::Backoff;
use super::{Fetched, StoreClient};
use crate::engine::budget::Permit;
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::remedy;
use crate::store::{Claim, Condition, Get, Put, Version, blocking};

const SHORTEST_ATTEMPT: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The state of a loop that reads an object, changes it, and puts it back unless another writer came
/// first. It starts out assuming that the object is absent.
///
/// A lost put may have been applied all the same, so the change must be safe to make twice, or must
/// leave a mark in the note.
///
/// Once a writer has lost a race, the engine's writers of that key go in order of arrival, and on
/// local disk other processes wait for it too. So a slow writer cannot lose for ever.
pub(crate) struct Update<'a> {
    client: &'a StoreClient,
    key: &'a str,
    limit: u64,
    beneath: Option<&'a str>,
    condition: Condition,
    /// When the last read began.
    read_at: Option<Instant>,
    /// When the version was last seen to change. While others get ahead, this writer keeps trying.
    progress_at: Instant,
    /// Why the last put was lost, and how long its attempt took.
    lost: Option<(Error, Duration)>,
    conflicts: u32,
    backoff: Backoff,
    unclear: bool,
    lock: Option<OwnedMutexGuard<()>>,
    claim: Option<(Claim, Permit)>,
}

impl<'a> Update<'a> {
    pub fn new(client: &'a StoreClient, key: &'a str, limit: u64) -> Result<Update<'a>> {
        client.check_updatable(key)?;
        Ok(Update {
            client,
            key,
            limit,
            beneath: None,
            condition: Condition::Absent,
            read_at: None,
            progress_at: Instant::now(),
            lost: None,
            conflicts: 0,
            backoff: Backoff::default(),
            unclear: false,
            lock: None,
            claim: None,
        })
    }

    /// Fails where a put would have to make this folder again.
    pub fn beneath(self, folder: &'a str) -> Update<'a> {
        Update { beneath: Some(folder), ..self }
    }

    /// Whether a put ended without a reply, so that it may have been applied.
    pub fn was_unclear(&self) -> bool {
        self.unclear
    }

    /// Reads the object at once, and leaves the loop as it is.
    pub async fn peek(&self) -> Result<Option<Fetched>> {
        self.client.get(self.key, Get { for_update: true, ..Get::default() }, self.limit).await
    }

    /// Pauses after a lost put, and waits for the writers that are ahead.
    pub async fn wait(&mut self) -> Result<()> {
        self.claim = None;
        let mut resume = None;
        match &self.lost {
            Some((error, _)) if !is_lost_race(error) => {
                self.lock = None;
                self.client.back_off(&mut self.backoff, error.clone()).await?;
            }
            // A wrong guess that the object is absent is no race.
            Some((_, attempt)) if self.read_at.is_some() => {
                self.client.engine()?.counters().conflicts.add(1);
                self.conflicts += 1;
                let longest = *attempt * (1 << self.conflicts.min(4));
                resume = Some(Instant::now() + longest.min(LONGEST_PAUSE).mul_f64(fastrand::f64()));
            }
            _ => {}
        }
        let (client, locks) = (self.client, &self.client.engine()?.0.update_locks);
        // A key has a lock only from the first lost race until its queue is empty. A single writer
        // would not notice a race between its own threads, so they always queue.
        let lock = match resume.is_some() || client.policy.single_writer {
            true => Some(locks.find_or_create::<Mutex<()>>(client.store_id, self.key)),
            false => locks.find(client.store_id, self.key),
        };
        if let Some(lock) = lock.filter(|_| self.lock.is_none()) {
            // A holder that hangs is passed, since no promise to many writers rests on the lock.
            self.lock = timeout(client.policy.timeout, lock.lock_owned()).await.ok();
        }
        if let Some(resume) = resume {
            sleep_until(resume).await;
            if client.store.direct().is_some()
                && let Some(permit) = client.budgets()?.try_claim()
            {
                let (store, key) = (client.store.clone(), self.key.to_owned());
                let claim = move || Ok(store.direct().and_then(|disk| disk.claim(&key)));
                self.claim = blocking(claim).await?.zip(Some(permit));
            }
        }
        self.read_at = Some(Instant::now());
        Ok(())
    }

    /// Reads the version that the next put will replace. After a lost put it pauses first.
    pub async fn read(&mut self) -> Result<Option<Fetched>> {
        self.wait().await?;
        let current = self.peek().await?;
        self.expect(current.as_ref().map(Fetched::pin)).map(|_| current)
    }

    /// Like `read`, with a buffer permit of `bytes` for the attempt. Drop it before the next.
    pub async fn read_with_buffer(&mut self, bytes: u64) -> Result<(Option<Fetched>, Permit)> {
        self.wait().await?;
        let request = Get { for_update: true, ..Get::default() };
        let (current, permit) =
            self.client.get_with_buffer(self.key, request, self.limit, bytes).await?;
        self.expect(current.as_ref().map(Fetched::pin)).map(|_| (current, permit))
    }

    /// Takes the version of the object, if there is one, and gives the condition of the next put.
    pub fn expect(&mut self, found: Option<Option<Version>>) -> Result<Condition> {
        let lost = self.lost.take();
        if self.client.policy.single_writer {
            return Ok(Condition::Always);
        }
        let condition = match found {
            None => Condition::Absent,
            Some(Some(version)) => Condition::At(version),
            Some(None) => {
                return Err(
                    cannot_swap("the store gave no version").at(self.client.describe(self.key))
                );
            }
        };
        if condition != self.condition {
            (self.condition, self.progress_at) = (condition, Instant::now());
        } else if let Some((error, _)) =
            lost.filter(|(error, _)| is_lost_race(error) && !error.is(Mark::Deferred))
            && self.progress_at.elapsed() > self.client.policy.retry
        {
            return Err(error.advise("the store keeps refusing the version that it gives"));
        }
        Ok(self.condition.clone())
    }

    /// Puts the new content, and says whether it is known to have been stored.
    pub async fn put(&mut self, content: Bytes, note: Option<String>) -> Result<bool> {
        let (client, key, beneath) = (self.client, self.key, self.beneath);
        if client.policy.single_writer {
            let attempt = || client.put_once(key, beneath, Put::new(content.clone()));
            let _lock = self.lock.take();
            return client.retrying(key, attempt).await.map(|()| true);
        }
        let request = Put { content, note, condition: self.condition.clone() };
        let outcome = client.put_guarded(key, beneath, request).await;
        self.settle(outcome)
    }

    /// Takes the outcome of a put, and says whether it is known to have been stored.
    pub fn settle(&mut self, outcome: Result<()>) -> Result<bool> {
        self.claim = None;
        let Err(error) = outcome else {
            (self.backoff, self.lock) = (Backoff::default(), None);
            return Ok(true);
        };
        let error = error.at(self.client.describe(self.key));
        match error.kind() {
            // Only an answer ends an outage. Other writers' progress says nothing of this one's puts.
            _ if is_lost_race(&error) => self.backoff = Backoff::default(),
            ErrorKind::Unavailable if !error.is(Mark::GivenUp) => self.unclear = true,
            _ => return Err(error),
        }
        let shortest = if error.is(Mark::KeyRate) { KEY_RATE_PAUSE } else { SHORTEST_ATTEMPT };
        let attempt = self.read_at.map_or(Duration::ZERO, |at| at.elapsed());
        self.lost = Some((error, attempt.max(shortest)));
        Ok(false)
    }
}

impl StoreClient {
    /// Refuses work that ends in an [`Update`], before any of it is done.
    pub fn check_updatable(&self, key: &str) -> Result<()> {
        self.check_writable(key)?;
        if !self.policy.single_writer && !self.store.capabilities().compare_and_swap {
            return Err(cannot_swap("the store cannot compare and swap").at(self.describe(key)));
        }
        Ok(())
    }
}

/// A put that came too soon after another has lost to it too, and is no sign of an outage.
fn is_lost_race(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict || (error.is(Mark::KeyRate) && error.wait().is_none())
}

fn cannot_swap(why: &str) -> Error {
    Error::unsupported(format_args!("this write could undo another writer's, since {why}"))
        .advise(remedy::single_writer())
}

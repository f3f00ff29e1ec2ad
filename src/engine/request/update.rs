//! Compare-and-swap on one key.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::retry::Backoff;
use super::{Fetched, StoreClient};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{Condition, Get, Put};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The state of a loop that reads an object, changes it, and puts it back unless another writer came
/// first. It starts out assuming that the object is absent.
///
/// A lost put may have been applied all the same, so the change must be safe to make twice, or must
/// leave a mark in the note.
pub(crate) struct Update<'a> {
    client: &'a StoreClient,
    key: &'a str,
    limit: u64,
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
}

impl<'a> Update<'a> {
    pub fn new(client: &'a StoreClient, key: &'a str, limit: u64) -> Result<Update<'a>> {
        client.check_updatable(key)?;
        Ok(Update {
            client,
            key,
            limit,
            condition: Condition::Absent,
            read_at: None,
            progress_at: Instant::now(),
            lost: None,
            conflicts: 0,
            backoff: Backoff::default(),
            unclear: false,
        })
    }

    /// Whether a put ended without a reply, so that it may have been applied.
    pub fn was_unclear(&self) -> bool {
        self.unclear
    }

    /// Reads the object at once, and leaves the loop as it is.
    pub async fn peek(&self) -> Result<Option<Fetched>> {
        self.client.get(self.key, Get { for_update: true, ..Get::default() }, self.limit).await
    }

    /// Reads the version that the next put will replace. After a lost put it pauses first.
    pub async fn read(&mut self) -> Result<Option<Fetched>> {
        let lost = self.lost.take();
        if let Some((error, attempt)) = &lost {
            self.pause(error, *attempt).await?;
        }
        self.read_at = Some(Instant::now());
        let current = self.peek().await?;
        if self.client.policy.single_writer {
            return Ok(current);
        }
        let condition = match current.as_ref().map(Fetched::pin) {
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
            lost.filter(|(error, _)| error.kind() == ErrorKind::Conflict)
            && self.progress_at.elapsed() > self.client.policy.retry
        {
            return Err(error.advise("the store keeps refusing the version that it gives"));
        }
        Ok(current)
    }

    /// Puts the new content, and says whether it is known to have been stored.
    pub async fn put(&mut self, content: Bytes, note: Option<String>) -> Result<bool> {
        if self.client.policy.single_writer {
            return self.client.put(self.key, content).await.map(|()| true);
        }
        let request = Put { content, note, condition: self.condition.clone() };
        let Err(error) = self.client.put_once(self.key, request).await else {
            self.backoff = Backoff::default();
            return Ok(true);
        };
        let error = error.at(self.client.describe(self.key));
        match error.kind() {
            // Only an answer ends an outage. Other writers' progress says nothing of this one's puts.
            ErrorKind::Conflict => self.backoff = Backoff::default(),
            ErrorKind::Unavailable => self.unclear = true,
            _ => return Err(error),
        }
        self.lost = Some((error, self.read_at.map_or(Duration::ZERO, |at| at.elapsed())));
        Ok(false)
    }

    async fn pause(&mut self, error: &Error, attempt: Duration) -> Result<()> {
        if error.kind() != ErrorKind::Conflict {
            return self.backoff.wait(self.client, error.clone()).await;
        }
        // A wrong guess that the object is absent is no race.
        if self.read_at.is_some() {
            self.client.engine()?.0.counters.conflicts.add(1);
            self.conflicts += 1;
            let longest = attempt.max(Duration::from_micros(500)) * (1 << self.conflicts.min(4));
            tokio::time::sleep(longest.min(LONGEST_PAUSE).mul_f64(fastrand::f64())).await;
        }
        Ok(())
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

fn cannot_swap(why: &str) -> Error {
    Error::unsupported(format_args!("this write could undo another writer's, since {why}"))
        .advise("if nothing else writes here, set the option `single_writer`")
}

//! Checks a stored member's CRC-32 although it is read in ranges, in any order and on any thread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use zlib_rs::crc32::{crc32, crc32_combine};

use crate::error::{Error, Result};

/// Past this many runs the shortest is forgotten. A whole read leaves few, and long ones.
const MAX_RUNS: usize = 1024;

pub(super) struct CrcCheck {
    name: Arc<str>,
    member: Range<u64>,
    expected: u32,
    /// What has been read, by where it starts. No two runs touch.
    runs: Mutex<BTreeMap<u64, Run>>,
}

#[derive(Clone, Copy)]
struct Run {
    end: u64,
    crc: u32,
}

impl CrcCheck {
    pub(super) fn new(name: Arc<str>, member: Range<u64>, expected: u32) -> CrcCheck {
        CrcCheck { name, member, expected, runs: Mutex::default() }
    }

    /// Counts `bytes` from `offset` as read. Once a damaged member is covered, every call fails.
    pub(super) fn add(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (mut next, end) = (offset, offset + bytes.len() as u64);
        let mut runs = self.runs.lock();
        while let Some(gap) = first_gap(&runs, next..end) {
            let new = &bytes[(gap.start - offset) as usize..(gap.end - offset) as usize];
            let crc = parking_lot::MutexGuard::unlocked(&mut runs, || crc32(0, new));
            // Another thread may have counted some of it meanwhile.
            if first_gap(&runs, gap.clone()).as_ref() == Some(&gap) {
                next = gap.end;
                insert(&mut runs, gap, crc);
            }
        }
        match runs.get(&self.member.start) {
            Some(run) if run.end == self.member.end && run.crc != self.expected => {
                Err(crc_mismatch(&self.name))
            }
            _ => Ok(()),
        }
    }
}

fn first_gap(runs: &BTreeMap<u64, Run>, within: Range<u64>) -> Option<Range<u64>> {
    let before = runs.range(..=within.start).next_back();
    let start = before.map_or(within.start, |(_, run)| run.end.max(within.start));
    let end = runs.range(start..).next().map_or(within.end, |(&next, _)| next.min(within.end));
    (start < end).then_some(start..end)
}

fn insert(runs: &mut BTreeMap<u64, Run>, Range { mut start, mut end }: Range<u64>, mut crc: u32) {
    if let Some((&from, before)) = runs.range(..start).next_back()
        && before.end == start
    {
        (start, crc) = (from, crc32_combine(before.crc, crc, end - start));
    }
    if let Some(after) = runs.remove(&end) {
        (end, crc) = (after.end, crc32_combine(crc, after.crc, after.end - end));
    }
    runs.insert(start, Run { end, crc });
    if runs.len() > MAX_RUNS
        // The first run stays, since it may be a header that is never read again.
        && let Some((&shortest, _)) = runs.iter().skip(1).min_by_key(|(start, run)| run.end - **start)
    {
        runs.remove(&shortest);
    }
}

fn crc_mismatch(name: &str) -> Error {
    Error::corrupt(format_args!("zip member {name:?} is damaged: its CRC-32 does not match"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_comes_with_the_last_byte_whatever_the_order_and_overlap() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let content: Vec<u8> = (0..100).map(|_| random.u8(..)).collect();
            let sound = CrcCheck::new("a".into(), 7..107, crc32(0, &content));
            let damaged = CrcCheck::new("a".into(), 7..107, !crc32(0, &content));
            let mut seen = [false; 100];
            for _ in 0..60 {
                let start = random.usize(..110).saturating_sub(10);
                let range = start..(start + random.usize(..30)).min(100);
                seen[range.clone()].fill(true);
                let (offset, bytes) = (7 + start as u64, &content[range]);
                sound.add(offset, bytes).unwrap();
                assert_eq!(damaged.add(offset, bytes).is_err(), seen == [true; 100], "{seed}");
            }
        }
    }

    #[test]
    fn scattered_reads_take_bounded_memory_and_spare_a_later_whole_read() {
        let content = vec![1; 10_000];
        let check = CrcCheck::new("a".into(), 0..10_000, 0);
        for offset in (0..10_000).step_by(2) {
            check.add(offset, &[1]).unwrap();
        }
        assert_eq!(check.runs.lock().len(), MAX_RUNS);
        check.add(5_000, &content[5_000..]).unwrap();
        assert!(check.add(1, &content[1..5_000]).is_err());
    }
}

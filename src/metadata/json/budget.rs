//! Keeps count of the memory that a document takes as it is parsed.
//!
//! Values take up to fifty times the memory of their text, mostly in small pieces whose allocation
//! can only succeed or abort the process. So the parser asks first.

use std::hint::black_box;

use crate::error::{Error, Result};

const LIMIT: usize = 2 << 30;
/// How much may be taken between two checks. Nearly every document stays within the first step.
const STEP: usize = 32 << 20;

pub(super) struct MemoryBudget {
    taken: usize,
    /// Up to here, memory is known to be there.
    checked: usize,
}

impl MemoryBudget {
    pub fn new() -> MemoryBudget {
        MemoryBudget { taken: 0, checked: STEP }
    }

    /// Call it before allocating about `bytes`.
    pub fn take(&mut self, bytes: usize) -> Result<()> {
        self.taken = self.taken.saturating_add(bytes);
        if self.taken <= self.checked {
            return Ok(());
        }
        if self.taken > LIMIT {
            return Err(Error::too_large(
                "the JSON is too large: parsed, it is over the limit of 2 GiB",
            ));
        }
        // A list or an object that grows may double all there is. The pages are never touched.
        let mut trial = Vec::<u8>::new();
        trial
            .try_reserve_exact(self.taken + 2 * STEP)
            .map_err(|_| Error::too_large("the JSON is too large for the memory available"))?;
        black_box(trial);
        self.checked = LIMIT.min(self.taken + STEP);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sum_is_limited() {
        let mut budget = MemoryBudget::new();
        budget.take(LIMIT / 2).unwrap();
        budget.take(LIMIT / 2).unwrap();
        assert!(budget.take(1).unwrap_err().to_string().contains("limit of 2 GiB"));
    }
}

//! The settings of pcodec, as numcodecs names them.

use std::num::NonZeroUsize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PcodecSettings {
    pub level: u8,
    /// Whether to leave out the search for common factors.
    pub classic: bool,
    pub delta: PcodecDelta,
    /// The most numbers that are compressed together.
    pub page_len: NonZeroUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PcodecDelta {
    Auto,
    None,
    /// Differences of this order.
    Consecutive(u8),
    Lookback,
}

impl Default for PcodecSettings {
    fn default() -> PcodecSettings {
        const PAGE_LEN: NonZeroUsize = NonZeroUsize::new(1 << 18).unwrap();
        PcodecSettings { level: 8, classic: false, delta: PcodecDelta::Auto, page_len: PAGE_LEN }
    }
}

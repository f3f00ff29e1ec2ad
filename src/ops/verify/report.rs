//! What a check has found.

use std::fmt;

use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};

/// The outcome of [`verify`](crate::verify()).
#[derive(Clone, Debug)]
#[must_use = "damage is no error of the check, and shows only in its report"]
pub struct Report {
    findings: Vec<Finding>,
    chunks: u64,
}

impl Report {
    /// The faults and then the warnings, each sorted by place.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// How many stored chunks were checked, damaged ones included. An array of a single file is one.
    pub fn chunks(&self) -> u64 {
        self.chunks
    }

    /// Whether nothing was found but warnings.
    pub fn is_sound(&self) -> bool {
        self.findings.iter().all(Finding::is_warning)
    }
}

/// Something that is wrong in a store. It displays as one line with its place and its cause.
#[derive(Clone, Debug)]
pub struct Finding {
    cause: Error,
    is_warning: bool,
}

impl Finding {
    /// Whether every value reads correctly in spite of it.
    pub fn is_warning(&self) -> bool {
        self.is_warning
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

/// A report that is being written.
#[derive(Default)]
pub(super) struct ReportBuilder {
    findings: Mutex<Vec<Finding>>,
    chunks: Mutex<u64>,
}

impl ReportBuilder {
    pub fn fault(&self, cause: Error) {
        self.findings.lock().push(Finding { cause, is_warning: false });
    }

    pub fn warn(&self, cause: Error) {
        self.findings.lock().push(Finding { cause, is_warning: true });
    }

    pub fn count_chunk(&self) {
        *self.chunks.lock() += 1;
    }

    /// Notes an error that lies in what is stored, and passes on any other.
    pub fn record_damage<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        use ErrorKind::{Corrupt, MissingChunk, TooLarge, Unsupported};
        match outcome {
            Err(error)
                if matches!(error.kind(), Corrupt | MissingChunk | TooLarge | Unsupported) =>
            {
                self.fault(error);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    pub fn into_report(self) -> Report {
        let mut findings = self.findings.into_inner();
        findings.sort_by_cached_key(|finding| (finding.is_warning, finding.to_string()));
        Report { findings, chunks: self.chunks.into_inner() }
    }
}

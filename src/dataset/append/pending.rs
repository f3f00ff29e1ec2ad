//! Lists the appends that are not yet visible, and abandons one.

use std::ops::Range;

use super::claim::write_labels_and;
use super::dimension::Dimension;
use super::values::Checked;
use super::{labels, protocol};
use crate::catalog::{ClaimState, LedgerClaim, concurrently};
use crate::dataset::variable::Variable;
use crate::error::Result;
use crate::handles::{Group, Node};
use crate::slab::Slab;

/// An append that has claimed its rows, which are not yet visible. Its worker may be alive or dead.
#[derive(Clone, Debug)]
pub struct PendingAppend {
    dimension: String,
    labels: Slab,
    claim: LedgerClaim,
}

impl PendingAppend {
    /// The dimension along which it appends.
    pub fn dimension(&self) -> &str {
        &self.dimension
    }

    /// The rows that it has claimed.
    pub fn rows(&self) -> Range<u64> {
        self.claim.rows()
    }

    /// Its labels, decoded as the coordinate's values are.
    pub fn labels(&self) -> &Slab {
        &self.labels
    }

    /// The variables that it gives values, sorted.
    pub fn variables(&self) -> &[String] {
        &self.claim.variables
    }

    /// Whether its rows are written, so that it waits only for earlier appends or to be published.
    pub fn is_complete(&self) -> bool {
        self.claim.state == ClaimState::Complete
    }

    /// Those in the ledgers of these coordinates.
    pub(super) async fn all_of(coordinates: Vec<Variable>) -> Result<Vec<PendingAppend>> {
        let each = coordinates.into_iter().map(PendingAppend::along).collect();
        Ok(concurrently(each).await?.concat())
    }

    async fn along(coordinate: Variable) -> Result<Vec<PendingAppend>> {
        let node = Node::from(coordinate.array());
        let claims = node.catalog().ledger(node.path()).await?.unwrap_or_default().claims;
        let pending = |claim: LedgerClaim| {
            let labels = labels::decode(&coordinate, &claim.labels);
            let labels = labels.map_err(|error| error.at(coordinate.url()))?;
            Ok(PendingAppend { dimension: coordinate.name().to_owned(), labels, claim })
        };
        claims.into_iter().map(pending).collect()
    }

    /// Says whether it was abandoned, and had not been completed first.
    pub(super) async fn abandon(&self, group: &Group) -> Result<bool> {
        let dimension = &Dimension::open(group, &self.dimension).await?;
        let (labels, rows) = (&self.claim.labels, &self.claim.rows());
        // First, so that its worker can no longer commit what is about to be overwritten.
        let mut ledger = protocol::abandon(dimension, labels, rows, ClaimState::Abandoned).await?;
        let own = protocol::position(&ledger, labels, rows);
        if own.is_some_and(|own| ledger.claims[own].state == ClaimState::Abandoned) {
            let mut blanks = Vec::new();
            for array in dimension.variables() {
                let missing = Checked::missing(&array.variable)?;
                blanks.push((array, missing.map_or_else(|| Checked::fill(&array.variable), Ok)?));
            }
            write_labels_and(dimension, labels, blanks, &Vec::from_iter(rows.clone())).await?;
            ledger = protocol::abandon(dimension, labels, rows, ClaimState::Complete).await?;
        }
        protocol::publish(dimension, &ledger).await?;
        Ok(labels.first().is_some_and(|first| ledger.abandoned.contains(first)))
    }
}

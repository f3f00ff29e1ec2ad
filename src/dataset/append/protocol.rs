//! The steps by which an append claims its rows, commits them and makes them visible.
//!
//! Each step is safe to repeat, by any process, whatever became of an earlier attempt.

use std::collections::HashSet;
use std::ops::Range;

use super::dimension::Dimension;
use super::labels::StoredLabels;
use crate::catalog::{ClaimState, Ledger, LedgerClaim, StoredLabel, concurrently};
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;

/// What an append asks for.
pub(super) struct Request {
    pub labels: StoredLabels,
    /// The variables that are given values, sorted.
    pub variables: Vec<String>,
    pub ascending: bool,
}

/// The rows of an append.
#[derive(Clone)]
pub(super) struct Grant {
    pub rows: Range<u64>,
    /// If they are written already: the ledger that showed it.
    pub complete_in: Option<Ledger>,
}

/// Finds the rows of an earlier append of these labels, or claims new ones.
pub(super) async fn claim(dimension: &Dimension, request: &Request) -> Result<Grant> {
    let (catalog, name) = (&dimension.catalog, dimension.name.as_str());
    loop {
        let attempt = catalog.update_ledger(name, |before| async move {
            let (lengths, coordinate) = dimension.fetch_lengths_and_labels().await?;
            let mut ledger = before.clone().unwrap_or_default();
            let decided = match check(dimension, &ledger, &lengths).await {
                Ok(()) => decide(&mut ledger, dimension, request, &coordinate),
                Err(error) => Err(error),
            };
            // What was read counts only if the ledger stayed as it was. A swap tests that itself.
            match decided {
                Ok(grant) if ledger != before.clone().unwrap_or_default() => {
                    Ok((Some(ledger), Some(grant)))
                }
                _ if catalog.ledger(name).await? != before => Ok((None, None)),
                decided => Ok((None, Some(decided?))),
            }
        });
        if let Some(grant) = attempt.await? {
            return Ok(grant);
        }
    }
}

/// Adds a claim to the ledger if the append needs one. `coordinate` has the labels that are stored.
fn decide(
    ledger: &mut Ledger,
    dimension: &Dimension,
    request: &Request,
    coordinate: &[StoredLabel],
) -> Result<Grant> {
    let Request { labels, variables, ascending } = request;
    let claimed = || ledger.claims.iter().flat_map(|claim| &claim.labels);
    let taken: HashSet<&StoredLabel> = coordinate.iter().chain(claimed()).collect();
    let abandoned: HashSet<&StoredLabel> = ledger.abandoned.iter().collect();
    // An abandoned label is free again once `resize` has cut its row off.
    if let Some(at) = labels.position(|label| abandoned.contains(label) && taken.contains(label)) {
        return Err(was_abandoned(labels, at));
    }
    if let Some(own) = ledger.claims.iter().find(|claim| claim.labels == labels.stored) {
        if own.variables != *variables {
            let problem = format!(
                "an append of these labels is pending with the variables {:?}, not {variables:?}",
                own.variables
            );
            let advice = format_args!("give the same variables, or {}", remedy::ABANDON);
            return Err(conflict(problem).advise(advice));
        }
        let complete_in = (own.state == ClaimState::Complete).then(|| ledger.clone());
        return Ok(Grant { rows: own.rows(), complete_in });
    }
    if let Ok(rows) = labels.rows_in(coordinate) {
        let end = rows.iter().max().map_or(coordinate.len() as u64, |last| last + 1);
        let rows = rows.into_iter().min().unwrap_or(end)..end;
        return Ok(Grant { rows, complete_in: Some(ledger.clone()) });
    }
    if let Some(at) = labels.position(|label| taken.contains(label)) {
        let problem = format!(
            "the label {} belongs to an earlier append, whose labels are not the same as these",
            labels.describe(at)
        );
        let advice =
            format_args!("append only new labels, and write to the others {}", remedy::BY_LABEL);
        return Err(Error::new(ErrorKind::AlreadyExists, problem).advise(advice));
    }
    if *ascending {
        labels.check_ascending(claimed().last().or(coordinate.last()))?;
    }
    let start = ledger.claimed_rows().map_or(coordinate.len() as u64, |rows| rows.end);
    let (labels, variables) = (labels.stored.clone(), variables.clone());
    let claim = LedgerClaim { start, labels, variables, state: ClaimState::Open };
    let (rows, reused) = (claim.rows(), claim.labels.iter().collect::<HashSet<_>>());
    dimension.check_length(rows.end)?;
    ledger.abandoned.retain(|label| !reused.contains(label));
    if ledger.claims.is_empty() {
        ledger.arrays = dimension.arrays.iter().map(|array| array.name.clone()).collect();
    }
    ledger.claims.push(claim);
    Ok(Grant { rows, complete_in: None })
}

/// Fails unless the arrays, which had these lengths when the ledger was as it is, were changed only
/// by its appends.
async fn check(dimension: &Dimension, ledger: &Ledger, lengths: &[u64]) -> Result<()> {
    check_arrays(dimension, ledger).await?;
    if let Some((rows, end)) = ledger.claimed_rows().zip(ledger.complete_end()) {
        return check_lengths(dimension, lengths, |len| (rows.start..=end).contains(&len));
    }
    let (name, wanted) = (&dimension.name, lengths[dimension.coordinate]);
    let Some(at) = lengths.iter().position(|&len| len != wanted) else { return Ok(()) };
    let problem = format!(
        "the dimension {name:?} has the lengths {wanted} in {name:?} and {} in {:?}",
        lengths[at], dimension.arrays[at].name
    );
    Err(Error::invalid(problem)
        .advise(format_args!("first give its arrays one length with {}", remedy::RESIZE)))
}

fn check_lengths(dimension: &Dimension, lengths: &[u64], fits: impl Fn(u64) -> bool) -> Result<()> {
    let Some(at) = lengths.iter().position(|&len| !fits(len)) else { return Ok(()) };
    let problem = format!(
        "{:?} was given the length {} along {:?} while appends were pending",
        dimension.arrays[at].name, lengths[at], dimension.name
    );
    Err(conflict(problem).advise(format_args!(
        "abandon them, then give the arrays one length with {}",
        remedy::RESIZE
    )))
}

/// Fails if a variable was added, since some pending append would leave its rows unwritten.
async fn check_arrays(dimension: &Dimension, ledger: &Ledger) -> Result<()> {
    if ledger.claims.is_empty() {
        return Ok(());
    }
    if let Some(new) = dimension.arrays.iter().find(|array| !ledger.includes(&array.name)) {
        let problem = format!("the variable {:?} was added while appends were pending", new.name);
        return Err(conflict(problem).advise("delete it, and add it again when none is pending"));
    }
    for name in ledger.arrays.iter().filter(|name| dimension.find(name).is_none()) {
        if dimension.catalog.fetch_array(name).await?.is_some() {
            let problem = format!("the variable {name:?} was added during this append");
            let advice = format!("run it again; if that fails too, {} first", remedy::CONSOLIDATE);
            return Err(conflict(problem).advise(advice));
        }
    }
    Ok(())
}

/// Marks a claim complete, and gives the ledger that has it so, unless it is visible already.
pub(super) async fn commit(
    dimension: &Dimension,
    labels: &StoredLabels,
    rows: &Range<u64>,
) -> Result<Option<Ledger>> {
    // They are read first, so no append has made them longer than the ledger allows.
    let lengths = &dimension.fetch_lengths().await?;
    let committed = dimension.catalog.update_ledger(&dimension.name, |ledger| async move {
        let mut ledger = ledger.ok_or_else(claim_lost)?;
        let abandoned: HashSet<&StoredLabel> = ledger.abandoned.iter().collect();
        if let Some(at) = labels.position(|label| abandoned.contains(label)) {
            return Err(was_abandoned(labels, at));
        }
        let Some(at) = position(&ledger, &labels.stored, rows) else {
            let (_, coordinate) = dimension.fetch_lengths_and_labels().await?;
            let found = coordinate.get(rows.start as usize..rows.end as usize);
            return if found == Some(&labels.stored) {
                Ok((None, None))
            } else {
                Err(claim_lost())
            };
        };
        check_arrays(dimension, &ledger).await?;
        let end = ledger.complete_end();
        check_lengths(dimension, lengths, |len| Some(len) <= end)?;
        let is_changed = ledger.claims[at].state != ClaimState::Complete;
        ledger.claims[at].state = ClaimState::Complete;
        Ok((is_changed.then(|| ledger.clone()), Some(ledger)))
    });
    committed.await
}

/// Makes the complete claims at the front of this ledger visible.
pub(super) async fn publish(dimension: &Dimension, ledger: &Ledger) -> Result<()> {
    let (catalog, name) = (&dimension.catalog, dimension.name.as_str());
    let Some((rows, end)) = ledger.claimed_rows().zip(ledger.complete_end()) else { return Ok(()) };
    if end == rows.start {
        return Ok(());
    }
    concurrently(dimension.variables().map(|array| array.grow(catalog, end)).collect()).await?;
    // So the coordinate's length is one that every array has reached.
    dimension.arrays[dimension.coordinate].grow(catalog, end).await?;
    let axes = dimension.arrays.iter().map(|array| (array.name.as_str(), array.axis));
    catalog.publish_length(&axes.collect::<Vec<_>>(), end).await?;
    // Until here, the claims kept other writers from publishing a length of their own.
    let dropped = catalog.update_ledger(name, |ledger| async move {
        let mut ledger = ledger.ok_or_else(claim_lost)?;
        let visible = ledger.claims.iter().take_while(|claim| claim.rows().end <= end).count();
        ledger.claims.drain(..visible);
        if ledger.claims.is_empty() {
            ledger.arrays.clear();
        }
        Ok(((visible > 0).then_some(ledger), ()))
    });
    dropped.await
}

/// Takes a claim from its worker, unless it is complete, and moves it on to `state`. Gives the
/// ledger as it then is.
pub(super) async fn abandon(
    dimension: &Dimension,
    labels: &[StoredLabel],
    rows: &Range<u64>,
    state: ClaimState,
) -> Result<Ledger> {
    let abandoned = dimension.catalog.update_ledger(&dimension.name, |ledger| async move {
        let mut ledger = ledger.ok_or_else(claim_lost)?;
        check_arrays(dimension, &ledger).await?;
        let Some(at) = position(&ledger, labels, rows) else { return Ok((None, ledger)) };
        match std::mem::replace(&mut ledger.claims[at].state, state) {
            ClaimState::Open => ledger.abandoned.extend_from_slice(labels),
            ClaimState::Abandoned if state == ClaimState::Complete => {}
            unchanged => {
                ledger.claims[at].state = unchanged;
                return Ok((None, ledger));
            }
        }
        Ok((Some(ledger.clone()), ledger))
    });
    abandoned.await
}

/// The index of a claim in the ledger.
pub(super) fn position(
    ledger: &Ledger,
    labels: &[StoredLabel],
    rows: &Range<u64>,
) -> Option<usize> {
    ledger.claims.iter().position(|claim| claim.rows() == *rows && claim.labels == labels)
}

fn conflict(problem: String) -> Error {
    Error::new(ErrorKind::Conflict, problem)
}

fn was_abandoned(labels: &StoredLabels, at: usize) -> Error {
    let problem = format!("the append of the label {} was abandoned", labels.describe(at));
    Error::new(ErrorKind::AlreadyExists, problem).advise(format_args!(
        "its row is kept for missing values, so write to it {}",
        remedy::BY_LABEL
    ))
}

fn claim_lost() -> Error {
    conflict("the ledger of appends was deleted or replaced during this append".into())
        .advise("run it again")
}

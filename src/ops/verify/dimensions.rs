//! Compares the lengths that the arrays of a group give to a dimension, and finds pending appends.

use std::collections::BTreeMap;

use super::report::ReportBuilder;
use crate::catalog::Survey;
use crate::engine::StoreClient;
use crate::error::Error;
use crate::store::{join, split};

/// Warns of a dimension with several lengths, as a worker leaves that dies between two arrays.
pub(super) fn compare(survey: &Survey, log: &ReportBuilder) {
    // For each group and dimension, the first array of each length.
    let mut dimensions = BTreeMap::<_, BTreeMap<u64, &str>>::new();
    for node in survey.nodes.values().flatten() {
        let (Some(array), Some(names)) = (&node.array, node.dimension_names()) else { continue };
        let (group, name) = split(&array.folder);
        for (dimension, &len) in names.into_iter().zip(&array.metadata.shape) {
            if survey.ledgers.include(&join(group, &dimension)) {
                continue;
            }
            let lens = dimensions.entry((array.client.describe(group), dimension)).or_default();
            lens.entry(len).or_insert(name);
        }
    }
    for ((group, dimension), lens) in dimensions {
        if lens.len() > 1 && !dimension.is_empty() {
            let lens: Vec<_> =
                lens.iter().map(|(len, name)| format!("{len} in {name:?}")).collect();
            let problem = format!(
                "the dimension {dimension:?} has the lengths {}, which xarray refuses",
                lens.join(" and ")
            );
            log.warn(Error::invalid(problem).at(group));
        }
    }
}

pub(super) fn find_pending(client: &StoreClient, survey: &Survey, log: &ReportBuilder) {
    for (folder, ledger) in &survey.ledgers.0 {
        let Some(rows) = ledger.claimed_rows() else { continue };
        let appends = match ledger.claims.len() {
            1 => "1 append is".to_owned(),
            count => format!("{count} appends are"),
        };
        let problem = format!("{appends} pending, in the rows {rows:?}");
        let advice = "unless a worker is at it, run it again or abandon it";
        log.warn(Error::invalid(problem).advise(advice).at(client.describe(folder)));
    }
}

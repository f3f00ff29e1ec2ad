//! Compares the lengths that the arrays of a group give to a dimension.

use std::collections::BTreeMap;

use super::report::Log;
use super::survey::Survey;
use crate::error::Error;
use crate::metadata::{Attributes, v2};
use crate::store::split;

/// Warns of a dimension with several lengths, as a worker leaves that dies between two arrays.
pub(super) fn compare(survey: &Survey, log: &Log) {
    // For each group and dimension, the first array of each length.
    let mut dimensions = BTreeMap::<_, BTreeMap<u64, &str>>::new();
    for array in &survey.arrays {
        let own = survey.nodes.get(&array.folder).and_then(|own| own.as_ref()?.attributes.clone());
        let attributes = own.map(Attributes::from).unwrap_or_default();
        let names = v2::dimension_names(&array.metadata, &attributes).unwrap_or_default();
        let (group, name) = split(&array.folder);
        for (dimension, &len) in names.into_iter().zip(&array.metadata.shape) {
            dimensions.entry((group, dimension)).or_default().entry(len).or_insert(name);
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
            log.warn(Error::invalid(problem).at(survey.client.describe(group)));
        }
    }
}

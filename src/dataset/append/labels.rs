//! The labels of an append. They are compared as the coordinate stores them.

use std::collections::{HashMap, HashSet};

use crate::catalog::StoredLabel;
use crate::dataset::variable::Variable;
use crate::dtype::{ByteOrder, DataType};
use crate::error::{Error, Result};
use crate::slab::Slab;

pub(super) struct StoredLabels {
    pub stored: Vec<StoredLabel>,
    coordinate: Variable,
}

/// The items of a coordinate, with one spelling of zero.
pub(super) fn split(stored: &Slab) -> Vec<StoredLabel> {
    let label = |item: &[u8]| match stored.data_type().float_to_f64(item) {
        Some(0.0) => vec![0; item.len()],
        _ => item.to_vec(),
    };
    (0..stored.len()).map(|index| label(stored.item(index))).collect()
}

/// Stored labels as values of their coordinate.
pub(super) fn join(coordinate: &Variable, labels: &[StoredLabel]) -> Result<Slab> {
    let (data_type, shape) = (coordinate.array().data_type(), vec![labels.len() as u64]);
    let joined = match data_type.item_size() {
        None => Slab::from_items(data_type, shape, labels.iter().map(Vec::as_slice)),
        Some(_) => Slab::from_bytes(data_type, shape, ByteOrder::Little, labels.concat()),
    };
    joined.map_err(|error| error.context("the ledger's labels do not fit this coordinate"))
}

pub(super) fn decode(coordinate: &Variable, labels: &[StoredLabel]) -> Result<Slab> {
    coordinate.encoding()?.decode(join(coordinate, labels)?)
}

impl StoredLabels {
    /// Refuses labels that are missing or that repeat, since they could not name a row.
    pub fn new(coordinate: &Variable, packed: &Slab) -> Result<StoredLabels> {
        let labels = StoredLabels { stored: split(packed), coordinate: coordinate.clone() };
        let missing = coordinate.encoding()?.missing().map(|missing| split(&missing));
        let is_missing = |label: &StoredLabel| {
            missing.as_ref().is_some_and(|missing| missing.contains(label))
                || packed.data_type().float_to_f64(label).is_some_and(f64::is_nan)
        };
        if let Some(at) = labels.position(is_missing) {
            return Err(Error::invalid(format_args!("the label at index {at} is a missing value")));
        }
        let mut seen = HashSet::new();
        match labels.stored.iter().position(|label| !seen.insert(label)) {
            Some(at) => {
                let label = labels.describe(at);
                Err(Error::invalid(format_args!("the label {label} is given twice")))
            }
            None => Ok(labels),
        }
    }

    pub fn position(&self, is_wanted: impl Fn(&StoredLabel) -> bool) -> Option<usize> {
        self.stored.iter().position(is_wanted)
    }

    /// The row of each among a coordinate's labels, or the index of one that has none.
    pub fn rows_in(&self, coordinate: &[StoredLabel]) -> Result<Vec<u64>, usize> {
        let mut rows: HashMap<_, _> = self.stored.iter().map(|label| (label, None)).collect();
        for (row, label) in coordinate.iter().enumerate() {
            if let Some(found) = rows.get_mut(label) {
                found.get_or_insert(row as u64);
            }
        }
        self.stored.iter().enumerate().map(|(at, label)| rows[label].ok_or(at)).collect()
    }

    /// Fails unless each is greater than the one before it, and the first greater than `last`.
    pub fn check_ascending(&self, last: Option<&StoredLabel>) -> Result<()> {
        fn first_fall<T: PartialOrd>(items: &[T]) -> Option<usize> {
            items
                .windows(2)
                .position(|pair| pair[0].partial_cmp(&pair[1]).is_none_or(|it| it.is_ge()))
        }
        let all: Vec<StoredLabel> = last.into_iter().chain(&self.stored).cloned().collect();
        let values = decode(&self.coordinate, &all)?;
        let fall = match values.data_type() {
            DataType::DateTime(_) | DataType::TimeDelta(_) => first_fall(&values.times()?),
            DataType::String | DataType::FixedString(_) => first_fall(&values.strings()?),
            DataType::Bytes | DataType::FixedBytes(_) => first_fall(&values.byte_strings()?),
            DataType::Int64 => first_fall(values.as_slice::<i64>()?),
            DataType::UInt64 => first_fall(values.as_slice::<u64>()?),
            _ => first_fall(values.cast(DataType::Float64)?.as_slice::<f64>()?),
        };
        let Some(at) = fall else { return Ok(()) };
        let (before, label) = (self.spell(&all[at]), self.spell(&all[at + 1]));
        Err(Error::invalid(format_args!("labels must ascend, but {label} would follow {before}")))
    }

    /// One of them, as messages name it.
    pub fn describe(&self, at: usize) -> String {
        self.spell(&self.stored[at])
    }

    fn spell(&self, label: &StoredLabel) -> String {
        let Ok(value) = decode(&self.coordinate, std::slice::from_ref(label)) else {
            return format!("{label:02x?}");
        };
        let date = || Some(self.coordinate.dates(&value).ok()?.pop()??.to_string());
        let text = || Some(format!("{:?}", value.strings().ok()?.pop()?));
        let count = || Some(format!("{} in {}", value.times().ok()?.pop()??, value.data_type()));
        let whole = || Some(value.cast(DataType::Int64).ok()?.to_vec::<i64>().ok()?[0].to_string());
        let real = || Some(value.data_type().float_to_f64(value.as_bytes())?.to_string());
        let spelled = date().or_else(text).or_else(count).or_else(whole).or_else(real);
        spelled.unwrap_or_else(|| format!("{label:02x?}"))
    }
}

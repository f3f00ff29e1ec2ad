//! Reads a label as its coordinate's kind of value, and gives its positions.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::longitude;
use super::sorted::Sorted;
use crate::dataset::cf::{
    Calendar, DAY, Date, HOUR, MINUTE, Nanos, SECOND, duration, is_float, is_integer, nanos_in,
    period,
};
use crate::dataset::query::{Form, Labels, Value};
use crate::dtype::DataType;
use crate::error::{Error, ErrorKind, Result};
use crate::selection::{Line, invalid};
use crate::slab::Slab;

/// Integers are counted in these fractions, so that they stay exact and 48.1 can lie between them.
const ONE: i128 = 1_000_000_000;

pub(crate) struct LabelIndex(Keys);

enum Keys {
    Whole(Sorted<i128>, Meaning),
    Real(Reals),
    Text(HashMap<String, Vec<u64>>),
}

#[derive(Clone, Copy)]
enum Meaning {
    Number,
    Duration,
    /// A date that is coarser than `precision` is a period.
    Date {
        calendar: Calendar,
        precision: Nanos,
    },
}

struct Reals {
    labels: Sorted<f64>,
    is_single: bool,
    /// The same labels without a seam, if they are longitudes.
    longitudes: Option<Sorted<f64>>,
}

/// What one label selects.
enum Found {
    /// The positions of one value.
    Label(Vec<u64>),
    Period(Vec<u64>),
}

impl LabelIndex {
    /// The index of a coordinate's decoded values.
    pub fn new(
        values: &Slab,
        calendar: Option<Calendar>,
        is_longitude: bool,
    ) -> Result<LabelIndex> {
        let text = |labels: Vec<String>| {
            let mut positions = HashMap::<_, Vec<u64>>::new();
            for (label, at) in labels.into_iter().zip(0..) {
                positions.entry(label).or_default().push(at);
            }
            Keys::Text(positions)
        };
        let data_type = values.data_type();
        Ok(LabelIndex(match data_type {
            DataType::DateTime(_) | DataType::TimeDelta(_) => {
                let labels = Sorted::new(nanos_in(values)?);
                let divides = |step: &Nanos| labels.keys().all(|time| time % step == 0);
                let precision = [DAY, HOUR].into_iter().find(divides).unwrap_or(MINUTE);
                let date = |calendar| Meaning::Date { calendar, precision };
                Keys::Whole(labels, calendar.map_or(Meaning::Duration, date))
            }
            DataType::String | DataType::FixedString(_) => {
                text(values.strings()?.into_iter().map(String::from).collect())
            }
            DataType::Bytes | DataType::FixedBytes(_) => {
                let labels = values.byte_strings()?.into_iter();
                text(labels.map(|bytes| String::from_utf8_lossy(bytes).into()).collect())
            }
            _ if is_float(data_type) || is_longitude => {
                let all: Vec<f64> = values.cast(DataType::Float64)?.to_vec()?;
                let is_single = *data_type == DataType::Float32;
                let sorted = |all: &[f64]| {
                    Sorted::new(all.iter().map(|&it| (!it.is_nan()).then(|| round(it, is_single))))
                };
                let longitudes = is_longitude.then(|| sorted(&longitude::unwrapped(&all)));
                Keys::Real(Reals { labels: sorted(&all), is_single, longitudes })
            }
            _ if is_integer(data_type) || *data_type == DataType::Bool => {
                let labels = values.integers()?.into_iter().map(|it| Some(it * ONE));
                Keys::Whole(Sorted::new(labels), Meaning::Number)
            }
            _ => return Err(Error::unsupported(format_args!("{data_type} values are no labels"))),
        }))
    }

    pub fn find(&self, labels: &Labels) -> Result<Line> {
        let positions = match &labels.0 {
            Form::One(label) => match self.one(label)? {
                Found::Label(positions) if positions.len() > 1 => {
                    let cause =
                        format_args!("the label for {label} is at the positions {positions:?}");
                    return Err(invalid(cause).advise("select one by position, or all with a list"));
                }
                Found::Label(positions) => return Ok(Line::Index(positions[0])),
                Found::Period(positions) => positions,
            },
            Form::List(labels) => {
                let mut all = Vec::new();
                for label in labels {
                    let (Found::Label(positions) | Found::Period(positions)) = self.one(label)?;
                    all.extend(positions);
                }
                all
            }
            Form::Range(first, last) => self.between(first.as_ref(), last.as_ref())?,
        };
        Ok(match positions[..] {
            [] => Line::from(0..0),
            [first, ..] if positions.iter().zip(first..).all(|(&at, next)| at == next) => {
                Line::from(first..first + positions.len() as u64)
            }
            _ => Line::Listed(positions.into()),
        })
    }

    fn one(&self, label: &Value) -> Result<Found> {
        let positions = match &self.0 {
            Keys::Whole(labels, meaning) => {
                let (start, end) = meaning.span(label)?.into_inner();
                if matches!(meaning, Meaning::Date { precision, .. } if end - start >= *precision) {
                    return Ok(Found::Period(labels.between(Some(start), Some(end))));
                }
                labels.nearest(start).map(|key| labels.between(Some(key), Some(key)))
            }
            Keys::Real(reals) => {
                reals.nearest(real(label)?).map(|key| reals.axis().between(Some(key), Some(key)))
            }
            Keys::Text(positions) => positions.get(&label.to_string()).cloned(),
        };
        positions.map(Found::Label).ok_or_else(|| self.absent(label))
    }

    fn between(&self, first: Option<&Value>, last: Option<&Value>) -> Result<Vec<u64>> {
        Ok(match &self.0 {
            Keys::Whole(labels, meaning) => {
                let span = |end: Option<&Value>| end.map(|end| meaning.span(end)).transpose();
                let (low, high) = in_order(span(first)?, span(last)?);
                labels.between(low, high)
            }
            Keys::Real(reals) => {
                reals.between(first.map(real).transpose()?, last.map(real).transpose()?)
            }
            Keys::Text(all) => {
                let span = |end: &Value| -> Result<_> {
                    let positions = all.get(&end.to_string()).ok_or_else(|| self.absent(end))?;
                    Ok(positions[0]..=positions[positions.len() - 1])
                };
                let (low, high) =
                    in_order(first.map(span).transpose()?, last.map(span).transpose()?);
                let len = all.values().map(Vec::len).sum::<usize>() as u64;
                (low.unwrap_or(0)..high.map_or(len, |high| high + 1)).collect()
            }
        })
    }

    /// The error for a label that selects nothing.
    fn absent(&self, label: &Value) -> Error {
        let ends = match &self.0 {
            Keys::Whole(labels, meaning) => {
                labels.ends().map(|ends| <[_; 2]>::from(ends).map(|end| meaning.spell(end)))
            }
            Keys::Real(reals) => {
                reals.axis().ends().map(|ends| <[_; 2]>::from(ends).map(|end| reals.spell(end)))
            }
            Keys::Text(all) => {
                const SHOWN: usize = 10;
                let mut labels = Vec::from_iter(all.keys());
                labels.sort();
                let more = if labels.len() > SHOWN { " and more" } else { "" };
                labels.truncate(SHOWN);
                let label = label.to_string();
                return invalid(format_args!("no label is {label:?}; there are {labels:?}{more}"));
            }
        };
        match ends {
            Some([least, greatest]) => {
                invalid(format_args!("{label} is outside its range, {least} to {greatest}"))
            }
            None => invalid(format_args!("{label} is not there, since it has no labels")),
        }
    }
}

/// The bounds of all that two ends cover, whichever comes first.
fn in_order<K: Copy + Ord>(
    first: Option<RangeInclusive<K>>,
    last: Option<RangeInclusive<K>>,
) -> (Option<K>, Option<K>) {
    let (first, last) = match (first, last) {
        (Some(first), Some(last)) if first.start() > last.end() => (Some(last), Some(first)),
        ends => ends,
    };
    (first.map(|first| *first.start()), last.map(|last| *last.end()))
}

fn real(label: &Value) -> Result<f64> {
    let number = match label {
        Value::Whole(number) => Some(*number as f64),
        Value::Real(number) => Some(*number),
        Value::Text(text) => text.trim().parse().ok(),
        Value::Date(_) => None,
    };
    number.filter(|number| number.is_finite()).ok_or_else(|| {
        let error = invalid(format_args!("its labels are numbers, and {label} is none"));
        if label.to_string().contains(':') { error.advise("a range is FIRST..LAST") } else { error }
    })
}

impl Meaning {
    /// The keys that a label covers. Only a date can cover more than one.
    fn span(self, label: &Value) -> Result<RangeInclusive<i128>> {
        let key = match (self, label) {
            (Meaning::Number, _) => match label.to_string().trim().parse::<i128>() {
                Ok(number) => number.clamp(-1 << 80, 1 << 80) * ONE,
                _ => (real(label)?.clamp(-1e24, 1e24) * ONE as f64).round() as i128,
            },
            (Meaning::Duration, _) => duration(&label.to_string()).ok_or_else(|| {
                invalid(format_args!("its labels are durations, and {label} is none"))
                    .advise("write one with its unit, as in 6h, 30min or 2d")
            })?,
            (Meaning::Date { calendar, .. }, Value::Date(date)) => {
                date.in_calendar(calendar).map_err(as_selection)?
            }
            (Meaning::Date { calendar, .. }, _) => {
                let period = period(&label.to_string(), calendar).map_err(as_selection)?;
                return Ok(period.start..=period.end - 1);
            }
        };
        Ok(key..=key)
    }

    fn spell(self, key: i128) -> String {
        match self {
            Meaning::Number => (key / ONE).to_string(),
            Meaning::Duration if key % HOUR == 0 => format!("{}h", key / HOUR),
            Meaning::Duration => format!("{}s", key as f64 / SECOND as f64),
            Meaning::Date { calendar, .. } => {
                Date::new(calendar, key).map_or_else(|error| error.to_string(), |it| it.to_string())
            }
        }
    }
}

fn as_selection(error: Error) -> Error {
    error.with_kind(ErrorKind::InvalidSelection)
}

/// Rounds a number as storing it would, so that 0.1 equals a single-precision 0.1.
fn round(number: f64, is_single: bool) -> f64 {
    if is_single { f64::from(number as f32) } else { number }
}

impl Reals {
    fn axis(&self) -> &Sorted<f64> {
        self.longitudes.as_ref().unwrap_or(&self.labels)
    }

    fn spell(&self, key: f64) -> String {
        if self.is_single { format!("{:?}", key as f32) } else { format!("{key:?}") }
    }

    fn nearest(&self, wanted: f64) -> Option<f64> {
        let round = |number| round(number, self.is_single);
        match &self.longitudes {
            Some(longitudes) => longitude::nearest(longitudes, wanted, round),
            None => self.labels.nearest(round(wanted)),
        }
    }

    fn between(&self, first: Option<f64>, last: Option<f64>) -> Vec<u64> {
        let round = |number| round(number, self.is_single);
        match first.zip(last) {
            Some(ends) if self.longitudes.is_some() => longitude::between(self.axis(), ends, round),
            Some((a, b)) => self.labels.between(Some(round(a.min(b))), Some(round(a.max(b)))),
            None => self.labels.between(first.map(round), last.map(round)),
        }
    }
}

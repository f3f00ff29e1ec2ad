//! A selection by label as the caller gives it, and its text.

use std::fmt::{self, Display};
use std::ops::{RangeFrom, RangeFull, RangeInclusive, RangeToInclusive};
use std::str::FromStr;

use super::cf::Date;
use crate::error::{Error, Result};
use crate::selection::{Axis, Selection, invalid};

/// The part of a variable that is wanted, by label and by position. Omitted dimensions are whole.
///
/// ```
/// use hyperslab::Query;
///
/// let point = Query::all().at("time", "2024-01"..="2024-03").at("lat", 48.1).at("lon", 11.6);
/// let mixed = Query::all().at("station", ["Oslo", "Bern"]).along("level", 0);
/// let typed: Query = "time=2024-01..2024-03, lat=48.1, station=[Oslo, 'Bern, Belp']".parse()?;
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    pub(super) positions: Selection,
    pub(super) labels: Vec<(String, Labels)>,
}

impl Query {
    /// Everything.
    pub fn all() -> Query {
        Query::default()
    }

    /// Selects along a dimension by the labels of its coordinate.
    #[must_use]
    pub fn at(mut self, dimension: impl Into<String>, labels: impl Into<Labels>) -> Query {
        self.labels.push((dimension.into(), labels.into()));
        self
    }

    /// Selects along a dimension by position, as [`Selection::along`] does.
    #[must_use]
    pub fn along(self, dimension: impl Into<String>, axis: impl Into<Axis>) -> Query {
        Query { positions: self.positions.along(dimension, axis), ..self }
    }

    /// Replaces what it selects by position. The labels stay.
    #[must_use]
    pub fn with_positions(self, positions: impl Into<Selection>) -> Query {
        Query { positions: positions.into(), ..self }
    }
}

impl From<Selection> for Query {
    fn from(positions: Selection) -> Query {
        Query::all().with_positions(positions)
    }
}

impl From<RangeFull> for Query {
    fn from(_: RangeFull) -> Query {
        Query::all()
    }
}

impl From<&Query> for Query {
    fn from(query: &Query) -> Query {
        query.clone()
    }
}

/// What is selected along one dimension by label: one [`Label`], a list, or a range such as `a..=b`.
///
/// - One number or time picks the nearest label, and drops the axis. More than half a step beyond the
///   ends it is an error. Text matches exactly.
/// - A date that is coarser than the axis, such as `2024-02`, is that whole period.
/// - A range includes both its ends, which may come in either order, and keeps the axis' order.
/// - A longitude is found whether the axis runs from 0 or from -180, and a range may cross the seam.
///   If its first end is the greater, it goes the shorter way round.
#[derive(Clone, Debug, PartialEq)]
pub struct Labels(pub(super) Form);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    One(Value),
    List(Vec<Value>),
    Range(Option<Value>, Option<Value>),
}

/// A number, a [`Date`], or text. The coordinate decides whether text is a name, a number, a date such
/// as `2024-01-31T12:00`, or a duration such as `6h`.
///
/// The trait is sealed.
pub trait Label: sealed::IntoValue {}

pub(super) use sealed::Value;
mod sealed {
    #[derive(Clone, Debug, PartialEq)]
    pub enum Value {
        Whole(i128),
        Real(f64),
        Date(super::Date),
        Text(String),
    }

    pub trait IntoValue {
        fn into_value(self) -> Value;
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Whole(number) => number.fmt(f),
            Value::Real(number) => number.fmt(f),
            Value::Date(date) => date.fmt(f),
            Value::Text(text) => text.fmt(f),
        }
    }
}

macro_rules! labels {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl Label for $type {}
        impl sealed::IntoValue for $type {
            fn into_value(self) -> Value {
                Value::$variant(self.into())
            }
        }
    )*)*};
}

labels! {
    Whole: i32, i64, u32, u64;
    Real: f32, f64;
    Date: Date;
    Text: &str, String, &String;
}

impl<L: Label> From<L> for Labels {
    fn from(label: L) -> Labels {
        Labels(Form::One(label.into_value()))
    }
}

impl<L: Label> From<Vec<L>> for Labels {
    fn from(labels: Vec<L>) -> Labels {
        Labels(Form::List(labels.into_iter().map(L::into_value).collect()))
    }
}

impl<L: Label, const N: usize> From<[L; N]> for Labels {
    fn from(labels: [L; N]) -> Labels {
        Vec::from(labels).into()
    }
}

impl<L: Label> From<RangeInclusive<L>> for Labels {
    fn from(range: RangeInclusive<L>) -> Labels {
        let (first, last) = range.into_inner();
        Labels(Form::Range(Some(first.into_value()), Some(last.into_value())))
    }
}

impl<L: Label> From<RangeFrom<L>> for Labels {
    fn from(range: RangeFrom<L>) -> Labels {
        Labels(Form::Range(Some(range.start.into_value()), None))
    }
}

impl<L: Label> From<RangeToInclusive<L>> for Labels {
    fn from(range: RangeToInclusive<L>) -> Labels {
        Labels(Form::Range(None, Some(range.end.into_value())))
    }
}

/// Parses labels only: `time=2024-01..2024-03, lat=48.1, station=[Oslo, Bern]`.
impl FromStr for Query {
    type Err = Error;

    fn from_str(text: &str) -> Result<Query> {
        let add = |query: Query, item: &str| match split(item, "=")?[..] {
            [name, labels] => Ok(query.at(unquoted(name)?, labels.parse::<Labels>()?)),
            _ => Err(invalid(format_args!("{item:?} is not NAME=LABELS"))
                .advise("write lat=48.1, time=2024-01..2024-03 or station=[Oslo, Bern]")),
        };
        let query = items(text).and_then(|items| items.into_iter().try_fold(Query::all(), add));
        query.map_err(|error| error.context(format_args!("bad labels {text:?}")))
    }
}

/// Parses `48.1`, `[Oslo, Bern]`, `2024-01..2024-03` or `..50`. Quotes keep a label's text together.
impl FromStr for Labels {
    type Err = Error;

    fn from_str(text: &str) -> Result<Labels> {
        let value = |text: &str| Ok(Value::Text(unquoted(text)?.to_owned()));
        let end = |text: &str| (!text.is_empty()).then(|| value(text)).transpose();
        let list = text.trim().strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        Ok(Labels(match (list, &split(text, "..")?[..]) {
            (Some(list), _) => {
                Form::List(items(list)?.into_iter().map(value).collect::<Result<_>>()?)
            }
            (_, [one]) => Form::One(value(one)?),
            (_, [first, last]) => Form::Range(end(first)?, end(last)?),
            _ => return Err(invalid(format_args!("the range {text:?} has more than two ends"))),
        }))
    }
}

/// Splits at the commas. A last comma is allowed.
fn items(text: &str) -> Result<Vec<&str>> {
    let mut items = split(text, ",")?;
    items.pop_if(|last| last.is_empty());
    Ok(items)
}

/// Splits at each `separator` outside brackets and quotes, and trims the parts.
fn split<'a>(text: &'a str, separator: &str) -> Result<Vec<&'a str>> {
    let (mut parts, mut start, mut depth, mut quote) = (Vec::new(), 0, 0_usize, None);
    for (at, c) in text.char_indices() {
        // The apostrophe in St John's opens no quote.
        let starts_label = || {
            let before = text[..at].trim_end();
            before.is_empty() || before.ends_with(['=', '[', ',', '.'])
        };
        match (quote, c) {
            (Some(open), _) => quote = (c != open).then_some(open),
            (_, '"' | '\'') if starts_label() => quote = Some(c),
            (_, '[') => depth += 1,
            (_, ']') => depth = depth.saturating_sub(1),
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(text[start..at].trim());
                start = at + separator.len();
            }
            _ => {}
        }
    }
    if depth > 0 || quote.is_some() {
        return Err(invalid(format_args!("a {} is not closed", quote.unwrap_or('['))));
    }
    parts.push(text[start..].trim());
    Ok(parts)
}

fn unquoted(text: &str) -> Result<&str> {
    if text.is_empty() {
        return Err(invalid("a name or a label is missing"));
    }
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    Ok(within('"').or_else(|| within('\'')).unwrap_or(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_means_what_the_methods_do() {
        let text =
            "t = 2024-01..2024-03T06:00, x=..-1.5, s=[St John's, 'a, b]', \"\"], 'y=' = 'c..d',";
        let expected = Query::all()
            .at("t", "2024-01"..="2024-03T06:00")
            .at("x", ..="-1.5")
            .at("s", ["St John's", "a, b]", ""])
            .at("y=", "c..d");
        assert_eq!(text.parse::<Query>().unwrap(), expected);
        assert_eq!("".parse::<Query>().unwrap(), Query::all());
        for bad in ["48", "x=", "=1", "x=1..2..3", "x=[1", "x='a", "x=[1,,2]", "x=1,,y=2", "x=1=2"]
        {
            assert!(bad.parse::<Query>().is_err(), "{bad}");
        }
    }
}

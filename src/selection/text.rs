//! Selections written as in NumPy: `1:5, ::2, -1`, `..., [3, 9]`, `time=0, lat=100:200`.

use std::str::FromStr;

use super::axis::{Axis, Form};
use super::{Selection, invalid};
use crate::error::{Error, Result};

impl FromStr for Selection {
    type Err = Error;

    fn from_str(text: &str) -> Result<Selection> {
        parse(text).map_err(|error| error.context(format_args!("bad selection {text:?}")))
    }
}

/// Parses one axis as NumPy text: `-1`, `10::2` or `[3, 9]`.
impl FromStr for Axis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Axis> {
        let text = text.trim();
        let bound = |text: &str| (!text.trim().is_empty()).then(|| integer(text)).transpose();
        let list = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        let (form, step) = match (list, &text.split(':').collect::<Vec<_>>()[..]) {
            (Some(list), _) => (Form::List(items(list).map(integer).collect::<Result<_>>()?), None),
            (_, [index]) => (Form::Index(integer(index)?), None),
            (_, [start, end]) => (Form::Range(bound(start)?, bound(end)?), None),
            (_, [start, end, step]) => (Form::Range(bound(start)?, bound(end)?), bound(step)?),
            _ => return Err(invalid(format_args!("{text:?} has more than start:stop:step"))),
        };
        Ok(Axis { form, step: step.unwrap_or(1), from_text: true })
    }
}

fn parse(text: &str) -> Result<Selection> {
    let mut selection = Selection::all();
    let mut after_ellipsis = false;
    for item in items(text) {
        if let Some((name, axis)) = item.rsplit_once('=') {
            selection = selection.along(name.trim(), axis.parse::<Axis>()?);
        } else if !selection.named.is_empty() {
            return Err(invalid(format_args!("{item:?} needs a name, as it follows a named axis")));
        } else if item == "..." {
            if std::mem::replace(&mut after_ellipsis, true) {
                return Err(invalid("`...` may appear only once"));
            }
        } else if after_ellipsis {
            selection.trailing.push(item.parse()?);
        } else {
            selection.leading.push(item.parse()?);
        }
    }
    Ok(selection)
}

/// Splits at the commas outside brackets. A last comma is allowed, as in Python.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut in_list = false;
    let is_separator = move |c| {
        in_list = c == '[' || (in_list && c != ']');
        c == ',' && !in_list
    };
    text.trim().split_terminator(is_separator).map(str::trim)
}

fn integer(text: &str) -> Result<i128> {
    let text = text.trim();
    text.parse().map_err(|_| {
        let advice = "write an index (3), a slice (0:10:2), a list ([3, 9]) or `...`";
        invalid(format_args!("{text:?} is not an integer")).advise(advice)
    })
}

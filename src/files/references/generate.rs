//! Expands `gen`, the rules of version 1 that stand for many references.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::template::{Templates, Value};
use super::value;
use crate::chunks::Reference;
use crate::error::{Error, Result};

/// How many references the rules of one set may make.
const MAX_GENERATED: u64 = 1_000_000;
/// How long the rules may be, and how many dimensions each may have.
const MAX_RULES_BYTES: usize = 16 << 20;
const MAX_DIMENSIONS: usize = 32;

enum Dimension<'a> {
    Range { start: i64, step: i64, count: u64 },
    List(Vec<Value<'a>>),
}

impl<'a> Dimension<'a> {
    fn parse(spelled: &'a Json) -> Option<Dimension<'a>> {
        if let Some(items) = spelled.as_array() {
            let item =
                |it: &'a Json| it.as_i64().map(Value::Number).or(it.as_str().map(Value::Text));
            return items.iter().map(item).collect::<Option<_>>().map(Dimension::List);
        }
        let number = |name, default| spelled.get(name).map_or(default, Json::as_i64);
        let (start, stop) = (number("start", Some(0))?, number("stop", None)?);
        let step = number("step", Some(1)).filter(|&step| step != 0)?;
        let span = if (stop > start) == (step > 0) { stop.abs_diff(start) } else { 0 };
        Some(Dimension::Range { start, step, count: span.div_ceil(step.unsigned_abs()) })
    }

    fn len(&self) -> u64 {
        match self {
            Dimension::Range { count, .. } => *count,
            Dimension::List(items) => items.len() as u64,
        }
    }

    fn get(&self, index: u64) -> Value<'a> {
        match self {
            // The value lies before `stop`, so what wraps here wraps back.
            Dimension::Range { start, step, .. } => {
                Value::Number(start.wrapping_add(step.wrapping_mul(index as i64)))
            }
            Dimension::List(items) => items[index as usize],
        }
    }
}

/// Gives `add` the key and the reference of each combination of each rule.
pub(super) fn expand(
    rules: &str,
    templates: &mut Templates,
    mut add: impl FnMut(String, Reference) -> Result<()>,
) -> Result<()> {
    if rules.len() > MAX_RULES_BYTES {
        let limit = MAX_RULES_BYTES >> 20;
        return Err(Error::too_large(format_args!("its text is past the limit of {limit} MiB")));
    }
    let rules: Vec<&RawValue> = serde_json::from_str(rules).map_err(Error::corrupt)?;
    let mut left = MAX_GENERATED;
    for rule in rules {
        let rule: Json = serde_json::from_str(rule.get()).map_err(Error::corrupt)?;
        let dimensions = dimensions(&rule)?;
        let count = dimensions.values().map(Dimension::len).fold(1, u64::saturating_mul);
        left = left.checked_sub(count).ok_or_else(|| {
            Error::too_large(format_args!(
                "it makes more references than the limit of {MAX_GENERATED}"
            ))
            .advise("write them out in Parquet")
        })?;
        expand_rule(&rule, &dimensions, count, templates, &mut add)?;
    }
    Ok(())
}

type Dimensions<'a> = BTreeMap<&'a str, Dimension<'a>>;

fn dimensions(rule: &Json) -> Result<Dimensions<'_>> {
    let spelled = rule["dimensions"].as_object().filter(|all| all.len() <= MAX_DIMENSIONS);
    let spelled = spelled.ok_or_else(|| {
        Error::corrupt(format_args!("a rule needs `dimensions`, and at most {MAX_DIMENSIONS}"))
    })?;
    let parsed = spelled.iter().map(|(name, spelled)| {
        let dimension = Dimension::parse(spelled).ok_or_else(|| {
            Error::corrupt(format_args!(
                "the dimension {name:?} is neither a list nor a range with a `stop`"
            ))
        });
        Ok((name.as_str(), dimension?))
    });
    parsed.collect()
}

fn expand_rule(
    rule: &Json,
    dimensions: &Dimensions<'_>,
    count: u64,
    templates: &mut Templates,
    add: &mut impl FnMut(String, Reference) -> Result<()>,
) -> Result<()> {
    let member = |name: &str| match &rule[name] {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let (Some(key), Some(url)) = (member("key"), member("url")) else {
        return Err(Error::corrupt("a rule needs a `key` and a `url`"));
    };
    let (offset, length) = (member("offset"), member("length"));
    if offset.is_some() != length.is_some() {
        return Err(Error::corrupt("a rule needs both `offset` and `length`, or neither"));
    }
    let (mut variables, mut target) = (Vec::new(), Arc::<str>::from(""));
    for mut combination in 0..count {
        variables.clear();
        for (&name, dimension) in dimensions.iter().rev() {
            variables.push((name, dimension.get(combination % dimension.len())));
            combination /= dimension.len();
        }
        let mut render = |text: &str| templates.render(text, &variables);
        let (key, url) = (render(&key)?, render(&url)?);
        if *target != *url {
            target = url.into();
        }
        let mut number = |text: &str| {
            let text = render(text)?;
            let bad = |_| {
                Error::corrupt(format_args!("the offset or length {text:?} is no whole number"))
            };
            text.trim().parse().map_err(bad)
        };
        let reference = match offset.as_ref().zip(length.as_ref()) {
            Some((offset, length)) => {
                value::range(target.clone(), number(offset)?, number(length)?)?
            }
            None => Reference::At(target.clone(), None),
        };
        add(key, reference)?;
    }
    Ok(())
}

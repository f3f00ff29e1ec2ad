//! A location's options, from text.

use std::time::Duration;

use crate::engine::Policy;
use crate::error::{Error, Result};
use crate::metadata::ZarrFormat;
use crate::remedy;
use crate::store::{StoreOptions, parse_switch};

const FORMAT: &str = "zarr_format";
/// A path to go on by from the location.
pub(super) const NODE: &str = "node";
/// What a set of references may reach.
pub(super) const TARGETS: &str = "targets";
/// Starts the names of the options for the stores of its targets.
pub(super) const FOR_TARGETS: &str = "target.";
const YEAR: f64 = 365.0 * 86_400.0;

/// Sorts options into the engine's and the store's.
pub(super) fn parse(options: &[(String, String)]) -> Result<(Policy, StoreOptions)> {
    let (mut policy, mut for_store) = (Policy::default(), StoreOptions::default());
    let mut switches = [
        ("consolidated", &mut policy.consolidated),
        ("forbidden_as_absent", &mut policy.forbidden_as_absent),
        ("hedge", &mut policy.hedge),
        ("read_only", &mut policy.read_only),
        ("require_conditions", &mut policy.require_conditions),
        ("single_writer", &mut policy.single_writer),
        ("skip_fill_chunks", &mut policy.skip_fill_chunks),
        ("strict", &mut policy.strict),
    ];
    let mut times =
        [("retry_seconds", &mut policy.retry), ("timeout_seconds", &mut policy.timeout)];
    for (name, value) in options {
        if let Some((_, switch)) = switches.iter_mut().find(|(known, _)| known == name) {
            **switch = parse_switch(name, value)?;
        } else if let Some((_, time)) = times.iter_mut().find(|(known, _)| known == name) {
            **time = seconds(name, value)?;
        } else if name == FORMAT {
            policy.zarr_format = Some(format(value)?);
        } else if let Some(name) =
            name.strip_prefix(FOR_TARGETS).filter(|name| !is_about_location(name))
        {
            let checked = parse(&[(name.to_owned(), value.clone())]);
            checked.map_err(|error| error.context("an option for targets"))?;
        } else if ![NODE, TARGETS].contains(&name.as_str()) && !for_store.set(name, value)? {
            let ours =
                switches.iter().map(|(name, _)| *name).chain(times.iter().map(|(name, _)| *name));
            let known = ours
                .chain([FORMAT, NODE, TARGETS, "target.NAME"])
                .chain(StoreOptions::NAMES.iter().copied())
                .collect::<Vec<_>>()
                .join(", ");
            let unknown = Error::invalid(format_args!("unknown option {name:?}"));
            return Err(
                unknown.advise(format_args!("the options are {known}{}", remedy::OWN_OPTIONS))
            );
        }
    }
    if policy.timeout.is_zero() {
        return Err(Error::invalid("the option `timeout_seconds` must be above 0"));
    }
    (for_store.retry, for_store.timeout) = (Some(policy.retry), Some(policy.timeout));
    Ok((policy, for_store))
}

/// Whether an option says nothing about a store, and so has no meaning for a target.
pub(super) fn is_about_location(name: &str) -> bool {
    [NODE, TARGETS].contains(&name) || name.starts_with(FOR_TARGETS)
}

fn format(value: &str) -> Result<ZarrFormat> {
    match value.trim() {
        "2" => Ok(ZarrFormat::V2),
        "3" => Ok(ZarrFormat::V3),
        _ => Err(Error::invalid(format_args!("the option `{FORMAT}` takes 2 or 3, not {value:?}"))),
    }
}

fn seconds(name: &str, value: &str) -> Result<Duration> {
    let seconds = value.trim().parse::<f64>().ok().filter(|seconds| *seconds >= 0.0);
    let bad = || {
        Error::invalid(format_args!("the option `{name}` takes a number of seconds, not {value:?}"))
    };
    seconds.map(|seconds| Duration::from_secs_f64(seconds.min(YEAR))).ok_or_else(bad)
}

//! Longitudes, which mean the same after a full turn.

use super::sorted::Sorted;
use crate::metadata::Attributes;

const TURN: f64 = 360.0;
/// Adding a turn moves a double by less than this.
const ROUNDING: f64 = 1e-12;

/// By CF's `units` or `standard_name`, or else by its name.
pub(crate) fn is_longitude(name: &str, attributes: &Attributes) -> bool {
    let units = attributes["units"].as_str().unwrap_or("degrees").to_ascii_lowercase();
    let direction = units.strip_prefix("degree").map(|rest| rest.trim_start_matches(['s', '_']));
    let is_named = matches!(name.to_ascii_lowercase().as_str(), "lon" | "longitude")
        || matches!(attributes["standard_name"].as_str(), Some("longitude" | "grid_longitude"));
    matches!(direction, Some("e" | "east")) || (is_named && direction == Some(""))
}

/// The labels of an axis that crosses the seam, such as 350, 355, 0, 5, made to run on beyond it.
pub(super) fn unwrapped(labels: &[f64]) -> Vec<f64> {
    let is_monotonic = |all: &[f64]| all.is_sorted() || all.is_sorted_by(|a, b| a >= b);
    let run_on = |last: &mut Option<f64>, &label: &f64| {
        let turns = ((last.unwrap_or(label) - label) / TURN).round();
        Some(*last.insert(label + turns * TURN))
    };
    let turned: Vec<f64> = labels.iter().scan(None, run_on).collect();
    let is_one_turn = turned.iter().all(|label| (label - turned[0]).abs() <= TURN);
    let crosses = !is_monotonic(labels) && is_monotonic(&turned) && is_one_turn;
    if crosses { turned } else { labels.to_vec() }
}

/// The same meridian in the turn that starts at `west`.
fn east_of(west: f64, longitude: f64) -> f64 {
    longitude - ((longitude - west) / TURN).floor() * TURN
}

/// `round` gives a number the precision of the labels.
pub(super) fn nearest(
    labels: &Sorted<f64>,
    wanted: f64,
    round: impl Fn(f64) -> f64,
) -> Option<f64> {
    let (west, east) = labels.ends()?;
    if (west..=east).contains(&round(wanted)) {
        return labels.nearest(round(wanted));
    }
    let turned = east_of(west, wanted);
    let found = [turned - TURN, turned].into_iter().filter_map(|wanted| {
        let label = labels.nearest(round(wanted))?;
        Some(((label - wanted).abs(), label))
    });
    found.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, label)| label)
}

/// The positions in a range, which run on across the seam in the axis' direction.
pub(super) fn between(
    labels: &Sorted<f64>,
    (first, last): (f64, f64),
    round: impl Fn(f64) -> f64,
) -> Vec<u64> {
    let Some((west, east)) = labels.ends() else { return Vec::new() };
    let (low, high) = match first - last {
        back if back > TURN / 2.0 && back < TURN => (first, last + TURN),
        _ => (first.min(last), first.max(last)),
    };
    if high - low >= TURN || (west <= round(low) && round(high) <= east) {
        let bound = |end| (high - low < TURN).then(|| round(end));
        return labels.between(bound(low), bound(high));
    }
    let shift = east_of(west, low) - low;
    let mut parts = [shift, shift - TURN].map(|shift| {
        labels.between(Some(round(low + shift) - ROUNDING), Some(round(high + shift) + ROUNDING))
    });
    if labels.descends() {
        parts.reverse();
    }
    parts.concat()
}

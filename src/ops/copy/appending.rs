//! Creates an empty dataset like the source of a copy, to append to.

use super::settings::Settings;
use crate::catalog::{Catalog, NewNode};
use crate::dataset::{Dataset, Template, Variable};
use crate::error::Result;
use crate::metadata::{Codec, CodecKind};

/// Every append reads the whole coordinate, which must not take a request for each earlier one.
const MIN_COORDINATE_CHUNK: u64 = 4096;

/// The attributes that are given in a variable's units.
const RANGES: [&str; 4] = ["actual_range", "valid_range", "valid_min", "valid_max"];

pub(super) async fn open_or_create(
    source: &Dataset,
    dimension: &str,
    settings: &Settings,
    dest: Catalog,
) -> Result<Dataset> {
    source.variable(dimension)?;
    let members = [source.coordinates(), source.variables()].concat();
    settings.check(&Vec::from_iter(members.iter().map(|member| member.array().clone())))?;
    let mut template = Template::new(dimension, source.group().attributes());
    for member in &members {
        let (mut new, mut attributes) =
            settings.apply(member.name(), member.array(), false, dest.format)?;
        let is_coordinate = member.name() == dimension && member.labels_a_dimension();
        if is_coordinate && new.chunks[0] < MIN_COORDINATE_CHUNK {
            new.unpack_shards();
            (new.chunks, new.shards) = (vec![MIN_COORDINATE_CHUNK], None);
        }
        if member.dimension_names().iter().any(|name| name == dimension)
            && !settings.keep_units.iter().any(|name| name == member.name())
            && let Some(units) = in_seconds(member, source)
        {
            attributes.insert("units", units);
        }
        template.add_like(member, NewNode::array(&new, attributes)?)?;
    }
    template.open_or_create(dest).await
}

/// A time variable's units as seconds, if they are longer and nothing depends on them. xarray picks
/// the longest that fit the times at hand, and no time between those could be appended.
fn in_seconds(variable: &Variable, dataset: &Dataset) -> Option<String> {
    let attributes = variable.array().attributes();
    let units = attributes["units"].as_str()?.trim_start();
    let bounds = attributes["bounds"].as_str().and_then(|name| dataset.variable(name).ok());
    let heir = bounds.filter(|bounds| bounds.array().attributes().get("units").is_none());
    let epoch = &units[units.find(' ').unwrap_or(units.len())..];
    (can_count_seconds(variable) && heir.as_ref().is_none_or(can_count_seconds))
        .then(|| format!("seconds{epoch}"))
}

fn can_count_seconds(variable: &Variable) -> bool {
    let (attributes, array) = (variable.array().attributes(), variable.stored());
    // Such a filter was set for the size of the old counts.
    let is_numeric = |codec: &Codec| matches!(codec.0, CodecKind::Numeric { .. });
    variable.encoding().is_ok_and(|encoding| encoding.counts_coarsely())
        && !array.metadata.codecs.iter().any(is_numeric)
        && RANGES.iter().all(|name| attributes.get(name).is_none())
}

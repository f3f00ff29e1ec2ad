//! Creates an empty dataset like the source of a copy, to append to.

use super::settings::Settings;
use crate::catalog::{Catalog, NewNode};
use crate::dataset::{Dataset, Template, Variable};
use crate::dtype::DataType;
use crate::error::Result;
use crate::metadata::{ArrayMetadata, Attributes};

/// Every append reads the whole coordinate, which must not take a request for each earlier one.
const MIN_COORDINATE_CHUNK: u64 = 4096;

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
        if member.name() == dimension && member.labels_a_dimension() {
            if new.chunks[0] < MIN_COORDINATE_CHUNK {
                new.unpack_shards();
                (new.chunks, new.shards) = (vec![MIN_COORDINATE_CHUNK], None);
            }
            refine_units(member, &new, &mut attributes).await?;
        }
        template.add_like(member, NewNode::array(&new, attributes)?)?;
    }
    template.open_or_create(dest).await
}

/// xarray stores a lone time as 0 days since itself, in which no other hour could be appended.
async fn refine_units(
    coordinate: &Variable,
    new: &ArrayMetadata,
    attributes: &mut Attributes,
) -> Result<()> {
    let units = attributes["units"].as_str().and_then(|units| units.strip_prefix("days since "));
    // Bounds may share the units, and are no lone zero.
    if let Some(finer) = units.map(|epoch| format!("seconds since {epoch}"))
        && (&new.descr.data_type, &new.shape[..]) == (&DataType::Int64, &[1])
        && attributes.get("bounds").is_none()
        && coordinate.array().read(..).await?.as_slice::<i64>()? == [0]
    {
        attributes.insert("units", finer);
    }
    Ok(())
}

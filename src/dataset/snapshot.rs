//! A dataset's dimensions and variables at one moment.

use std::collections::{BTreeMap, BTreeSet};

use super::ome;
use super::query::Query;
use super::variable::Variable;
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Array, Group, Node};
use crate::metadata::Attributes;
use crate::selection::{Line, Region, invalid};

pub(crate) struct DatasetSnapshot {
    pub url: String,
    /// The shortest length of each.
    pub dimensions: BTreeMap<String, u64>,
    /// Every array, coordinates included.
    pub members: BTreeMap<String, Variable>,
    coordinates: BTreeSet<String>,
}

impl DatasetSnapshot {
    pub async fn of(group: &Group) -> Result<DatasetSnapshot> {
        let url = Node::from(group).catalog().url(group.path());
        let arrays = group.children().await?.into_iter().filter_map(|node| node.into_array().ok());
        let arrays: Vec<Array> = arrays.collect();
        let (clocks, attributes) = (clocks_of_bounds(&arrays), group.attributes());
        let (mut whole, mut levels) = (Vec::new(), Vec::new());
        for array in &arrays {
            let name = array.path().rsplit('/').next().unwrap_or_default();
            let variable = Variable::new(array, clocks.get(name));
            match ome::axis_names(&attributes, name, variable.shape().len()) {
                Some(names) => levels.push(variable.with_default_names(names)),
                None => whole.push(variable),
            }
        }

        let mut dimensions = BTreeMap::new();
        for (name, len) in levels.iter().flat_map(Variable::named_axes) {
            let longest = dimensions.entry(name.to_owned()).or_insert(len);
            *longest = len.max(*longest);
        }
        for (name, len) in whole.iter().flat_map(Variable::named_axes) {
            let shortest = dimensions.entry(name.to_owned()).or_insert(len);
            *shortest = len.min(*shortest);
        }

        let lists = arrays.iter().map(Array::attributes).chain([attributes]);
        let mut coordinates = BTreeSet::new();
        for attributes in lists {
            let names = attributes["coordinates"].as_str().unwrap_or_default();
            coordinates.extend(names.split_whitespace().map(str::to_owned));
        }
        let mut members = Variable::link(whole, &dimensions);
        // The levels of an image name their axes alike, but none is cut to another's length.
        members.extend(levels);
        let labelling = members.iter().filter(|member| member.labels_a_dimension());
        coordinates.extend(labelling.map(|member| member.name().to_owned()));
        let members = members.into_iter().map(|member| (member.name().to_owned(), member));
        Ok(DatasetSnapshot { url, dimensions, members: members.collect(), coordinates })
    }

    pub fn variable(&self, name: &str) -> Result<&Variable> {
        self.members.get(name).ok_or_else(|| {
            let names = Vec::from_iter(self.members.keys());
            let cause = format_args!("no variable is named {name:?}; there are {names:?}");
            Error::new(ErrorKind::NotFound, cause).at(&self.url)
        })
    }

    /// The positions that a query selects along each dimension that it cuts.
    pub async fn resolve(&self, query: &Query) -> Result<BTreeMap<String, Line>> {
        if !query.positions.is_by_name() {
            let error =
                invalid("a dataset's axes have no order").advise("name each, as in time=0:24");
            return Err(error.at(&self.url));
        }
        let (names, shape): (Vec<String>, Vec<u64>) = self.dimensions.clone().into_iter().unzip();
        let coordinate = |name: &String| {
            let member = self.members.get(name).filter(|member| member.labels_a_dimension());
            member?.coordinates()[0].clone()
        };
        let coordinates: Vec<_> = names.iter().map(coordinate).collect();
        let region = query.resolve(&names, &shape, &coordinates).await;
        let Region::Grid(lines) = region.map_err(|error| error.at(&self.url))? else {
            unreachable!("points have no names")
        };
        let is_cut = |(name, line): &(String, Line)| *line != Line::from(0..self.dimensions[name]);
        Ok(names.into_iter().zip(lines).filter(is_cut).collect())
    }

    pub fn members_where(&self, is_coordinate: bool) -> Vec<Variable> {
        let wanted = |member: &&Variable| self.coordinates.contains(member.name()) == is_coordinate;
        self.members.values().filter(wanted).cloned().collect()
    }
}

/// The attributes of each time variable, under the name of its `bounds`, which inherit its units.
fn clocks_of_bounds(arrays: &[Array]) -> BTreeMap<String, Attributes> {
    let with_bounds = |attributes: Attributes| {
        attributes["units"].as_str().filter(|units| units.contains("since"))?;
        Some((attributes["bounds"].as_str()?.to_owned(), attributes))
    };
    arrays.iter().map(Array::attributes).filter_map(with_bounds).collect()
}

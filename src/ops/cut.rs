//! Cuts what is copied: a selection of an array, or of a dataset with its coordinates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::chunks::ArraySnapshot;
use crate::dataset::{Dataset, Query, Variable};
use crate::error::{Error, Result};
use crate::handles::{Group, Node};
use crate::metadata::{ArrayMetadata, Attributes, AxisOrder, CodecKind, DIMENSIONS, ShardSpec};
use crate::ops::inventory;
use crate::selection::{Line, Region, invalid};
use crate::slab::Slab;
use crate::store::relative;

/// What the caller wants of the source.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cut {
    pub query: Option<Query>,
    pub variables: Option<Vec<String>>,
}

/// The nodes to copy.
pub(crate) struct Members {
    pub originals: Vec<Node>,
    /// The same, but an array that is cut has the metadata of what is left. It must not be read.
    pub outlines: Vec<Node>,
    /// Where the values of such an array are, by its path.
    pub windows: BTreeMap<String, Window>,
}

/// A region of an array, which stands for an array of its own.
#[derive(Clone)]
pub(crate) struct Window {
    pub array: Arc<ArraySnapshot>,
    pub lines: Vec<Line>,
}

impl Window {
    pub fn region(&self) -> Region {
        Region::Grid(self.lines.clone())
    }

    pub async fn read(&self, part: &Region, reuse: Option<Slab>) -> Result<Slab> {
        self.array.read(&self.region().then(part), reuse).await
    }

    /// For each of its axes, whether the array's chunks lie elsewhere than at multiples of their length.
    pub fn shifted(&self) -> Vec<bool> {
        let axes = self.lines.iter().zip(&self.array.metadata.chunks).filter(|it| it.0.is_kept());
        let is_aligned = |line: &Line, chunk| matches!(line, Line::Strided { start, step: 1, .. } if start % chunk == 0);
        axes.map(|(line, chunk)| !is_aligned(line, chunk)).collect()
    }
}

impl Cut {
    pub async fn members(&self, root: &Node) -> Result<Members> {
        let mut members =
            Members { originals: Vec::new(), outlines: Vec::new(), windows: BTreeMap::new() };
        match (root, &self.query, &self.variables) {
            (_, None, None) => {
                inventory::nodes(root).await?.into_iter().for_each(|it| members.keep(it))
            }
            (Node::Group(group), ..) => self.cut_dataset(group, &mut members).await?,
            (Node::Array(array), Some(query), None) => {
                let variable = Variable::from(array);
                let Region::Grid(lines) = variable.region(query).await? else {
                    return Err(invalid("a selection of points cannot be copied"));
                };
                members.cut(&variable, lines, array.attributes());
            }
            _ => return Err(Error::invalid("the source is an array, so it has no variables")),
        }
        Ok(members)
    }

    async fn cut_dataset(&self, group: &Group, members: &mut Members) -> Result<()> {
        let dataset = Dataset::from_group(group).await?;
        let (snapshot, all) = (dataset.snapshot(), Query::all());
        let cuts = snapshot.resolve(self.query.as_ref().unwrap_or(&all)).await?;
        let kept =
            self.variables.as_ref().map(|names| with_coordinates(&dataset, names)).transpose()?;
        for node in inventory::nodes(&group.into()).await? {
            // In a zipped folder, the dataset is the group beneath the root.
            let path = relative(dataset.group().path(), node.path()).unwrap_or_default();
            if !path.is_empty() && kept.as_ref().is_some_and(|kept| !kept.contains(path)) {
                continue;
            }
            let Node::Array(array) = &node else {
                members.keep(node);
                continue;
            };
            // An array in a group beneath shares a dimension unless it has another length or other labels.
            let member = snapshot.members.get(path);
            let variable = member.cloned().unwrap_or_else(|| Variable::from(array));
            let (mut lines, mut attributes) = (Vec::new(), array.attributes());
            for (name, &len) in variable.dimension_names().iter().zip(variable.shape()) {
                let line = cuts.get(name);
                let has_own_labels = member.is_none() && variable.labels_a_dimension();
                if line.is_some() && (has_own_labels || snapshot.dimensions[name] != len) {
                    return Err(invalid(format_args!(
                        "{path:?} has a dimension {name:?} of its own"
                    ))
                    .advise("name the variables to copy, or copy that one by itself"));
                }
                let has_labels =
                    snapshot.members.get(name).is_some_and(Variable::labels_a_dimension);
                if line.is_some_and(|line| !line.is_kept()) && has_labels && name != path {
                    list_as_coordinate(&mut attributes, name);
                }
                lines.push(line.cloned().unwrap_or(Line::from(0..len)));
            }
            members.cut(&variable, lines, attributes);
        }
        Ok(())
    }
}

/// These variables, the coordinates on their dimensions, and what those name as their bounds or mapping.
fn with_coordinates(dataset: &Dataset, names: &[String]) -> Result<BTreeSet<String>> {
    let mut kept = names.iter().map(|name| dataset.variable(name)).collect::<Result<Vec<_>>>()?;
    let dimensions: BTreeSet<String> =
        kept.iter().flat_map(|it| it.dimension_names().to_vec()).collect();
    let applies = |it: &Variable| it.dimension_names().iter().all(|name| dimensions.contains(name));
    kept.extend(dataset.coordinates().into_iter().filter(applies));
    let mut names = BTreeSet::new();
    for variable in kept {
        let attributes = variable.array().attributes();
        let named = ["bounds", "grid_mapping"].into_iter().filter_map(|it| attributes[it].as_str());
        names.extend(named.chain([variable.name()]).map(str::to_owned));
    }
    Ok(names)
}

/// Once its axis is dropped, only this attribute tells that an array is a coordinate.
fn list_as_coordinate(attributes: &mut Attributes, name: &str) {
    let listed = attributes["coordinates"].as_str().unwrap_or_default().split_whitespace();
    let names: Vec<&str> = listed.filter(|&other| other != name).chain([name]).collect();
    attributes.insert("coordinates", names.join(" "));
}

impl Members {
    fn keep(&mut self, node: Node) {
        self.originals.push(node.clone());
        self.outlines.push(node);
    }

    fn cut(&mut self, variable: &Variable, lines: Vec<Line>, mut attributes: Attributes) {
        let (array, stored) = (variable.array(), variable.stored());
        if lines.iter().zip(&stored.metadata.shape).all(|(line, &len)| *line == Line::from(0..len))
        {
            return self.keep(array.into());
        }
        let window = Window { array: stored.clone(), lines };
        let mut metadata = cut_metadata(&stored.metadata, &window.lines);
        if let Some(names) = array.dimension_names().and_then(|names| window.region().kept(&names))
        {
            attributes.remove(DIMENSIONS);
            metadata.set_dimension_names(&mut attributes, &names);
        }
        self.originals.push(array.into());
        self.outlines.push(array.outline(metadata, attributes).into());
        self.windows.insert(array.path().to_owned(), window);
    }
}

/// Along an axis that is cut, no chunk or shard stays longer than what is left.
fn cut_metadata(old: &ArrayMetadata, lines: &[Line]) -> ArrayMetadata {
    let (mut new, old_objects) = (old.clone(), old.object_shape());
    new.unpack_shards();
    let is_sharded = new.chunks != old_objects;
    let (old_chunks, mut shards) = (std::mem::take(&mut new.chunks), Vec::new());
    for (axis, line) in lines.iter().enumerate().filter(|(_, line)| line.is_kept()) {
        let most = if line.len() == old.shape[axis] { u64::MAX } else { line.len().max(1) };
        let chunk = old_chunks[axis].min(most);
        new.chunks.push(chunk);
        shards.push(old_objects[axis].min(most).next_multiple_of(chunk));
    }
    new.shape = Region::Grid(lines.to_vec()).shape();
    new.shards = (is_sharded && !shards.is_empty()).then(|| ShardSpec::new(shards));
    if new.shape.len() < lines.len() {
        new.codecs.retain(|codec| !matches!(codec.0, CodecKind::Transpose(_)));
        new.order = AxisOrder::C;
    }
    new
}

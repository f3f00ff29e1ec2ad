//! The part of an array that a command reads, with its values as they are stored or decoded.

use anyhow::{Context, Result};
use hyperslab::{
    Array, Calendar, DataType, Dataset, ErrorKind, LabeledSlab, Node, Query, Selection, Slab,
    Variable,
};

use crate::output;
use crate::parent::Parent;
use crate::select::Select;
use crate::source::Source;
use crate::value::{self, Value};

pub struct Slice {
    pub variable: Variable,
    /// Positions in the variable's array.
    pub selection: Selection,
    pub shape: Vec<u64>,
    pub decodes: bool,
    dataset: Option<Dataset>,
}

impl Slice {
    /// Notes on standard error if a selection is empty. With `hints`, it looks for coordinates even
    /// where nothing else needs them.
    pub async fn open(
        source: &Source,
        select: &Select,
        decodes: bool,
        hints: bool,
    ) -> Result<Slice> {
        let (array, parent) = source.open_member().await?;
        Slice::new(&array, &parent, select, decodes, hints).await
    }

    async fn new(
        array: &Array,
        parent: &Parent,
        select: &Select,
        decodes: bool,
        hints: bool,
    ) -> Result<Slice> {
        let wants_dataset = match array.dimension_names() {
            Some(_) => decodes || (hints && select.has_positions()),
            None => select.names_dimensions(),
        };
        let dataset = match (select.has_labels(), wants_dataset) {
            (true, _) => Some(parent.dataset().await.context("--where needs the array's dataset")?),
            (_, true) if decodes => parent.dataset_if_any().await?,
            (_, true) => parent.dataset_if_any().await.unwrap_or(None),
            _ => None,
        };
        // A hint must not change what is read.
        let is_member = select.has_labels() || decodes || array.dimension_names().is_none();
        let variable = match dataset.as_ref().filter(|_| is_member) {
            Some(dataset) => dataset.variable(parent.name())?,
            None => Variable::from(array),
        };
        let selection = variable.locate(select.query()?).await?;
        let shape = variable.array().shape_of(&selection)?;
        let slice = Slice { variable, selection, shape, decodes, dataset };
        if slice.shape.contains(&0) && !select.text().is_empty() {
            slice.note_emptiness(select).await?;
        }
        Ok(slice)
    }

    pub fn array(&self) -> &Array {
        self.variable.array()
    }

    pub fn data_type(&self) -> Result<DataType> {
        Ok(if self.decodes { self.variable.data_type()? } else { self.array().data_type() })
    }

    /// Decodes values of the array, if that was asked for.
    pub async fn finish(&self, stored: Slab) -> Result<Slab> {
        Ok(if self.decodes { self.variable.decode(stored).await? } else { stored })
    }

    /// A small finished slab's values.
    pub fn values(&self, slab: &Slab) -> Result<Vec<Value>> {
        if !self.decodes {
            return value::all(slab);
        }
        value::physical(slab, self.variable.calendar(), || self.variable.dates(slab))
    }

    async fn note_emptiness(&self, select: &Select) -> Result<()> {
        let mut note = format!("note: the selection is empty, with the shape {:?}", self.shape);
        if let Some(dataset) = self.dataset.as_ref().filter(|_| select.has_labels()) {
            let labels = self.variable.labels(self.selection.clone()).await?;
            for name in labels.iter().filter(|it| it.is_empty()).map(LabeledSlab::name) {
                if let Ok(coordinate) = dataset.variable(name) {
                    note += &format!("; {name} has {}", range(&coordinate).await?);
                }
            }
        }
        output::report(note);
        Ok(())
    }

    /// Mentions the flags that would apply, and were not given.
    pub async fn hint(&self, select: &Select) {
        let coordinates = self.dataset.iter().flat_map(Dataset::coordinates);
        let mut names = coordinates.map(|coordinate| coordinate.name().to_owned());
        let labelled = names.find(|name| self.variable.dimension_names().contains(name));
        if let Some(name) = labelled.filter(|_| select.has_positions() && !select.has_labels()) {
            output::report(format_args!(
                "hint: --select counts positions; to select by label, use --where '{name}=…'"
            ));
        }
        if !self.decodes && self.is_encoded().await {
            output::report(
                "hint: these values are as stored; --decode gives physical values and dates",
            );
        }
    }

    async fn is_encoded(&self) -> bool {
        let (array, attributes) = (self.array(), self.array().attributes());
        let masks_fill = match array.fill_value() {
            Some(fill) => self.variable.decode(fill.clone()).await.is_ok_and(|it| it != fill),
            None => false,
        };
        let is_set = |name: &&str| attributes[*name].as_f64().is_some_and(|it| !it.is_nan());
        masks_fill
            || ["scale_factor", "add_offset", "missing_value"].iter().any(is_set)
            || self.variable.data_type().is_ok_and(|decoded| decoded != array.data_type())
    }
}

/// What a copy selects, if not all. Notes on standard error if that is empty.
pub async fn for_copy(select: &Select, source: &Node, parent: Parent) -> Result<Option<Query>> {
    match source {
        _ if select.text().is_empty() => Ok(None),
        Node::Array(array) => {
            Ok(Some(Slice::new(array, &parent, select, false, false).await?.selection.into()))
        }
        _ => {
            let query = select.query()?;
            let dataset = Dataset::from_group(&source.clone().into_group()?).await?;
            for (name, _) in dataset.dimensions_of(&query).await?.iter().filter(|it| it.1 == 0) {
                output::report(format_args!("note: the selection is empty along {name}"));
            }
            Ok(Some(query))
        }
    }
}

/// A coordinate's least and greatest label, or else its first and its last.
pub async fn range(coordinate: &Variable) -> Result<String> {
    let ends = match (coordinate.statistics(..).await, coordinate.shape()) {
        (Ok(statistics), _) => statistics.extremes().cloned(),
        (Err(error), shape) if error.kind() == ErrorKind::TypeMismatch => match shape {
            [0] => None,
            [len] => Some(coordinate.array().read(([0, len - 1],)).await?),
            _ => Some(coordinate.array().read(..).await?),
        },
        (Err(error), _) => return Err(error.into()),
    };
    let Some(ends) = ends else { return Ok("no labels".into()) };
    let ends = value::physical(&ends, coordinate.calendar(), || coordinate.dates(&ends))?;
    let mut ends: Vec<String> = ends.iter().map(Value::to_string).collect();
    ends.dedup();
    Ok(match coordinate.calendar() {
        None | Some(Calendar::Standard | Calendar::ProlepticGregorian) => ends.join(" to "),
        Some(calendar) => format!("{} in the {calendar} calendar", ends.join(" to ")),
    })
}

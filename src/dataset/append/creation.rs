//! Creates an empty dataset to append to, also when many workers try at once.

use super::values::{self, Values};
use crate::catalog::{Catalog, Existing, Ledger, NewNode};
use crate::chunks::grid::Cells;
use crate::dataset::handle::Dataset;
use crate::dataset::variable::Variable;
use crate::error::{Error, ErrorKind, Result};
use crate::handles::Group;
use crate::metadata::{Attributes, NodeKind};

/// What a creator would make. Where another came first, its arrays count as they are.
pub(crate) struct Template {
    dimension: String,
    attributes: Attributes,
    arrays: Vec<(String, NewNode)>,
    /// Those of the arrays that lack the dimension.
    fixed: Vec<(String, Values)>,
}

impl Template {
    pub fn new(dimension: &str, attributes: Attributes) -> Template {
        let (arrays, fixed) = Default::default();
        Template { dimension: dimension.to_owned(), attributes, arrays, fixed }
    }

    /// Adds an array. If it has the dimension it gets no rows, and otherwise the values of `like`.
    pub fn add_like(&mut self, like: &Variable, new: NewNode) -> Result<()> {
        let has_dimension = like.dimension_names().contains(&self.dimension);
        self.add(like.name(), new, (!has_dimension).then(|| Values::Of(like.clone())))
    }

    /// An array has either the dimension or values.
    pub(super) fn add(&mut self, name: &str, new: NewNode, values: Option<Values>) -> Result<()> {
        let (dimension, (mut shape, names)) = (&self.dimension, new.named_shape());
        let axis = names.iter().position(|own| own == dimension);
        let problem = match (axis, &values) {
            _ if name.is_empty() || name.contains('/') => "is no name of an array in one group",
            _ if name == dimension && names != [name] => "must be over that one dimension",
            (Some(_), Some(_)) => "has the dimension, so it cannot be fixed",
            (None, None) => "lacks the dimension; give it `dimension_names`, or make it fixed",
            _ => {
                crate::catalog::check_name(name)?;
                axis.into_iter().for_each(|axis| shape[axis] = 0);
                self.arrays.push((name.to_owned(), new.with_shape(&shape)));
                self.fixed.extend(values.map(|values| (name.to_owned(), values)));
                return Ok(());
            }
        };
        Err(Error::invalid(format_args!("to append along {dimension:?}, {name:?} {problem}")))
    }

    /// The ledger comes last, and shows that all else is done. So a creator that is killed leaves
    /// what the next one completes.
    pub async fn open_or_create(&self, catalog: Catalog) -> Result<Dataset> {
        let dimension = &self.dimension;
        if !self.arrays.iter().any(|(name, _)| name == dimension) {
            let problem = format!("an array named {dimension:?} must label that dimension's rows");
            return Err(Error::invalid(problem).at(catalog.url("")));
        }
        if catalog.ledger(dimension).await?.is_none() && !self.has_rows(&catalog).await? {
            let group = NewNode::group(catalog.format, self.attributes.clone());
            catalog.create("", &group, Existing::Open, |_| Ok(())).await?;
            catalog.create_or_adopt(&self.arrays).await?;
            self.write_fixed(&open(catalog.detached("")).await?).await?;
            catalog.consolidate("").await?;
            let create =
                |old: Option<Ledger>| async move { Ok((old.is_none().then(Ledger::default), ())) };
            catalog.update_ledger(dimension, create).await?;
        }
        open(catalog).await
    }

    /// Whether a dataset is there that was written in another way.
    async fn has_rows(&self, catalog: &Catalog) -> Result<bool> {
        match catalog.node("", Some(NodeKind::Group)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            node => node?,
        };
        let members = catalog.members("", false).await?;
        let has_rows = members.iter().any(|(_, node)| {
            let shape = node.array.iter().flat_map(|array| &array.metadata.shape);
            let mut axes = node.dimension_names().unwrap_or_default().into_iter().zip(shape);
            axes.any(|(name, &len)| name == self.dimension && len > 0)
        });
        let is_there = |name: &String| members.iter().any(|(own, _)| own == name);
        if !has_rows && !is_there(&self.dimension) {
            for (name, _) in self.fixed.iter().filter(|(name, _)| is_there(name)) {
                self.check_no_other_wrote(catalog, name).await?;
            }
        }
        Ok(has_rows)
    }

    /// A creator makes the coordinate before it writes values, so values without one are another's.
    async fn check_no_other_wrote(&self, catalog: &Catalog, name: &str) -> Result<()> {
        let array = Group::of_catalog(catalog.detached("")).await?.array(name).await?.current();
        let dimension = &self.dimension;
        if array.list_objects().await?.is_empty()
            || catalog.members("", false).await?.iter().any(|(own, _)| own == dimension)
        {
            return Ok(());
        }
        let problem = format!("it has values, in a dataset with no {dimension:?} to append along");
        let error = Error::invalid(problem).with_kind(ErrorKind::AlreadyExists);
        Err(error.advise("append to another place").at(catalog.url(name)))
    }

    async fn write_fixed(&self, dataset: &Dataset) -> Result<()> {
        for (name, values) in &self.fixed {
            let target = dataset.variable(name)?;
            let array = target.array().current();
            let stored = array.list_objects().await?.len() as u64;
            if stored < Cells::of(&array.metadata).count() {
                let shape = &array.metadata.shape;
                let checked = values.check(&target, shape).await?;
                checked.write(&target, array.clone(), values::whole(shape)).await?;
            }
        }
        Ok(())
    }
}

async fn open(catalog: Catalog) -> Result<Dataset> {
    Dataset::from_group(&Group::of_catalog(catalog).await?).await
}

//! Creates an empty dataset to append to, also when many workers try at once.

use std::collections::BTreeMap;
use std::slice;

use super::values::{self, Values};
use crate::catalog::{Catalog, Existing, Ledger, NewNode, NodeMetadata};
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
            (None, None) => "lacks the dimension; name its dimensions, or make it fixed",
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

    /// The ledger says that creation is under way until all is done. So a creator that is killed
    /// leaves what the next one completes.
    pub async fn open_or_create(&self, catalog: Catalog) -> Result<Dataset> {
        let dimension = &self.dimension;
        let Some(coordinate) = self.arrays.iter().find(|(name, _)| name == dimension) else {
            let problem = format!("an array named {dimension:?} must label that dimension's rows");
            return Err(Error::invalid(problem).at(catalog.url("")));
        };
        if catalog.ledger(dimension).await?.is_some_and(|ledger| ledger.creating.is_none()) {
            return open(catalog).await;
        }
        let members = members(&catalog).await?;
        if self.has_rows(&members) {
            return open(catalog).await;
        }
        self.check_not_static(&catalog, &members).await?;
        catalog.client.require_conditions(&catalog.folder, "append to a dataset").await?;
        let group = NewNode::group(catalog.format, self.attributes.clone());
        catalog.create("", &group, Existing::Open, |_| Ok(())).await?;
        // The ledger lies in its folder.
        catalog.create_or_adopt(slice::from_ref(coordinate)).await?;
        if let Some(own) = self.begin(&catalog, &members).await? {
            let others = self.arrays.iter().filter(|(name, _)| name != dimension);
            catalog.create_or_adopt(&Vec::from_iter(others.cloned())).await?;
            self.write_fixed(&open(catalog.detached("")).await?, &own).await?;
            catalog.consolidate("").await?;
            let end = |old: Option<Ledger>| async move {
                let mut ledger = old.unwrap_or_default();
                Ok((ledger.creating.take().map(|_| ledger), ()))
            };
            catalog.update_ledger(dimension, end).await?;
        }
        open(catalog).await
    }

    fn has_rows(&self, members: &Members) -> bool {
        members.values().any(|node| {
            let shape = node.array.iter().flat_map(|array| &array.metadata.shape);
            let mut axes = node.dimension_names().unwrap_or_default().into_iter().zip(shape);
            axes.any(|(name, &len)| name == self.dimension && len > 0)
        })
    }

    /// Refuses a dataset that has a fixed array but no coordinate, which a creator makes first.
    async fn check_not_static(&self, catalog: &Catalog, listed: &Members) -> Result<()> {
        let dimension = &self.dimension;
        let Some((name, _)) = self.fixed.iter().find(|(name, _)| listed.contains_key(name)) else {
            return Ok(());
        };
        // A listing is not of one moment, and may have missed it.
        if listed.contains_key(dimension) || members(catalog).await?.contains_key(dimension) {
            return Ok(());
        }
        let problem = format!("it has values, in a dataset with no {dimension:?} to append along");
        let error = Error::invalid(problem).with_kind(ErrorKind::AlreadyExists);
        Err(error.advise("append to another place").at(catalog.url(name)))
    }

    /// The fixed arrays that creators may write to, unless one has finished. Those that were there
    /// before the ledger are another program's, and its absent chunks are values too.
    async fn begin(&self, catalog: &Catalog, members: &Members) -> Result<Option<Vec<String>>> {
        let decide = |old: Option<Ledger>| async move {
            if let Some(old) = old {
                return Ok((None, old.creating));
            }
            let names = self.fixed.iter().map(|(name, _)| name.clone());
            let mut ledger = Ledger::default();
            ledger.creating = Some(names.filter(|name| !members.contains_key(name)).collect());
            Ok((Some(ledger.clone()), ledger.creating))
        };
        catalog.update_ledger(&self.dimension, decide).await
    }

    async fn write_fixed(&self, dataset: &Dataset, own: &[String]) -> Result<()> {
        for (name, values) in self.fixed.iter().filter(|(name, _)| own.contains(name)) {
            let target = dataset.variable(name)?;
            let array = target.array().current();
            // If it has all its chunks, another creator's values stay.
            if (array.list_objects().await?.len() as u64) < Cells::of(&array.metadata).count() {
                let shape = &array.metadata.shape;
                let checked = values.check(&target, shape).await?;
                checked.write(&target, array.clone(), values::whole(shape)).await?;
            }
        }
        Ok(())
    }
}

type Members = BTreeMap<String, NodeMetadata>;

/// Those of the group, if there is one.
async fn members(catalog: &Catalog) -> Result<Members> {
    match catalog.node("", Some(NodeKind::Group)).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Members::new()),
        node => node?,
    };
    Ok(catalog.members("", false).await?.into_iter().collect())
}

async fn open(catalog: Catalog) -> Result<Dataset> {
    Dataset::from_group(&Group::of_catalog(catalog).await?).await
}

//! One array of a dataset, with its encoding and its coordinates.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::cf::{Calendar, Date, Encoding};
use super::coordinate::Coordinate;
use super::index::is_longitude;
use crate::chunks::ArraySnapshot;
use crate::dtype::DataType;
use crate::error::Result;
use crate::handles::Array;
use crate::metadata::Attributes;
use crate::slab::Slab;

/// An array as xarray sees it: over named dimensions, and with values in physical units.
///
/// It belongs to one snapshot of its [`Dataset`](crate::Dataset), and is cheap to clone. One that is
/// made [from](From) a lone [`Array`] decodes in the same way, but has no coordinates.
#[derive(Clone)]
pub struct Variable(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    array: Array,
    stored: Arc<ArraySnapshot>,
    dimensions: Vec<String>,
    shape: Vec<u64>,
    /// A fault in one variable's attributes does not keep the others from being read.
    encoding: Result<Arc<Encoding>>,
    /// That of each axis, which all variables of the snapshot share.
    coordinates: Vec<Option<Arc<Coordinate>>>,
}

impl From<&Array> for Variable {
    fn from(array: &Array) -> Variable {
        Variable::new(array, None)
    }
}

impl Variable {
    /// `parent` has the attributes of the time variable whose bounds this holds.
    pub(super) fn new(array: &Array, parent: Option<&Attributes>) -> Variable {
        let (stored, mut attributes) = (array.current(), array.attributes());
        for name in ["units", "calendar"] {
            if let (None, Some(value)) = (attributes.get(name), parent.and_then(|it| it.get(name)))
            {
                attributes.insert(name, value);
            }
        }
        let encoding = Encoding::new(&stored.metadata, &attributes);
        let encoding = encoding.map(Arc::new).map_err(|error| error.at(stored.url()));
        let shape = stored.metadata.shape.clone();
        let unnamed = || vec![String::new(); shape.len()];
        let dimensions = array.dimension_names().unwrap_or_else(unnamed);
        let (array, coordinates) = (array.clone(), vec![None; shape.len()]);
        Variable(Arc::new(Parts { array, stored, dimensions, shape, encoding, coordinates }))
    }

    /// Names its axes so, unless the array names them itself.
    pub(super) fn with_default_names(self, dimensions: Vec<String>) -> Variable {
        match self.named_axes().count() {
            0 => Variable(Arc::new(Parts { dimensions, ..Arc::unwrap_or_clone(self.0) })),
            _ => self,
        }
    }

    /// Makes variables members of one dataset, whose dimensions have these lengths.
    pub(super) fn link(whole: Vec<Variable>, lengths: &BTreeMap<String, u64>) -> Vec<Variable> {
        let labelling = whole.iter().filter(|variable| variable.labels_a_dimension());
        let coordinate =
            |it: &Variable| (it.name().to_owned(), it.to_coordinate(lengths[it.name()]));
        let coordinates: BTreeMap<String, _> = labelling.map(coordinate).collect();
        let cut = |variable: Variable| {
            let mut parts = Arc::unwrap_or_clone(variable.0);
            for (name, len) in parts.dimensions.iter().zip(&mut parts.shape) {
                *len = lengths.get(name).copied().unwrap_or(*len);
            }
            parts.coordinates =
                parts.dimensions.iter().map(|it| coordinates.get(it).cloned()).collect();
            Variable(Arc::new(parts))
        };
        whole.into_iter().map(cut).collect()
    }

    fn to_coordinate(&self, len: u64) -> Arc<Coordinate> {
        Arc::new(Coordinate {
            name: self.name().to_owned(),
            stored: self.0.stored.clone(),
            encoding: self.0.encoding.clone(),
            len,
            is_longitude: is_longitude(self.name(), &self.0.array.attributes()),
            values: Default::default(),
            index: Default::default(),
        })
    }

    /// Its name in the dataset.
    pub fn name(&self) -> &str {
        self.0.array.path().rsplit('/').next().unwrap_or_default()
    }

    /// The array, which has the attributes and the values as they are stored.
    pub fn array(&self) -> &Array {
        &self.0.array
    }

    /// The name of each axis. An empty one means none.
    pub fn dimension_names(&self) -> &[String] {
        &self.0.dimensions
    }

    /// The length of each axis in the snapshot.
    pub fn shape(&self) -> &[u64] {
        &self.0.shape
    }

    /// The type of its physical values. Times that this type cannot hold come in another, as
    /// [`LabeledSlab`](crate::LabeledSlab) describes.
    ///
    /// # Errors
    ///
    /// [`Corrupt`](crate::ErrorKind::Corrupt) for a malformed attribute.
    pub fn data_type(&self) -> Result<DataType> {
        Ok(self.encoding()?.decoded.clone())
    }

    /// The calendar, if its values are dates.
    pub fn calendar(&self) -> Option<Calendar> {
        self.encoding().ok()?.calendar()
    }

    /// The dates that its decoded values stand for. A missing one is `None`.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless they are dates.
    pub fn dates(&self, decoded: &Slab) -> Result<Vec<Option<Date>>> {
        Date::all_in(decoded, self.calendar()).map_err(|error| error.at(self.url()))
    }

    /// Turns values of the [array](Variable::array) into physical ones, in one pass on the engine's
    /// threads.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for a slab that is not of the stored type, and
    /// [`Corrupt`](crate::ErrorKind::Corrupt) for a malformed attribute or a time out of all range.
    pub async fn decode(&self, stored: Slab) -> Result<Slab> {
        let decoded = self.encoding()?.decode_on(self.0.stored.client.engine()?, stored).await;
        decoded.map_err(|error| error.at(self.url()))
    }

    pub(crate) fn encoding(&self) -> Result<&Arc<Encoding>> {
        self.0.encoding.as_ref().map_err(Clone::clone)
    }

    pub(crate) fn stored(&self) -> &Arc<ArraySnapshot> {
        &self.0.stored
    }

    pub(super) fn coordinates(&self) -> &[Option<Arc<Coordinate>>] {
        &self.0.coordinates
    }

    pub(crate) fn url(&self) -> String {
        self.0.stored.url()
    }

    /// Whether it is named after its one dimension.
    pub(crate) fn labels_a_dimension(&self) -> bool {
        !self.name().is_empty() && self.0.dimensions == [self.name()]
    }

    pub(super) fn named_axes(&self) -> impl Iterator<Item = (&str, u64)> {
        let axes = self.0.dimensions.iter().map(String::as_str).zip(self.0.shape.iter().copied());
        axes.filter(|(name, _)| !name.is_empty())
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variable")
            .field("url", &self.url())
            .field("dimension_names", &self.0.dimensions)
            .field("shape", &self.0.shape)
            .finish_non_exhaustive()
    }
}

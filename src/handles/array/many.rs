//! Reading many selections at once.

use std::fmt;
use std::pin::Pin;

use super::Array;
use crate::error::Result;
use crate::remedy;
use crate::selection::{self, Region, Selection};
use crate::slab::Slab;

impl Array {
    /// Reads many selections into one slab. A chunk is fetched and decoded once, however many of
    /// them touch it.
    ///
    /// They must have one shape, and are stacked along a new first axis, unless you
    /// [`concatenate`](ReadMany::concatenate) them. With none, the slab has the shape `[0]`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, Location, Slab};
    /// # let file = Slab::from_vec([100], (0..100).collect())?.to_npy()?;
    /// # let zero_to_99 = Array::open(Location::from_bytes(file)).await?;
    /// let crops = zero_to_99.read_many([10..12, 50..52, 11..13]).await?;
    /// assert_eq!(crops.shape(), [3, 2]);
    ///
    /// let rows = zero_to_99.read_many([7..10, 1..2]).concatenate().await?;
    /// assert_eq!(rows.as_slice::<i32>()?, [7, 8, 9, 1]);
    /// # Ok(()) }
    /// ```
    pub fn read_many(
        &self,
        selections: impl IntoIterator<Item = impl Into<Selection>>,
    ) -> ReadMany {
        let selections = selections.into_iter().map(Into::into).collect();
        ReadMany { array: self.clone(), selections, concatenates: false, spare: None }
    }
}

/// A read of many selections, from [`Array::read_many`]. Await it for the slab.
///
/// It fails as [`Array::read`] does, and with
/// [`InvalidSelection`](crate::ErrorKind::InvalidSelection) if the shapes do not go together.
#[must_use = "it reads nothing until it is awaited"]
pub struct ReadMany {
    array: Array,
    selections: Vec<Selection>,
    concatenates: bool,
    spare: Option<Slab>,
}

impl ReadMany {
    /// Joins the selections along their first axis, where their lengths may differ, as those of a
    /// sparse matrix's rows do.
    pub fn concatenate(self) -> ReadMany {
        ReadMany { concatenates: true, ..self }
    }

    /// Reads into the memory of a slab that is no longer needed, as [`Array::read_into`] does.
    pub fn reusing(self, spare: Slab) -> ReadMany {
        ReadMany { spare: Some(spare), ..self }
    }

    async fn run(self) -> Result<Slab> {
        let ReadMany { array, selections, concatenates, spare } = self;
        let chunks = array.current();
        let region = |(number, selection): (usize, Selection)| {
            let region = array.region_to_read(&chunks, &selection);
            region.map_err(|error| error.context(format_args!("selection {number}")))
        };
        let regions: Vec<_> =
            selections.into_iter().enumerate().map(region).collect::<Result<_>>()?;
        let shape = joint_shape(&regions, concatenates).map_err(|error| error.at(chunks.url()))?;
        chunks.read_many(regions, shape, spare).await
    }
}

fn joint_shape(regions: &[Region], concatenates: bool) -> Result<Vec<u64>> {
    let first = regions.first().map(Region::shape).unwrap_or_default();
    let (own, mut rows) = (usize::from(concatenates), 0_u64);
    for (number, shape) in regions.iter().map(Region::shape).enumerate() {
        if shape.len() < own {
            let problem = format_args!("selection {number} has no axis to be concatenated along");
            return Err(selection::invalid(problem));
        }
        if shape[own..] != first[own..] {
            let problem =
                format!("selection {number} has shape {shape:?}, but the first {first:?}");
            let error = selection::invalid(problem);
            let could_join = !concatenates && shape.get(1..) == first.get(1..);
            return Err(if could_join { error.advise(remedy::CONCATENATE) } else { error });
        }
        rows = rows.saturating_add(if concatenates { shape[0] } else { 1 });
    }
    Ok([rows].into_iter().chain(first.into_iter().skip(own)).collect())
}

impl IntoFuture for ReadMany {
    type Output = Result<Slab>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<Slab>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl fmt::Debug for ReadMany {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ReadMany({} selections of {:?})", self.selections.len(), self.array)
    }
}

//! Converts between slabs and the arrays of `ndarray` 0.17.

use ndarray::{ArrayBase, ArrayView, ArrayViewD, Data, Dimension};

use super::Slab;
use crate::dtype::Element;
use crate::error::{Error, Result};

impl Slab {
    /// Views the slab as an `ndarray` array, without a copy. Needs the feature `ndarray-0_17`.
    ///
    /// # Errors
    ///
    /// Unless `T` is the slab's type, and `D` allows its rank.
    ///
    /// ```
    /// use hyperslab::Slab;
    /// use ndarray::{ArrayView2, array};
    ///
    /// let slab = Slab::from_ndarray_0_17(array![[1, 2, 3], [4, 5, 6]])?;
    /// let view: ArrayView2<i32> = slab.as_ndarray_0_17()?;
    /// assert_eq!(view.column(1).sum(), 7);
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn as_ndarray_0_17<T: Element, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        let values = self.as_slice()?;
        let lengths: Option<Vec<usize>> =
            self.shape().iter().map(|&len| len.try_into().ok()).collect();
        // Beside an empty axis, the others may be longer than `ndarray` allows.
        let view = lengths.and_then(|lengths| ArrayViewD::from_shape(lengths, values).ok());
        let view = view.ok_or_else(|| {
            Error::too_large(format_args!("the shape {:?} is too large for ndarray", self.shape()))
        })?;
        view.into_dimensionality().map_err(|_| {
            let (rank, wanted) = (self.shape().len(), D::NDIM.unwrap_or_default());
            Error::mismatch(format_args!("the slab has rank {rank}, not {wanted}"))
        })
    }

    /// A slab with the values of an `ndarray` array or view. Needs the feature `ndarray-0_17`.
    ///
    /// The slab takes over the memory of an owned array in standard layout. Anything else is
    /// copied into C order.
    ///
    /// # Errors
    ///
    /// None at present: every such array fits a slab.
    pub fn from_ndarray_0_17<T: Element, S: Data<Elem = T>, D: Dimension>(
        array: ArrayBase<S, D>,
    ) -> Result<Slab> {
        let (shape, len) = (array.shape().to_vec(), array.len());
        let owned = if array.is_standard_layout() {
            array.into_owned()
        } else {
            array.as_standard_layout().into_owned()
        };
        // An array that was sliced in place still owns the items around its own.
        let (mut values, start) = owned.into_raw_vec_and_offset();
        let start = start.unwrap_or(0);
        values.truncate(start + len);
        values.drain(..start);
        Slab::from_vec(shape, values)
    }
}

//! The integer types that indices and shapes are given in.

use crate::error::{Error, Result};

/// An integer that can be an index or a length: `u64`, `usize`, `u32`, `i64` or `i32`.
///
/// A negative one is an error where it is used. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an index",
    note = "select several axes or a list with a tuple, as in `(0, 2..4)` or `(vec![7, 3],)`",
    note = "parse text into a `Selection` first, and take steps with `Axis::from(0..9).step(2)`"
)]
pub trait Index: Copy + sealed::Integer {}

/// A shape: an array, a slice or a `Vec` of any [`Index`], or a reference to one.
///
/// `[]` is the shape of rank 0. Give more than 16 axes as `u64`s, a slice or a `Vec`. The trait is
/// sealed.
pub trait IntoShape: sealed::Lengths {}

impl<L: sealed::Lengths> IntoShape for L {}

/// One length, which is not negative.
pub(crate) fn length(len: impl Index) -> Result<u64> {
    let len = len.to_i128();
    u64::try_from(len).map_err(|_| Error::invalid(format_args!("the length {len} is negative")))
}

/// The number of items in a block of this shape.
pub(crate) fn item_count(shape: &[u64]) -> Result<usize> {
    if shape.contains(&0) {
        return Ok(0);
    }
    let times = |count: usize, &len: &u64| count.checked_mul(len.try_into().ok()?);
    shape.iter().try_fold(1, times).ok_or_else(|| {
        Error::too_large(format_args!("the shape {shape:?} has too many items to hold in memory"))
    })
}

mod sealed {
    use super::Index;
    use crate::error::{Error, Result};

    pub trait Integer {
        fn to_i128(self) -> i128;
    }

    pub trait Lengths {
        type Length: Index;

        fn lengths(&self) -> &[Self::Length];

        fn to_shape(&self) -> Result<Vec<u64>> {
            let checked = |(axis, len): (usize, &Self::Length)| {
                let len = len.to_i128();
                u64::try_from(len).map_err(|_| {
                    let problem = format!("axis {axis} of a shape has the negative length {len}");
                    Error::invalid(problem)
                })
            };
            self.lengths().iter().enumerate().map(checked).collect()
        }
    }

    macro_rules! integers {
        ($($integer:ty),*) => {$(
            impl Index for $integer {}
            impl Integer for $integer {
                fn to_i128(self) -> i128 {
                    self as i128
                }
            }
        )*};
    }
    integers!(u64, usize, u32, i64, i32);

    macro_rules! lengths {
        ([$($generics:tt)*] $list:ty, $length:ty) => {
            impl<$($generics)*> Lengths for $list {
                type Length = $length;
                fn lengths(&self) -> &[$length] {
                    self
                }
            }
        };
    }
    lengths!([T: Index] [T], T);
    lengths!([T: Index] Vec<T>, T);
    lengths!([const N: usize] [u64; N], u64);

    // Only `u64` has an empty array, so that the compiler can infer the type of `[]`.
    macro_rules! arrays {
        ($($rank:literal)*) => {$(
            lengths!([] [usize; $rank], usize);
            lengths!([] [u32; $rank], u32);
            lengths!([] [i64; $rank], i64);
            lengths!([] [i32; $rank], i32);
        )*};
    }
    arrays!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);

    impl<L: Lengths + ?Sized> Lengths for &L {
        type Length = L::Length;
        fn lengths(&self) -> &[L::Length] {
            (**self).lengths()
        }
    }
}

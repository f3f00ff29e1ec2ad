//! The order in which a chunk stores its axes.

use std::sync::Arc;

use crate::error::{Error, Result};

/// How the items of a stored chunk are laid out. Slabs are always in C order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// Row-major: the last axis varies fastest.
    #[default]
    C,
    /// Column-major, as in Fortran: the first axis varies fastest.
    F,
    /// Any other permutation of the axes, which Zarr v3 allows. An array can report it, and
    /// [`Array::builder_like`](crate::Array::builder_like) keeps it, but it cannot be asked for.
    Permuted,
}

/// An [`Order`] together with its permutation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum AxisOrder {
    #[default]
    C,
    F,
    /// The axes from the slowest to the fastest. Neither of the others.
    Permuted(Arc<[usize]>),
}

impl AxisOrder {
    /// From a permutation that lists the axes from the slowest to the fastest.
    pub fn of_axes(axes: impl IntoIterator<Item = usize>) -> AxisOrder {
        let axes = Vec::from_iter(axes);
        if axes.is_sorted() {
            AxisOrder::C
        } else if axes.iter().rev().is_sorted() {
            AxisOrder::F
        } else {
            AxisOrder::Permuted(axes.into())
        }
    }

    /// The axes from the slowest to the fastest.
    pub fn axes(&self, rank: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..rank).map(move |nth| match self {
            AxisOrder::C => nth,
            AxisOrder::F => rank - 1 - nth,
            AxisOrder::Permuted(axes) => axes[nth],
        })
    }

    /// The order after `next` has permuted the axes as this one stores them.
    pub fn then(&self, next: &AxisOrder, rank: usize) -> AxisOrder {
        AxisOrder::of_axes(next.to_stored(&Vec::from_iter(self.axes(rank))))
    }

    /// Puts a value for each of the array's axes into the stored order.
    pub fn to_stored<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.axes(values.len()).map(|axis| values[axis]).collect()
    }

    /// Undoes [`to_stored`](Self::to_stored).
    pub fn to_array<T: Copy>(&self, stored: &[T]) -> Vec<T> {
        let mut values = stored.to_vec();
        self.axes(stored.len()).zip(stored).for_each(|(axis, &value)| values[axis] = value);
        values
    }

    pub fn check_rank(&self, rank: usize) -> Result<()> {
        match self {
            AxisOrder::Permuted(axes) if axes.len() != rank => Err(Error::invalid(format_args!(
                "the order {axes:?} is no permutation of {rank} axes"
            ))),
            _ => Ok(()),
        }
    }

    pub fn kind(&self) -> Order {
        match self {
            AxisOrder::C => Order::C,
            AxisOrder::F => Order::F,
            AxisOrder::Permuted(_) => Order::Permuted,
        }
    }
}

impl PartialEq<Order> for AxisOrder {
    fn eq(&self, order: &Order) -> bool {
        self.kind() == *order
    }
}

impl TryFrom<Order> for AxisOrder {
    type Error = Error;

    fn try_from(order: Order) -> Result<AxisOrder> {
        match order {
            Order::C => Ok(AxisOrder::C),
            Order::F => Ok(AxisOrder::F),
            Order::Permuted => Err(Error::invalid("`Order::Permuted` names no permutation")
                .advise("choose C or F, or make the array like one that has the order")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permutations_compose_as_transpositions_do() {
        let roll = AxisOrder::of_axes([1, 2, 0]);
        assert_eq!(roll.to_stored(&[10, 20, 30]), [20, 30, 10]);
        assert_eq!(roll.to_array(&[20, 30, 10]), [10, 20, 30]);
        let swapped = roll.then(&AxisOrder::of_axes([0, 2, 1]), 3);
        assert_eq!(swapped.to_stored(&[10, 20, 30]), [20, 10, 30]);
        assert_eq!(roll.then(&AxisOrder::of_axes([1, 0, 2]), 3), AxisOrder::F);
        assert_eq!(roll.then(&roll, 3).then(&roll, 3), AxisOrder::C);
    }
}

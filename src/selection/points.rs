//! Single elements, as the caller gives them.

use std::sync::Arc;

use super::axis::position;
use super::invalid;
use super::region::Region;
use crate::dtype::Index;
use crate::error::Result;

/// There may be millions, so they are kept as a region will hold them.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Points {
    count: usize,
    /// Those of the points before the misfit, end to end.
    coords: Arc<Vec<u64>>,
    rank: usize,
    /// The first point that has a negative index, or another rank than the ones before it.
    misfit: Option<Vec<i128>>,
}

impl Points {
    pub fn new<I: Index>(points: impl IntoIterator<Item = impl AsRef<[I]>>) -> Points {
        let (mut all, mut coords, points) = (Points::default(), Vec::new(), points.into_iter());
        let expected = points.size_hint().0;
        for point in points {
            let indices = point.as_ref().iter().map(|index| index.to_i128());
            if all.count == 0 {
                all.rank = indices.len();
                _ = coords.try_reserve_exact(expected.saturating_mul(all.rank));
            }
            if indices.len() != all.rank || indices.clone().any(|index| index < 0) {
                all.misfit = Some(indices.collect());
                break;
            }
            coords.extend(indices.map(|index| index as u64));
            all.count += 1;
        }
        Points { coords: Arc::new(coords), ..all }
    }

    pub fn resolve(&self, shape: &[u64]) -> Result<Region> {
        let point = |number: usize| &self.coords[number * self.rank..][..self.rank];
        let is_inside = |number: &usize| {
            self.rank == shape.len() && point(*number).iter().zip(shape).all(|(at, len)| at < len)
        };
        if let Some(number) = (0..self.count).find(|number| !is_inside(number)) {
            check(number, &Vec::from_iter(point(number).iter().map(|&at| at.into())), shape)?;
        }
        self.misfit.iter().try_for_each(|point| check(self.count, point, shape))?;
        Ok(Region::Points { count: self.count, coords: self.coords.clone() })
    }
}

fn check(number: usize, point: &[i128], shape: &[u64]) -> Result<()> {
    let (given, rank) = (point.len(), shape.len());
    if given != rank {
        return Err(invalid(format_args!("point {number} has {given} indices for {rank} axes")));
    }
    point.iter().zip(shape).enumerate().try_for_each(|(axis, (&index, &len))| {
        let checked = position(index, len, false).map(drop);
        checked.map_err(|error| {
            error.context(format_args!("axis {axis}")).context(format_args!("point {number}"))
        })
    })
}

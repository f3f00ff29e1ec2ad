//! Walks against a plain list of the pairs in a part.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::nest::Pairs;
use super::*;
use crate::selection::{Picks, Shares, Span};

/// A random part that fills a slab, with its C-order pairs as a naive model gives them.
pub(crate) struct Sample {
    pub part: ChunkSelection,
    pub slab_shape: Vec<u64>,
    /// For each place of the slab, the coordinates of its item in the chunk.
    coordinates: Vec<Vec<usize>>,
}

impl Sample {
    /// One in five is made of several.
    pub fn new(rng: &mut Rng, shape: &[usize]) -> Sample {
        if rng.u8(..5) > 0 {
            return Sample::single(rng, shape);
        }
        let (mut parts, mut coordinates) = (Vec::new(), Vec::new());
        for _ in 0..rng.u8(1..6) {
            let sample = Sample::single(rng, shape);
            parts.push((coordinates.len(), sample.part));
            coordinates.extend(sample.coordinates);
        }
        let chunk_shape = shape.iter().map(|&len| len as u64).collect();
        let part = ChunkSelection::Many(Arc::new(Shares { parts, chunk_shape }));
        Sample { part, slab_shape: vec![coordinates.len() as u64], coordinates }
    }

    fn single(rng: &mut Rng, shape: &[usize]) -> Sample {
        if rng.u8(..8) == 0 {
            let point = |_| shape.iter().map(|&len| rng.usize(..len)).collect();
            let coordinates: Vec<Vec<usize>> = (0..20).map(point).collect();
            let numbered = coordinates.iter().map(|point| number(point, shape, &AxisOrder::C));
            return Sample {
                part: ChunkSelection::Points(sorted(numbered)),
                slab_shape: vec![20],
                coordinates,
            };
        }
        let whole = rng.u8(..4) == 0;
        let (mut spans, mut slab_shape) = (SmallVec::<[Span; 4]>::new(), Vec::new());
        let mut coordinates = vec![vec![]];
        for &len in shape {
            let (picks, positions) = random_picks(rng, len, whole);
            spans.iter_mut().for_each(|outer| outer.slab_stride *= positions.len());
            spans.push(Span { picks, slab_stride: 1 });
            slab_shape.push(positions.len() as u64);
            let extend = |outer: &Vec<usize>, at: usize| [&outer[..], &[at]].concat();
            let rows =
                coordinates.iter().map(|outer| positions.iter().map(move |&at| extend(outer, at)));
            coordinates = rows.flatten().collect();
        }
        Sample { part: ChunkSelection::Grid(spans), slab_shape, coordinates }
    }

    /// For each place of the slab, the number of its item in the stored order.
    pub fn items(&self, shape: &[usize], order: &AxisOrder) -> Vec<usize> {
        self.coordinates.iter().map(|point| number(point, shape, order)).collect()
    }
}

fn random_picks(rng: &mut Rng, len: usize, whole: bool) -> (Picks, Vec<usize>) {
    let (start, step) = match rng.u8(if whole { 0..1 } else { 0..7 }) {
        0..3 => (0, 1),
        3 | 4 => (rng.usize(..len), 1),
        5 => (rng.usize(..len), rng.usize(2..5)),
        _ => {
            let positions: Vec<_> =
                (0..rng.usize(1..=len.min(3) + 1)).map(|_| rng.usize(..len)).collect();
            return (Picks::Listed(sorted(positions.iter().copied())), positions);
        }
    };
    let end = if whole || rng.bool() { len } else { rng.usize(start + 1..=len) };
    let positions: Vec<_> = (start..end).step_by(step).collect();
    (Picks::Strided { start, step, count: positions.len(), slab_start: 0 }, positions)
}

fn sorted(items: impl Iterator<Item = usize>) -> Pairs {
    let mut pairs: Vec<_> = items.zip(0..).collect();
    pairs.sort_unstable();
    pairs.into()
}

fn number(point: &[usize], shape: &[usize], order: &AxisOrder) -> usize {
    order.axes(shape.len()).fold(0, |number, axis| number * shape[axis] + point[axis])
}

pub(crate) fn random_order(rng: &mut Rng, rank: usize) -> AxisOrder {
    let mut axes = Vec::from_iter(0..rank);
    match rng.u8(..4) {
        0 => axes.reverse(),
        1 => rng.shuffle(&mut axes),
        _ => {}
    }
    AxisOrder::of_axes(axes)
}

/// Random walks, each with a window and the sorted pairs that lie in it.
fn cases() -> impl Iterator<Item = (Rng, Walk, Range<usize>, Pairs)> {
    (0..3000).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let shape: Vec<usize> = (0..rng.usize(..5)).map(|_| rng.usize(1..7)).collect();
        let order = &random_order(&mut rng, shape.len());
        let sample = Sample::new(&mut rng, &shape);
        let len = shape.iter().product();
        let start = rng.usize(..len);
        let window = if rng.bool() { ALL } else { start..rng.usize(start..=len) };
        let pairs = sorted(sample.items(&shape, order).into_iter());
        let pairs = pairs.iter().copied().filter(|pair| window.contains(&pair.0)).collect();
        (rng, Walk::new(&sample.part, &shape, order), window, pairs)
    })
}

#[test]
fn batches_hold_the_pairs_of_a_window_and_end_repeats_with_the_last() {
    for (_, walk, window, pairs) in cases() {
        let mut got = Vec::new();
        walk.batches(window.clone(), |batch| got.extend(batch.pairs()));
        let last_places = |pairs: &[(usize, usize)]| BTreeMap::from_iter(pairs.iter().copied());
        assert_eq!(last_places(&got), last_places(&pairs), "{walk:?} {window:?}");
        got.sort_unstable();
        assert_eq!(got, pairs[..], "{walk:?} {window:?}");
    }
}

#[test]
fn cells_and_stretches_are_tight_and_complete() {
    for (mut rng, walk, window, pairs) in cases() {
        let (gap, len) = (rng.usize(..9), rng.usize(1..60));
        let grouped = |joins: &dyn Fn(&Range<usize>, usize) -> bool| {
            let mut groups: Vec<Range<usize>> = Vec::new();
            for &(item, _) in pairs.iter() {
                match groups.last_mut() {
                    Some(last) if joins(last, item) => last.end = item + 1,
                    _ => groups.push(item..item + 1),
                }
            }
            groups
        };
        let cells: Vec<_> = walk.cells(window.clone(), len).collect();
        assert_eq!(cells, grouped(&|last, item| last.start / len == item / len), "{walk:?}");
        // Those of several parts are cut by length alone.
        let len = if let Walk::One(_) = walk { len } else { 1 << 20 };
        let stretches: Vec<_> = walk.stretches(window, gap, len).collect();
        let joins = |last: &Range<usize>, item| item <= last.end + gap && item < last.start + len;
        assert_eq!(stretches, grouped(&joins), "{walk:?} {gap} {len}");
    }
}

#[test]
fn axes_that_are_contiguous_on_both_sides_become_one_run() {
    let mut shape = vec![1; 64];
    (shape[3], shape[20], shape[63]) = (4, 5, 6);
    assert_eq!(
        Walk::new(&ChunkSelection::whole(&shape), &shape, &AxisOrder::C).as_run(),
        Some(0..120)
    );
    assert!(Walk::new(&ChunkSelection::whole(&shape), &shape, &AxisOrder::F).transposes());
    let shape = [2, 3, 4];
    let transposes = |axes: [usize; 3]| {
        Walk::new(&ChunkSelection::whole(&shape), &shape, &AxisOrder::of_axes(axes)).transposes()
    };
    assert_eq!([[0, 2, 1], [1, 2, 0], [1, 0, 2]].map(transposes), [true, true, false]);
}

use super::region::Line;
use super::*;

fn positions(line: &Line) -> Vec<u64> {
    match *line {
        Line::Index(at) => vec![at],
        Line::Strided { start, step, count } => (0..count).map(|i| start + i * step).collect(),
        Line::Listed(ref all) => all.to_vec(),
    }
}

fn product<T: Clone>(axes: impl IntoIterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    axes.into_iter().fold(vec![vec![]], |heads, axis| {
        let extend = |head: &Vec<T>| -> Vec<_> {
            axis.iter().map(|last| [&head[..], std::slice::from_ref(last)].concat()).collect()
        };
        heads.iter().flat_map(extend).collect()
    })
}

/// The coordinates of a region's values, in the order of its slab.
fn elements(region: &Region) -> Vec<Vec<u64>> {
    match region {
        Region::Grid(lines) => product(lines.iter().map(positions)),
        _ => (0..region.len()).map(|number| region.point(number).to_vec()).collect(),
    }
}

fn text(selection: &str, shape: &[u64]) -> crate::Result<Region> {
    let names = ["time", "lat"].map(String::from);
    selection.parse::<Selection>()?.resolve(shape, Some(&names))
}

fn random_region(rng: &mut fastrand::Rng, shape: &[u64]) -> Region {
    let axes = shape.iter().map(|&len| match rng.u8(0..4) {
        0 => Axis::from(rng.u64(0..len)),
        1 => Axis::from((0..rng.u8(0..5)).map(|_| rng.u64(0..len)).collect::<Vec<_>>()),
        2 => Axis::from(..),
        _ => Axis::from(rng.u64(0..=len)..).step(rng.u64(1..7)),
    });
    Selection::from(axes.collect::<Vec<_>>()).resolve(shape, None).unwrap()
}

#[test]
fn text_means_what_it_does_in_numpy() {
    let cases: [(&str, &[u64]); 8] = [
        ("-1", &[4]),
        ("-2:", &[3, 4]),
        ("::2", &[0, 2, 4]),
        ("-99:99:3,", &[0, 3]),
        ("4:2", &[]),
        ("[3, -1, 3]", &[3, 4, 3]),
        ("..., 1", &[1]),
        ("time = 1:3", &[1, 2]),
    ];
    for (selection, want) in cases {
        assert_eq!(elements(&text(selection, &[5]).unwrap()).concat(), want, "{selection}");
    }
    assert_eq!(elements(&text("lat=[1,0], time=-1", &[5, 2]).unwrap()), [[4, 1], [4, 0]]);
}

#[test]
fn bad_text_names_its_fault() {
    for (selection, word) in [
        ("5", "out of bounds"),
        ("-6", "out of bounds"),
        ("0,0,0", "too many"),
        ("::0", "positive"),
        ("::-1", "positive"),
        ("1.5", "not an integer"),
        ("0,,", "not an integer"),
        ("[1", "not an integer"),
        ("...,...", "once"),
        ("1:2:3:4", "more than"),
        ("lon=0", "no dimension"),
        ("0, time=1", "twice"),
        ("time=1, 0", "needs a name"),
    ] {
        let error = text(selection, &[5, 2]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidSelection);
        assert!(error.to_string().contains(word), "{selection}: {error}");
    }
}

#[test]
fn rust_indices_neither_wrap_nor_clamp() {
    let backwards = std::ops::Range { start: 3, end: 2 };
    let bad: [Selection; 6] = [
        (-1).into(),
        (0..6).into(),
        (-1..2).into(),
        (0..=5).into(),
        backwards.into(),
        ([5],).into(),
    ];
    for selection in bad {
        assert!(selection.resolve(&[5], None).is_err(), "{selection:?}");
    }
    assert!(Selection::points([[0, 1]]).resolve(&[5], None).is_err());
    assert_eq!(Selection::from(5..5).resolve(&[5], None).unwrap().shape(), [0]);
}

#[test]
fn a_plan_places_each_value_once_and_visits_each_chunk_once() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let shape: Vec<u64> = (0..rng.u8(0..4)).map(|_| rng.u64(1..9)).collect();
        let chunks: Vec<u64> = shape.iter().map(|_| rng.u64(1..6)).collect();
        let region = random_region(&mut rng, &shape);
        let plan = Plan::new(&region, &chunks);
        let pieces: Vec<ChunkTask> = (0..plan.len()).map(|number| plan.task(number)).collect();
        assert!(pieces.is_sorted_by(|a, b| a.coords < b.coords));
        let mut placed = Vec::new();
        for ChunkTask { coords, selection: part, .. } in pieces {
            let ChunkSelection::Grid(spans) = part else { panic!("a grid gives grids") };
            let axes = spans.iter().enumerate().map(|(axis, span)| {
                assert!(span.picks.len() > 0);
                let pairs = (0..span.picks.len()).map(|i| span.picks.get(i));
                pairs
                    .map(|(at, to)| {
                        (coords[axis] * chunks[axis] + at as u64, to * span.slab_stride)
                    })
                    .collect()
            });
            for pairs in product(axes) {
                let (at, to): (Vec<u64>, Vec<usize>) = pairs.into_iter().unzip();
                placed.push((to.iter().sum::<usize>(), at));
            }
        }
        placed.sort();
        assert_eq!(placed, elements(&region).into_iter().enumerate().collect::<Vec<_>>());
    }
}

#[test]
fn each_chunk_is_in_one_object_and_each_shard_is_one() {
    let mut rng = fastrand::Rng::with_seed(2);
    for round in 0..2000 {
        let shape: Vec<u64> = (0..rng.u8(round as u8 % 2..4)).map(|_| rng.u64(1..14)).collect();
        let [chunks, counts]: [Vec<u64>; 2] =
            [(); 2].map(|()| shape.iter().map(|_| rng.u64(1..4)).collect());
        let mut region = random_region(&mut rng, &shape);
        if round % 2 == 1 {
            let coords = (0..9).flat_map(|_| &shape).map(|&len| rng.u64(..len)).collect();
            region = Region::Points { count: 9, coords: std::sync::Arc::new(coords) };
        }
        let plan = Plan::new(&region, &chunks).in_shards(&counts);
        let shard_of = |number: usize| -> Vec<u64> {
            assert_eq!(plan.task(number).number, number);
            plan.task(number).coords.iter().zip(&counts).map(|(at, count)| at / count).collect()
        };
        let mut expected = std::collections::BTreeMap::<_, Vec<_>>::new();
        (0..plan.len()).for_each(|n| expected.entry(shard_of(n)).or_default().push(n));
        assert!((0..plan.objects()).map(|object| plan.object(object)).eq(expected.into_values()));
    }
}

/// The coordinates that a plan gives each place of the slab.
fn placed(plan: &Plan, chunks: &[u64]) -> Vec<Vec<u64>> {
    let mut all = std::collections::BTreeMap::new();
    assert!((1..plan.len()).all(|number| plan.coords(number - 1) < plan.coords(number)));
    for ChunkTask { coords, selection, .. } in (0..plan.len()).map(|number| plan.task(number)) {
        let items = product(
            coords.iter().zip(chunks).map(|(at, len)| (at * len..(at + 1) * len).collect()),
        );
        let (before, mut distinct) = (all.len(), std::collections::BTreeSet::new());
        selection.for_each_run(chunks, &mut |first, places| {
            for (item, place) in (first..).zip(places) {
                assert!(all.insert(place, items[item].clone()).is_none());
                distinct.insert(item);
            }
        });
        assert_eq!((selection.len(), selection.distinct()), (all.len() - before, distinct.len()));
        assert!(!distinct.is_empty());
    }
    assert!(all.keys().copied().eq(0..all.len()));
    all.into_values().collect()
}

#[test]
fn masks_and_many_regions_place_each_value_once() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..1500 {
        let shape: Vec<u64> = (0..rng.u8(0..4)).map(|_| rng.u64(1..12)).collect();
        let chunks: Vec<u64> = shape.iter().map(|_| rng.u64(1..6)).collect();
        let window = random_region(&mut rng, &shape);
        let (within, share) = (window.shape(), rng.f32());
        let start = rng.usize(..=within.len());
        let axes = start..rng.usize(start..=within.len());
        let own = |(axis, &len): (usize, &u64)| if axes.contains(&axis) { len } else { 1 };
        let own: Vec<u64> = within.iter().enumerate().map(own).collect();
        let booleans: Vec<bool> =
            (0..own.iter().product()).map(|_: u64| rng.f32() < share).collect();
        let mask = window.to_selection().then(Selection::mask(&own, &booleans).unwrap());
        let masked = mask.resolve(&shape, None).unwrap();

        let places = product(within.iter().map(|&len| (0..len).collect()));
        let bit =
            |place: &Vec<u64>| axes.clone().fold(0, |bit, axis| bit * own[axis] + place[axis]);
        let all = places.iter().zip(elements(&window));
        let kept: Vec<_> = all.filter(|it| booleans[bit(it.0) as usize]).map(|it| it.1).collect();
        assert_eq!(elements(&masked), kept);
        assert_eq!(placed(&Plan::new(&masked, &chunks), &chunks), kept);
        assert_eq!(elements(&masked.to_selection().resolve(&shape, None).unwrap()), kept);

        let regions = [window, masked, random_region(&mut rng, &shape)];
        let expected: Vec<_> = regions.iter().flat_map(elements).collect();
        assert_eq!(placed(&Plan::of_many(&regions, &chunks), &chunks), expected);
    }
}

#[test]
fn a_mask_or_a_point_that_does_not_fit_is_named() {
    let refusal =
        |selection: Selection| selection.resolve(&[2, 3, 2], None).unwrap_err().to_string();
    assert!(Selection::mask([2, 2], &[true; 3]).is_err());
    for shape in [&[2, 3][..], &[2, 1, 2], &[3, 2, 2]] {
        let booleans = vec![true; shape.iter().product()];
        assert!(refusal(Selection::mask(shape, &booleans).unwrap()).contains("does not fit"));
    }
    let points = |second: &[i64]| refusal(Selection::points([&[0, 0, 0][..], second]));
    assert!(points(&[0, -1, 0]).contains("point 1: axis 1: index -1"));
    assert!(points(&[0, 0, 2]).contains("point 1: axis 2: index 2"));
    assert!(points(&[0, 0]).contains("point 1 has 2 indices"));
}

#[test]
fn points_are_sorted_into_their_chunks() {
    let region = Selection::points([[3, 4], [0, 1], [2, 3]]).resolve(&[4, 6], None).unwrap();
    let plan = Plan::new(&region, &[2, 3]);
    assert_eq!(plan.len(), 2);
    assert_eq!(plan.task(1).coords[..], [1, 1]);
    assert_eq!(plan.task(1).selection, ChunkSelection::Points([(0, 2), (4, 0)].into()));
    assert_eq!(elements(&region.slice(&[1], &[2])), [[0, 1], [2, 3]]);
}

#[test]
fn bands_give_a_region_in_order_and_can_be_replayed_by_shape() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let shape: Vec<u64> = (0..rng.u8(0..4)).map(|_| rng.u64(1..9)).collect();
        let chunks: Vec<u64> = shape.iter().map(|_| rng.u64(1..6)).collect();
        let (region, most) = (random_region(&mut rng, &shape), rng.u64(1..40));
        let (mut bands, mut replay) = (Bands::new(region.clone()), Bands::new(region.clone()));
        let mut seen = Vec::new();
        while let Some(band) = bands.next_by_size(&chunks, most / 2, most, 1) {
            assert!(band.len() <= most);
            assert_eq!(replay.next_by_shape(&band.shape()).unwrap(), band);
            seen.extend(elements(&band));
        }
        assert_eq!(seen, elements(&region));
        assert!(replay.next_by_shape(&[1]).is_err());
    }
}

#[test]
fn bands_end_on_chunk_edges() {
    let mut bands = Bands::new(Region::from_ranges([3..20, 0..10]));
    let heights =
        std::iter::from_fn(|| bands.next_by_size(&[8, 5], 20, 100, 1)).map(|band| band.shape()[0]);
    assert_eq!(heights.collect::<Vec<_>>(), [5, 8, 4]);
}

#[test]
fn packed_slices_must_lie_on_bytes() {
    let packed = |selection| text(selection, &[4, 6]).unwrap().packed(&[4, 6], 4);
    assert_eq!(packed("1").unwrap(), (vec![12], Region::Grid(vec![Line::from(3..6)])));
    assert_eq!(packed(":, 2:").unwrap(), (vec![4, 3], Region::from_ranges([0..4, 1..3])));
    for selection in ["0, :3", "0, 1:3", ":, ::2"] {
        assert!(packed(selection).is_err(), "{selection}");
    }
}

#[test]
fn a_selection_within_another_picks_from_its_slab() {
    fn random(rng: &mut fastrand::Rng, shape: &[u64]) -> Selection {
        if rng.u8(0..4) == 0 && !shape.contains(&0) {
            let count = rng.u8(0..5);
            let point = |_| shape.iter().map(|&len| rng.u64(0..len)).collect::<Vec<_>>();
            return Selection::points((0..count).map(point));
        }
        let axis = |&len: &u64| match rng.u8(0..4) {
            0 if len > 0 => Axis::from(rng.u64(0..len)),
            1 if len > 0 => Axis::from([0; 4].map(|_| rng.u64(0..len))),
            _ => Axis::from(rng.u64(0..=len / 2 + len.min(1))..).step(rng.u64(1..3)),
        };
        shape.iter().map(axis).collect::<Vec<_>>().into()
    }
    /// Where the region's values lie in a block of this shape.
    fn offsets(region: &Region, shape: &[u64]) -> Vec<usize> {
        let points = match region {
            Region::Grid(_) => elements(region),
            Region::Points { count, coords } => {
                (0..*count).map(|i| coords[i * shape.len()..][..shape.len()].to_vec()).collect()
            }
            Region::Masked(..) => unreachable!("no mask is drawn"),
        };
        let offset = |point: &Vec<u64>| point.iter().zip(shape).fold(0, |at, (i, n)| at * n + i);
        points.iter().map(|point| offset(point) as usize).collect()
    }

    let (mut rng, whole) = (fastrand::Rng::with_seed(1), [11, 9, 4]);
    for _ in 0..2000 {
        let (mut chained, mut shape) = (Selection::all(), whole.to_vec());
        let mut values: Vec<usize> = (0..11 * 9 * 4).collect();
        for _ in 0..3 {
            let next = random(&mut rng, &shape);
            let alone = next.resolve(&shape, None).unwrap();
            values = offsets(&alone, &shape).into_iter().map(|at| values[at]).collect();
            (chained, shape) = (chained.then(next), alone.shape());
            let region = chained.resolve(&whole, None).unwrap();
            assert_eq!((&region.shape(), &offsets(&region, &whole)), (&shape, &values));
        }
    }
}

#[test]
fn a_selection_within_another_has_the_names_and_bounds_of_its_slab() {
    let names = ["time", "lat"].map(String::from);
    let outer = || "time=-1, lat=2::3".parse::<Selection>().unwrap();
    let resolve = |inner: Selection| outer().then(inner).resolve(&[5, 9], Some(&names));
    let region = resolve(Selection::from(1..).then(..).along("lat", [1, 0])).unwrap();
    assert_eq!(elements(&region), [[4, 8], [4, 5]]);
    assert!(resolve(Selection::all().along("time", 0)).is_err());
    assert_eq!(
        resolve(3.into()).unwrap_err().to_string(),
        "within a selection of shape [3]: axis 0 (lat): index 3 is out of bounds for length 3"
    );
}

#[test]
fn long_runs_that_overlap_count_each_item_once() {
    let runs = [60..200, 0..64, 128..192, 255..257, 299..300];
    let regions = runs.map(|run| Region::from_ranges([run]));
    assert_eq!(Plan::of_many(&regions, &[300]).task(0).selection.distinct(), 203);
}

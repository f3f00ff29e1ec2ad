//! Compares the values of two arrays of one shape, block by block.

use futures::TryStreamExt;

use crate::dataset::{Date, Variable, is_float, is_integer, nanos_in};
use crate::dtype::{Complex, DataType};
use crate::error::{Error, Result};
use crate::handles::Array;
use crate::ops::inventory::value_bytes;
use crate::ops::progress::ProgressTracker;
use crate::selection::Region;
use crate::slab::Slab;

/// The values that are widened for comparison at a time.
const BATCH: usize = 1 << 14;

/// What differs among some values.
#[derive(Default)]
struct Tally {
    count: u64,
    /// The greatest distance between two numbers.
    distance: f64,
    /// The first one's index, and both values.
    first: Option<(Vec<u64>, [String; 2])>,
}

pub(super) async fn compare(
    arrays: [&Array; 2],
    tolerance: f64,
    progress: &ProgressTracker,
) -> Result<Option<String>> {
    let (stored, variables) = (arrays[0].current(), arrays.map(Variable::from));
    let encodings = variables.each_ref().map(|variable| variable.encoding().ok().cloned());
    let (mut all, mut left) = (Tally::default(), value_bytes(&stored));
    let mut other = arrays[1].current();
    // The blocks of any other array come in an order that would inflate this one again and again.
    if !stored.is_sequential() {
        other = other.spooled().await?;
    }
    let mut blocks = arrays[0].read_blocks(..);
    while let Some((origin, first)) = blocks.try_next().await? {
        let ranges = origin.iter().zip(first.shape()).map(|(&at, len)| at..at + len);
        let second = other.read(&Region::from_ranges(ranges), None).await?;
        let done = left.min(first.len() as u64 * stored.item_bytes());
        let encodings = encodings.clone();
        let compare = move || {
            let pair = match encodings {
                _ if encodings[0] == encodings[1] && first == second => return Ok(Tally::default()),
                // Decoding could round two integers to one float.
                _ if encodings[0] == encodings[1] && tolerance == 0.0 && is_wide(&first) => {
                    [first, second]
                }
                [Some(a), Some(b)] => [a.decode(first)?, b.decode(second)?],
                _ => [first, second],
            };
            Tally::of(&pair, &origin, tolerance)
        };
        all.add(stored.client.engine()?.compute(compare).await?);
        left -= done;
        progress.add(done);
    }
    progress.add(left);
    Ok(all.first.map(|(index, [first, second])| {
        let total = stored.metadata.shape.iter().copied().fold(1, u64::saturating_mul);
        let by = if all.distance > 0.0 { format!(", by up to {:?}", all.distance) } else { "".into() };
        let count = all.count;
        format!("{count} of {total} values differ{by}; the first is at {index:?}, with {first} and {second}")
    }))
}

fn is_wide(slab: &Slab) -> bool {
    matches!(slab.data_type(), DataType::Int64 | DataType::UInt64)
}

impl Tally {
    fn of([first, second]: &[Slab; 2], origin: &[u64], tolerance: f64) -> Result<Tally> {
        if first.data_type().packed_bits().is_some() {
            let cause = format_args!("the packed values differ in the block at {origin:?}");
            return Err(Error::unsupported(cause));
        }
        let mut tally = Tally::default();
        for start in (0..first.len()).step_by(BATCH) {
            let items = start..first.len().min(start + BATCH);
            let [a, b] =
                [first, second].map(|slab| slab.take(vec![items.len() as u64], items.clone()));
            for (at, distance) in items.zip(distances(&a?, &b?)?) {
                if distance.is_some_and(|distance| distance <= tolerance) {
                    continue;
                }
                tally.count += 1;
                tally.distance = tally.distance.max(distance.unwrap_or(0.0));
                tally.first.get_or_insert_with(|| {
                    let index =
                        first.index_of(at).into_iter().zip(origin).map(|(at, from)| at + from);
                    (index.collect(), [spell(first, at), spell(second, at)])
                });
            }
        }
        Ok(tally)
    }

    fn add(&mut self, other: Tally) {
        self.count += other.count;
        self.distance = self.distance.max(other.distance);
        self.first = self.first.take().into_iter().chain(other.first).min();
    }
}

/// Values of one kind can be equal.
#[derive(PartialEq)]
enum Kind {
    Integer,
    Number,
    Date,
    Duration,
    Text,
    Bytes,
    Other,
}

fn kind(slab: &Slab) -> Kind {
    use DataType::*;
    match slab.data_type() {
        data_type if is_integer(data_type) || *data_type == Bool => Kind::Integer,
        data_type if is_float(data_type) => Kind::Number,
        Complex64 | Complex128 => Kind::Number,
        DateTime(_) => Kind::Date,
        TimeDelta(_) => Kind::Duration,
        String | FixedString(_) => Kind::Text,
        Bytes | FixedBytes(_) | Raw(_) => Kind::Bytes,
        _ => Kind::Other,
    }
}

/// How far apart each two values are. `None` is for those that differ and have no distance.
fn distances(a: &Slab, b: &Slab) -> Result<Vec<Option<f64>>> {
    fn each<T>(a: Vec<T>, b: Vec<T>, distance: impl Fn(T, T) -> Option<f64>) -> Vec<Option<f64>> {
        a.into_iter().zip(b).map(|(a, b)| distance(a, b)).collect()
    }
    fn exact<T: PartialEq>(a: T, b: T) -> Option<f64> {
        (a == b).then_some(0.0)
    }
    let numbers = |slab: &Slab| slab.cast(DataType::Complex128)?.to_vec::<Complex<f64>>();
    let apart = |a: f64, b: f64| if a == b || (a.is_nan() && b.is_nan()) { 0.0 } else { a - b };
    let is_same_type = a.data_type() == b.data_type();
    Ok(match (kind(a), kind(b)) {
        (Kind::Integer, Kind::Integer) => {
            each(a.integers()?, b.integers()?, |a, b| Some(a.abs_diff(b) as f64))
        }
        (Kind::Integer | Kind::Number, Kind::Integer | Kind::Number) => {
            each(numbers(a)?, numbers(b)?, |a, b| {
                Some(apart(a.re, b.re).hypot(apart(a.im, b.im))).filter(|it| !it.is_nan())
            })
        }
        (Kind::Text, Kind::Text) => each(a.strings()?, b.strings()?, exact),
        (Kind::Bytes, Kind::Bytes) => each(a.byte_strings()?, b.byte_strings()?, exact),
        _ if is_same_type => (0..a.len()).map(|at| exact(a.item(at), b.item(at))).collect(),
        (Kind::Date, Kind::Date) | (Kind::Duration, Kind::Duration) => {
            each(nanos_in(a)?, nanos_in(b)?, exact)
        }
        _ => vec![None; a.len()],
    })
}

/// One item, for a message.
pub(super) fn spell(slab: &Slab, at: usize) -> String {
    let text = || -> Result<String> {
        let item = slab.take(Vec::new(), [at].into_iter())?;
        Ok(match (kind(&item), item.data_type()) {
            (Kind::Integer, _) => item.integers()?[0].to_string(),
            (_, DataType::Float32) => format!("{:?}", item.as_slice::<f32>()?[0]),
            (Kind::Number, _) => {
                match item.cast(DataType::Complex128)?.as_slice::<Complex<f64>>()?[0] {
                    Complex { re, im: 0.0 } => format!("{re:?}"),
                    Complex { re, im } => format!("{re:?}{im:+?}j"),
                }
            }
            (Kind::Date, _) => {
                Date::all_in(&item, None)?[0].map_or("NaT".into(), |it| it.to_string())
            }
            (Kind::Duration, _) => {
                nanos_in(&item)?[0].map_or("NaT".into(), |it| format!("{}s", it as f64 / 1e9))
            }
            (Kind::Text, _) => {
                format!("{:?}", item.strings()?.concat().chars().take(60).collect::<String>())
            }
            _ => format!("b\"{}\"", item.item(0)[..item.item(0).len().min(60)].escape_ascii()),
        })
    };
    text().unwrap_or_else(|_| format!("a value of {}", slab.data_type()))
}

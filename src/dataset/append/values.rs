//! Packs the values of one variable, and writes them to its rows in bounded memory.

use std::sync::Arc;

use crate::chunks::{ArraySnapshot, BandWriter};
use crate::dataset::variable::Variable;
use crate::dtype::{ByteOrder, DataType};
use crate::error::{Error, Result};
use crate::selection::{self, Bands, Line, Region};
use crate::slab::Slab;

/// About how many bytes of a variable are in memory at once, unless one chunk has more.
const BAND_BYTES: u64 = 32 << 20;
/// Up to this many values, handing them to a thread costs more than packing them on the spot.
const INLINE_ITEMS: usize = 4096;

/// Values in physical units.
#[derive(Clone, Debug)]
pub(super) enum Values {
    Given(Slab),
    /// All those of another dataset's variable.
    Of(Variable),
}

/// Values that are known to fit their variable.
pub(super) enum Checked {
    Packed(Slab),
    Of(Variable),
    /// One stored item, everywhere.
    Constant(Slab),
}

impl Values {
    /// Fails unless they have this shape, and each fits `target`.
    pub async fn check(&self, target: &Variable, shape: &[u64]) -> Result<Checked> {
        let checked = async {
            match self {
                Values::Given(values) => {
                    check_shape(values.shape(), shape)?;
                    Ok(Checked::Packed(pack(target, values.clone()).await?))
                }
                Values::Of(source) => check_source(source, target, shape).await,
            }
        };
        checked.await.map_err(|error: Error| error.at(target.url()))
    }

    /// All of them as `target` stores them, in one slab.
    pub async fn pack_all(&self, target: &Variable) -> Result<Slab> {
        let packed = match self {
            Values::Given(values) => pack(target, values.clone()).await,
            Values::Of(source) => repack(source, target, &whole(source.shape())).await,
        };
        packed.map_err(|error| error.at(target.url()))
    }
}

pub(super) fn check_shape(given: &[u64], wanted: &[u64]) -> Result<()> {
    if given == wanted {
        return Ok(());
    }
    Err(selection::invalid(format_args!("the values have shape {given:?}, but need {wanted:?}")))
}

async fn check_source(source: &Variable, target: &Variable, shape: &[u64]) -> Result<Checked> {
    let (given, wanted) = (source.dimension_names(), target.dimension_names());
    if given != wanted {
        let problem = format!("the values have the dimensions {given:?}, but need {wanted:?}");
        return Err(Error::invalid(problem));
    }
    check_shape(source.shape(), shape)?;
    check_units(source, target)?;
    let (array, item) = (source.array().current(), target.array().current().item_bytes());
    array.pipeline()?;
    target.array().current().pipeline()?.check_writable()?;
    // A value that does not fit must show before rows are claimed, even at the cost of a pass.
    if source.encoding()? != target.encoding()? {
        let mut bands = Bands::new(whole(shape));
        while let Some(band) = next_band(&mut bands, &array, item) {
            repack(source, target, &band).await?;
        }
    }
    Ok(Checked::Of(source.clone()))
}

/// Only times are converted. Other numbers would keep their size and change their meaning.
pub(super) fn check_units(source: &Variable, target: &Variable) -> Result<()> {
    let is_time = matches!(target.data_type()?, DataType::DateTime(_) | DataType::TimeDelta(_));
    let (given, wanted) = (source.array().attributes(), target.array().attributes());
    match (given["units"].as_str(), wanted["units"].as_str()) {
        (Some(given), Some(wanted)) if given != wanted && !is_time => {
            let problem = format!("the values have the `units` {given:?}, but need {wanted:?}");
            Err(Error::invalid(problem).advise("convert them, or spell equal `units` alike"))
        }
        _ => Ok(()),
    }
}

impl Checked {
    /// The missing value of a variable, if it has one.
    pub fn missing(target: &Variable) -> Result<Option<Checked>> {
        Ok(target.encoding()?.missing().map(Checked::Constant))
    }

    /// What an absent chunk of a variable reads as.
    pub fn fill(target: &Variable) -> Result<Checked> {
        let data_type = target.array().data_type();
        // An empty string is a length of four zero bytes.
        let zero = vec![0; data_type.item_size().unwrap_or(4)];
        let zero = || Slab::from_bytes(data_type, [0_u64; 0], ByteOrder::Little, zero);
        target.array().fill_value().map_or_else(zero, Ok).map(Checked::Constant)
    }

    /// Writes them to a region of `array`, which is `target`'s.
    pub async fn write(
        &self,
        target: &Variable,
        array: Arc<ArraySnapshot>,
        region: Region,
    ) -> Result<()> {
        if let Checked::Packed(values) = self {
            return array.write(&region, values.clone()).await;
        }
        let (mut bands, mut writer) =
            (Bands::new(region.clone()), BandWriter::new(array.clone(), region));
        while let Some(origin) = bands.position().map(<[u64]>::to_vec)
            && let Some(band) = next_band(&mut bands, &array, 0)
        {
            let shape = band.shape();
            let values = match self {
                Checked::Of(source) => {
                    repack(source, target, &whole(source.shape()).slice(&origin, &shape)).await?
                }
                Checked::Constant(item) | Checked::Packed(item) => {
                    let bytes = item.as_bytes().repeat(band.len() as usize);
                    Slab::from_bytes(item.data_type().clone(), shape, ByteOrder::Little, bytes)?
                }
            };
            array.check_values(&values)?;
            writer.write(&band, values).await?;
        }
        writer.flush().await
    }
}

/// A band of whole chunks, with items of at least `item` bytes.
fn next_band(bands: &mut Bands, array: &ArraySnapshot, item: u64) -> Option<Region> {
    let item = array.item_bytes().max(item).max(1);
    let most = (2 * BAND_BYTES).max(array.chunk_bytes());
    bands.next_by_size(&array.metadata.chunks, BAND_BYTES / item, most / item, 1)
}

pub(super) async fn pack(target: &Variable, values: Slab) -> Result<Slab> {
    let (encoding, array) = (target.encoding()?.clone(), target.array().current());
    let packed = match values.len() {
        ..=INLINE_ITEMS => encoding.encode(&values)?,
        _ => array.client.engine()?.compute(move || encoding.encode(&values)).await?,
    };
    array.check_values(&packed).map(|()| packed)
}

/// Reads a region of one variable, and gives it as another stores it.
async fn repack(source: &Variable, target: &Variable, region: &Region) -> Result<Slab> {
    let stored = source.array().current().read(region, None).await?;
    if source.encoding()? == target.encoding()? {
        return Ok(stored);
    }
    // Other calendars' dates are all decoded alike, and would pass for each other.
    if let (Some(from), Some(to)) = (source.calendar(), target.calendar())
        && from != to
        && !(from.is_gregorian() && to.is_gregorian())
    {
        return Err(Error::mismatch(format_args!("its calendar is {to}, not {from}")));
    }
    pack(target, source.decode(stored).await?).await
}

pub(super) fn whole(shape: &[u64]) -> Region {
    Region::from_ranges(shape.iter().map(|&len| 0..len))
}

/// Moves a region to these rows of an array of this rank. Along `axis`, it counts among them.
pub(super) fn in_rows(mut region: Region, (axis, rank): (usize, usize), rows: &[u64]) -> Region {
    let row = |at: u64| rows[at as usize];
    match &mut region {
        Region::Grid(lines) | Region::Masked(lines, _) => {
            let first = rows.first().filter(|_| rows.windows(2).all(|pair| pair[0] + 1 == pair[1]));
            lines[axis] = match (&lines[axis], first) {
                (&Line::Index(at), _) => Line::Index(row(at)),
                (&Line::Strided { start, step, count }, Some(first)) => {
                    Line::Strided { start: first + start, step, count }
                }
                (&Line::Strided { start, step, count }, None) => {
                    Line::Listed((0..count).map(|number| row(start + number * step)).collect())
                }
                (Line::Listed(all), _) => Line::Listed(all.iter().map(|&at| row(at)).collect()),
            };
        }
        Region::Points { coords, .. } => {
            let along = std::sync::Arc::make_mut(coords).iter_mut().skip(axis).step_by(rank);
            along.for_each(|at| *at = row(*at));
        }
    }
    region
}

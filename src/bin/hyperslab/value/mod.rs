//! Single values of any data type, and how each format spells them.

mod calendar;
mod spell;

use anyhow::Result;
use hyperslab::{ByteOrder, Calendar, Complex, DataType, Date, Element, Slab, TimeStep, TimeUnit};

pub use spell::{Json, csv};

/// How many bytes of a slab become values at a time. A value is far larger than its item.
const BATCH: usize = 16 << 10;

/// A float, which is printed with the fewest digits that identify it at its own width.
#[derive(Clone, Copy)]
pub enum Float {
    Single(f32),
    Double(f64),
}

pub enum Value {
    Bool(bool),
    Integer(i128),
    Float(Float),
    Complex(Float, Float),
    Text(String),
    Bytes(Vec<u8>),
    NotATime,
    DateTime(i64, TimeStep),
    TimeDelta(i64, TimeStep),
    /// A decoded date or duration, as `--where` takes it.
    Time(String),
    Record(Vec<(String, Value)>),
    /// One axis of a field's sub-array.
    List(Vec<Value>),
}

/// Visits a slab's values in C order, with little memory. `all` gives those of a small slab.
pub fn for_each(
    slab: Slab,
    all: impl Fn(&Slab) -> Result<Vec<Value>>,
    mut visit: impl FnMut(&Value) -> Result<()>,
) -> Result<()> {
    let data_type = slab.data_type().clone();
    let Some(size) = data_type.item_size().filter(|&size| size > 0) else {
        return all(&slab)?.iter().try_for_each(visit);
    };
    let bytes = slab.into_bytes();
    for batch in bytes.chunks(BATCH.next_multiple_of(size)) {
        let (shape, batch) = ([batch.len() / size], bytes.slice_ref(batch));
        let slab = Slab::from_bytes(data_type.clone(), shape, ByteOrder::Little, batch)?;
        all(&slab)?.iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

/// A small slab's values in C order.
pub fn all(slab: &Slab) -> Result<Vec<Value>> {
    use self::Float::{Double, Single};
    use DataType::*;
    let times = |make: fn(i64, TimeStep) -> Value, step| -> Result<Vec<Value>> {
        let time = |count: Option<i64>| count.map_or(Value::NotATime, |count| make(count, step));
        Ok(slab.times()?.into_iter().map(time).collect())
    };
    match slab.data_type() {
        Bool => cast(slab, Bool, Value::Bool),
        Int8 | Int16 | Int32 | Int64 => cast(slab, Int64, |n: i64| Value::Integer(n.into())),
        UInt8 | UInt16 | UInt32 | UInt64 => cast(slab, UInt64, |n: u64| Value::Integer(n.into())),
        Float64 => cast(slab, Float64, |x| Value::Float(Double(x))),
        Complex64 => {
            cast(slab, Complex64, |z: Complex<f32>| Value::Complex(Single(z.re), Single(z.im)))
        }
        Complex128 => {
            cast(slab, Complex128, |z: Complex<f64>| Value::Complex(Double(z.re), Double(z.im)))
        }
        String | FixedString(_) => {
            Ok(slab.strings()?.into_iter().map(|text| Value::Text(text.into())).collect())
        }
        Bytes | FixedBytes(_) | Raw(_) => {
            Ok(slab.byte_strings()?.into_iter().map(|bytes| Value::Bytes(bytes.into())).collect())
        }
        DateTime(step) => times(Value::DateTime, *step),
        TimeDelta(step) => times(Value::TimeDelta, *step),
        Record(fields) => {
            let mut records: Vec<Vec<_>> = (0..slab.len()).map(|_| Vec::new()).collect();
            for field in fields {
                let mut column = all(&slab.field(field.name())?)?.into_iter();
                for record in &mut records {
                    record.push((field.name().to_owned(), nest(field.shape(), &mut column)));
                }
            }
            Ok(records.into_iter().map(Value::Record).collect())
        }
        Float4E2M1Fn | Float6E2M3Fn | Float6E3M2Fn => {
            anyhow::bail!(
                "packed {} values can be printed only with --format raw",
                slab.data_type()
            )
        }
        _ => cast(slab, Float32, |x| Value::Float(Single(x))),
    }
}

/// A small slab of decoded values, which are `dates` if they have a calendar.
pub fn physical(
    slab: &Slab,
    calendar: Option<Calendar>,
    dates: impl Fn() -> hyperslab::Result<Vec<Option<Date>>>,
) -> Result<Vec<Value>> {
    let time = |text: Option<String>| text.map_or(Value::NotATime, Value::Time);
    Ok(match (slab.data_type(), calendar) {
        // An array of NumPy's own dates prints as precisely as its unit.
        (DataType::DateTime(step), _) if step.unit() != TimeUnit::Nanosecond => all(slab)?,
        (_, Some(_)) => dates()?.iter().map(|date| time(date.map(|it| it.to_string()))).collect(),
        (&DataType::TimeDelta(step), _) => {
            slab.times()?.iter().map(|count| time(count.map(|it| duration(it, step)))).collect()
        }
        _ => all(slab)?,
    })
}

/// In the largest unit that keeps it whole.
fn duration(count: i64, step: TimeStep) -> String {
    const UNITS: [(&str, i128); 7] =
        [("ns", 1000), ("us", 1000), ("ms", 1000), ("s", 60), ("min", 60), ("h", 24), ("d", 0)];
    let symbol = TimeStep::from(step.unit()).to_string();
    let Some(mut unit) = UNITS.iter().position(|&(name, _)| name == symbol) else {
        return Value::TimeDelta(count, step).to_string();
    };
    let mut count = i128::from(count) * i128::from(step.multiple());
    while count.checked_rem(UNITS[unit].1) == Some(0) {
        (count, unit) = (count / UNITS[unit].1, unit + 1);
    }
    format!("{count}{}", UNITS[unit].0)
}

fn cast<T: Element>(slab: &Slab, to: DataType, make: impl Fn(T) -> Value) -> Result<Vec<Value>> {
    Ok(slab.cast(to)?.as_slice()?.iter().copied().map(make).collect())
}

/// Takes the next sub-array from a field's values.
fn nest(shape: &[u64], values: &mut impl Iterator<Item = Value>) -> Value {
    match shape {
        [] => values.next().unwrap_or(Value::List(Vec::new())),
        _ if shape.contains(&0) => Value::List(Vec::new()),
        [len, inner @ ..] => Value::List((0..*len).map(|_| nest(inner, values)).collect()),
    }
}

//! Items as the text that NumPy casts them to, and back.

use super::number::Number;
use super::units::{parse_date, spell_date};
use crate::dtype::{ByteOrder, DataType, Descr, TimeStep};
use crate::metadata::components;

/// How a little-endian item stands for a text.
#[derive(Clone, Copy)]
pub(super) enum Spelling {
    Ascii,
    Utf32,
    Integer(Number),
    Float(Number),
    Complex(Number),
    Date(TimeStep),
}

impl Spelling {
    pub(super) fn of(data_type: &DataType) -> Option<Spelling> {
        let number = Number::new(&components(&Descr::new(data_type.clone(), ByteOrder::Little)));
        match data_type {
            DataType::FixedBytes(_) => Some(Spelling::Ascii),
            DataType::FixedString(_) => Some(Spelling::Utf32),
            DataType::DateTime(step) => Some(Spelling::Date(*step)),
            DataType::Complex64 | DataType::Complex128 => number.map(Spelling::Complex),
            // NumPy cannot read back its own text of these.
            DataType::Bool | DataType::TimeDelta(_) => None,
            _ if number?.is_float() => number.map(Spelling::Float),
            _ => number.map(Spelling::Integer),
        }
    }

    pub(super) fn load(self, item: &[u8]) -> Option<String> {
        let text = match self {
            Spelling::Ascii => str::from_utf8(item).ok().filter(|text| text.is_ascii())?.to_owned(),
            Spelling::Utf32 => (item.as_chunks().0.iter())
                .map(|&unit| char::from_u32(u32::from_le_bytes(unit)))
                .collect::<Option<_>>()?,
            Spelling::Integer(integer) => integer.show(item, 0),
            Spelling::Float(float) => spell_float(float, item)?,
            Spelling::Complex(part) => {
                let (real, imaginary) = item.split_at(part.size);
                let (real, imaginary) = (spell_float(part, real)?, spell_float(part, imaginary)?);
                let sign = if imaginary.starts_with('-') { "" } else { "+" };
                match [&real, &imaginary].map(|text| text.trim_end_matches(".0")) {
                    ["0", imaginary] => format!("{imaginary}j"),
                    [real, imaginary] => format!("({real}{sign}{imaginary}j)"),
                }
            }
            Spelling::Date(step) => spell_date(i64::from_le_bytes(*item.first_chunk()?), step)?,
        };
        Some(text.trim_end_matches('\0').to_owned())
    }

    pub(super) fn store(self, text: &str, item: &mut [u8]) -> Option<()> {
        match self {
            Spelling::Ascii => pad(text.as_bytes(), item).filter(|()| text.is_ascii()),
            Spelling::Utf32 => {
                pad(&Vec::from_iter(text.chars().flat_map(|it| u32::from(it).to_le_bytes())), item)
            }
            Spelling::Integer(integer) => {
                let value = [text.trim().parse().ok()?];
                integer.find_unfit_int(&value).is_none().then(|| integer.store_ints(&value, item))
            }
            Spelling::Float(float) => {
                let value = [text.trim().parse().ok()?];
                float.find_unfit(&value).is_none().then(|| float.store_floats(&value, item))
            }
            Spelling::Complex(part) => {
                let (texts, (real, imaginary)) =
                    (split_complex(text), item.split_at_mut(part.size));
                Spelling::Float(part).store(texts.0, real)?;
                Spelling::Float(part).store(texts.1, imaginary)
            }
            Spelling::Date(step) => pad(&parse_date(text, step)?.to_le_bytes(), item),
        }
    }
}

/// Copies an item into one of another size, unless more than zeros would be cut off.
pub(super) fn pad(src: &[u8], dst: &mut [u8]) -> Option<()> {
    let (kept, dropped) = src.split_at(src.len().min(dst.len()));
    dst[..kept.len()].copy_from_slice(kept);
    dst[kept.len()..].fill(0);
    dropped.iter().all(|&byte| byte == 0).then_some(())
}

/// The texts of the real and the imaginary part.
fn split_complex(text: &str) -> (&str, &str) {
    let text = text.trim_matches([' ', '(', ')']);
    let Some(text) = text.strip_suffix('j') else { return (text, "0") };
    let mut signs = text.rmatch_indices(['+', '-']).map(|(at, _)| text.split_at(at));
    signs.find(|(real, _)| !real.is_empty() && !real.ends_with('e')).unwrap_or(("0", text))
}

/// The fewest digits that give the float back, laid out as NumPy does.
fn spell_float(float: Number, item: &[u8]) -> Option<String> {
    let mut values = [0.0];
    float.load_floats(item, &mut values);
    let [value] = values;
    if !value.is_finite() {
        return Some(value.to_string().to_lowercase());
    }
    let mut spellings = (0..=16).map(|digits| format!("{value:.digits$e}"));
    let shortest = spellings.find(|text| text.parse().is_ok_and(|it| float.round(it) == value))?;
    let positional_below = match float.size {
        2 => 1e3,
        4 => 1e6,
        _ => 1e16,
    };
    if value == 0.0 || (1e-4..positional_below).contains(&value.abs()) {
        return Some(format!("{:?}", shortest.parse::<f64>().ok()?));
    }
    let (digits, exponent) = shortest.split_once('e')?;
    Some(format!("{digits}e{:+03}", exponent.parse::<i32>().ok()?))
}

//! NumPy's casts other than those between real numbers: of text, complex numbers and units of time.

use super::number::{Conversion, Number};
use super::text::{Spelling, pad};
use super::units::UnitChange;
use crate::dtype::{DataType, Descr, Swap};

/// A cast in one direction. It refuses to cut text short, and to drop an imaginary part.
pub(super) struct Retype {
    /// The item size and the byte order of each side.
    from: (usize, Swap),
    to: (usize, Swap),
    change: Change,
}

enum Change {
    /// Zeros are added at the end of each item, or dropped there.
    Pad,
    /// To the real part, with the type of the imaginary one.
    Real(Number),
    Unit(UnitChange),
    Text(Spelling, Spelling),
}

impl Retype {
    /// A real number beside a complex one must have the type of its parts.
    pub(super) fn new(from: &Descr, to: &Descr) -> Option<Retype> {
        use DataType::*;
        let change = match (&from.data_type, &to.data_type) {
            (from, to) if from == to => Change::Pad,
            (FixedBytes(_), FixedBytes(_))
            | (FixedString(_), FixedString(_))
            | (Raw(_), Raw(_)) => Change::Pad,
            (Float32, Complex64) | (Float64, Complex128) => Change::Pad,
            (Complex64, Float32) | (Complex128, Float64) => {
                Change::Real(Number::float(to.data_type.item_size()?))
            }
            (from, to) => match UnitChange::new(from, to) {
                Some(change) => Change::Unit(change),
                None => Change::Text(Spelling::of(from)?, Spelling::of(to)?),
            },
        };
        let side = |of: &Descr| Some((of.data_type.item_size().filter(|&it| it > 0)?, of.swap()));
        Some(Retype { from: side(from)?, to: side(to)?, change })
    }

    /// The size of an item before and after.
    pub(super) fn item_sizes(&self) -> (usize, usize) {
        (self.from.0, self.to.0)
    }

    pub(super) fn apply(&self, src: &[u8], dst: &mut [u8]) -> Conversion {
        let mut item = Vec::new();
        let pairs = src.chunks_exact(self.from.0).zip(dst.chunks_exact_mut(self.to.0));
        for (index, (src, dst)) in pairs.enumerate() {
            src.clone_into(&mut item);
            self.from.1.apply(&mut item);
            self.change.apply(&item, dst).ok_or(index)?;
            self.to.1.apply(dst);
        }
        Ok(())
    }
}

impl Change {
    /// Both items are little-endian.
    fn apply(&self, src: &[u8], dst: &mut [u8]) -> Option<()> {
        match self {
            Change::Pad => pad(src, dst),
            Change::Real(part) => {
                let mut parts = [0.0; 2];
                part.load_floats(src, &mut parts);
                pad(&src[..part.size], dst).filter(|()| parts[1] == 0.0)
            }
            Change::Unit(change) => {
                pad(&change.apply(i64::from_le_bytes(*src.first_chunk()?))?.to_le_bytes(), dst)
            }
            Change::Text(from, to) => to.store(&from.load(src)?, dst),
        }
    }
}

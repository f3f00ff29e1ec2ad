//! The filters that store one type as another: astype, fixedscaleoffset, quantize and delta.

use super::arithmetic::Arithmetic;
use super::number::{Number, unstorable};
use super::retype::Retype;
use super::units::UnitChange;
use crate::codec::streams::sized;
use crate::dtype::{DataType, Descr};
use crate::error::{Error, Result};
use crate::metadata::{Operation, components};

/// Arithmetic on numbers of one kind, with a cast before or after it where the types differ in kind.
pub(crate) struct Numeric {
    /// In the order of encoding.
    first: Step,
    second: Option<Step>,
}

enum Step {
    Arithmetic(Arithmetic),
    Cast(Box<Cast>),
}

struct Cast {
    encode: Retype,
    decode: Retype,
    decoded: DataType,
    stored: DataType,
}

impl Numeric {
    pub(crate) fn new(operation: Operation, decoded: &Descr, stored: &Descr) -> Result<Numeric> {
        Numeric::supported(operation, decoded, stored).ok_or_else(|| {
            let (decoded, stored) = (&decoded.data_type, &stored.data_type);
            Error::unsupported(format_args!("storing {decoded} as {stored} is not supported"))
        })
    }

    fn supported(operation: Operation, decoded: &Descr, stored: &Descr) -> Option<Numeric> {
        let is_number = |of: &Descr| Number::new(&components(of)).is_some();
        let is_complex =
            |of: &Descr| matches!(of.data_type, DataType::Complex64 | DataType::Complex128);
        let compute = |decoded: &Descr, into: &Descr| {
            Arithmetic::new(operation, decoded, into, is_complex(stored)).map(Step::Arithmetic)
        };
        let (first, second) = if !is_number(decoded) || !is_number(stored) {
            (Step::cast(decoded, stored).filter(|_| operation == Operation::Cast)?, None)
        } else if UnitChange::new(&decoded.data_type, &stored.data_type).is_some() {
            (Step::cast(decoded, stored)?, Some(compute(stored, stored)?))
        } else if is_complex(decoded) && !is_complex(stored) {
            let real = components(decoded);
            (Step::cast(decoded, &real)?, Some(compute(&real, stored)?))
        } else if is_complex(stored) && !is_complex(decoded) {
            let real = components(stored);
            (compute(decoded, &real)?, Some(Step::cast(&real, stored)?))
        } else {
            (compute(decoded, stored)?, None)
        };
        Some(Numeric { first, second })
    }

    /// The sizes of a decoded and of a stored item.
    pub(crate) fn item_sizes(&self) -> (usize, usize) {
        (self.first.item_sizes().0, self.second.as_ref().unwrap_or(&self.first).item_sizes().1)
    }

    /// Whether the stored bytes are the decoded ones already.
    pub(crate) fn decodes_to_itself(&self) -> bool {
        self.second.is_none()
            && matches!(&self.first, Step::Arithmetic(it) if it.decodes_to_itself())
    }

    /// `src` and `dst` hold equally many items, here and in `encode`.
    pub(crate) fn decode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        let Some(second) = &self.second else { return self.first.decode(src, dst) };
        let mut buffer = Vec::new();
        let between = sized(&mut buffer, self.len_between(dst))?;
        second.decode(src, between)?;
        self.first.decode(between, dst)
    }

    pub(crate) fn encode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        let Some(second) = &self.second else { return self.first.encode(src, dst) };
        let mut buffer = Vec::new();
        let between = sized(&mut buffer, self.len_between(src))?;
        self.first.encode(src, between)?;
        second.encode(between, dst)
    }

    fn len_between(&self, decoded: &[u8]) -> usize {
        let (before, after) = self.first.item_sizes();
        decoded.len() / before * after
    }
}

impl Step {
    fn cast(decoded: &Descr, stored: &Descr) -> Option<Step> {
        let (encode, decode) = (Retype::new(decoded, stored)?, Retype::new(stored, decoded)?);
        let (decoded, stored) = (decoded.data_type.clone(), stored.data_type.clone());
        Some(Step::Cast(Box::new(Cast { encode, decode, decoded, stored })))
    }

    fn item_sizes(&self) -> (usize, usize) {
        match self {
            Step::Arithmetic(arithmetic) => arithmetic.item_sizes(),
            Step::Cast(cast) => cast.encode.item_sizes(),
        }
    }

    fn decode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        match self {
            Step::Arithmetic(arithmetic) => arithmetic.decode(src, dst),
            Step::Cast(cast) => cast.decode.apply(src, dst).map_err(|index| {
                Error::corrupt(format_args!("stored item {index} decodes to no {}", cast.decoded))
            }),
        }
    }

    fn encode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        let cast = match self {
            Step::Arithmetic(arithmetic) => return arithmetic.encode(src, dst),
            Step::Cast(cast) => cast,
        };
        // A number may be spelled longer than the text that it came from.
        let mut buffer = Vec::new();
        let back = sized(&mut buffer, src.len())?;
        cast.encode.apply(src, dst).and_then(|()| cast.decode.apply(dst, back)).map_err(|index| {
            unstorable(format_args!(
                "item {index} of the chunk cannot be stored as {}",
                cast.stored
            ))
        })
    }
}

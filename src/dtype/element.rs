//! The Rust types that a slab's items can be viewed as.

use std::fmt::Debug;

use half::{bf16, f16};

use super::DataType;

/// A complex number, laid out as in NumPy and C.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
#[expect(clippy::exhaustive_structs, reason = "its layout is fixed")]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

impl<T> Complex<T> {
    /// The number `re + im·i`.
    pub const fn new(re: T, im: T) -> Complex<T> {
        Complex { re, im }
    }
}

/// A Rust type that stands for a [`DataType`]: `bool`, the integers up to 64 bits, [`half::f16`],
/// [`half::bf16`], `f32`, `f64`, `Complex<f32>` and `Complex<f64>`.
///
/// The trait is sealed.
pub trait Element: Copy + Debug + Default + PartialEq + Send + Sync + 'static + Sealed {
    /// The data type that this type stands for.
    const DATA_TYPE: DataType;
}

use sealed::Sealed;
mod sealed {
    pub trait Sealed {}
}

// Slabs view their bytes as these types. So none may have padding, and for all but `bool`, which
// slabs check, every bit pattern must be a value.
macro_rules! elements {
    ($($element:ty => $variant:ident,)*) => {$(
        impl Sealed for $element {}
        impl Element for $element {
            const DATA_TYPE: DataType = DataType::$variant;
        }
    )*};
}

elements! {
    bool => Bool,
    i8 => Int8,
    i16 => Int16,
    i32 => Int32,
    i64 => Int64,
    u8 => UInt8,
    u16 => UInt16,
    u32 => UInt32,
    u64 => UInt64,
    f16 => Float16,
    bf16 => BFloat16,
    f32 => Float32,
    f64 => Float64,
    Complex<f32> => Complex64,
    Complex<f64> => Complex128,
}

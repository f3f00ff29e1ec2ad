//! Views a slab's bytes as Rust values.

#![allow(unsafe_code)]

use std::slice;

use super::Slab;
use crate::dtype::Element;
use crate::error::Result;
use crate::remedy;

#[cfg(target_endian = "big")]
compile_error!("hyperslab views little-endian bytes as numbers, so it needs such a target");

impl Slab {
    /// The items in C order.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless `T` is the slab's type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.check_element::<T>()?;
        // SAFETY: a slab of this type holds `len` aligned items, and its booleans are valid. For
        // the other elements, any bits are a value.
        Ok(unsafe { slice::from_raw_parts(self.as_bytes().as_ptr().cast(), self.len()) })
    }

    /// The items in C order, to be changed in place. They are first copied in the same cases as in
    /// [`into_bytes_mut`](Slab::into_bytes_mut), so clones never see the change.
    ///
    /// # Errors
    ///
    /// Unless `T` is the slab's type, or if there is no memory for the copy.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.check_element::<T>()?;
        let len = self.len();
        let start = self.bytes_mut()?.as_mut_ptr();
        // SAFETY: as in `as_slice`, and nothing else refers to the bytes. Only valid values can be
        // written, and they have no padding.
        Ok(unsafe { slice::from_raw_parts_mut(start.cast(), len) })
    }

    /// A copy of the items in C order.
    ///
    /// # Errors
    ///
    /// Unless `T` is the slab's type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.as_slice().map(<[T]>::to_vec)
    }

    fn check_element<T: Element>(&self) -> Result<()> {
        if *self.data_type() != T::DATA_TYPE {
            return Err(self
                .not(T::DATA_TYPE)
                .advise(format_args!("numbers convert with {}", remedy::CAST)));
        }
        Ok(())
    }
}

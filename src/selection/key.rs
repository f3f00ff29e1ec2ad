//! Which of an array's axes is meant.

use super::invalid;
use crate::error::Result;

/// One of an array's axes: its number as a `usize`, or its dimension name as a `&str`.
///
/// The trait is sealed.
pub trait AxisKey: sealed::Key {}

impl AxisKey for usize {}
impl AxisKey for &str {}
impl AxisKey for &String {}

mod sealed {
    use super::{Result, axis_named};

    pub trait Key {
        /// The axis's number, given the array's dimension names. It may be past the rank.
        fn number(self, names: Option<&[String]>) -> Result<usize>;
    }

    impl Key for usize {
        fn number(self, _: Option<&[String]>) -> Result<usize> {
            Ok(self)
        }
    }

    impl Key for &str {
        fn number(self, names: Option<&[String]>) -> Result<usize> {
            axis_named(self, names)
        }
    }

    impl Key for &String {
        fn number(self, names: Option<&[String]>) -> Result<usize> {
            axis_named(self, names)
        }
    }
}

pub(crate) fn axis_named(name: &str, names: Option<&[String]>) -> Result<usize> {
    let Some(names) = names else {
        return Err(invalid(format_args!(
            "there is no axis {name:?}: the array has no dimension names"
        )));
    };
    let mut found = (0..names.len()).filter(|&axis| names[axis] == name);
    match (found.next(), found.next()) {
        (Some(axis), None) => Ok(axis),
        (Some(_), Some(_)) => Err(invalid(format_args!("several axes are named {name:?}"))),
        (None, _) => {
            Err(invalid(format_args!("no dimension is named {name:?}; there are {names:?}")))
        }
    }
}

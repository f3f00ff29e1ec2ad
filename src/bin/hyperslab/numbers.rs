//! Shapes and positions, as they are typed and shown.

use std::str::FromStr;

/// One whole number for each axis, written as `I,J,…`.
#[derive(Clone)]
pub struct PerAxis(pub Vec<u64>);

impl FromStr for PerAxis {
    type Err = String;

    fn from_str(text: &str) -> Result<PerAxis, String> {
        let number = |word: &str| {
            let wrong =
                |_| format!("{word:?} is not a whole number from 0; write a list like 10,721,1440");
            word.trim().parse().map_err(wrong)
        };
        text.split_terminator(',').map(number).collect::<Result<_, _>>().map(PerAxis)
    }
}

/// How many values a shape has, or `u64::MAX` if that is more.
pub fn product(shape: &[u64]) -> u64 {
    shape.iter().copied().fold(1, u64::saturating_mul)
}

/// A count with its noun, such as `1 chunk` or `1,024 chunks`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

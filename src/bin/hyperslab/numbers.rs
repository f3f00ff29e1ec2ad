//! Shapes and positions, as they are typed and shown.

use std::str::FromStr;

use hyperslab::ZarrFormat;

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

/// The lengths of chunks or shards, written as `I,J,…` or `NAME=I,…`, where -1 is a whole axis.
#[derive(Clone)]
pub enum Lengths {
    ByAxis(Vec<i64>),
    ByName(Vec<(String, i64)>),
}

impl FromStr for Lengths {
    type Err = String;

    fn from_str(text: &str) -> Result<Lengths, String> {
        let advice = "write a list like 10,721,1440 or time=-1,lat=16";
        let length = |word: &str| {
            let parsed = word.trim().parse().ok().filter(|&len| len >= -1);
            parsed.ok_or_else(|| format!("{word:?} is not a whole number from 1, or -1; {advice}"))
        };
        let named = |word: &str| {
            let (name, len) =
                word.rsplit_once('=').ok_or_else(|| format!("{word:?} has no name; {advice}"))?;
            Ok((name.trim().to_owned(), length(len)?))
        };
        let words = text.split_terminator(',');
        match text.contains('=') {
            true => words.map(named).collect::<Result<_, _>>().map(Lengths::ByName),
            false => words.map(length).collect::<Result<_, _>>().map(Lengths::ByAxis),
        }
    }
}

pub fn zarr_format(text: &str) -> Result<ZarrFormat, &'static str> {
    match text {
        "2" => Ok(ZarrFormat::V2),
        "3" => Ok(ZarrFormat::V3),
        _ => Err("write 2 or 3"),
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

//! The keys of an array's chunks, or of its shards if it has those.

use std::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyEncoding {
    /// Whether keys start with `c`, as by default in Zarr v3.
    pub prefixed: bool,
    pub separator: char,
}

impl KeyEncoding {
    /// The default of Zarr v2: `1.2`.
    pub const V2: KeyEncoding = KeyEncoding { prefixed: false, separator: '.' };
    /// The default of Zarr v3: `c/1/2`.
    pub const V3: KeyEncoding = KeyEncoding { prefixed: true, separator: '/' };

    /// The key, relative to the array.
    pub fn key(&self, coords: &[u64]) -> String {
        let (mut key, rest) = match coords {
            _ if self.prefixed => ("c".to_owned(), coords),
            [] => ("0".to_owned(), coords),
            [first, rest @ ..] => (first.to_string(), rest),
        };
        for coord in rest {
            _ = write!(key, "{}{coord}", self.separator);
        }
        key
    }

    /// The inverse of [`key`](Self::key). The coordinates may lie outside the shape.
    pub fn coords(&self, key: &str, rank: usize) -> Option<Vec<u64>> {
        let coords = key.split(self.separator).skip(self.prefixed.into()).take(rank);
        let coords: Vec<u64> = coords.map(|coord| coord.parse().ok()).collect::<Option<_>>()?;
        (coords.len() == rank && self.key(&coords) == key).then_some(coords)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_chunks_own_key_has_coordinates() {
        let keys = KeyEncoding::V2;
        assert_eq!(keys.key(&[3, 10]), "3.10");
        assert_eq!(keys.coords("3.10", 2), Some(vec![3, 10]));
        for stray in ["3", "3.1.0", "3/1", "03.1", "+3.1", "3.", ".zarray", "", "c.3.1"] {
            assert_eq!(keys.coords(stray, 2), None, "{stray}");
        }
        assert_eq!(KeyEncoding { separator: '/', ..keys }.coords("3/1", 2), Some(vec![3, 1]));
        assert_eq!(keys.key(&[]), "0");
        assert_eq!([keys.coords("0", 0), keys.coords("1", 0)], [Some(vec![]), None]);
    }

    #[test]
    fn keys_of_v3_start_with_c() {
        let keys = KeyEncoding::V3;
        assert_eq!([keys.key(&[3, 10]), keys.key(&[])], ["c/3/10", "c"]);
        assert_eq!(keys.coords("c/3/10", 2), Some(vec![3, 10]));
        assert_eq!([keys.coords("c", 0), keys.coords("0", 0)], [Some(vec![]), None]);
        for stray in ["3/10", "d/3/10", "c/3", "c.3.10", "c/3/10/0"] {
            assert_eq!(keys.coords(stray, 2), None, "{stray}");
        }
    }
}

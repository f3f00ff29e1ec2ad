//! Packing. The tests of the public API cover decoding.

use super::Encoding;
use crate::dtype::{ByteOrder, DataType, Descr, Element};
use crate::metadata::ArrayMetadata;
use crate::slab::Slab;

fn encoding(stored: &DataType, attributes: &str) -> Encoding {
    let descr = Descr::new(stored.clone(), ByteOrder::Little);
    let attributes = format!("{{{attributes}}}").parse().unwrap();
    Encoding::new(&ArrayMetadata::new(vec![1], vec![1], descr), &attributes).unwrap()
}

fn two<T: Element>(first: T, second: T) -> Slab {
    Slab::from_vec([2], vec![first, second]).unwrap()
}

fn text(first: &str, second: &str) -> Slab {
    Slab::from_strings([2], [first, second]).unwrap()
}

fn times(data_type: &str, counts: [Option<i64>; 2]) -> Slab {
    Slab::from_times(data_type.parse().unwrap(), [2], counts).unwrap()
}

const PACKED: &str = r#""scale_factor": 0.5, "add_offset": 10, "_FillValue": -1"#;
const DAYS: &str = r#""units": "days since 1970-02-01", "calendar": "360_day""#;

#[test]
fn physical_values_are_packed() {
    let nan = f64::NAN;
    for (attributes, values, stored) in [
        (PACKED, two(11.1, nan), two(2_i8, -1)),
        (PACKED, two(73, -54), two(126_i8, -128)),
        (r#""_Unsigned": "true", "_FillValue": -1"#, two(254.0, nan), two(-2_i8, -1)),
        (r#""missing_value": -9"#, two(0.5, nan), two(0.5_f32, -9.0)),
        (r#""dtype": "bool""#, two(true, false), two(1_i8, 0)),
        (DAYS, text("1970-02-30", "NaT"), two(29, i64::MIN)),
        (DAYS, times("<M8[D]", [Some(59), Some(0)]), two(30_i16, -30)),
        (DAYS, text("1970-02-01T06", "1971-02"), two(0.25_f32, 360.0)),
        ("", text("1970-01-03", "NaT"), times("<M8[h]", [Some(48), None])),
        (
            r#""units": "hours", "dtype": "timedelta64[s]""#,
            times("<m8[D]", [Some(1); 2]),
            two(24, 24),
        ),
    ] {
        let encoding = encoding(stored.data_type(), attributes);
        assert_eq!(encoding.encode(&values).unwrap(), stored, "{attributes}");
        let decoded = encoding.decode(stored.clone()).unwrap();
        assert_eq!(encoding.encode(&decoded).unwrap(), stored, "{attributes}");
    }
}

#[test]
fn a_time_that_is_stored_as_a_float_is_rounded_once() {
    // As nanoseconds these counts have more digits than a float, and would be rounded twice.
    let encoding = encoding(&DataType::Float64, r#""units": "seconds since 0001-01-01""#);
    let since_1970 = Vec::from_iter(1_700_000_000..1_700_001_000_i64);
    let dates = since_1970.iter().copied().map(Some);
    let dates = Slab::from_times("<M8[s]".parse().unwrap(), [1000], dates).unwrap();
    let counts = encoding.encode(&dates).unwrap().to_vec::<f64>().unwrap();
    // The first day of the Julian calendar lies 719,164 days before 1970.
    let exact = since_1970.iter().map(|second| (second + 719_164 * 86_400) as f64);
    assert_eq!(counts, Vec::from_iter(exact));
}

#[test]
fn integers_are_packed_exactly_though_they_decode_as_floats() {
    let (encoding, values) =
        (encoding(&DataType::Int64, r#""missing_value": 0"#), two(i64::MAX, 1));
    assert_eq!(encoding.encode(&values).unwrap(), values);
}

#[test]
fn a_value_that_does_not_fit_is_refused() {
    let seconds = r#""units": "seconds since 1970-01-01""#;
    for (stored, attributes, values, cause) in [
        (DataType::Int8, PACKED, two(10.0, 74.0), "128.0 at index [1] does not fit int8"),
        (DataType::Int8, PACKED, two(10.0, 9.5), "it would read as missing"),
        (DataType::Int8, r#""_FillValue": 3"#, two(1, 3), "it would read as missing"),
        (DataType::Int8, r#""_FillValue": 3"#, two(1.0, 1.5), "does not fit int8"),
        (DataType::Int8, r#""scale_factor": 2"#, two(0.0, f64::NAN), "needs a `_FillValue`"),
        (DataType::Int8, DAYS, text("1970", "1971"), "does not fit int8"),
        (DataType::Int64, DAYS, text("1970", "1970-01-01T06"), "a whole number of steps"),
        (DataType::Int64, DAYS, times("<M8[D]", [Some(30), None]), "has no 1970-01-31"),
        (DataType::Int64, DAYS, two(1, 2), "it holds dates, not int32"),
        (DataType::Float32, seconds, text("1970", "2024-01-01T00:00:01"), "it would move by"),
    ] {
        let error = encoding(&stored, attributes).encode(&values).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_missing_value_is_one_that_reads_as_missing() {
    assert_eq!(encoding(&DataType::Int8, PACKED).missing(), Some(Slab::scalar(-1_i8)));
    assert_eq!(encoding(&DataType::Float32, "").missing(), Some(Slab::scalar(f32::NAN)));
    assert_eq!(encoding(&DataType::Int64, DAYS).missing(), Some(Slab::scalar(i64::MIN)));
    assert_eq!(encoding(&DataType::Int32, DAYS).missing(), None);
}

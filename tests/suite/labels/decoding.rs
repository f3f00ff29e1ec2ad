//! Physical values, and their statistics.

use hyperslab::{Array, DataType, Dataset, ErrorKind, Query, Slab, TimeUnit, Variable, f16};

use super::{add, group, list};

async fn variable(stored: Slab, attributes: &str) -> Variable {
    Variable::from(&add(&group().await, "v", "x", stored, attributes).await)
}

#[tokio::test]
async fn values_are_unpacked_and_masked() {
    let (nan, half) = (f64::NAN, f16::from_f32);
    let seconds = DataType::TimeDelta(TimeUnit::Second.into());
    for (stored, attributes, decoded) in [
        (list([1_i16, 2]), "", list([1_i16, 2])),
        (list([1_i16, -9]), r#""missing_value": -9"#, list([1.0, f32::NAN])),
        (list([1, 2, 3]), r#""_FillValue": 1, "missing_value": [3, 0.5]"#, list([nan, 2.0, nan])),
        (list([4_i8, 0]), r#""scale_factor": 0.5, "add_offset": [1]"#, list([3.0, 1.0])),
        (list([-1_i8, -2]), r#""_Unsigned": "true""#, list([255_u8, 254])),
        (list([-1_i8, -2]), r#""_Unsigned": "true", "_FillValue": -1"#, list([f32::NAN, 254.0])),
        (list([0.1_f32, -0.0]), r#""missing_value": 0.1"#, list([f32::NAN, -0.0])),
        (list([half(1.0), half(2.0)]), r#""missing_value": 2"#, list([half(1.0), f16::NAN])),
        (list([0_i8, 1]), r#""dtype": "bool""#, list([false, true])),
        (list([1, 2]), r#""units": "months since 2000-01""#, list([1, 2])),
        (list([1, 2]), r#""units": "days""#, list([1, 2])),
        (
            list([2, -1]),
            r#""units": "hours", "dtype": "timedelta64[s]", "_FillValue": -1"#,
            Slab::from_times(seconds, [2], [Some(7200), None]).unwrap(),
        ),
    ] {
        let variable = variable(stored, attributes).await;
        assert_eq!(variable.data_type().unwrap(), *decoded.data_type(), "{attributes}");
        assert_eq!(variable.read(..).await.unwrap().into_values(), decoded, "{attributes}");
    }
}

#[tokio::test]
async fn only_a_variable_with_dimension_names_has_its_fill_value_masked() {
    let group = group().await;
    let builder = || Array::builder([1], DataType::Int16).fill_value(7_i16);
    let plain = builder().create_in(&group, "plain").await.unwrap();
    let named = builder().dimension_names(["x"]).create_in(&group, "named").await.unwrap();
    assert_eq!(*Variable::from(&plain).read(..).await.unwrap().values(), list([7_i16]));
    assert_eq!(*Variable::from(&named).read(..).await.unwrap().values(), list([f32::NAN]));
}

#[tokio::test]
async fn dates_past_nanoseconds_and_bounds_keep_their_calendar() {
    let group = group().await;
    let clock = r#""units": "days since 1582-10-04", "bounds": "edges""#;
    add(&group, "time", "time", list([0.0, 1.5, f64::NAN]), clock).await;
    add(&group, "edges", "edge", list([150_000]), "").await;
    add(&group, "far", "edge", list([1e30]), r#""units": "days since 2000-01-01""#).await;
    add(&group, "bad", "edge", list([1]), r#""scale_factor": "two""#).await;
    let dataset = Dataset::from_group(&group).await.unwrap();

    let time = dataset.read("time", ..).await.unwrap();
    assert_eq!(time.values().data_type().to_string(), "timedelta64[us]");
    let dates = time.dates().unwrap().into_iter().map(|date| date.map(|date| date.to_string()));
    let expected = [Some("1582-10-04T00:00:00"), Some("1582-10-15T12:00:00"), None];
    assert_eq!(Vec::from_iter(dates), expected.map(|date| date.map(String::from)));
    let edges = dataset.read("edges", ..).await.unwrap();
    assert_eq!(edges.values().data_type().to_string(), "datetime64[ns]");
    assert_eq!(edges.dates().unwrap()[0].unwrap().year(), 1993);
    for name in ["far", "bad"] {
        assert_eq!(dataset.read(name, ..).await.unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[tokio::test]
async fn a_large_slab_is_decoded_and_summed_in_batches() {
    let stored = || (0..100_001).map(|i| if i % 10 == 0 { -1 } else { i });
    let variable = variable(list(stored()), r#""scale_factor": -0.5, "missing_value": -1"#).await;
    let decoded = stored().map(|it| if it < 0 { f64::NAN } else { f64::from(it) * -0.5 });
    let read = variable.read(..).await.unwrap().into_values();
    let pairs = read.as_slice::<f64>().unwrap().iter().zip(decoded);
    assert_eq!(pairs.filter(|(a, b)| *a == b || (a.is_nan() && b.is_nan())).count(), 100_001);

    let all = variable.statistics(..).await.unwrap();
    assert_eq!((all.count(), all.missing()), (90_000, 10_001));
    assert_eq!([all.min(), all.max(), all.mean()], [-49_999.5, -0.5, -25_000.0].map(Some));
    let none = variable.statistics(Query::all().along("x", [10, 0])).await.unwrap();
    assert_eq!((none.count(), none.missing(), none.min(), none.mean()), (0, 2, None, None));
}

#[tokio::test]
async fn extremes_are_exact() {
    let huge = variable(list([u64::MAX - 1, u64::MAX, u64::MAX - 2]), "").await;
    let extremes = list([u64::MAX - 2, u64::MAX]);
    assert_eq!(huge.statistics(..).await.unwrap().extremes(), Some(&extremes));
    let times = variable(list([3, 1]), r#""units": "minutes since 1970-01-01""#).await;
    assert_eq!(times.statistics(..).await.unwrap().mean(), Some(120.0));
    let text = variable(Slab::from_strings([1], ["a"]).unwrap(), "").await;
    assert_eq!(text.statistics(..).await.unwrap_err().kind(), ErrorKind::TypeMismatch);
}

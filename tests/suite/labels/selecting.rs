//! What labels select, and what a result tells.

use hyperslab::{
    Array, Attributes, Calendar, DataType, Dataset, Date, ErrorKind, Query, Selection, Slab,
    Variable,
};

use super::{add, axis, group, list};

/// Each case is a query, and the positions (`7` if the axis is dropped, else `[7]`) or a part of the error.
async fn check(dataset: &Dataset, cases: &[(&str, &str)]) {
    for (query, expected) in cases {
        match dataset.read("position", query.parse::<Query>().unwrap()).await {
            Ok(found) => {
                let positions = found.values().as_slice::<u32>().unwrap();
                let text = match found.dimension_names() {
                    [] => positions[0].to_string(),
                    _ => format!("{positions:?}"),
                };
                assert_eq!((&*text, found.is_empty()), (*expected, *expected == "[]"), "{query}");
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::InvalidSelection, "{query}: {error}");
                let is_expected = expected.len() > 8 && error.to_string().contains(expected);
                assert!(is_expected, "{query}: {error}");
            }
        }
    }
}

#[tokio::test]
async fn numbers_pick_the_nearest_label_in_any_order() {
    let cases = [
        ("lat=48.1", "1"),
        ("lat=49", "0"),
        ("lat=51", "0"),
        ("lat=51.01", "lat: 51.01 is outside its range, 0.1 to 50.0"),
        ("lat=-22.8", "3"),
        ("lat=-23", "outside its range"),
        ("lat=0.1..48", "[1, 2, 3]"),
        ("lat=48..0.1", "[1, 2, 3]"),
        ("lat=47..", "[0, 1]"),
        ("lat=..0.1", "[3]"),
        ("lat=1..2", "[]"),
        ("lat=[46, 50, 45.9]", "[2, 0, 2]"),
        ("lat=north", "its labels are numbers"),
        ("lat=NaN", "its labels are numbers"),
        ("lat=40:50", "a range is FIRST..LAST"),
        ("lat=48, lat=50", "selected twice"),
        ("lon=1", r#"there are ["lat"]"#),
    ];
    check(&axis("lat", list([50.0_f32, 48.0, 46.0, 0.1]), "").await, &cases).await;

    let unsorted = axis("x", list([3.0, f64::NAN, 1.0, 7.0, 2.0, 7.0]), "").await;
    let cases = [("x=1..3", "[0, 2, 4]"), ("x=7", "positions [3, 5]"), ("x=[7]", "[3, 5]")];
    check(&unsorted, &cases).await;

    let huge = axis("id", list([1, u64::MAX - 1, u64::MAX]), "").await;
    check(
        &huge,
        &[("id=18446744073709551614", "1"), ("id=0.9..1.1", "[0]"), ("id=1e300", "outside its")],
    )
    .await;
    check(&axis("z", list([850]), "").await, &[("z=850", "0"), ("z=851", "850 to 850")]).await;
    check(&axis("z", list([0.0; 0]), "").await, &[("z=1", "it has no labels"), ("z=1..2", "[]")])
        .await;
}

#[tokio::test]
async fn text_matches_exactly() {
    let names = Slab::from_strings([4], ["Oslo", "Bern, Belp", "7", "Graz"]).unwrap();
    let cases = [
        ("site=Graz", "3"),
        ("site=7", "2"),
        ("site=['Bern, Belp', Oslo]", "[1, 0]"),
        ("site=Graz..'Bern, Belp'", "[1, 2, 3]"),
        ("site=oslo", r#"no label is "oslo"; there are ["7", "Bern, Belp", "Graz", "Oslo"]"#),
    ];
    check(&axis("site", names, "").await, &cases).await;
}

#[tokio::test]
async fn longitudes_are_found_across_the_seam() {
    let east = r#""units": "degrees_east""#;
    let from_zero = axis("x", list((0..8).map(|i| f64::from(i) * 45.0)), east).await;
    let cases = [
        ("x=-90", "6"),
        ("x=350", "0"),
        ("x=-10", "0"),
        ("x=765", "1"),
        ("x=-90..45", "[6, 7, 0, 1]"),
        ("x=45..-90", "[6, 7, 0, 1]"),
        ("x=270..45", "[6, 7, 0, 1]"),
        ("x=135..45", "[1, 2, 3]"),
        ("x=0..315", "[0, 1, 2, 3, 4, 5, 6, 7]"),
        ("x=-180..180", "[0, 1, 2, 3, 4, 5, 6, 7]"),
    ];
    check(&from_zero, &cases).await;
    let descending = axis("lon", list([90, 0, -90, -180]), "").await;
    let cases = [
        ("lon=270", "2"),
        ("lon=170", "3"),
        ("lon=90..270", "[2, 3, 0]"),
        ("lon=170..-90", "[2, 3]"),
    ];
    check(&descending, &cases).await;
    let across = axis("lon", list([350, 355, 0, 5, 10]), "").await;
    let cases = [("lon=5", "3"), ("lon=-5..5", "[1, 2, 3]"), ("lon=120", "outside its range")];
    check(&across, &cases).await;
    let region = axis("lon", list([359.7_f32, 359.8, 359.9]), "").await;
    let cases = [("lon=-0.2..-0.1", "[1, 2]"), ("lon=-0.3", "0"), ("lon=10", "359.7 to 359.9")];
    check(&region, &cases).await;
    check(
        &axis("lon", list([0, 360]), r#""units": "m""#).await,
        &[("lon=-300", "outside its range")],
    )
    .await;
}

#[tokio::test]
async fn a_partial_date_is_a_period() {
    let hours = r#""units": "hours since 2024-01-31""#;
    let cases = [
        ("time=2024-01", "[0, 1]"),
        ("time=2024-02-01", "[2, 3]"),
        ("time=2024", "[0, 1, 2, 3, 4]"),
        ("time=2023", "[]"),
        ("time=2024-02-01T05", "2"),
        ("time=2024-02-01 08:00+01:00", "3"),
        ("time=2024-02-01..2024-01-31T12:00", "[1, 2, 3]"),
        ("time=2024-02-01T12..2024-02", "[3, 4]"),
        ("time=[2024-02-02, 2024-01]", "[4, 0, 1]"),
        ("time=2024-02-02T06:01", "2024-01-31T00:00:00 to 2024-02-02T00:00:00"),
        ("time=2024-02-30", "the standard calendar has no 2024-02-30"),
        ("time=yesterday", "is not a date"),
    ];
    check(&axis("time", list([0, 12, 24, 36, 48]), hours).await, &cases).await;

    let days = r#""units": "days since 2024-02-29", "calendar": "360_day""#;
    let daily = axis("time", list(0..3), days).await;
    check(&daily, &[("time=2024-02-30", "1"), ("time=2024-02", "[0, 1]")]).await;
    let march = Date::parse("2024-03-01", Calendar::Standard).unwrap();
    let found = daily.read("position", Query::all().at("time", march)).await.unwrap();
    assert_eq!(*found.values(), Slab::scalar(2_u32));

    let steps =
        axis("step", list([0, 6, 48]), r#""units": "hours", "dtype": "timedelta64[ns]""#).await;
    check(
        &steps,
        &[("step=6h..2 days", "[1, 2]"), ("step=6", "with its unit"), ("step=9d", "0h to 48h")],
    )
    .await;
}

#[tokio::test]
async fn labels_mix_with_positions_and_come_back_with_the_values() {
    let group = group().await;
    add(&group, "time", "time", list([0, 24]), r#""units": "hours since 2024-01-01""#).await;
    add(&group, "lat", "lat", list([50.0, 48.0, 46.0]), "").await;
    add(&group, "height", "", Slab::scalar(2.0), "").await;
    let values = Slab::from_vec([2, 3, 2], (0..12).collect()).unwrap();
    add(&group, "t", "time lat member", values, r#""coordinates": "height""#).await;
    let dataset = Dataset::from_group(&group).await.unwrap();
    let names = |all: Vec<Variable>| Vec::from_iter(all.iter().map(|it| it.name().to_owned()));
    assert_eq!(names(dataset.coordinates()), ["height", "lat", "time"]);
    assert_eq!(names(dataset.variables()), ["t"]);

    let series = dataset.read("t", Query::all().at("lat", 48.1).along("member", 1)).await.unwrap();
    assert_eq!((series.values(), series.dimension_names()), (&list([3, 9]), &["time".into()][..]));
    assert_eq!(*series.coordinate("lat").unwrap().values(), Slab::scalar(48.0));
    let dates = series.coordinate("time").unwrap().dates().unwrap();
    assert_eq!(dates[1].unwrap().to_string(), "2024-01-02T00:00:00");

    let at_48 =
        |positions: &str| Query::from(positions.parse::<Selection>().unwrap()).at("lat", 48);
    assert_eq!(*dataset.read("t", at_48("-1, :")).await.unwrap().values(), list([8, 9]));
    for (query, cause) in [
        (at_48("0, 1:"), "selected twice"),
        (Query::all().at("member", 0), "select along it by position"),
        (Query::from(Selection::points([[0, 0, 0]])).at("lat", 48), "points cannot have labels"),
    ] {
        let error = dataset.read("t", query).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(dataset.variable("t2").unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_snapshot_has_the_shortest_length_until_it_is_refreshed() {
    let group = group().await;
    let x = add(&group, "x", "x", list([10, 20]), "").await;
    add(&group, "v", "x", list([1, 2, 3]), "").await;
    let dataset = Dataset::from_group(&group).await.unwrap();
    let before = dataset.variable("v").unwrap();
    x.append(0, list([30, 40])).await.unwrap();
    assert_eq!(dataset.dimensions(), [("x".into(), 2)]);
    dataset.refresh().await.unwrap();
    assert_eq!(*dataset.read("x", ..).await.unwrap().values(), list([10, 20, 30]));
    assert_eq!(*dataset.read("v", Query::all().at("x", 30..)).await.unwrap().values(), list([3]));
    assert_eq!(*before.read(..).await.unwrap().values(), list([1, 2]));
}

#[tokio::test]
async fn the_levels_of_an_image_have_its_axis_names_and_their_own_lengths() {
    let group = group().await;
    for (path, len) in [("0", 4), ("1", 2)] {
        let builder = Array::builder([2, len], DataType::UInt8).fill_value(7_u8);
        builder.create_in(&group, path).await.unwrap();
    }
    let image = r#"{"multiscales": [{"axes": ["c", {"name": "x"}], "datasets": [{"path": "0"}, {"path": "1"}]}]}"#;
    group.update_attributes(image.parse::<Attributes>().unwrap()).await.unwrap();
    let dataset = Dataset::from_group(&group).await.unwrap();
    assert_eq!(dataset.dimensions(), [("c".into(), 2), ("x".into(), 4)]);
    for (level, len) in [("0", 4), ("1", 2)] {
        let read = dataset.read(level, Query::all().along("c", 1)).await.unwrap();
        assert_eq!(read.into_values(), list(vec![7_u8; len]));
    }
}

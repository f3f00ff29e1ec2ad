use super::*;
use crate::Attributes;
use crate::dtype::{DataType, Descr};
use crate::error::ErrorKind;
use crate::metadata::{ArrayMetadata, Order, default_fill};

/// A plain `.zarray`, with some members replaced.
fn document(changes: &str) -> Document {
    let plain =
        r#""zarr_format": 2, "shape": [5, 7], "chunks": [3, 7], "dtype": "<i4", "order": "C""#;
    Document::parse(format!("{{{plain}, {changes}}}").as_bytes()).unwrap()
}

fn array(changes: &str) -> ArrayMetadata {
    parse_array(&document(changes)).unwrap()
}

fn with_fill(dtype: &str, fill: &str) -> Result<ArrayMetadata> {
    let dtype = match dtype {
        "vlen-utf8" | "vlen-bytes" | "pickle" => {
            format!(r#""|O", "filters": [{{"id": "{dtype}"}}]"#)
        }
        _ if dtype.starts_with('[') => dtype.to_owned(),
        _ => format!("{dtype:?}"),
    };
    parse_array(&document(&format!(r#""dtype": {dtype}, "fill_value": {fill}"#)))
}

#[test]
fn fill_values_are_read_in_every_dialect_and_written_in_one() {
    let record = r#"[["a", ">u2"], ["b", "<u2"]]"#;
    let cases: &[(&str, &str, &[u8], &str)] = &[
        ("|b1", "true", &[1], "true"),
        ("|b1", "0", &[0], "false"),
        ("|b1", r#""1""#, &[1], "true"),
        ("|i1", "-128", &[0x80], "-128"),
        (">i2", "-9999.0", &(-9999_i16).to_le_bytes(), "-9999"),
        ("<u2", r#"["7"]"#, &[7, 0], "7"),
        ("<u4", "1e3", &1000_u32.to_le_bytes(), "1000"),
        ("<i8", r#""-9223372036854775808""#, &i64::MIN.to_le_bytes(), "-9223372036854775808"),
        ("<u8", "18446744073709551615", &[0xff; 8], "18446744073709551615"),
        ("<f2", r#""-Infinity""#, &[0, 0xfc], r#""-Infinity""#),
        ("<f4", r#""+Infinity""#, &f32::INFINITY.to_le_bytes(), r#""Infinity""#),
        ("<f4", "NaN", &[0, 0, 0xc0, 0x7f], r#""NaN""#),
        ("<f4", "3.4028235e+38", &f32::MAX.to_le_bytes(), "3.4028234663852886e38"),
        (">f8", "-0.0", &(-0.0_f64).to_le_bytes(), "-0.0"),
        ("<f8", "100000000000000000000", &1e20_f64.to_le_bytes(), "1e20"),
        ("bfloat16", "-1.5", &[0xc0, 0xbf], "-1.5"),
        ("float8_e4m3fn", r#""NaN""#, &[0x7f], r#""NaN""#),
        ("<c8", r#"[2, "NaN"]"#, &[0, 0, 0, 0x40, 0, 0, 0xc0, 0x7f], r#"[2.0, "NaN"]"#),
        ("<c8", "2", &[0, 0, 0, 0x40, 0, 0, 0, 0], "[2.0, 0.0]"),
        ("<M8[s]", r#""NaT""#, &i64::MIN.to_le_bytes(), "-9223372036854775808"),
        (">m8[ms]", "-1500", &(-1500_i64).to_le_bytes(), "-1500"),
        ("|S4", r#""YWI=""#, b"ab\0\0", r#""YWIAAA==""#),
        ("|V2", r#""""#, &[0, 0], r#""AAA=""#),
        (">U2", r#""\u00f8""#, &[0xf8, 0, 0, 0, 0, 0, 0, 0], r#""ø""#),
        (record, r#""AQIDBA==""#, &[2, 1, 3, 4], r#""AQIDBA==""#),
        ("vlen-utf8", r#""NaN""#, b"NaN", r#""NaN""#),
        ("vlen-bytes", r#""YWI=""#, b"ab", r#""YWI=""#),
    ];
    for &(dtype, fill, item, written) in cases {
        let metadata = with_fill(dtype, fill).unwrap();
        assert_eq!(metadata.fill.as_ref().unwrap().item(0), item, "{dtype} {fill}");
        let document = array_document(&metadata).unwrap();
        assert_eq!(document.0["fill_value"].to_string(), written);
        assert!(parse_array(&document).unwrap().same_encoding(&metadata), "{dtype} {fill}");
    }
}

#[test]
fn some_fill_values_mean_none() {
    let zeros = [("|S4", "0"), ("<U4", "0"), ("vlen-utf8", "0"), ("|S99999999", r#""""#)];
    for (dtype, fill) in zeros.into_iter().chain([("<i4", "null"), ("pickle", "{}")]) {
        assert!(with_fill(dtype, fill).unwrap().fill.is_none(), "{dtype}");
    }
}

#[test]
fn fill_values_that_do_not_fit_are_refused() {
    for (dtype, fills) in [
        ("<i4", &["1.5", "NaN", "true", "2147483648", r#""12x""#, r#""""#, "[]", "{}"][..]),
        ("<u8", &["-1", r#""-1""#, "18446744073709551616", "1e300"]),
        ("|b1", &["2"]),
        ("<f4", &[r#""none""#, "[1, 2]"]),
        ("<c8", &[r#"[1, "x"]"#, "[1, 2, 3]"]),
        ("|V4", &[r#""AQI=""#, r#""@@@@!""#]),
        ("|S1", &[r#""YWI=""#]),
        ("|S99999999", &[r#""YWI=""#]),
        ("<U1", &[r#""ab""#, "1"]),
    ] {
        for fill in fills {
            let message = with_fill(dtype, fill).unwrap_err().to_string();
            assert!(message.starts_with(&format!("`fill_value` {fill}: ")), "{message}");
        }
    }
}

#[test]
fn default_fill_values_hide_no_data_from_xarray() {
    let fill = |dtype, named| {
        let fill = default_fill(&Descr::parse(dtype).unwrap().data_type, named);
        fill.map(|fill| fill.item(0).to_vec())
    };
    assert_eq!(fill("<f4", true).unwrap(), [0, 0, 0xc0, 0x7f]);
    assert_eq!(fill("<M8[s]", true).unwrap(), i64::MIN.to_le_bytes());
    assert_eq!([fill("<i2", false), fill("<i2", true)], [Some(vec![0, 0]), None]);
    assert_eq!(default_fill(&DataType::String, false).unwrap().item(0), b"");
}

#[test]
fn a_malformed_member_is_named() {
    for change in [
        r#""zarr_format": "two""#,
        r#""shape": [-5, 7]"#,
        r#""shape": [5.5, 7]"#,
        r#""shape": 35"#,
        r#""chunks": [3, 0]"#,
        r#""chunks": [21]"#,
        r#""dtype": "i4""#,
        r#""dtype": "|O""#,
        r#""order": "K""#,
        r#""dimension_separator": "-""#,
        r#""compressor": "zlib""#,
        r#""filters": {"id": "shuffle"}"#,
        r#""filters": [{}]"#,
    ] {
        let error = parse_array(&document(change)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
        assert!(error.to_string().contains(change.split('"').nth(1).unwrap()), "{error}");
    }
    for name in ["zarr_format", "shape", "chunks", "dtype", "order"] {
        let mut document = document(r#""filters": []"#);
        document.0.remove(name);
        let message = parse_array(&document).unwrap_err().to_string();
        assert_eq!(message, format!("the member `{name}` is missing"));
    }
    let error = check_group(&document(r#""zarr_format": 3"#)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn a_new_document_has_only_what_every_reader_knows() {
    let metadata = array(
        r#""order": "F", "dimension_separator": ".", "extra": 1, "dtype": "|O",
           "filters": [{"id": "vlen-utf8"}, {"id": "zlib", "level": "3"}]"#,
    );
    assert_eq!((&metadata.descr.data_type, metadata.order.kind()), (&DataType::String, Order::F));
    let expected = r#"{"chunks": [3, 7], "compressor": {"id": "zlib", "level": 3}, "dtype": "|O",
        "fill_value": null, "filters": [{"id": "vlen-utf8"}], "order": "F", "shape": [5, 7],
        "zarr_format": 2}"#;
    assert_eq!(array_document(&metadata).unwrap(), Document::parse(expected.as_bytes()).unwrap());

    let nested = array_document(&array(r#""dimension_separator": "/""#)).unwrap();
    assert_eq!(parse_array(&nested).unwrap().key_encoding.key(&[1, 0]), "1/0");
}

#[test]
fn the_first_codec_tells_what_objects_are() {
    let pickled = with_fill("pickle", "0").unwrap();
    assert!(matches!(pickled.descr.data_type, DataType::Unsupported(_)));
    assert_eq!(pickled.codecs[0].name(), "pickle");
    let strings = array(r#""dtype": "<U0", "filters": [{"id": "vlen-utf8"}]"#);
    assert_eq!((strings.descr.data_type, strings.codecs.len()), (DataType::String, 0));
}

#[test]
fn a_new_shape_keeps_all_else() {
    let odd = r#""fill_value": [1e3], "extra": [NaN, 1e999]"#;
    let expected = document(&format!(r#"{odd}, "shape": [9, 7]"#));
    assert_eq!(with_shape(&document(odd), &[9, 7]).to_bytes(), expected.to_bytes());
}

#[test]
fn an_empty_axis_with_chunks_of_zero_can_grow() {
    let empty = document(r#""shape": [0, 7], "chunks": [0, 7]"#);
    assert_eq!(parse_array(&empty).unwrap().chunks, [1, 7]);
    assert_eq!(parse_array(&with_shape(&empty, &[4, 7])).unwrap().chunks, [1, 7]);
}

#[test]
fn dimension_names_come_from_xarray_or_nczarr() {
    let names = |members: &str, attributes: &str| {
        dimension_names(&array(members), &attributes.parse().unwrap()).map(|names| names.join(" "))
    };
    let (plain, old) = (r#""filters": null"#, r#""_NCZARR_ARRAY": {"dimrefs": ["/g/y", "/x"]}"#);
    let new = r#"{"_nczarr_array": {"dimension_references": ["/a", "/b"]}}"#;
    assert_eq!(names(old, "{}").unwrap(), "y x");
    assert_eq!(names(plain, new).unwrap(), "a b");
    assert_eq!(names(old, r#"{"_ARRAY_DIMENSIONS": ["m/s", "t"]}"#).unwrap(), "m/s t");
    assert_eq!(names(plain, r#"{"_ARRAY_DIMENSIONS": ["t"]}"#), None);
    assert_eq!(names(plain, r#"{"_ARRAY_DIMENSIONS": ["t", 1]}"#), None);

    let mut attributes = Attributes::new();
    set_dimension_names(&mut attributes, &["t".to_owned()]);
    assert_eq!(attributes.to_string(), r#"{"_ARRAY_DIMENSIONS": ["t"]}"#);
}

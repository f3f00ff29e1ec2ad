use serde_json::{Value, json};

use super::*;
use crate::ErrorKind;

fn zarr(value: Value) -> Descr {
    Descr::from_json(&value, Dialect::Zarr).unwrap()
}

#[test]
fn stored_spellings_survive_and_names_parse_back() {
    let spellings = json!([
        "|b1",
        "|i1",
        ">i2",
        "<i4",
        ">i8",
        "|u1",
        "<u2",
        ">u4",
        "<u8",
        ">f2",
        "<f4",
        ">f8",
        "<c8",
        ">c16",
        "|S5",
        ">U3",
        "|V7",
        "<M8[ns]",
        ">m8[10s]",
        "<m8",
        "bfloat16",
        "float8_e3m4",
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e4m3b11fnuz",
        "float8_e5m2",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
        "float4_e2m1fn",
        "float6_e2m3fn",
        "float6_e3m2fn",
        "|O",
        ">f16",
        "int4",
        [["a", "|u1"], ["", "|V3"], ["b", ">i4"], ["", "|V2"]],
        [["m", ">i2", [2, 3]], ["p", [["q", "bfloat16"], ["it's \"\\\n", "|i1"]], [2]]],
        [["a", ">i4"], ["b", [["c", "|O"]], [2]]],
    ]);
    for spelling in spellings.as_array().unwrap() {
        let descr = zarr(spelling.clone());
        assert_eq!(descr.to_json(Dialect::Zarr).unwrap(), *spelling);
        assert_eq!(descr.data_type.to_string().parse::<DataType>().unwrap(), descr.data_type);
    }
}

#[test]
fn a_needless_or_absent_order_is_normalized() {
    for (odd, usual) in [(">u1", "|u1"), ("<S4", "|S4"), ("|i4", "<i4"), ("<M8[1μs]", "<M8[us]")] {
        assert_eq!(zarr(odd.into()), zarr(usual.into()));
    }
    for lenient in ["i4", "=i4", "int32"] {
        assert_eq!(Descr::parse(lenient).unwrap(), zarr("<i4".into()));
        assert!(Descr::from_json(&lenient.into(), Dialect::Zarr).is_err());
    }
}

#[test]
fn malformed_types_are_refused() {
    let malformed = json!([
        "",
        "<",
        "<i",
        "<i3",
        "<u16",
        "<i4x",
        "<x4",
        "|b2",
        "<c4",
        "|V0",
        "|S+3",
        "<é",
        "string",
        "<M8[weeks]",
        "<M8[0s]",
        "<M8[s",
        "<m8[99999999999s]",
        4,
        null,
        [],
        [["a"]],
        [[1, "<i4"]],
        [["a", "<i2"], ["a", "<i2"]],
        [["a", "<i2", [-1]]],
        [["a", "<i2", [0]]],
        [["a", "float4_e2m1fn"]],
        [["", "|V1"], ["", "|V1"]],
    ]);
    let too_large = json!([
        "|V99999999999999999999",
        "<U100000000",
        [["a", "<f8", [1_u64 << 40, 1_u64 << 40]]],
        [["a", "|V200000000"], ["b", "|V200000000"]],
        (0..33).fold(json!("<i4"), |inner, _| json!([["a", inner]])),
    ]);
    for (values, kind) in [(malformed, ErrorKind::Corrupt), (too_large, ErrorKind::TooLarge)] {
        for value in values.as_array().unwrap() {
            let error = Descr::from_json(value, Dialect::Zarr).unwrap_err();
            assert_eq!(error.kind(), kind, "{value}");
            assert!(error.to_string().starts_with("data type "), "{error}");
        }
    }
}

#[test]
fn npy_headers_get_python_text_and_only_numpy_types() {
    let record = zarr(json!([["a", "|u1"], ["", "|V3"], ["it's", [["x", ">f4"]], [2]]]));
    let text = r"[('a', '|u1'), ('', '|V3'), ('it\'s', [('x', '>f4')], (2,))]";
    assert_eq!(record.to_literal().unwrap(), text);
    assert_eq!(zarr(">U2".into()).to_literal().unwrap(), "'>U2'");
    for (value, name) in [(json!([["a", "bfloat16"]]), "bfloat16"), (json!("|O"), "object")] {
        let error = zarr(value).to_literal().unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(name));
    }
    assert!(Descr::new(DataType::BFloat16, ByteOrder::Big).to_json(Dialect::Zarr).is_err());
}

#[test]
fn a_swap_reverses_the_words_of_big_endian_fields_only() {
    let inner = json!([["q", ">u2"], ["r", "|S1"]]);
    let record = zarr(json!([["a", "<i2"], ["", "|V1"], ["c", ">c8"], ["p", inner, [2]]]));
    let mut items: Vec<u8> = (0..17).chain(0..17).collect();
    record.swap().apply(&mut items);
    assert_eq!(items, [0, 1, 2, 6, 5, 4, 3, 10, 9, 8, 7, 12, 11, 13, 15, 14, 16].repeat(2));
    assert_eq!(zarr(json!([["a", "<i2"], ["b", ">u1"]])).swap(), Swap::None);
    assert_eq!(zarr(">U5".into()).swap(), Swap::Uniform(4));
    assert_eq!(zarr(">c16".into()).swap(), Swap::Uniform(8));
}

#[test]
fn python_literals_parse() {
    let text =
        r#" { 'a' : (3L, -4, ), "b": [(u'\xe9\u6c17\'', (1))], 'c': (), 'd': None,'e':True}"#;
    let value = json!({"a": [3, -4], "b": [["é気'", 1]], "c": [], "d": null, "e": true});
    assert_eq!(python_literal::parse(text).unwrap(), value);
    let deep = "(".repeat(100_000);
    let malformed =
        ["", "(3,", "(3 4)", "(,)", "{1: 2}", "{'a' 2}", "'a", r"'\ud800'", "1.5", "[] x"];
    for text in malformed.into_iter().chain(["99999999999999999999", &deep]) {
        assert!(python_literal::parse(text).is_err(), "{text}");
    }
}

/// Each type's smallest and largest positive value, and its number of NaNs, from `ml_dtypes`.
const SMALL_FLOATS: [(DataType, f64, f64, usize); 12] = [
    (DataType::Float16, 5.960464477539063e-8, 65504.0, 2046),
    (DataType::BFloat16, 9.183549615799121e-41, 3.3895313892515355e38, 254),
    (DataType::Float8E3M4, 0.015625, 15.5, 30),
    (DataType::Float8E4M3Fn, 0.001953125, 448.0, 2),
    (DataType::Float8E4M3Fnuz, 0.0009765625, 240.0, 1),
    (DataType::Float8E4M3B11Fnuz, 0.0001220703125, 30.0, 1),
    (DataType::Float8E5M2, 1.52587890625e-5, 57344.0, 6),
    (DataType::Float8E5M2Fnuz, 7.62939453125e-6, 57344.0, 1),
    (DataType::Float8E8M0Fnu, 5.877471754111438e-39, 1.7014118346046923e38, 1),
    (DataType::Float4E2M1Fn, 0.5, 6.0, 0),
    (DataType::Float6E2M3Fn, 0.125, 7.5, 0),
    (DataType::Float6E3M2Fn, 0.0625, 28.0, 0),
];

#[test]
fn small_floats_have_their_range_and_round_to_nearest_even() {
    for (data_type, smallest, largest, nans) in SMALL_FLOATS {
        let float = SmallFloat::of(&data_type).unwrap();
        let bits = data_type.packed_bits().or(data_type.item_size().map(|size| size * 8)).unwrap();
        let all = (0..=u16::MAX).take(1 << bits).map(|bits| (bits, float.decode(bits)));
        let (not_numbers, numbers): (Vec<_>, Vec<_>) = all.partition(|(_, value)| value.is_nan());
        assert_eq!(not_numbers.len(), nans, "{data_type}");
        assert!(numbers.iter().all(|&(bits, value)| float.encode(value) == bits), "{data_type}");

        let positive: Vec<_> = numbers.iter().filter(|(_, x)| *x > 0.0 && x.is_finite()).collect();
        assert_eq!((positive[0].1, positive[positive.len() - 1].1), (smallest, largest));
        for (&&(low, below), &&(high, above)) in positive.iter().zip(&positive[1..]) {
            let tie = below.midpoint(above);
            // Without a mantissa, the even significand is always the upper one.
            let even =
                if low % 2 == 0 && data_type != DataType::Float8E8M0Fnu { low } else { high };
            let rounded = [tie.next_down(), tie, tie.next_up()].map(|value| float.encode(value));
            assert_eq!(rounded, [low, even, high], "{tie} as {data_type}");
        }
    }
}

#[test]
fn special_values_encode_as_in_ml_dtypes() {
    for (data_type, expected) in [
        (DataType::Float8E3M4, [0x78, 0x70, 0xf0, 0x80]),
        (DataType::Float8E4M3Fn, [0x7f, 0x7f, 0xff, 0x80]),
        (DataType::Float8E4M3Fnuz, [0x80, 0x80, 0x80, 0x00]),
        (DataType::Float8E5M2, [0x7e, 0x7c, 0xfc, 0x80]),
        (DataType::Float8E8M0Fnu, [0xff, 0xff, 0xff, 0xff]),
    ] {
        let values = [f64::NAN, f64::INFINITY, -1e300, -1e-300];
        assert_eq!(
            values.map(|x| data_type.float_from_f64(x).unwrap()[0]),
            expected,
            "{data_type}"
        );
    }
    assert_eq!(DataType::Float4E2M1Fn.float_from_f64(f64::NAN), None);
    assert_eq!(DataType::Int8.float_from_f64(1.0), None);
    assert_eq!(DataType::BFloat16.float_to_f64(&[0xc0, 0x3f]), Some(1.5));
    assert_eq!(DataType::BFloat16.float_to_f64(&[0xc0]), None);
    assert_eq!(f16_from_f64(1.0 + 2_f64.powi(-11) + 2_f64.powi(-30)).to_f64(), 1.0009765625);
}

//! Attributes, through the public API.

use hyperslab::{Attribute, Attributes, ErrorKind, Result};
use serde_json::json;

#[test]
fn an_edit_leaves_its_neighbours_as_they_were() -> Result<()> {
    let members = r#""z": NaN, "big": -123456789012345678901234567890, "zero": -0, "huge": 1e999, "long": 0.10000000000000000555, "\udc80": "a\ud800", "\udc81": -Infinity"#;
    let mut attributes: Attributes = format!(r#"{{"gone": 0, {members}}}"#).parse()?;
    let before = attributes.clone();
    assert_eq!(attributes.remove("gone"), Some(0.into()));
    assert_eq!(attributes.insert("new", 1.0), None);
    assert_eq!(attributes.to_string(), format!(r#"{{{members}, "new": 1.0}}"#));
    assert_eq!(before["gone"].as_i64(), Some(0));
    Ok(())
}

#[test]
fn every_float_survives_text() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(7);
    let floats = (0..10_000).map(|_| f64::from_bits(random.u64(..))).filter(|x| !x.is_nan());
    for float in floats.chain([-0.0, 5e-324, f64::MAX, 1e20, f64::NEG_INFINITY]) {
        let read: Attribute = Attribute::from(float).to_string().parse()?;
        assert_eq!((read.as_f64().map(f64::to_bits), read.as_i64()), (Some(float.to_bits()), None));
    }
    Ok(())
}

#[test]
fn the_last_of_repeated_members_wins() -> Result<()> {
    let attributes: Attributes = r#"{"a": 1, "b": 2, "\u0061": 3}"#.parse()?;
    assert_eq!(attributes.to_string(), r#"{"a": 3, "b": 2}"#);
    Ok(())
}

#[test]
fn equality_goes_by_value() -> Result<()> {
    let read: Attributes = r#"{"b": 1E2, "a": NaN}"#.parse()?;
    assert_eq!(read, Attributes::from([("a", f64::NAN), ("b", 100.0)]));
    assert_ne!(Attribute::from(1), Attribute::from(1.0));
    assert_ne!(Attribute::from(0.0), Attribute::from(-0.0));
    assert_ne!(Attribute::from("NaN"), Attribute::from(f64::NAN));
    Ok(())
}

#[test]
fn values_have_typed_access() -> Result<()> {
    let attributes = Attributes::try_from(json!({"a": [u64::MAX, -1, true, {"b": "c"}]}))?;
    let list = &attributes["a"];
    assert_eq!((list[0].as_u64(), list[0].as_i64()), (Some(u64::MAX), None));
    assert_eq!((list[1].as_u64(), list[1].as_f64()), (None, Some(-1.0)));
    assert_eq!((list[2].as_bool(), list[3]["b"].as_str()), (Some(true), Some("c")));
    assert!(list[4].is_null() && attributes["x"]["y"][0].is_null());
    assert_eq!(attributes.get("x"), None);
    Ok(())
}

#[test]
fn standard_json_quotes_what_is_not_finite() -> Result<()> {
    let attributes: Attributes = r#"{"a": [NaN, -1e999, 18446744073709551617]}"#.parse()?;
    assert_eq!(attributes.to_json_string(), r#"{"a": ["NaN", "-Infinity", 18446744073709551617]}"#);
    assert_eq!(attributes.to_json(), json!({"a": ["NaN", "-Infinity", 18446744073709551616.0]}));
    Ok(())
}

#[test]
fn display_escapes_control_codes_but_not_letters() {
    assert_eq!(Attribute::from("°C\u{1b}[2J\u{9b}").to_string(), r#""°C\u001b[2J\u009b""#);
}

#[test]
fn only_an_object_is_attributes() {
    for text in ["[1]", "{", ""] {
        let kind = text.parse::<Attributes>().map_err(|error| error.kind());
        assert_eq!(kind, Err(ErrorKind::InvalidInput));
    }
}

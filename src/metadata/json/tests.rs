use super::*;
use crate::error::ErrorKind;

fn refusal(text: &str) -> String {
    parse(text, MAX_NESTING).unwrap_err().to_string()
}

#[test]
fn stored_text_is_what_zarr_python_writes() {
    let members = r#"{"b":[1,[],{}],"é":"🦀\/\t\u0000","a":{"x":NaN}}"#.parse().unwrap();
    let expected = r#"{
    "b": [
        1,
        [],
        {}
    ],
    "\u00e9": "\ud83e\udd80/\t\u0000",
    "a": {
        "x": NaN
    }
}"#;
    assert_eq!(stored(&members), expected);
}

#[test]
fn errors_give_line_column_and_cause() {
    for (text, message) in [
        ("", "line 1, column 1: expected a value, but the text ends"),
        (
            "{\r\n \"é\": 1,\r\n}",
            "line 3, column 1: expected a name in double quotes, but found '}'",
        ),
        ("{\"é\" 1}", "line 1, column 6: expected ':', but found '1'"),
        ("[1 2]", "line 1, column 4: expected ',' or ']', but found '2'"),
        ("{}}", "line 1, column 3: expected the end of the text, but found '}'"),
        ("\"\\u12é\"", "line 1, column 6: expected a hexadecimal digit, but found 'é'"),
    ] {
        assert_eq!(refusal(text), format!("invalid JSON at {message}"));
    }
}

#[test]
fn what_python_refuses_is_refused() {
    let numbers = ["01", "1.", ".5", "+1", "1e", "-", "-NaN", "nan", "inf", "0x1"];
    let others = ["[1,]", "[,]", "'a'", "\"\n\"", "\"\\x\"", "\"\\u+123\"", "\"a", "True", "[}"];
    for text in numbers.into_iter().chain(others) {
        assert!(refusal(text).starts_with("invalid JSON"), "{text}");
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let deepest = parse(&nested(128), MAX_NESTING).unwrap();
    assert!(deepest.nests_within(128) && !deepest.nests_within(127));
    for text in [nested(129), "{\"a\":".repeat(1_000_000)] {
        let error = parse(&text, MAX_NESTING).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains("limit of 128"), "{error}");
    }
}

#[test]
fn whole_floats_are_exact() {
    let whole = |text: &str| text.parse::<Attribute>().unwrap().as_whole();
    assert_eq!(whole("1e3"), Some(1000));
    assert_eq!(whole("-9223372036854775807.0"), Some(-9223372036854775807));
    assert_eq!([whole("1.5"), whole("NaN"), whole("1e999"), whole("true")], [None; 4]);
}

/// Standard JSON is read as `serde_json` reads it, and whatever is read survives a rewrite.
#[test]
fn damaged_text_is_judged_as_serde_json_judges_it() {
    let seed = r#"{"a": [1, -2.5e-3, true, null, {"b": "x\n\u00e9é"}], "c": {}, "d": 21}"#;
    let alphabet: Vec<char> = "{}[]\",:\\ \n19.eE+-u/é".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut characters: Vec<char> = seed.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..characters.len());
            let new = random.choice(&alphabet).copied().filter(|_| random.bool());
            characters.splice(at..at + random.usize(..2), new);
        }
        let text = String::from_iter(characters);
        let ours = text.parse::<Attributes>().ok();
        let theirs = serde_json::from_str::<serde_json::Value>(&text).ok();
        assert_eq!(ours.as_ref().map(Attributes::to_json), theirs, "{text}");
        if let Some(ours) = ours {
            assert_eq!(stored(&ours).parse::<Attributes>().unwrap(), ours);
            accepted += 1;
        }
    }
    assert!(accepted > 1000);
}

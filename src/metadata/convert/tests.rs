use serde_json::{Value, json};

use super::ZarrFormat::{V2, V3};
use super::*;
use crate::metadata::Document;

fn parse(format: ZarrFormat, mut members: Value, changes: Value) -> ArrayMetadata {
    members.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    format.parse_array(&Document::parse(members.to_string().as_bytes()).unwrap()).unwrap()
}

fn in_v2(changes: Value) -> ArrayMetadata {
    let plain =
        json!({"zarr_format": 2, "shape": [5, 7], "chunks": [4, 6], "dtype": "<i2", "order": "C"});
    parse(V2, plain, changes)
}

fn in_v3(changes: Value) -> ArrayMetadata {
    let plain = json!({
        "zarr_format": 3, "node_type": "array", "shape": [5, 7], "data_type": "int16",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 6]}},
        "chunk_key_encoding": "default", "fill_value": 0, "codecs": [little()],
    });
    parse(V3, plain, changes)
}

fn little() -> Value {
    json!({"name": "bytes", "configuration": {"endian": "little"}})
}

fn shard(chunks: [u64; 2], codecs: Value) -> Value {
    let configuration =
        json!({"chunk_shape": chunks, "codecs": codecs, "index_codecs": [little()]});
    json!({"name": "sharding_indexed", "configuration": configuration})
}

fn attributes(value: Value) -> Attributes {
    value.try_into().unwrap()
}

#[test]
fn the_fill_value_of_v2_is_an_attribute_in_v3_and_comes_back() {
    let named = attributes(json!({"_ARRAY_DIMENSIONS": ["y", "x"], "units": "K"}));
    for (dtype, fill, mask) in [
        ("<f4", json!("NaN"), json!("AAAAAAAA+H8=")),
        (">f8", json!(-9999.0), json!("AAAAAICHw8A=")),
        ("<c8", json!([1.0, 0.0]), json!(["AAAAAAAA8D8=", "AAAAAAAAAAA="])),
        ("<i2", json!(-1), json!(-1)),
        ("|b1", json!(true), json!(true)),
        ("<U2", json!("?"), json!("?")),
        ("|S2", json!("PwA="), json!("?")),
        ("<M8[s]", json!(i64::MIN), Value::Null),
        ("<f4", Value::Null, Value::Null),
    ] {
        let old = in_v2(json!({"dtype": dtype, "fill_value": fill}));
        let (new, in_new) = old.convert(&named, V3).unwrap();
        assert_eq!((in_new[MASK].to_json(), in_new.get(v2::DIMENSIONS)), (mask, None));
        assert_eq!(new.dimension_names(&in_new).unwrap(), ["y", "x"]);
        assert!(new.same_chunk_bytes(&old) && new.same_fill(&old), "{dtype}");
        let (back, in_back) = new.convert(&in_new, V2).unwrap();
        assert!(back.same_encoding(&old) && in_back == named, "{dtype}");
    }
}

#[test]
fn v2_masks_only_what_v3_did() {
    let fill_in_v2 = |changes: Value, given: Value| {
        let old = in_v3(changes);
        let (new, _) = old.convert(&attributes(given), V2)?;
        Ok::<_, Error>((
            new.fill.as_ref().map(|it| it.as_slice::<i16>().unwrap()[0]),
            new.same_fill(&old),
        ))
    };
    let named = |fill: i16| json!({"dimension_names": ["y", "x"], "fill_value": fill});
    assert_eq!(fill_in_v2(named(0), json!({MASK: -1})).unwrap(), (Some(-1), false));
    assert_eq!(fill_in_v2(named(0), json!({})).unwrap(), (None, true));
    assert_eq!(fill_in_v2(named(5), json!({})).unwrap(), (None, false));
    assert_eq!(fill_in_v2(json!({"fill_value": 5}), json!({})).unwrap(), (Some(5), true));
    let error = fill_in_v2(named(0), json!({MASK: 1e20})).unwrap_err();
    assert!(error.to_string().contains(MASK), "{error}");
}

#[test]
fn chunks_keep_their_bytes_where_the_other_format_allows() {
    let keeps = |old: ArrayMetadata, format| {
        let (new, _) = old.convert(&Attributes::new(), format).unwrap();
        (new.same_chunk_bytes(&old), new.chunks)
    };
    let filters = json!([{"id": "delta", "dtype": "<i2"}, {"id": "shuffle", "elementsize": 0}]);
    let blosc = json!({"id": "blosc", "shuffle": -1});
    let filtered = in_v2(json!({"order": "F", "filters": filters, "compressor": blosc}));
    assert_eq!(keeps(filtered, V3), (true, vec![4, 6]));
    assert_eq!(
        keeps(in_v2(json!({"dtype": [["a", "<i2"], ["b", ">i2"]]})), V3),
        (false, vec![4, 6])
    );

    let inner = shard([2, 3], json!([little(), "zstd"]));
    assert_eq!(keeps(in_v3(json!({"codecs": [inner]})), V2), (true, vec![2, 3]));
    let swap = json!({"name": "transpose", "configuration": {"order": [1, 0]}});
    let nested = json!([swap, shard([6, 2], json!([shard([3, 1], json!([little()]))]))]);
    assert_eq!(keeps(in_v3(json!({"codecs": nested})), V2), (false, vec![1, 3]));

    let plain = in_v2(json!({}));
    for other in
        [json!({"order": "F"}), json!({"dtype": ">i2"}), json!({"compressor": {"id": "lz4"}})]
    {
        assert!(!plain.same_chunk_bytes(&in_v2(other)));
    }
}

#[test]
fn what_is_unknown_is_not_converted() {
    for (old, format) in [
        (in_v2(json!({"compressor": {"id": "cog"}})), V3),
        (in_v3(json!({"codecs": [little(), "cog"]})), V2),
        (in_v3(json!({"data_type": "cog"})), V2),
    ] {
        assert!(old.convert(&Attributes::new(), format).unwrap_err().to_string().contains("cog"));
    }
}

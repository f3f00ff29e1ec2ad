use serde_json::{Value, json};

use super::*;
use crate::dtype::{ByteOrder, Descr, Dialect};
use crate::metadata::{ArrayMetadata, AxisOrder, Document, KeyEncoding, ShardSpec, ZarrFormat};
use crate::{Attribute, Attributes, Codec, Compressor, DataType, ErrorKind, Order, Result};

/// A plain array, with the members in `changes` put in.
fn document(changes: &str) -> Document {
    let plain = r#""zarr_format": 3, "node_type": "array", "shape": [5, 7, 9], "data_type": "int32",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 6, 8]}},
        "chunk_key_encoding": {"name": "default"}, "fill_value": null,
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}]"#;
    Document::parse(format!("{{{plain}, {changes}}}").as_bytes()).unwrap()
}

fn with(changes: Value) -> Result<ArrayMetadata> {
    let text = changes.to_string();
    parse_array(&document(&text[1..text.len() - 1]))
}

fn named(name: &str, configuration: Value) -> Value {
    json!({"name": name, "configuration": configuration})
}

fn bytes(endian: &str) -> Value {
    named("bytes", json!({"endian": endian}))
}

fn transpose(order: Value) -> Value {
    named("transpose", json!({"order": order}))
}

fn shard(chunks: [u64; 3], codecs: Value) -> Value {
    let index = json!([bytes("little"), {"name": "crc32c"}]);
    let configuration = json!({"chunk_shape": chunks, "codecs": codecs, "index_codecs": index, "index_location": "end"});
    named("sharding_indexed", configuration)
}

fn spelled(metadata: &ArrayMetadata) -> Value {
    array_document(metadata).unwrap().0.to_json()
}

fn new_array(dtype: Value) -> ArrayMetadata {
    let descr = Descr::from_json(&dtype, Dialect::Zarr).unwrap();
    let mut metadata = ArrayMetadata::new(vec![5, 7], vec![2, 3], descr);
    metadata.set_format(ZarrFormat::V3);
    metadata
}

fn typed(data_type: &Value, fill: &Value) -> Result<ArrayMetadata> {
    let serializer = match data_type.as_str() {
        Some("string") => json!("vlen-utf8"),
        Some("bytes" | "variable_length_bytes") => json!("vlen-bytes"),
        _ => bytes("big"),
    };
    with(json!({"data_type": data_type, "fill_value": fill, "codecs": [serializer]}))
}

#[test]
fn types_and_fill_values_are_read_and_spelled_as_zarr_python_does() {
    let sized = |name, len: usize| named(name, json!({"length_bytes": len}));
    let time = |name, unit| named(name, json!({"unit": unit, "scale_factor": 10}));
    let fields = json!([{"name": "n", "data_type": "int16"}, {"name": "s", "data_type": sized("fixed_length_utf32", 8)}]);
    let cases: [(Value, Value, &str, &[u8]); 15] = [
        (json!("bool"), json!(true), "bool", &[1]),
        (json!("int16"), json!(-2), "int16", &[0xfe, 0xff]),
        (json!("uint64"), json!(u64::MAX), "uint64", &[0xff; 8]),
        (json!("float16"), json!("-Infinity"), "float16", &[0, 0xfc]),
        (json!("float32"), json!("NaN"), "float32", &[0, 0, 0xc0, 0x7f]),
        (json!("bfloat16"), json!("0x7fc1"), "bfloat16", &[0xc1, 0x7f]),
        (
            json!("complex64"),
            json!(["0xff800001", 1.0]),
            "complex64",
            &[1, 0, 0x80, 0xff, 0, 0, 0x80, 0x3f],
        ),
        (json!("string"), json!("NaN"), "string", b"NaN"),
        (json!("variable_length_bytes"), json!("AQI="), "bytes", &[1, 2]),
        (sized("raw_bytes", 2), json!("AQI="), "V2", &[1, 2]),
        (sized("null_terminated_bytes", 2), json!("AQA="), "S2", &[1, 0]),
        (sized("fixed_length_utf32", 8), json!("é"), "U2", &[0xe9, 0, 0, 0, 0, 0, 0, 0]),
        (time("numpy.datetime64", "s"), json!(-1), "datetime64[10s]", &[0xff; 8]),
        (time("numpy.timedelta64", "us"), json!(0), "timedelta64[10us]", &[0; 8]),
        (
            named("struct", json!({"fields": fields})),
            json!({"n": 1, "s": "a"}),
            "[('n', 'int16'), ('s', 'U2')]",
            &[1, 0, 97, 0, 0, 0, 0, 0, 0, 0],
        ),
    ];
    for (data_type, fill, name, item) in cases {
        let metadata = typed(&data_type, &fill).unwrap();
        assert_eq!(metadata.descr.data_type.to_string(), name);
        assert_eq!(metadata.fill.as_ref().unwrap().item(0), item, "{name}");
        let spelled = spelled(&metadata);
        assert_eq!((&spelled["data_type"], &spelled["fill_value"]), (&data_type, &fill));
    }
}

#[test]
fn other_spellings_of_types_and_fill_values_are_read() {
    let structured = named("structured", json!({"fields": [["n", "int16"]]}));
    let cases: [(Value, Value, &[u8]); 5] = [
        (json!("r8"), json!([7]), &[7]),
        (json!({"name": "r16"}), json!("AQI="), &[1, 2]),
        (json!("bytes"), json!([255, 0]), &[255, 0]),
        (json!("float32"), json!("0x3F800000"), &[0, 0, 0x80, 0x3f]),
        (structured.clone(), json!("AQA="), &[1, 0]),
    ];
    for (data_type, fill, item) in cases {
        assert_eq!(typed(&data_type, &fill).unwrap().fill.unwrap().item(0), item, "{data_type}");
    }
    let unmarked = with(json!({"data_type": structured, "codecs": ["bytes"]})).unwrap();
    assert_eq!((unmarked.descr.byte_order(), unmarked.fill), (Some(ByteOrder::Little), None));
}

#[test]
fn transpositions_around_a_shard_are_folded_into_its_chunks_and_index() {
    let inner = json!([transpose(json!([0, 2, 1])), bytes("big"), "zstd"]);
    let metadata = with(
        json!({"fill_value": 0, "codecs": [transpose(json!([1, 2, 0])), shard([3, 4, 2], inner)]}),
    )
    .unwrap();
    let shards = metadata.shards.as_ref().unwrap();
    assert_eq!((&metadata.chunks[..], &shards.shape[..]), (&[2, 3, 4][..], &[4, 6, 8][..]));
    assert_eq!(metadata.order, AxisOrder::of_axes([1, 0, 2]));
    assert_eq!(shards.index.order, AxisOrder::of_axes([1, 2, 0, 3]));
    assert_eq!(metadata.descr.byte_order(), Some(ByteOrder::Big));
    assert_eq!(metadata.codecs, [Compressor::zstd(0).into()]);
    assert!(parse_array(&array_document(&metadata).unwrap()).unwrap().same_encoding(&metadata));
}

#[test]
fn any_other_sharding_is_a_codec_of_the_chunk() {
    let plain = shard([2, 3, 4], json!([bytes("big")]));
    let delta = named("numcodecs.delta", json!({"dtype": "<i4", "astype": "<i2"}));
    for (codecs, chunks, names) in [
        (json!([plain, {"name": "crc32c"}]), [4, 6, 8], &["sharding_indexed", "crc32c"][..]),
        (json!([delta, plain]), [4, 6, 8], &["delta", "sharding_indexed"]),
        (json!([shard([2, 6, 4], json!([plain]))]), [2, 6, 4], &["sharding_indexed"]),
        (
            json!([delta, transpose(json!([1, 0, 2])), bytes("big")]),
            [4, 6, 8],
            &["delta", "transpose"],
        ),
    ] {
        let metadata = with(json!({"codecs": codecs})).unwrap();
        assert_eq!(metadata.chunks, chunks);
        assert_eq!(Vec::from_iter(metadata.codecs.iter().map(Codec::name)), names);
        assert_eq!(spelled(&metadata)["codecs"], codecs);
    }
}

#[test]
fn a_new_array_is_spelled_as_every_reader_takes_it() {
    let mut metadata = new_array(json!("<u2"));
    metadata.order = AxisOrder::F;
    metadata.shards = Some(ShardSpec::new(vec![4, 6]));
    metadata.codecs = vec!["blosc:zstd:3:autoshuffle".parse::<Compressor>().unwrap().into()];
    metadata.set_dimension_names(&mut Attributes::new(), &["y".into(), String::new()]);
    let blosc =
        json!({"cname": "zstd", "clevel": 3, "shuffle": "shuffle", "typesize": 2, "blocksize": 0});
    let mut shard =
        shard([0; 3], json!([transpose(json!([1, 0])), bytes("little"), named("blosc", blosc)]));
    shard["configuration"]["chunk_shape"] = json!([2, 3]);
    let expected = json!({
        "zarr_format": 3, "node_type": "array", "attributes": {}, "shape": [5, 7],
        "data_type": "uint16", "chunk_grid": named("regular", json!({"chunk_shape": [4, 6]})),
        "chunk_key_encoding": named("default", json!({"separator": "/"})),
        "fill_value": 0, "codecs": [shard], "dimension_names": ["y", null],
    });
    assert_eq!(spelled(&metadata), expected);
}

#[test]
fn codecs_outside_the_core_go_by_their_names_in_numcodecs() {
    let mut metadata = new_array(json!("<i4"));
    let compressors = [Compressor::zlib(2), Compressor::zstd(3), Compressor::gzip(4)];
    metadata.codecs = vec![Codec::astype(DataType::Int16), Codec::shuffle()];
    metadata.codecs.extend(compressors.map(Codec::from));
    let expected = json!([
        named("numcodecs.astype", json!({"decode_dtype": "<i4", "encode_dtype": "<i2"})),
        bytes("little"),
        named("numcodecs.shuffle", json!({"elementsize": 2})),
        named("numcodecs.zlib", json!({"level": 2})),
        named("zstd", json!({"level": 3, "checksum": false})),
        named("gzip", json!({"level": 4})),
    ]);
    assert_eq!(spelled(&metadata)["codecs"], expected);
}

#[test]
fn what_the_format_cannot_hold_is_refused_by_name() {
    let with_codecs = |dtype, codecs| ArrayMetadata { codecs, ..new_array(json!(dtype)) };
    let integer_delta = Codec::from_json(&json!({"id": "delta", "dtype": "<i4"})).unwrap();
    for (metadata, cause) in [
        (new_array(json!([["a", "<i2"], ["", "|V2"]])), "padding"),
        (new_array(json!([["a", "<i2", [2]]])), "sub-arrays"),
        (new_array(json!([["a", "<i2"], ["b", ">i2"]])), "byte order"),
        (new_array(json!("<f16")), "<f16"),
        (
            with_codecs("<i4", vec![Codec::shuffle(), Codec::delta()]),
            r#""delta" cannot come after "shuffle""#,
        ),
        (with_codecs("<f4", vec![integer_delta]), "as another type"),
    ] {
        let error = array_document(&metadata).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(cause),
            "{error}"
        );
    }
}

#[test]
fn unknown_names_are_refused_unless_they_need_not_be_understood() {
    let optional = json!({"name": "cog", "must_understand": false});
    for changes in [
        json!({"cog": 1}),
        json!({"cog": {"must_understand": true}}),
        json!({"storage_transformers": ["cog"]}),
        json!({"chunk_grid": optional}),
        json!({"chunk_key_encoding": optional}),
    ] {
        let error = with(changes).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains("cog"),
            "{error}"
        );
    }
    let codecs = json!([optional, bytes("little")]);
    let skipped =
        with(json!({"cog": optional, "storage_transformers": [optional], "codecs": codecs}));
    assert_eq!(skipped.unwrap().codecs, []);

    assert_eq!(
        with(json!({"data_type": optional})).unwrap().descr.data_type,
        DataType::Unsupported("cog".into())
    );
    for name in ["cog", "numcodecs.cog", "zlib", "numcodecs.hyperslab.member"] {
        let metadata = with(json!({"codecs": [bytes("little"), name]})).unwrap();
        let error = crate::codec::Pipeline::new(&metadata).err().unwrap();
        let remedy = "supply it with `Codec::register`";
        assert_eq!(error.to_string(), format!("the codec {name:?} is not supported; {remedy}"));
    }
}

#[test]
fn a_damaged_document_names_its_fault() {
    let little = bytes("little");
    for (changes, cause) in [
        (json!({"node_type": "group"}), "node_type"),
        (json!({"attributes": []}), "attributes"),
        (json!({"dimension_names": ["y", "x"]}), "dimension names"),
        (json!({"data_type": "r12"}), "r12"),
        (
            json!({"data_type": named("fixed_length_utf32", json!({"length_bytes": 6}))}),
            "multiple of 4",
        ),
        (json!({"chunk_key_encoding": named("v2", json!({"separator": "-"}))}), "separator"),
        (json!({"fill_value": [1]}), "fill_value"),
        (json!({"data_type": "float32", "fill_value": "0x7fc0"}), "fill_value"),
        (json!({"data_type": "r16", "fill_value": [1]}), "fill_value"),
        (json!({"data_type": "string"}), "cannot store the data type string"),
        (json!({"codecs": ["bytes"]}), "endian"),
        (json!({"codecs": []}), "missing"),
        (json!({"codecs": ["gzip", little]}), r#""gzip" cannot come before"#),
        (json!({"codecs": [little, little]}), r#""bytes" cannot come after"#),
        (json!({"codecs": [transpose(json!([0, 1, 1])), little]}), "permutation"),
        (json!({"codecs": [shard([3, 3, 4], json!([little]))]}), "shards of [6, 6, 8] would fit"),
    ] {
        let error = with(changes).unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn shards_nest_up_to_a_limit() {
    let nested =
        |levels| (0..levels).fold(bytes("little"), |inner, _| shard([2; 3], json!([inner])));
    assert!(with(json!({"codecs": [nested(8)]})).is_ok());
    assert_eq!(with(json!({"codecs": [nested(9)]})).unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn keys_names_and_older_spellings_are_read() {
    let codecs = json!([transpose(json!("F")), named("endian", json!({"endian": "big"}))]);
    let changes =
        json!({"chunk_key_encoding": "v2", "dimension_names": ["t", null, ""], "codecs": codecs});
    let metadata = with(changes).unwrap();
    assert_eq!((metadata.key_encoding, metadata.order.kind()), (KeyEncoding::V2, Order::F));
    assert_eq!(metadata.descr.byte_order(), Some(ByteOrder::Big));
    assert_eq!(metadata.dimension_names(&Attributes::new()).unwrap(), ["t", "", ""]);
    let dotted = with(json!({"chunk_key_encoding": named("default", json!({"separator": "."}))}));
    assert_eq!(dotted.unwrap().key_encoding.key(&[1, 0, 2]), "c.1.0.2");
}

#[test]
fn a_rewrite_changes_only_what_it_must() {
    let rest = r#""extra": {"must_understand": false, "gap": NaN}, "shape": [0, 7, 9],
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [0, 6, 8]}}"#;
    let old = document(&format!(r#"{rest}, "attributes": {{"missing": NaN}}"#));
    assert_eq!(parse_array(&old).unwrap().chunks, [1, 6, 8]);

    let grown = ZarrFormat::V3.with_shape(&old, &[3, 7, 9]);
    let rest = rest.replace("[0, 7", "[3, 7").replace("[0, 6", "[1, 6");
    assert_eq!(grown, document(&format!(r#"{rest}, "attributes": {{"missing": NaN}}"#)));

    let mut edited = attributes(&grown).unwrap();
    edited.insert("units", "K");
    let rewritten = Document::parse(&with_attributes(&grown, edited).to_bytes()).unwrap();
    assert_eq!(
        rewritten,
        document(&format!(r#"{rest}, "attributes": {{"missing": NaN, "units": "K"}}"#))
    );
}

#[test]
fn a_group_has_only_attributes_and_consolidated_metadata() {
    let mut group = ZarrFormat::V3.group_document();
    assert_eq!(
        group.0.to_json(),
        json!({"zarr_format": 3, "node_type": "group", "attributes": {}})
    );
    assert_eq!(
        [&group, &document(r#""fill_value": 0"#)].map(|it| is_array(it).unwrap()),
        [false, true]
    );
    group.0.insert("consolidated_metadata", Attribute::default());
    check_group(&group).unwrap();
    group.0.insert("shape", [1]);
    assert!(check_group(&group).unwrap_err().to_string().contains("`shape`"));
}

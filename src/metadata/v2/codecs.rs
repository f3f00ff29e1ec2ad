//! Codecs as numcodecs spells them. Reading takes every known writer's spelling.

use std::str::FromStr;

use serde_json::{Map, Value, json};

use crate::dtype::{ByteOrder, DataType, Descr, Dialect};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::AxisOrder;
use crate::metadata::codecs::{
    BloscCodec, BloscSettings, BloscShuffle, Checksum, Codec, CodecKind, Compression, Decoder,
    LzmaFilter, LzmaFormat, LzmaSettings, Member, Operation, PcodecDelta, PcodecSettings,
    PredictorSettings, Role, Scalar,
};

impl Codec {
    /// Makes a codec from a numcodecs configuration, for settings that no constructor has.
    ///
    /// Absent settings take numcodecs' defaults, and a filter's input type may be left out.
    ///
    /// # Errors
    ///
    /// Fails if the configuration is malformed, or names a codec that is neither built in nor
    /// [registered](Codec::register).
    ///
    /// # Example
    ///
    /// ```
    /// let codec = hyperslab::Codec::from_json(&serde_json::json!({"id": "zstd", "checksum": true}))?;
    /// assert_eq!(codec.to_string(), "zstd(checksum=true, level=0)");
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn from_json(configuration: &Value) -> Result<Codec> {
        match Codec::from_v2(configuration) {
            Ok(codec) if codec.is_unknown() => codec.registered().map(|_| codec),
            other => other.map_err(|error| error.with_kind(ErrorKind::InvalidInput)),
        }
    }

    /// The codec's `id` and its settings in one object, as numcodecs spells them.
    pub fn to_json(&self) -> Value {
        let mut configuration = match &self.0 {
            CodecKind::Unknown { configuration, .. }
            | CodecKind::ReadOnly { configuration, .. } => return configuration.clone(),
            CodecKind::Compress(compression) => spell_compression(compression),
            CodecKind::Shuffle { size } => json!({"elementsize": size.unwrap_or(0)}),
            CodecKind::Numeric { operation, decoded, stored } => {
                spell_numeric(*operation, decoded.as_ref(), stored.as_ref())
            }
            CodecKind::BitRound { keep_bits } => json!({"keepbits": keep_bits}),
            // Older versions of numcodecs refuse `location`.
            CodecKind::Checksum { algorithm, at_end }
                if *at_end != algorithm.at_end_by_default() =>
            {
                json!({"location": if *at_end { "end" } else { "start" }})
            }
            CodecKind::Member(Member { gzip, skip, crc32 }) => {
                let format = if *gzip { "gzip" } else { "deflate" };
                json!({"format": format, "skip": skip, "crc32": crc32})
            }
            CodecKind::Transpose(AxisOrder::Permuted(axes)) => json!({"order": axes[..]}),
            CodecKind::Transpose(order) => json!({"order": format!("{order:?}")}),
            CodecKind::Sharding(sharding) => {
                let codecs = Value::from_iter(sharding.codecs.iter().map(Codec::to_json));
                json!({"chunk_shape": sharding.chunks, "codecs": codecs})
            }
            CodecKind::Checksum { .. } | CodecKind::PackBits | CodecKind::Identity => json!({}),
        };
        configuration["id"] = self.name().into();
        configuration
    }

    /// Keeps a codec with an unknown id, so that its array still opens.
    pub(crate) fn from_v2(configuration: &Value) -> Result<Codec> {
        let (Some(members), Some(id)) = (configuration.as_object(), configuration["id"].as_str())
        else {
            return Err(Error::corrupt("a codec must be an object with a string \"id\""));
        };
        let kind = Settings(members).codec(id).map_err(|error| {
            error.context(format_args!("codec {id}")).with_kind(ErrorKind::Corrupt)
        })?;
        Ok(Codec(kind))
    }

    /// The spelling to store, for a codec that is given items of `item_size` bytes.
    pub(crate) fn to_v2(&self, item_size: usize) -> Value {
        match self.0 {
            // numcodecs takes a size of 0 for no shuffle at all.
            CodecKind::Shuffle { size: None } => {
                Codec(CodecKind::Shuffle { size: Some(item_size.max(1)) }).to_json()
            }
            _ => self.to_json(),
        }
    }
}

/// The spellings to store for an array whose items have `item_size` bytes.
pub(crate) fn codecs_to_v2(codecs: &[Codec], mut item_size: usize) -> Vec<Value> {
    let spell = |codec: &Codec| {
        let configuration = codec.to_v2(item_size);
        item_size = codec.item_size_after(item_size);
        configuration
    };
    codecs.iter().map(spell).collect()
}

fn spell_compression(compression: &Compression) -> Value {
    match compression {
        Compression::Zstd { level, checksum: true } => json!({"level": level, "checksum": true}),
        // Older readers refuse `"checksum": false`.
        Compression::Zstd { level, .. }
        | Compression::Zlib { level }
        | Compression::Gzip { level }
        | Compression::Bz2 { level } => json!({"level": level}),
        Compression::Lz4 { acceleration } => json!({"acceleration": acceleration}),
        Compression::Blosc(BloscSettings { inner, level, shuffle, block_size }) => json!({
            "cname": inner.name(), "clevel": level, "shuffle": shuffle.number(), "blocksize": block_size,
        }),
        Compression::Pcodec(PcodecSettings { level, classic, delta, page_len }) => {
            let (delta, order) = match delta {
                PcodecDelta::Auto => ("auto", None),
                PcodecDelta::None => ("no_op", None),
                PcodecDelta::Consecutive(order) => ("try_consecutive", Some(order)),
                PcodecDelta::Lookback => ("try_lookback", None),
            };
            json!({
                "level": level, "mode_spec": if *classic { "classic" } else { "auto" },
                "delta_spec": delta, "delta_encoding_order": order,
                "paging_spec": "equal_pages_up_to", "equal_pages_up_to": page_len,
            })
        }
        Compression::Lzma(LzmaSettings { format, check, preset, filters }) => {
            let spell = |filter: &LzmaFilter| {
                let mut members = json!(filter.options);
                members["id"] = filter.id.into();
                members
            };
            let filters =
                (!filters.is_empty()).then(|| filters.iter().map(spell).collect::<Value>());
            json!({"format": *format as u8, "check": check, "preset": preset, "filters": filters})
        }
    }
}

/// The names of a numeric filter's decoded and stored types.
fn type_members(operation: Operation) -> [&'static str; 2] {
    if operation == Operation::Cast {
        ["decode_dtype", "encode_dtype"]
    } else {
        ["dtype", "astype"]
    }
}

fn spell_numeric(operation: Operation, decoded: Option<&Descr>, stored: Option<&Descr>) -> Value {
    let number = |scalar| match scalar {
        Scalar::Int(value) => json!(value),
        Scalar::Float(value) => json!(value),
    };
    let mut members = match operation {
        Operation::ScaleOffset { offset, scale } => {
            json!({"offset": number(offset), "scale": number(scale)})
        }
        Operation::Quantize { digits } => json!({"digits": digits}),
        Operation::Cast | Operation::Delta => json!({}),
    };
    for (name, descr) in type_members(operation).into_iter().zip([decoded, stored.or(decoded)]) {
        if let Some(descr) = descr {
            let spelling = descr.to_json(Dialect::Zarr);
            members[name] = spelling.unwrap_or_else(|_| descr.data_type.to_string().into());
        }
    }
    members
}

/// The members of a configuration. One that is null counts as absent.
struct Settings<'a>(&'a Map<String, Value>);

impl Settings<'_> {
    fn codec(&self, id: &str) -> Result<CodecKind> {
        let level = |default| Ok::<_, Error>(self.get("level")?.unwrap_or(default));
        let compress = CodecKind::Compress;
        let configuration = || Value::from(self.0.clone());
        let read_only = |decoder| CodecKind::ReadOnly { decoder, configuration: configuration() };
        Ok(match id {
            "zlib" => compress(Compression::Zlib { level: level(1)? }),
            "gzip" => compress(Compression::Gzip { level: level(1)? }),
            "bz2" => compress(Compression::Bz2 { level: level(1)? }),
            // That of imagecodecs is the same frame.
            "zstd" | "imagecodecs_zstd" => {
                let checksum = self.choice("checksum", ["false", "true", "0", "1", "no", "yes"])?;
                let checksum = matches!(checksum, Some("true" | "1" | "yes"));
                compress(Compression::Zstd { level: level(0)?, checksum })
            }
            "lz4" => {
                compress(Compression::Lz4 { acceleration: self.get("acceleration")?.unwrap_or(1) })
            }
            "lzma" => compress(Compression::Lzma(self.lzma()?)),
            "blosc" => compress(Compression::Blosc(self.blosc()?)),
            "pcodec" => compress(Compression::Pcodec(self.pcodec()?)),
            Decoder::LZW => read_only(Decoder::Lzw),
            Decoder::PREDICTOR => read_only(Decoder::Predictor(self.predictor()?)),
            // netCDF-C writes 0 and means the item size.
            "shuffle" => {
                let size: isize = self.get("elementsize")?.unwrap_or(4);
                CodecKind::Shuffle { size: (size != 0).then_some(size.max(1).unsigned_abs()) }
            }
            "astype" => {
                self.require::<String>("encode_dtype")?;
                self.numeric(Operation::Cast)?
            }
            "delta" => self.numeric(Operation::Delta)?,
            "quantize" => {
                // numcodecs rounds a fraction away from zero.
                let digits: f64 = self.require("digits")?;
                let digits = digits.abs().ceil().copysign(digits).to_string().parse();
                self.numeric(Operation::Quantize {
                    digits: digits.map_err(|_| self.bad("digits"))?,
                })?
            }
            "fixedscaleoffset" => {
                let (offset, scale) = (self.scalar("offset")?, self.scalar("scale")?);
                self.numeric(Operation::ScaleOffset { offset, scale })?
            }
            "bitround" => CodecKind::BitRound { keep_bits: self.require("keepbits")? },
            "packbits" => CodecKind::PackBits,
            "crc32" => self.checksum(Checksum::Crc32)?,
            "crc32c" => self.checksum(Checksum::Crc32c)?,
            "adler32" => self.checksum(Checksum::Adler32)?,
            "fletcher32" => Codec::fletcher32().0,
            Member::NAME => CodecKind::Member(Member {
                gzip: self.choice("format", ["deflate", "gzip"])? == Some("gzip"),
                skip: self.get("skip")?.unwrap_or(0),
                crc32: self.get("crc32")?,
            }),
            _ => CodecKind::Unknown {
                id: id.to_owned(),
                configuration: configuration(),
                role: Role::Bytes,
            },
        })
    }

    fn blosc(&self) -> Result<BloscSettings> {
        let default = BloscSettings::default();
        let (inner, shuffle) = (self.text("cname"), self.text("shuffle"));
        Ok(BloscSettings {
            inner: inner.as_deref().map_or(Ok(default.inner), BloscCodec::from_name)?,
            level: self.get("clevel")?.unwrap_or(default.level),
            shuffle: shuffle.as_deref().map_or(Ok(default.shuffle), BloscShuffle::from_name)?,
            block_size: self.get("blocksize")?.unwrap_or(default.block_size),
        })
    }

    fn pcodec(&self) -> Result<PcodecSettings> {
        let default = PcodecSettings::default();
        let deltas = ["auto", "no_op", "none", "try_consecutive", "try_lookback"];
        let delta = match (self.choice("delta_spec", deltas)?, self.get("delta_encoding_order")?) {
            (Some("no_op" | "none"), _) => PcodecDelta::None,
            (Some("try_lookback"), _) => PcodecDelta::Lookback,
            (_, Some(order)) => PcodecDelta::Consecutive(order),
            (_, None) => PcodecDelta::Auto,
        };
        Ok(PcodecSettings {
            level: self.get("level")?.unwrap_or(default.level),
            classic: self.choice("mode_spec", ["auto", "classic"])? == Some("classic"),
            delta,
            page_len: self.get("equal_pages_up_to")?.unwrap_or(default.page_len),
        })
    }

    fn predictor(&self) -> Result<PredictorSettings> {
        let bytes = Descr::new(DataType::UInt8, ByteOrder::Little);
        let shape = self.0.get("shape").cloned().unwrap_or_default();
        Ok(PredictorSettings {
            descr: Some(self.text("dtype").map_or(Ok(bytes), |text| Descr::parse(&text))?),
            shape: serde_json::from_value(shape).map_err(|_| self.bad("shape"))?,
            axis: self.get("axis")?.unwrap_or(-1),
            distance: self.get("dist")?.unwrap_or(1),
        })
    }

    fn lzma(&self) -> Result<LzmaSettings> {
        let format = match self.choice("format", ["1", "2", "3"])? {
            Some("2") => LzmaFormat::Alone,
            Some("3") => LzmaFormat::Raw,
            _ => LzmaFormat::Xz,
        };
        let filter = |filter: &Value| {
            let members = Settings(filter.as_object().ok_or_else(|| self.bad("filters"))?);
            let options = members.0.keys().filter(|name| *name != "id");
            let options = options.map(|name| Ok((name.clone(), members.require(name)?)));
            Ok(LzmaFilter { id: members.require("id")?, options: options.collect::<Result<_>>()? })
        };
        let filters = match self.0.get("filters") {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(filters)) => filters.iter().map(filter).collect::<Result<_>>()?,
            Some(_) => return Err(self.bad("filters")),
        };
        let (check, preset) = (self.get("check")?.unwrap_or(-1), self.get("preset")?);
        Ok(LzmaSettings { format, check, preset, filters })
    }

    fn numeric(&self, operation: Operation) -> Result<CodecKind> {
        let [decoded, stored] = type_members(operation)
            .map(|name| self.text(name).map(|text| Descr::parse(&text)).transpose());
        Ok(CodecKind::Numeric { operation, decoded: decoded?, stored: stored? })
    }

    fn checksum(&self, algorithm: Checksum) -> Result<CodecKind> {
        let location = self.choice("location", ["start", "end"])?;
        let at_end = location.map_or(algorithm.at_end_by_default(), |place| place == "end");
        Ok(CodecKind::Checksum { algorithm, at_end })
    }

    /// A member as text, since some writers put numbers in strings.
    fn text(&self, name: &str) -> Option<String> {
        match self.0.get(name)? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    /// A whole number may end in `.0`.
    fn get<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| text.strip_suffix(".0").unwrap_or(&text).parse();
        self.text(name).map(parse).transpose().map_err(|_| self.bad(name))
    }

    fn require<T: FromStr>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| Error::corrupt(format_args!("{name:?} is missing")))
    }

    fn scalar(&self, name: &str) -> Result<Scalar> {
        match self.text(name).and_then(|text| text.parse().ok()) {
            Some(whole) => Ok(Scalar::Int(whole)),
            None => self.require(name).map(Scalar::Float),
        }
    }

    fn choice<const N: usize>(
        &self,
        name: &str,
        words: [&'static str; N],
    ) -> Result<Option<&'static str>> {
        let Some(text) = self.get::<String>(name)? else { return Ok(None) };
        let word = words.into_iter().find(|word| word.eq_ignore_ascii_case(&text));
        let known = || self.bad(name).advise(format_args!("it is one of {}", words.join(", ")));
        word.ok_or_else(known).map(Some)
    }

    fn bad(&self, name: &str) -> Error {
        let text = self.text(name).unwrap_or_default();
        Error::corrupt(format_args!("{name:?} cannot be `{text:.80}`"))
    }
}

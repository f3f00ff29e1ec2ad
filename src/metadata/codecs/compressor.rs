//! The choice of a compressor, in code and as text.

use std::fmt;
use std::str::FromStr;

use super::{
    BloscCodec, BloscSettings, BloscShuffle, Codec, CodecKind, Compression, LzmaFormat,
    LzmaSettings, PcodecSettings,
};
use crate::error::{Error, Result};

/// How the chunks of a new array are compressed.
///
/// The default is Blosc with LZ4 at level 5 and byte shuffle, which is fast and which every Zarr
/// reader has. A level out of range is an error when the array is created.
///
/// As text, a compressor is `none`, `lz4`, `NAME[:LEVEL]` for `zstd`, `gzip`, `zlib`, `bz2`, `lzma`
/// and `pcodec`, `blosc[:CODEC[:LEVEL[:SHUFFLE]]]`, or a numcodecs configuration in JSON.
///
/// # Example
///
/// ```
/// use hyperslab::{BloscCodec, BloscShuffle, Compressor};
///
/// assert_eq!("zstd:3".parse::<Compressor>()?, Compressor::zstd(3));
/// let small = Compressor::blosc(BloscCodec::Zstd, 7, BloscShuffle::Bit);
/// assert_eq!(small.to_string(), "blosc:zstd:7:bitshuffle");
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Compressor(Option<Codec>);

impl Compressor {
    /// Stores chunks as they are.
    pub fn none() -> Compressor {
        Compressor(None)
    }

    /// Zstandard, at a level up to 22. Level 3 is the usual one, and negative levels are faster.
    pub fn zstd(level: i32) -> Compressor {
        Compressor::new(Compression::Zstd { level, checksum: false })
    }

    /// gzip, at a level from 0 to 9.
    pub fn gzip(level: u8) -> Compressor {
        Compressor::new(Compression::Gzip { level: level.into() })
    }

    /// zlib, at a level from 0 to 9.
    pub fn zlib(level: u8) -> Compressor {
        Compressor::new(Compression::Zlib { level: level.into() })
    }

    /// LZ4.
    pub fn lz4() -> Compressor {
        Compressor::new(Compression::Lz4 { acceleration: 1 })
    }

    /// bzip2, at a level from 1 to 9.
    pub fn bz2(level: u8) -> Compressor {
        Compressor::new(Compression::Bz2 { level: level.into() })
    }

    /// LZMA in the xz format, with a preset from 0 to 9.
    pub fn lzma(preset: u8) -> Compressor {
        let (format, preset) = (LzmaFormat::Xz, Some(preset.into()));
        Compressor::new(Compression::Lzma(LzmaSettings {
            format,
            check: -1,
            preset,
            filters: vec![],
        }))
    }

    /// Blosc, at a level from 0 to 9. It compresses a chunk in blocks, so a read of part of a large
    /// chunk decodes only some of them.
    pub fn blosc(codec: BloscCodec, level: u8, shuffle: BloscShuffle) -> Compressor {
        let settings = BloscSettings { inner: codec, level, shuffle, block_size: 0 };
        Compressor::new(Compression::Blosc(settings))
    }

    /// pcodec, at a level from 0 to 12. Level 8 is the usual one.
    ///
    /// It takes little-endian integers, floats and times, so no shuffle may come before it. It needs
    /// the feature `pcodec`.
    pub fn pcodec(level: u8) -> Compressor {
        Compressor::new(Compression::Pcodec(PcodecSettings { level, ..PcodecSettings::default() }))
    }

    pub(crate) fn into_codec(self) -> Option<Codec> {
        self.0
    }

    fn new(compression: Compression) -> Compressor {
        Compressor(Some(Codec(CodecKind::Compress(compression))))
    }

    fn compression(&self) -> Option<&Compression> {
        match &self.0 {
            Some(Codec(CodecKind::Compress(compression))) => Some(compression),
            _ => None,
        }
    }

    fn parse_short(text: &str) -> Result<Compressor> {
        let text = text.to_ascii_lowercase();
        let mut words = text.split(':');
        let compressor = match words.next().unwrap_or_default() {
            "none" => Compressor::none(),
            "lz4" => Compressor::lz4(),
            "zstd" => Compressor::zstd(level(words.next(), 3)?),
            "gzip" => Compressor::gzip(level(words.next(), 6)?),
            "zlib" => Compressor::zlib(level(words.next(), 6)?),
            "bz2" => Compressor::bz2(level(words.next(), 9)?),
            "lzma" => Compressor::lzma(level(words.next(), 6)?),
            "pcodec" => Compressor::pcodec(level(words.next(), PcodecSettings::default().level)?),
            "blosc" => {
                let default = BloscSettings::default();
                Compressor::blosc(
                    words.next().map_or(Ok(default.inner), BloscCodec::from_name)?,
                    level(words.next(), default.level)?,
                    words.next().map_or(Ok(default.shuffle), BloscShuffle::from_name)?,
                )
            }
            _ => {
                return Err(Error::invalid("unknown name")
                    .advise("use blosc, zstd, lz4, gzip, zlib, bz2, lzma, pcodec or none"));
            }
        };
        match words.next() {
            Some(extra) => Err(Error::invalid(format_args!("{extra:?} is one setting too many"))),
            None => Ok(compressor),
        }
    }

    fn parse_json(text: &str) -> Result<Compressor> {
        let configuration = serde_json::from_str(text).map_err(Error::invalid)?;
        Ok(Compressor(Some(Codec::from_json(&configuration)?)))
    }

    /// The short spelling, unless it would lose a setting.
    fn short(&self) -> Option<String> {
        let compression = self.compression()?;
        let name = compression.name();
        let text = match compression {
            Compression::Zlib { level }
            | Compression::Gzip { level }
            | Compression::Zstd { level, .. }
            | Compression::Bz2 { level } => format!("{name}:{level}"),
            Compression::Pcodec(settings) => format!("{name}:{}", settings.level),
            Compression::Lz4 { .. } => name.to_owned(),
            Compression::Lzma(settings) => format!("{name}:{}", settings.preset?),
            Compression::Blosc(BloscSettings { inner, level, shuffle, .. }) => {
                format!("{name}:{}:{level}:{}", inner.name(), shuffle.name())
            }
        };
        (Compressor::parse_short(&text).ok()? == *self).then_some(text)
    }
}

fn level<T: FromStr>(word: Option<&str>, default: T) -> Result<T> {
    let Some(word) = word else { return Ok(default) };
    word.parse().map_err(|_| Error::invalid(format_args!("{word:?} is not a level")))
}

impl Default for Compressor {
    fn default() -> Compressor {
        Compressor::new(Compression::Blosc(BloscSettings::default()))
    }
}

impl FromStr for Compressor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Compressor> {
        let text = text.trim();
        let parse = if text.starts_with('{') { Self::parse_json } else { Self::parse_short };
        let checked = parse(text).and_then(|compressor| {
            compressor.compression().map_or(Ok(()), Compression::check)?;
            Ok(compressor)
        });
        checked.map_err(|error| error.context(format_args!("compressor `{text}`")))
    }
}

impl fmt::Display for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0, self.short()) {
            (None, _) => f.write_str("none"),
            (_, Some(short)) => f.write_str(&short),
            (Some(codec), None) => write!(f, "{}", codec.to_json()),
        }
    }
}

/// Lets a compressor stand among the filters. [`Compressor::none`] is left out of the array.
impl From<Compressor> for Codec {
    fn from(compressor: Compressor) -> Codec {
        compressor.into_codec().unwrap_or(Codec(CodecKind::Identity))
    }
}

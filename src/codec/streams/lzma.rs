//! LZMA in the three formats of Python's `lzma` module: xz, `.lzma` and raw.

use std::io::{self, Read, Write};

use lzma_rust2::filter::bcj::{BcjReader, BcjWriter};
use lzma_rust2::filter::delta::{DeltaReader, DeltaWriter};
use lzma_rust2::{
    CheckType, FilterConfig, FilterType, Lzma2Options, Lzma2Reader, Lzma2Writer, LzmaOptions,
    LzmaReader, LzmaWriter, XzOptions, XzReader, XzWriter,
};

use super::scratch::{Size, cannot_compress, read_all, read_error};
use crate::error::{Error, Result};
use crate::metadata::{LzmaFilter, LzmaFormat, LzmaSettings};

const MIN_DICTIONARY: u32 = 4096;
const MAX_DICTIONARY: u32 = 1536 << 20;

/// The filters that settings stand for.
struct Filters {
    /// Those that run before the compressor, in order.
    before: Vec<FilterConfig>,
    options: LzmaOptions,
    lzma2: bool,
}

impl Filters {
    fn new(settings: &LzmaSettings) -> Result<Filters> {
        let with_preset = |preset: Option<u32>| {
            let preset = preset.unwrap_or(LzmaSettings::DEFAULT_PRESET);
            LzmaOptions::with_preset(preset & !LzmaSettings::EXTREME)
        };
        let Some((last, before)) = settings.filters.split_last() else {
            if settings.format == LzmaFormat::Raw {
                return Err(Error::invalid("the raw format needs \"filters\""));
            }
            let lzma2 = settings.format == LzmaFormat::Xz;
            return Ok(Filters {
                before: Vec::new(),
                options: with_preset(settings.preset),
                lzma2,
            });
        };
        let fits = match settings.format {
            LzmaFormat::Xz => last.id == LzmaFilter::LZMA2,
            LzmaFormat::Alone => last.id == LzmaFilter::LZMA1 && before.is_empty(),
            LzmaFormat::Raw => matches!(last.id, LzmaFilter::LZMA1 | LzmaFilter::LZMA2),
        };
        if !fits || before.len() > 3 {
            return Err(Error::invalid("\"filters\" is not a chain that this format allows"));
        }
        // The other options steer only the search for matches.
        let mut options = with_preset(last.option("preset"));
        options.dict_size = last.option("dict_size").unwrap_or(options.dict_size);
        options.lc = last.option("lc").unwrap_or(options.lc);
        options.lp = last.option("lp").unwrap_or(options.lp);
        options.pb = last.option("pb").unwrap_or(options.pb);
        if options.lc.saturating_add(options.lp) > 4
            || options.pb > 4
            || !(MIN_DICTIONARY..=MAX_DICTIONARY).contains(&options.dict_size)
        {
            return Err(Error::invalid("\"lc\", \"lp\", \"pb\" or \"dict_size\" is out of range"));
        }
        let before = before.iter().map(filter_config).collect::<Result<_>>()?;
        Ok(Filters { before, options, lzma2: last.id == LzmaFilter::LZMA2 })
    }
}

fn filter_config(filter: &LzmaFilter) -> Result<FilterConfig> {
    match FilterType::try_from(filter.id) {
        Ok(FilterType::Delta) => match filter.option("dist").unwrap_or(1) {
            distance @ 1..=256 => Ok(FilterConfig::new_delta(distance)),
            other => Err(Error::invalid(format_args!("\"dist\" is {other}, not from 1 to 256"))),
        },
        Ok(FilterType::Lzma2) | Err(_) => Err(Error::unsupported(format_args!(
            "the filter {} is not supported before the compressor",
            filter.id
        ))),
        Ok(filter_type) => {
            Ok(FilterConfig { filter_type, property: filter.option("start_offset").unwrap_or(0) })
        }
    }
}

/// Picks the constructor of a branch filter, which the reader and the writer name alike.
macro_rules! branch_filter {
    ($side:ident, $filter:expr) => {
        match $filter.filter_type {
            FilterType::BcjPpc => $side::new_ppc,
            FilterType::BcjIa64 => $side::new_ia64,
            FilterType::BcjArm => $side::new_arm,
            FilterType::BcjArmThumb => $side::new_arm_thumb,
            FilterType::BcjSparc => $side::new_sparc,
            FilterType::BcjArm64 => $side::new_arm64,
            FilterType::BcjRiscv => $side::new_riscv,
            _ => $side::new_x86,
        }
    };
}

/// Checks the filters, which writing needs, and reading too in the raw format.
pub(crate) fn check(settings: &LzmaSettings) -> Result<()> {
    Filters::new(settings).map(drop)
}

/// The decoders' windows grow with their output, so a header's dictionary size needs no limit.
pub(crate) fn decode(
    src: &[u8],
    settings: &LzmaSettings,
    size: Size,
    out: &mut Vec<u8>,
) -> Result<usize> {
    let decoder: Box<dyn Read> = match settings.format {
        LzmaFormat::Xz => Box::new(XzReader::new(src, true)),
        LzmaFormat::Alone => {
            Box::new(LzmaReader::new_mem_limit(src, u32::MAX, None).map_err(read_error)?)
        }
        LzmaFormat::Raw => raw_decoder(src, &Filters::new(settings)?).map_err(read_error)?,
    };
    read_all(decoder, src.len(), size, out)
}

fn raw_decoder<'a>(src: &'a [u8], filters: &Filters) -> io::Result<Box<dyn Read + 'a>> {
    let LzmaOptions { dict_size, lc, lp, pb, .. } = filters.options;
    let mut decoder: Box<dyn Read> = if filters.lzma2 {
        Box::new(Lzma2Reader::new(src, dict_size, None))
    } else {
        Box::new(LzmaReader::new(src, u64::MAX, lc, lp, pb, dict_size, None)?)
    };
    for filter in filters.before.iter().rev() {
        let property = filter.property as usize;
        decoder = match filter.filter_type {
            FilterType::Delta => Box::new(DeltaReader::new(decoder, property)),
            _ => Box::new(branch_filter!(BcjReader, filter)(decoder, property)),
        };
    }
    Ok(decoder)
}

pub(crate) fn encode(src: &[u8], settings: &LzmaSettings, out: &mut Vec<u8>) -> Result<usize> {
    let mut filters = Filters::new(settings)?;
    // The encoder allocates ten times its dictionary, and one larger than the chunk gains nothing.
    let enough = u32::try_from(src.len().next_power_of_two()).unwrap_or(u32::MAX);
    filters.options.dict_size = filters.options.dict_size.min(enough.max(MIN_DICTIONARY));
    out.clear();
    match settings.format {
        LzmaFormat::Xz => write_xz(src, filters, settings.check, out),
        format => write_bare(src, filters, format == LzmaFormat::Alone, out),
    }
    .map_err(cannot_compress)?;
    Ok(out.len())
}

fn write_xz(src: &[u8], filters: Filters, check: i32, out: &mut Vec<u8>) -> io::Result<()> {
    let check_type = match check {
        0 => CheckType::None,
        1 => CheckType::Crc32,
        10 => CheckType::Sha256,
        _ => CheckType::Crc64,
    };
    let Filters { before: filters, options: lzma_options, .. } = filters;
    let options = XzOptions { lzma_options, check_type, block_size: None, filters };
    let mut writer = XzWriter::new(out, options)?;
    writer.write_all(src)?;
    writer.finish().map(drop)
}

fn write_bare(src: &[u8], filters: Filters, header: bool, out: &mut Vec<u8>) -> io::Result<()> {
    let mut filtered = None;
    for filter in &filters.before {
        filtered = Some(run_filter(filtered.as_deref().unwrap_or(src), filter)?);
    }
    let src = filtered.as_deref().unwrap_or(src);
    if filters.lzma2 {
        let options = Lzma2Options { lzma_options: filters.options, chunk_size: None };
        let mut writer = Lzma2Writer::new(out, options);
        writer.write_all(src)?;
        writer.finish().map(drop)
    } else {
        let mut writer = LzmaWriter::new(out, &filters.options, header, true, None)?;
        writer.write_all(src)?;
        writer.finish().map(drop)
    }
}

fn run_filter(src: &[u8], filter: &FilterConfig) -> io::Result<Vec<u8>> {
    let (out, property) = (Vec::with_capacity(src.len()), filter.property as usize);
    if filter.filter_type == FilterType::Delta {
        let mut writer = DeltaWriter::new(out, property);
        writer.write_all(src)?;
        Ok(writer.into_inner())
    } else {
        let mut writer = branch_filter!(BcjWriter, filter)(out, property);
        writer.write_all(src)?;
        writer.finish()
    }
}

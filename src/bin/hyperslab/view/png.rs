//! Draws a picture and its legend as a PNG.

use anyhow::Result;
use colorous::Color;
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use super::picture::{MISSING, Picture, color, scaled};

/// A small slice is enlarged towards this many pixels on its longer side.
const ENOUGH: u64 = 768;
/// A larger slice is sampled down to this many, which bounds the memory.
const MOST: u64 = 2048;
/// The margin, and the height of a line of the legend.
const LINE: usize = RasterHeight::Size16.val();
const LETTER: usize = get_raster_width(FontWeight::Regular, RasterHeight::Size16);
/// The longest legend has two labels of 24 letters.
const LEAST_WIDTH: usize = 50 * LETTER;

pub fn size(lens: [u64; 2]) -> [usize; 2] {
    let longer = lens[0].max(lens[1]);
    let scale =
        if longer > MOST { MOST as f64 / longer as f64 } else { (ENOUGH / longer).max(1) as f64 };
    scaled(lens, scale, 2 * LINE)
}

pub fn encode(picture: &Picture) -> Result<Vec<u8>> {
    let ([height, width], extent) = (picture.size, picture.extent());
    let inner = width.max(LEAST_WIDTH).max((extent.len() + 12) * LETTER);
    let mut canvas = Canvas::new([height + 6 * LINE + LINE / 2, inner + 2 * LINE]);
    canvas
        .paint([LINE, LINE + (inner - width) / 2], picture.size, |y, x| color(picture.level(y, x)));

    let (top, right) = (height + 2 * LINE, LINE + inner);
    if let Some([low, high]) = picture.labels() {
        canvas.paint([top, LINE], [LINE, inner], |_, x| color(Some(x as f64 / (inner - 1) as f64)));
        canvas.write([top + LINE + 2, LINE], &low);
        canvas.write([top + LINE + 2, right - high.len() * LETTER], &high);
    }
    let last = top + 2 * LINE + LINE / 2;
    canvas.write([last, LINE], &extent);
    if picture.has_missing() {
        let left = right - "missing".len() * LETTER;
        canvas.paint([last, left - LINE - LETTER], [LINE, LINE], |_, _| MISSING);
        canvas.write([last, left], "missing");
    }
    canvas.encode()
}

/// Positions and sizes are down, then across.
struct Canvas {
    size: [usize; 2],
    pixels: Vec<[u8; 3]>,
}

impl Canvas {
    fn new(size: [usize; 2]) -> Canvas {
        Canvas { size, pixels: vec![[255; 3]; size[0] * size[1]] }
    }

    fn paint(
        &mut self,
        [top, left]: [usize; 2],
        [height, width]: [usize; 2],
        color: impl Fn(usize, usize) -> Color,
    ) {
        for (y, row) in self.pixels.chunks_mut(self.size[1]).skip(top).take(height).enumerate() {
            for (x, pixel) in row.iter_mut().skip(left).take(width).enumerate() {
                *pixel = color(y, x).into_array();
            }
        }
    }

    fn write(&mut self, [top, left]: [usize; 2], text: &str) {
        let glyphs =
            text.chars().filter_map(|c| get_raster(c, FontWeight::Regular, RasterHeight::Size16));
        for (index, glyph) in glyphs.enumerate() {
            self.paint([top, left + index * LETTER], [glyph.height(), glyph.width()], |y, x| {
                let light = 255 - glyph.pixel(x, y).unwrap_or(0);
                Color { r: light, g: light, b: light }
            });
        }
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut encoder =
            png::Encoder::new(&mut file, self.size[1].try_into()?, self.size[0].try_into()?);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        writer.finish()?;
        Ok(file)
    }
}

//! Draws a picture with characters, each of which is two pixels high.

use std::io::{self, Write};

use colorous::Color;

use super::picture::{Picture, color, scaled};
use crate::output::Screen;

/// The lines left for the title, the legend and the next prompt.
const MARGIN: usize = 4;
const LEGEND: usize = 32;
/// Levels without colour, from the least. A missing value is a space.
const SHADES: &[u8] = b".:-=+*#%@";
/// Viridis in a terminal's 256 colours, each lighter than the last. The nearest colours are not, and
/// would draw contours that the data does not have.
const INDEXED: &[u8] = &[53, 54, 24, 30, 36, 77, 148, 226];
const INDEXED_GREY: u8 = 247;

fn step(ramp: &[u8], level: f64) -> u8 {
    ramp[(level * (ramp.len() - 1) as f64).round() as usize]
}

/// The largest size that fits the screen and keeps the slice's proportions.
pub fn size(lens: [u64; 2], screen: Screen) -> [usize; 2] {
    let (height, width) = (2 * screen.rows.saturating_sub(MARGIN).max(1), screen.columns);
    let scale = (height as f64 / lens[0] as f64).min(width as f64 / lens[1] as f64);
    // Only a whole factor gives every value the same room.
    let scale = if scale > 1.0 { scale.floor().min(8.0) } else { scale };
    scaled(lens, scale, 4.min(height).min(width))
}

#[derive(Clone, Copy, PartialEq)]
enum Palette {
    Shades,
    Indexed,
    Full,
}

impl Palette {
    fn detect() -> Palette {
        match std::env::var("COLORTERM").as_deref() {
            _ if !console::colors_enabled() => Palette::Shades,
            Ok("truecolor" | "24bit") => Palette::Full,
            _ => Palette::Indexed,
        }
    }

    /// Sets the foreground (38) or the background (48) to a level's colour.
    fn set(self, layer: u8, level: Option<f64>) -> String {
        if self == Palette::Full {
            let Color { r, g, b } = color(level);
            return format!("\x1b[{layer};2;{r};{g};{b}m");
        }
        format!("\x1b[{layer};5;{}m", level.map_or(INDEXED_GREY, |level| step(INDEXED, level)))
    }

    /// A character for a pixel's level and that of the one below, if there is one.
    fn cell(self, top: Option<f64>, below: Option<Option<f64>>) -> String {
        if self == Palette::Shades {
            return char::from(top.map_or(b' ', |level| step(SHADES, level))).into();
        }
        let background = below.map(|level| self.set(48, level)).unwrap_or_default();
        format!("{}{background}▀", self.set(38, top))
    }

    fn reset(self) -> &'static str {
        if self == Palette::Shades { "" } else { "\x1b[0m" }
    }
}

pub fn draw(picture: &Picture, screen: Screen, out: &mut impl Write) -> io::Result<()> {
    let (palette, [height, width]) = (Palette::detect(), picture.size);
    let reset = palette.reset();
    for y in (0..height).step_by(2) {
        let cell = |x| {
            palette.cell(picture.level(y, x), (y + 1 < height).then(|| picture.level(y + 1, x)))
        };
        writeln!(out, "{}{reset}", (0..width).map(cell).collect::<String>())?;
    }
    let block = |level| palette.cell(level, Some(level));
    let mut legend = Vec::new();
    if let Some([low, high]) = picture.labels() {
        let len = LEGEND.min(screen.columns / 3).max(2);
        let bar: String = (0..len).map(|i| block(Some(i as f64 / (len - 1) as f64))).collect();
        legend.push(format!("{low} {bar}{reset} {high}"));
    }
    if picture.has_missing() {
        legend.push(match palette {
            Palette::Shades => "blank: missing".into(),
            _ => format!("{}{reset} missing", block(None).repeat(2)),
        });
    }
    writeln!(out, "{}", legend.join("   "))
}

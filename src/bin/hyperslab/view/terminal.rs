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
    Cube,
    Full,
}

impl Palette {
    fn detect() -> Palette {
        match std::env::var("COLORTERM").as_deref() {
            _ if !console::colors_enabled() => Palette::Shades,
            Ok("truecolor" | "24bit") => Palette::Full,
            _ => Palette::Cube,
        }
    }

    /// Sets the foreground (38) or the background (48).
    fn set(self, layer: u8, Color { r, g, b }: Color) -> String {
        if self == Palette::Full {
            return format!("\x1b[{layer};2;{r};{g};{b}m");
        }
        // The cube's steps are 0, 95, 135, 175, 215 and 255.
        let step = |channel: u8| if channel < 48 { 0 } else { ((channel - 35) / 40).max(1) };
        format!("\x1b[{layer};5;{}m", 16 + 36 * step(r) + 6 * step(g) + step(b))
    }

    /// A character for a pixel's level and that of the one below, if there is one.
    fn cell(self, top: Option<f64>, below: Option<Option<f64>>) -> String {
        if self == Palette::Shades {
            let shade = |level: f64| SHADES[(level * (SHADES.len() - 1) as f64).round() as usize];
            return char::from(top.map_or(b' ', shade)).into();
        }
        let background = below.map(|level| self.set(48, color(level))).unwrap_or_default();
        format!("{}{background}▀", self.set(38, color(top)))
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

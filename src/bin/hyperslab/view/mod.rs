//! `hyperslab view`.

mod picture;
mod png;
mod terminal;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use self::picture::Plane;
use crate::select::Select;
use crate::slice::Slice;
use crate::source::Source;
use crate::{escape, output};

const EXAMPLES: &str = "\
Examples:
  hyperslab view era5.zarr t2m --select time=-1
  hyperslab view era5.zarr t2m --where 'time=2024-02-01T12:00, lon=-10..30' --decode
  hyperslab view scan.zarr 0 --select ':, 256, :' --out slice.png";

/// Draw a 2-D slice, in the terminal or as a PNG
///
/// Colours run from the least value drawn to the greatest, and missing values are grey. A slice
/// with more values than there are pixels is sampled at even steps, and only those values are read.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct View {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    select: Select,
    /// Draw physical values, as xarray decodes them
    #[arg(long)]
    decode: bool,
    /// Write a PNG file instead
    #[arg(long, value_name = "FILE.png", value_parser = png_path, value_hint = ValueHint::FilePath)]
    out: Option<PathBuf>,
}

/// Other extensions stay free for other formats, and a slip cannot overwrite data.
fn png_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_png = text.to_ascii_lowercase().ends_with(".png");
    is_png.then(|| text.into()).ok_or("the name must end in .png")
}

impl View {
    pub async fn run(self) -> Result<()> {
        let hints = output::screen().is_some();
        let slice = Slice::open(&self.source, &self.select, self.decode, hints).await?;
        self.draw(&slice).await?;
        if hints {
            slice.hint(&self.select).await;
        }
        Ok(())
    }

    async fn draw(&self, slice: &Slice) -> Result<()> {
        let plane = Plane::new(slice).with_context(|| self.source.name())?;
        if let Some(path) = &self.out {
            let file = png::encode(&plane.read(png::size(plane.lens)).await?)?;
            return std::fs::write(path, file)
                .with_context(|| format!("cannot write {}", path.display()));
        }
        let screen = output::screen().unwrap_or_default();
        let picture = plane.read(terminal::size(plane.lens, screen)).await?;
        let title = match &*self.select.text() {
            "" => self.source.name(),
            selection => format!("{}[{selection}]", self.source.name()),
        };
        let mut out = output::stdout();
        writeln!(out, "{}  {}", escape::plain(&title), picture.extent())?;
        terminal::draw(&picture, screen, &mut out)?;
        Ok(out.flush()?)
    }
}

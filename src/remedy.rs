//! The functions, options and flags that messages name, as each interface spells them.

use std::fmt::{self, Display};
use std::sync::OnceLock;

/// The way by which a program's users reach hyperslab.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Interface {
    /// This crate's functions.
    #[default]
    Rust,
    /// The Python package.
    Python,
    /// The `hyperslab` command.
    CommandLine,
}

static INTERFACE: OnceLock<Interface> = OnceLock::new();

/// Makes every later message of this process name the remedies of an interface, such as
/// `-o anonymous=true` for the command line. Only the first call counts.
///
/// ```
/// hyperslab::set_interface(hyperslab::Interface::Rust);
/// ```
#[doc(hidden)]
pub fn set_interface(interface: Interface) {
    _ = INTERFACE.set(interface);
}

fn interface() -> Interface {
    INTERFACE.get().copied().unwrap_or_default()
}

/// A phrase for Rust, for Python and for the command line.
#[derive(Clone, Copy)]
pub(crate) struct Remedy(&'static str, &'static str, &'static str);

impl Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match interface() {
            Interface::Rust => self.0,
            Interface::Python => self.1,
            Interface::CommandLine => self.2,
        })
    }
}

pub(crate) const CONSOLIDATE: Remedy = Remedy(
    "call `Group::consolidate`",
    "call the group's `consolidate()`",
    "run `hyperslab consolidate`",
);
pub(crate) const COPY: Remedy = Remedy("`hyperslab::copy`", "`hyperslab.copy`", "`hyperslab copy`");
pub(crate) const RECOMPRESS: Remedy = Remedy(
    "`CopyBuilder::compressor`",
    "`hyperslab.copy` with `compressor`",
    "`hyperslab copy --compressor`",
);
pub(crate) const SUPPLY_CODEC: Remedy = Remedy(
    "supply it with `Codec::register`",
    "register it with numcodecs",
    "if numcodecs has it and it builds no objects, convert the array in Python, with \
     `hyperslab.copy(source, dest, compressor=\"zstd\")`",
);
pub(crate) const PENDING_APPENDS: Remedy =
    Remedy("`Dataset::pending_appends`", "`Dataset.pending_appends()`", "`hyperslab info`");
pub(crate) const ABANDON: Remedy = Remedy(
    "abandon it",
    "abandon it with `pending_appends` and `abandon` of `hyperslab.open_dataset`",
    "abandon it",
);
pub(crate) const BY_LABEL: Remedy =
    Remedy("by label", "by label, with `Dataset.update` or `to_zarr(region=\"auto\")`", "by label");
pub(crate) const RESIZE: Remedy = Remedy("`Array::resize`", "`Array.resize`", "`hyperslab resize`");
pub(crate) const REFRESH: Remedy = Remedy("call `refresh`", "call `refresh()`", "run this again");
pub(crate) const GROW: Remedy =
    Remedy("call `grow_to`", "call `grow_to`", "run `hyperslab resize`, or use `--append`");
pub(crate) const SAVE: Remedy = Remedy(
    "`Slab::save`, `Bundle` or `copy`",
    "`hyperslab.save` or `hyperslab.copy`",
    "`hyperslab copy`",
);
pub(crate) const OVERWRITE_FILE: Remedy =
    Remedy("set `overwrite` on a `Bundle` or a copy", "pass `overwrite=True`", "add `--overwrite`");
pub(crate) const OPEN_OR_CREATE: Remedy = Remedy("`open_or_create`", "`exist_ok`", "`--resume`");
pub(crate) const CAST: Remedy = Remedy("`Slab::cast`", "`astype`", "NumPy's `astype`");
pub(crate) const READ_LESS: Remedy = Remedy(
    "select less, read a stream, or raise the engine's `max_read`",
    "select less, read it with Dask, or raise the option `max_read`",
    "select less with `--select`",
);
pub(crate) const CONCATENATE: Remedy = Remedy(
    "to join them along their first axis, call `concatenate`",
    "to join them along their first axis, pass `concatenate=True`",
    "",
);
pub(crate) const FLUSH: Remedy =
    Remedy("await `flush` first", "use it in a `with` block, or call `flush()`", "");
pub(crate) const MAX_READ: Remedy =
    Remedy("the engine's `max_read`", "the option `max_read`", "the limit of one read");
pub(crate) const MORE_MEMORY: Remedy = Remedy(
    "give the engine more `memory`",
    "raise the option `memory`",
    "raise a copy's `--memory`",
);
/// Continues the list of a location's options.
pub(crate) const OWN_OPTIONS: Remedy = Remedy(
    "",
    ", cache, cache_seconds, casting, mapped, max_read, max_requests, memory, mode, threads",
    "",
);

/// An option of a location, as `NAME` or `NAME=VALUE`.
pub(crate) fn option(text: &str) -> String {
    spell_option(text, interface())
}

/// An option of a location that is turned on.
pub(crate) fn switch(name: &str) -> String {
    match interface() {
        Interface::Rust => option(name),
        _ => option(&format!("{name}=true")),
    }
}

/// The way around a store that cannot guard a write.
pub(crate) fn single_writer() -> String {
    format!("if nothing else writes here, set {}", switch("single_writer"))
}

/// A setting of a copy or of a new array, which is a method, a keyword or a flag.
pub(crate) fn setting(name: &str) -> String {
    match interface() {
        Interface::CommandLine => format!("`--{}`", name.replace('_', "-")),
        _ => format!("`{name}`"),
    }
}

fn spell_option(text: &str, interface: Interface) -> String {
    match (interface, text.split_once('=')) {
        (Interface::CommandLine, Some(_)) => format!("`-o {text}`"),
        (Interface::CommandLine, None) => format!("`-o {text}=…`"),
        (Interface::Python, Some((name, value))) => {
            let value = match value {
                "true" => "True".into(),
                "false" => "False".into(),
                number if number.parse::<u64>().is_ok() => number.into(),
                other => format!("{other:?}"),
            };
            format!("the option `{name}={value}`")
        }
        _ => format!("the option `{text}`"),
    }
}

#[test]
fn an_option_is_spelled_as_it_would_be_typed() {
    use Interface::{CommandLine, Python, Rust};
    for (text, interface, wanted) in [
        ("anonymous=true", Rust, "the option `anonymous=true`"),
        ("consolidated=false", Python, "the option `consolidated=False`"),
        ("zarr_format=3", Python, "the option `zarr_format=3`"),
        ("targets=s3://a/b=c", Python, "the option `targets=\"s3://a/b=c\"`"),
        ("region", Python, "the option `region`"),
        ("anonymous=true", CommandLine, "`-o anonymous=true`"),
        ("region", CommandLine, "`-o region=…`"),
    ] {
        assert_eq!(spell_option(text, interface), wanted);
    }
}

//! Turns a caller's path into a root and a key.

use std::io;
use std::path::{Component, Path, PathBuf};

/// The absolute path with `..` and links to folders resolved. It need not exist.
///
/// A link to a file keeps its own name and folder: caches link `model.safetensors` to a blob with
/// no extension, far from the files that belong with it.
pub(super) fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            real.pop();
        } else {
            real.push(component);
            if real.is_symlink() && real.is_dir() {
                real = real.canonicalize()?;
            }
        }
    }
    Ok(real)
}

/// Splits off the longest tail of an absolute path that a key can spell.
pub(super) fn root_and_key(path: &Path) -> (&Path, String) {
    let (mut root, mut names) = (path, Vec::new());
    while let Some(name) = root.file_name().and_then(|name| name.to_str())
        && let Some(parent) = root.parent()
    {
        names.push(name);
        root = parent;
    }
    names.reverse();
    (root, names.join("/"))
}

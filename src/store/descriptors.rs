//! How the process's limit on open files is shared out.

/// The descriptors that each use may take. At least a quarter is left to the rest of the program.
#[derive(Clone, Copy)]
pub(crate) struct Descriptors {
    /// Each worker thread may have one file open.
    pub threads: usize,
    /// Other local files.
    pub files: usize,
    /// Connections, whether in use or idle.
    pub connections: usize,
}

impl Descriptors {
    pub fn of_process() -> Descriptors {
        let eighth = (super::local::open_file_limit().clamp(32, 1 << 20) / 8) as usize;
        Descriptors { threads: eighth, files: 2 * eighth, connections: 3 * eighth - 8 }
    }
}

//! What shapes a compilation besides the program and the device.

use std::path::PathBuf;

use crate::backends::XlaFlag;
use crate::customcall::Kernels;

#[derive(Clone, Default)]
pub struct BuildOptions {
    pub flags: Vec<XlaFlag>,
    pub kernels: Kernels,
    pub no_cache: bool,
    /// A cache of its own, in place of the user's.
    pub cache_folder: Option<PathBuf>,
    /// An optimized module is compiled anew, even where it could run as it is.
    pub reoptimize: bool,
    /// Each route is shown as a note.
    pub explains: bool,
}

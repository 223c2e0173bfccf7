//! The documented error.

use std::fmt;
use std::ops::Range;

use crate::support::error;

/// The outcome of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// What is wrong with a module, or with a request.
#[derive(Clone, Debug)]
pub struct Error(error::Error);

impl Error {
    /// A stable name for the kind of error, such as `verify::missing_attribute`.
    pub fn code(&self) -> Option<&str> {
        self.0.code()
    }

    /// The bytes that it points at, in the text that the module was read from.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.labels().first().map(|(span, _)| span.clone())
    }

    /// How to mend it.
    pub fn help(&self) -> Option<&str> {
        self.0.help()
    }
}

#[doc(hidden)]
impl From<error::Error> for Error {
    fn from(error: error::Error) -> Self {
        Self(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0.message())
    }
}

impl std::error::Error for Error {}

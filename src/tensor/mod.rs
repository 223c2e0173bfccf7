//! Host arrays.

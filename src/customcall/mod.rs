//! Custom calls and their API versions.

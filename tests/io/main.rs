//! Files in and out: modules as people save them, arrays, components, targets and IREE.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod sources;

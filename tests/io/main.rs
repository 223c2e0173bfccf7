//! Files in and out: modules as people save them, arrays, components, targets and IREE.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod components;
mod iree;
mod manual;
mod sources;
mod stress;
mod targets;
mod writing;

//! What users and contributors rely on: the Rust API, stored formats, and the layers.

#[path = "../common/mod.rs"]
mod common;

mod api;
mod layers;
mod released;

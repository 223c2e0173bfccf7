//! The verifier, the passes, `extract` and `reduce`. What one small module can show is in
//! `lit-tests/`.

mod attention;
#[path = "../common/mod.rs"]
mod common;
mod properties;
mod random_module;
mod reduce;
mod research;
mod rewrites;
mod scale;
mod verify;

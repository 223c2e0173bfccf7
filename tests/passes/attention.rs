//! Each spelling of attention keeps its results once it is cuDNN's, or is left alone.

use crate::common::{BINARY, finish, python, scratch};

#[test]
fn spellings_of_attention_keep_their_results() {
    let script = format!("{}/tests/passes/attention.py", env!("CARGO_MANIFEST_DIR"));
    let folder = scratch();
    let mut command = folder.command(&python(), &["-B", &script, BINARY, "cpu"]);
    finish(&mut command, b"").succeeds().prints("ok    einsum");
}

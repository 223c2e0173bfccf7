//! npy, npz and safetensors files never panic.
#![no_main]

use xlatool::hlo::ElementType;
use xlatool::tensor::Archive;

libfuzzer_sys::fuzz_target!(init: xlatool_fuzz::limit_sizes(), |input: &[u8]| {
    let Ok(archive) = Archive::from_bytes("input", input.to_vec()) else { return };
    _ = archive.arrange(&["x".into(), "y.1".into()], "parameter");
    for (_, array) in archive.arrays() {
        let tensors = [array.typed(), array.expect(ElementType::BF16, array.dims())];
        tensors.iter().flatten().for_each(|tensor| drop(tensor.summary().to_string()));
    }
});

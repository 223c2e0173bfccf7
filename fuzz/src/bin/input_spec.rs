//! An `--input` spec never panics, and gives an array of the type that was asked for.
#![no_main]

use xlatool::hlo::ElementType;
use xlatool::tensor::{InputSpec, Tensor};

libfuzzer_sys::fuzz_target!(init: xlatool_fuzz::limit_sizes(), |text: &str| {
    // `@` names a file, and files have their own target.
    let Some(spec) = text.parse::<InputSpec>().ok().filter(|_| !text.contains('@')) else { return };
    let dims = spec.dims().ok().flatten().unwrap_or(vec![2]);
    for &element in ElementType::ALL.iter().filter(|element| element.is_array()) {
        if let Ok(tensor) = spec.resolve(element, &dims, || Tensor::zeros(element, &dims)) {
            assert_eq!((tensor.element(), tensor.dims()), (element, &dims[..]));
        }
    }
});

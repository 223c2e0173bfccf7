//! HLO protos, binary or text, never panic.
#![no_main]

use xlatool::hlo::proto;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let from_text = str::from_utf8(input)
        .ok()
        .and_then(|text| proto::decode_text(text).ok());
    if let Some(file) = from_text.or_else(|| proto::decode_file(input).ok()) {
        xlatool_fuzz::exercise(&file.module);
        _ = proto::replace_module(input, &file.module);
    }
});

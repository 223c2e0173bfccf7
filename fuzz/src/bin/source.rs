//! However a file was saved, reading it never panics, and its text goes back as it came.
#![no_main]

use xlatool::source::Source;

libfuzzer_sys::fuzz_target!(init: xlatool_fuzz::limit_sizes(), |input: &[u8]| {
    let Ok(source) = Source::from_bytes("input", input.to_vec()) else { return };
    _ = source.format();
    let Ok(text) = source.text() else { return };
    assert_eq!(source.restore(text).unwrap(), source.original_text().unwrap());
    source.place(text.len() / 2);
    _ = source.encode_like_original(&text.replace('a', "b\n"));
});

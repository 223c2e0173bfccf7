//! A target's key never panics, and reads back from how it prints.
#![no_main]

use xlatool::backends::target::Target;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(target) = text.parse::<Target>() {
        assert!(
            target
                .to_string()
                .parse::<Target>()
                .is_ok_and(|again| again == target),
            "{target}"
        );
    }
});

//! Scanning MLIR text, and fitting it to an older compiler, never panic.
#![no_main]

use xlatool::stablehlo::scan::{self, Aliases, Dictionary};
use xlatool::stablehlo::{self, Type};

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = stablehlo::incompatibility(text);
    _ = stablehlo::lower(text, [1, 9, 0], &|_| Ok(()));
    _ = stablehlo::avoid_folding_faults(text);
    let aliases = Aliases::new(text);
    _ = scan::module_attributes(text);
    _ = scan::module_name(text);
    _ = scan::entry_function(text);
    for function in scan::functions(text).flatten() {
        for value in function.arguments.iter().chain(&function.results) {
            _ = Type::parse(aliases.resolve(value.of_type).text);
        }
    }
    for call in scan::custom_calls(text).unwrap_or_default() {
        let names = [
            "api_version",
            "backend_config",
            "mhlo.backend_config",
            "call_target_name",
            "operand_layouts",
        ];
        for attribute in names.into_iter().filter_map(|name| call.attribute(name)) {
            _ = (attribute.integer(), attribute.bytes());
            _ = (
                scan::list_items(attribute.value),
                Dictionary::parse(aliases.resolve(attribute.value)),
            );
        }
    }
});

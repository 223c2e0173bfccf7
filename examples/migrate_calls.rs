//! Lists a module's custom calls, moves them to typed FFI, tidies the module and prints it.
//!
//! cargo run --example migrate_calls -- testdata/custom-calls/versions.hlo

use std::error::Error;

use xlatool::{ApiVersion, Module};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("name a file of HLO text")?;
    let mut module = Module::from_text(&std::fs::read_to_string(path)?)?;
    if let Some(error) = module.verify().into_iter().next() {
        return Err(error.into());
    }
    for call in module.custom_calls() {
        let shape = call.instruction().shape();
        eprintln!(
            "{} gives {shape} at {}",
            call.target(),
            call.api_version().name()
        );
    }
    module.migrate_custom_calls(ApiVersion::TypedFfi)?;
    module.run_passes(&["cse", "dce"])?;
    print!("{module}");
    Ok(())
}

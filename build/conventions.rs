//! Compiles the calling conventions that `migrate` writes out into the binary too.

const FOLDER: &str = "src/customcall/cpp";
/// Kernel libraries may import these from whoever loads them.
const EXPORTED: [&str; 2] = [
    "XlaCustomCallStatusSetFailure",
    "XlaCustomCallStatusSetSuccess",
];

pub fn build() {
    println!("cargo::rerun-if-changed={FOLDER}");
    cc::Build::new()
        .cpp(true)
        .cpp_link_stdlib(None)
        .std("c++17")
        .flag("-fvisibility=hidden")
        .files(["embedded.cc", "exports.cc"].map(|name| format!("{FOLDER}/{name}")))
        .compile("conventions");
    for symbol in EXPORTED {
        println!(
            "cargo::rustc-link-arg-bins=-Wl,--undefined={symbol},--export-dynamic-symbol={symbol}"
        );
    }
}

//! Compiles the C++ frame that stops a plugin's exceptions.

const SOURCE: &str = "src/backends/pjrt/guard.cc";

pub fn build() {
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new()
        .cpp(true)
        .cpp_link_stdlib(None)
        .std("c++17")
        .file(SOURCE)
        .compile("guard");
}

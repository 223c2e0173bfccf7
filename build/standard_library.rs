//! Links the C++ standard library, statically where the compiler has it so.
//!
//! A process holds one `libstdc++.so.6`. Were it the system's, conda's jaxlib could not load the
//! newer one that it needs into a worker.

use std::path::PathBuf;

pub fn link() {
    let mut compiler = cc::Build::new().cpp(true).get_compiler().to_command();
    let printed = compiler.arg("-print-file-name=libstdc++.a").output();
    let archive =
        printed.map(|output| PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()));
    match archive
        .as_ref()
        .ok()
        .filter(|path| path.is_file())
        .and_then(|path| path.parent())
    {
        Some(folder) => {
            println!("cargo::rustc-link-search=native={}", folder.display());
            println!("cargo::rustc-link-lib=static:-bundle=stdc++");
        }
        None => println!("cargo::rustc-link-lib=stdc++"),
    }
}

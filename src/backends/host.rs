//! The processor that compiled CPU code is made for.

use std::io::{BufRead, BufReader};

#[derive(Debug, Default)]
pub struct Processor {
    pub name: String,
    /// The instruction set extensions that a compiler may use, sorted.
    pub features: Vec<String>,
}

impl Processor {
    pub fn detect() -> Self {
        const X86_EXTENSIONS: [&str; 10] = [
            "sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "gfni", "popcnt", "movbe",
        ];
        let mut processor = Self {
            name: std::env::consts::ARCH.to_owned(),
            features: Vec::new(),
        };
        let Ok(file) = std::fs::File::open("/proc/cpuinfo") else {
            return processor;
        };
        // The kernel writes each core's block as it is read, so stop after the first.
        for line in BufReader::new(file)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
        {
            let Some((key, value)) = line.split_once(':') else {
                continue;
            };
            let words = value.split_whitespace().map(str::to_owned);
            match key.trim() {
                "model name" => processor.name = value.trim().to_owned(),
                "flags" => processor.features.extend(
                    words.filter(|word| X86_EXTENSIONS.iter().any(|x| word.starts_with(x))),
                ),
                "Features" => processor.features.extend(words),
                _ => {}
            }
        }
        processor.features.sort();
        processor
    }

    /// Its name in a report, and what machine code depends on.
    pub(super) fn as_device(&self) -> (String, String) {
        (format!("cpu ({})", self.name), self.features.join(" "))
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|present| present == feature)
    }
}

/// The machine's memory in bytes.
pub fn memory_bytes() -> Option<u64> {
    nix::sys::sysinfo::sysinfo()
        .ok()
        .map(|system| system.ram_total())
}

//! The few choices that hold for a whole process.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Foreign code's logs reach stderr.
    pub verbose: bool,
    /// No component may be downloaded.
    pub offline: bool,
    pub max_module_size: Option<Size>,
    pub max_array_size: Option<Size>,
}

impl Settings {
    /// The most that a module, a manifest or a suite may hold once it is decompressed.
    pub fn module_limit(&self) -> Size {
        self.max_module_size.unwrap_or(Size(2 << 30))
    }

    /// The most that arrays may take on the host: by default, the machine's memory.
    pub fn array_limit(&self) -> Size {
        self.max_array_size.unwrap_or_else(|| {
            Size(nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |system| system.ram_total()))
        })
    }
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// Only the first call has an effect.
pub fn set(settings: Settings) {
    SETTINGS.get_or_init(|| settings);
}

pub fn get() -> Settings {
    SETTINGS.get().copied().unwrap_or_default()
}

/// A number of bytes, written like `512M` or `1.5GiB`. Every unit is a power of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = parse_size::Config::new().with_binary().parse_size(text);
        bytes
            .map(Self)
            .map_err(|_| "expected a size such as 512M or 8G")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&humansize::format_size(
            self.0,
            humansize::BINARY.decimal_places(1),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn sizes_are_read_and_shown_with_units() {
        assert_eq!(
            ["1536", "1.5k", "1.5 KiB", "1.5KB"].map(|text| text.parse()),
            [const { Ok(Size(1536)) }; 4]
        );
        assert!(
            ["", "-1", "G", "1x", "nan"]
                .iter()
                .all(|text| text.parse::<Size>().is_err())
        );
        assert_eq!(
            [0, 1536, 2 << 30].map(|bytes| Size(bytes).to_string()),
            ["0 B", "1.5 KiB", "2 GiB"]
        );
    }
}

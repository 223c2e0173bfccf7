//! The few choices that hold for a whole process.

use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Foreign code's logs reach stderr.
    pub verbose: bool,
    /// No component may be downloaded.
    pub offline: bool,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// Only the first call has an effect.
pub fn set(settings: Settings) {
    SETTINGS.get_or_init(|| settings);
}

pub fn get() -> Settings {
    SETTINGS.get().copied().unwrap_or_default()
}

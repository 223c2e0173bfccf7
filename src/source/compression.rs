//! gzip and zstd.

use std::io::Write;

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::error::{Error, Result};
use crate::mapping::read_limited;
use crate::settings;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a skippable frame, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub(super) fn expand(self, name: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        /// As much as `zstd --long=31` asks for.
        const WINDOW_LOG: u32 = 31;
        let limit = settings::get().module_limit().0;
        let (kind, expanded) = match self {
            Self::Gzip => ("gzip", read_limited(MultiGzDecoder::new(bytes), limit)),
            Self::Zstd => {
                let read = |mut decoder: zstd::Decoder<_>| {
                    decoder.window_log_max(WINDOW_LOG)?;
                    read_limited(decoder, limit)
                };
                ("zstd", zstd::Decoder::with_buffer(bytes).and_then(read))
            }
        };
        expanded
            .map_err(|error| Error::input(format!("cannot decompress {name} as {kind}: {error}")))?
            .ok_or_else(|| super::too_large(name))
    }

    pub(super) fn shrink(self, name: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let shrunk = match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(bytes).and_then(|()| encoder.finish())
            }
            Self::Zstd => zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL),
        };
        shrunk.map_err(|error| Error::environment(format!("cannot compress {name}: {error}")))
    }
}

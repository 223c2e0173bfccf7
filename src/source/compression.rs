//! gzip and zstd.

use std::io::{self, BufRead, Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::support::error::{Error, Result};
use crate::support::mapping::read_limited;
use crate::support::settings;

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
        /// Real modules shrink less than this.
        const USUAL_RATIO: u64 = 100;
        const SMALL: u64 = 64 << 20;
        let limit = settings::get().module_limit().0;
        let expand = || {
            let usual = (bytes.len() as u64 * USUAL_RATIO).max(SMALL).min(limit);
            match read_limited(self.decoder(bytes)?, usual)? {
                None if usual < limit => {}
                outcome => return Ok(outcome),
            }
            // Measuring first refuses an oversized file without filling the memory.
            let size = io::copy(
                &mut self.decoder(bytes)?.take(limit.saturating_add(1)),
                &mut io::sink(),
            )?;
            if size > limit {
                Ok(None)
            } else {
                read_limited(self.decoder(bytes)?, size)
            }
        };
        expand()
            .map_err(|error| Error::input(format!("cannot decompress {name}: {error}")))?
            .ok_or_else(|| super::too_large(name))
    }

    pub(super) fn decoder<'a>(self, bytes: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        /// As much as `zstd --long=31` asks for.
        const WINDOW_LOG: u32 = 31;
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(bytes)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(bytes)?;
                decoder.window_log_max(WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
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

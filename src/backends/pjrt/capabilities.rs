//! What a plugin file is and knows, found out once and then remembered in the cache.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Plugin;
use crate::backends::contract::Property;
use crate::backends::schema::PluginSchema;
use crate::support::error::{Error, Result};
use crate::support::memo;
use crate::worker;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capabilities {
    /// A hash of the file, the same on every machine.
    pub digest: String,
    pub pjrt_version: [i32; 2],
    pub stablehlo_version: Option<[u32; 3]>,
    pub is_gpu: bool,
    /// Empty for a plugin that is not built from XLA.
    pub schema: PluginSchema,
}

impl Capabilities {
    pub fn of(plugin: &Path) -> Result<Self> {
        let file = plugin.metadata().map_err(|error| {
            Error::environment(format!(
                "cannot open the plugin {}: {error}",
                plugin.display()
            ))
            .with_help("`xlatool devices` lists the plugins that are installed")
        })?;
        let identity = format!(
            "{} {} {} {}.{}",
            file.dev(),
            file.ino(),
            file.size(),
            file.mtime(),
            file.mtime_nsec()
        );
        memo::remembered("plugin-3", &identity, || {
            worker::isolate(None, || Self::probe(plugin))
        })
    }

    fn probe(path: &Path) -> Result<Self> {
        worker::stage("examining the plugin");
        let plugin = Plugin::load(path)?;
        let stablehlo_version = match plugin.attributes()?.get("stablehlo_current_version") {
            Some(Property::Integers(parts)) => <[i64; 3]>::try_from(parts.as_slice())
                .ok()
                .map(|parts| parts.map(|part| part as u32)),
            _ => None,
        };
        let image = std::fs::read(path).map_err(|error| {
            Error::environment(format!("cannot read {}: {error}", path.display()))
        })?;
        Ok(Self {
            digest: blake3::hash(&image).to_hex()[..32].to_owned(),
            pjrt_version: plugin.version(),
            stablehlo_version,
            is_gpu: plugin.is_gpu(),
            schema: PluginSchema::find_in(&image),
        })
    }
}

//! `xlatool devices`: lists plugins and devices, and says how to get those that are missing.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::backends::inventory::{self, Inventory};
use xlatool::support::error::Result;
use xlatool::support::settings::Size;

use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool devices
  xlatool devices --json                   with the topology and each device's memories
  xlatool devices --plugin my_plugin.so";

/// List plugins, their versions, devices and memory.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Devices {
    /// Describe this PJRT plugin alone.
    #[arg(long, value_name = "PATH")]
    plugin: Option<PathBuf>,
    /// Time a copy from pinned memory to each NVIDIA card.
    #[arg(long)]
    measure: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn run(self) -> Result<ExitCode> {
        let inventory = inventory::survey(self.plugin.as_deref(), self.measure)?;
        if self.json {
            terminal::print_json(&inventory)
        } else {
            terminal::print(describe(&inventory))
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(inventory: &Inventory) -> String {
    let mut lines = Vec::new();
    for plugin in &inventory.plugins {
        let stablehlo = plugin
            .stablehlo_version
            .as_ref()
            .map(|version| format!(", StableHLO {version}"))
            .unwrap_or_default();
        for device in &plugin.topology.devices {
            let memory = device
                .memory_bytes
                .map(|bytes| format!(", {}", Size(bytes)))
                .unwrap_or_default();
            lines.push(format!(
                "{:10}{}{memory}; memories: {}",
                device.name,
                device.model,
                device.description.memories.join(", ")
            ));
        }
        lines.push(format!(
            "{:10}{}{stablehlo}\n{:10}{}",
            "",
            plugin.name,
            "",
            plugin.path.display()
        ));
    }
    if let Some(driver) = &inventory.nvidia_driver {
        lines.push(format!(
            "{:10}NVIDIA's, for CUDA {}",
            "driver", driver.cuda_version
        ));
        for card in &driver.cards {
            let link = card
                .pinned_copy_bytes_per_second
                .map(|rate| format!(", {:.1} GB/s from pinned memory", rate / 1e9));
            let memory = Size(card.memory_bytes as u64);
            lines.push(format!(
                "{:10}{} ({}), {memory}{}",
                "",
                card.name,
                card.architecture,
                link.unwrap_or_default()
            ));
        }
    }
    for component in &inventory.components {
        lines.push(format!(
            "{:10}{}\n{:10}{}",
            component.name,
            component.version.as_deref().unwrap_or("installed"),
            "",
            component.path.display()
        ));
    }
    for missing in &inventory.missing {
        lines.push(format!(
            "{:10}not available: {}",
            missing.name, missing.reason
        ));
        lines.extend(missing.fix.iter().map(|fix| format!("{:10}{fix}", "")));
    }
    lines.join("\n") + "\n"
}

//! `xlatool setup`: installs components ahead of time.

use std::process::ExitCode;

use xlatool::components::{self, Component, Found, Origin};
use xlatool::support::error::Result;

use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool setup                  show what is installed, and where
  xlatool setup cuda13           get ready for --device cuda:0
  xlatool setup cpu mlir iree    fetch all that --offline could need without a GPU";

/// Install plugins and libraries ahead of time, with your own pip or uv.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Setup {
    /// What to install. With none, every component's state is shown.
    #[arg(value_name = "COMPONENT")]
    components: Vec<Component>,
    /// Put a fresh copy in the cache, even if the component is already there or elsewhere.
    #[arg(long, requires = "components")]
    force: bool,
}

impl Setup {
    pub fn run(self) -> Result<ExitCode> {
        if self.components.is_empty() {
            for component in Component::ALL {
                terminal::print(
                    components::find(component)?.map_or_else(|| missing(component), describe),
                )?;
            }
        }
        for component in self.components {
            let found = match components::find(component)? {
                Some(found) if !self.force => found,
                Some(found) if found.origin != Origin::Cache => {
                    terminal::note(format_args!(
                        "The copy from {} comes before the cache's.",
                        found.origin
                    ));
                    components::install(component, true)?
                }
                _ => components::install(component, self.force)?,
            };
            terminal::print(describe(found))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(found: Found) -> String {
    let version = found.version.as_deref().unwrap_or("-");
    format!(
        "{:7} {version:8} from {}: {}\n",
        found.component.name(),
        found.origin,
        found.path.display()
    )
}

fn missing(component: Component) -> String {
    let name = component.name();
    let next = if component.installs_itself() {
        "it installs itself on first need".to_owned()
    } else {
        format!("run `xlatool setup {name}`")
    };
    format!(
        "{name:7} {:8} {} is not installed; {next}\n",
        "-",
        component.title()
    )
}

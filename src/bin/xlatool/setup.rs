//! `xlatool setup`: installs components ahead of time.

use std::process::ExitCode;
use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use xlatool::components::{self, Component, Found, Jaxlib, Origin, Release};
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
    components: Vec<Installable>,
    /// Put a fresh copy in the cache, even if the component is already there or elsewhere.
    #[arg(long, requires = "components")]
    force: bool,
}

#[derive(Clone, Copy)]
enum Installable {
    Jaxlib,
    Component(Component),
}

impl ValueEnum for Installable {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Installable>> = LazyLock::new(|| {
            let components = Component::ALL.map(Installable::Component);
            [&[Installable::Jaxlib][..], &components].concat()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Jaxlib => Some(PossibleValue::new("cpu").help("jaxlib, for the default device")),
            Self::Component(component) => component.to_possible_value(),
        }
    }
}

impl Setup {
    pub fn run(self) -> Result<ExitCode> {
        if self.components.is_empty() {
            terminal::print(describe_jaxlib(Jaxlib::installed()?))?;
            for component in Component::ALL {
                terminal::print(
                    components::find(component)?.map_or_else(|| missing(component), describe),
                )?;
            }
        }
        for &wanted in &self.components {
            terminal::print(match wanted {
                Installable::Jaxlib if self.force => describe_jaxlib(Some(Jaxlib::reinstall()?)),
                Installable::Jaxlib => {
                    describe_jaxlib(Some(Jaxlib::locate(&Release::Active, false)?))
                }
                Installable::Component(component) => describe(self.install(component)?),
            })?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn install(&self, component: Component) -> Result<Found> {
        match components::find(component)? {
            Some(found) if !self.force => return Ok(found),
            Some(found) if found.origin != Origin::Cache => {
                terminal::note(format_args!(
                    "The copy from {} comes before the cache's.",
                    found.origin
                ));
            }
            _ => {}
        }
        components::install(component, self.force)
    }
}

fn describe_jaxlib(found: Option<Jaxlib>) -> String {
    let Some(Jaxlib {
        version,
        library,
        python,
        ..
    }) = found
    else {
        return format!(
            "{:8} {:8} jaxlib is not installed; it installs itself on first need\n",
            "cpu", "-"
        );
    };
    let origin = if python.first_site.is_some() {
        Origin::Cache
    } else {
        Origin::Python
    };
    format!(
        "{:8} {version:8} from {origin}: {}\n",
        "cpu",
        library.display()
    )
}

fn describe(found: Found) -> String {
    let version = found.version.as_deref().unwrap_or("-");
    format!(
        "{:8} {version:8} from {}: {}\n",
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
        "{name:8} {:8} {} is not installed; {next}\n",
        "-",
        component.title()
    )
}

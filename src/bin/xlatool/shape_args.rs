//! The flag that fixes symbolic shapes, in the commands that have no inputs to take them from.

use xlatool::formats::Language;
use xlatool::source::Source;
use xlatool::stablehlo::{self, Specialization};
use xlatool::support::error::{Error, Result};

use crate::runtime_args::{Dimensions, dimensions};

#[derive(clap::Args)]
pub struct ShapeArgs {
    /// A parameter's dimensions, such as 8x128, to fix StableHLO's symbolic shapes. One a
    /// parameter; `_` skips one.
    #[arg(long, value_name = "DIMS", value_parser = dimensions)]
    shape: Vec<Dimensions>,
}

impl ShapeArgs {
    pub fn apply(&self, source: Source) -> Result<Source> {
        if self.shape.is_empty() {
            return Ok(source);
        }
        if Language::of(&source)?.is_hlo() {
            return Err(Error::usage(
                "--shape applies to StableHLO, and this is HLO",
            ));
        }
        let sizes = |Dimensions(sizes): &Dimensions| {
            Some(sizes.as_ref()?.iter().map(|&size| size as i64).collect())
        };
        let specialization = Specialization {
            platform_index: None,
            shapes: self.shape.iter().map(sizes).collect(),
        };
        let text = stablehlo::specialize(&source, &specialization)?;
        Ok(Source::from_text(source.name(), text))
    }
}

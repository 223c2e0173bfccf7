//! The flag that fixes symbolic shapes, in the commands that have no inputs to take them from.

use xlatool::formats::Language;
use xlatool::source::Source;
use xlatool::stablehlo::{self, Specialization, SymbolicShapes, Type};
use xlatool::support::error::{Error, Result};

use crate::runtime_args::{Dimensions, ShapeValue, shape_value};

#[derive(clap::Args)]
pub struct ShapeArgs {
    /// A parameter's dimensions, such as 8x128, to fix StableHLO's symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export's named dimension, such as batch=8.
    #[arg(long, value_name = "DIMS", value_parser = shape_value)]
    shape: Vec<ShapeValue>,
}

impl ShapeArgs {
    pub fn apply(&self, source: Source) -> Result<Source> {
        Ok(self.specialize(&source)?.unwrap_or(source))
    }

    /// The module with static shapes; `None` without `--shape`.
    pub fn specialize(&self, source: &Source) -> Result<Option<Source>> {
        if self.shape.is_empty() {
            return Ok(None);
        }
        match self.specialize_if_symbolic(source)? {
            None => Err(no_effect(source.name())),
            specialized => Ok(specialized),
        }
    }

    /// For modules that are compared: one with symbolic shapes is enough.
    pub fn apply_to_some(&self, mut sources: Vec<Source>) -> Result<Vec<Source>> {
        if self.shape.is_empty() {
            return Ok(sources);
        }
        let mut has_effect = false;
        for source in &mut sources {
            if let Some(specialized) = self.specialize_if_symbolic(source)? {
                (*source, has_effect) = (specialized, true);
            }
        }
        if !has_effect {
            return Err(no_effect("either module"));
        }
        Ok(sources)
    }

    fn dimensions(&self, source: &Source) -> Result<Vec<Dimensions>> {
        ShapeValue::refuse_mixture(&self.shape)?;
        let named = ShapeValue::named(&self.shape);
        if named.is_empty() {
            return Ok(ShapeValue::parameters(&self.shape).cloned().collect());
        }
        let symbolic = SymbolicShapes::read(source)?;
        let shapes = symbolic.with(&named)?;
        let kept = symbolic
            .kept
            .iter()
            .map(|&index| Dimensions(shapes.get(index).cloned().flatten()));
        Ok(kept.collect())
    }

    fn specialize_if_symbolic(&self, source: &Source) -> Result<Option<Source>> {
        if Language::of(source)?.is_hlo() {
            return Ok(None);
        }
        let parameters = stablehlo::parameter_types(source)?;
        if !parameters.iter().any(Type::is_symbolic) {
            return Ok(None);
        }
        let sizes = |Dimensions(sizes): &Dimensions| {
            Some(sizes.as_ref()?.iter().map(|&size| size as i64).collect())
        };
        let shapes: Vec<Option<Vec<i64>>> = self.dimensions(source)?.iter().map(sizes).collect();
        check_fits(&shapes, &parameters)?;
        let specialization = Specialization {
            platform_index: None,
            shapes,
        };
        let text = stablehlo::specialize(source, &specialization)?;
        Ok(Some(Source::from_text(source.name(), text)))
    }
}

/// Beside symbolic parameters, the shape of a static one may be stated, but not changed.
fn check_fits(shapes: &[Option<Vec<i64>>], parameters: &[Type]) -> Result<()> {
    if shapes.len() > parameters.len() {
        return Err(Error::usage(format!(
            "--shape was given {} times for {} parameters",
            shapes.len(),
            parameters.len()
        )));
    }
    for (index, (stated, parameter)) in shapes.iter().zip(parameters).enumerate() {
        let is_true =
            |dims: &Vec<i64>| matches!(parameter, Type::Tensor(tensor) if tensor.dims == *dims);
        if !parameter.is_symbolic() && !stated.as_ref().is_none_or(is_true) {
            return Err(Error::usage(format!(
                "--shape cannot change parameter {index}, which is {parameter}"
            )));
        }
    }
    Ok(())
}

fn no_effect(name: &str) -> Error {
    Error::usage(format!(
        "--shape has no effect: it applies to StableHLO's symbolic shapes, and there are none in \
         {name}"
    ))
    .with_help("leave it out, or export the function with jax.export.symbolic_shape")
}

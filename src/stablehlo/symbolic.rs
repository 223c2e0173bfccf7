//! The passes that exist for symbolic shapes, which HLO cannot hold. They work on StableHLO.

use rustc_hash::{FxHashMap, FxHashSet};

use super::tree::{Dense, MlirAttr, MlirModule, Op, Type, ValueId, element_type};
use super::{plain_text, run_pipeline, tree_of};
use crate::hlo::numeric::FloatFormat;
use crate::source::Source;
use crate::support::error::{Error, Result};

/// Each pass with MLIR's passes that do its job.
const PASSES: [(&str, &str); 4] = [
    ("simplify", "inline,cse,symbol-dce"),
    ("inline", "inline{default-pipeline=},symbol-dce"),
    ("cse", "cse"),
    // It removes unused ops too.
    ("dce", "cse,symbol-dce"),
];

/// The module's text after the pass.
pub fn run_on_symbolic(source: &Source, pass: &str) -> Result<String> {
    let Some((_, pipeline)) = PASSES.iter().find(|(name, _)| *name == pass) else {
        let message = format!("the pass `{pass}` works on HLO, which has no symbolic shapes");
        return Err(Error::input(message)
            .with_help("fix them with --shape, or use --patterns, simplify, inline, cse or dce")
            .in_source(source));
    };
    let text = run_pipeline(source, pipeline)?;
    if pass != "simplify" {
        return Ok(text);
    }
    let mut module = tree_of(&Source::from_text(source.name(), text))?;
    let mut ops = std::mem::take(&mut module.ops);
    Identities::default().apply(&module, &mut ops);
    module.ops = ops;
    run_pipeline(
        &Source::from_text(source.name(), plain_text(&module)),
        "cse",
    )
}

/// `x * 1`, `x / 1` and `-(-x)`, which are exact for real numbers.
#[derive(Default)]
struct Identities {
    ones: FxHashSet<ValueId>,
    negations: FxHashMap<ValueId, ValueId>,
    replacements: FxHashMap<ValueId, ValueId>,
}

impl Identities {
    fn apply(&mut self, module: &MlirModule, ops: &mut [Op]) {
        for op in ops {
            for operand in &mut op.operands {
                *operand = *self.replacements.get(operand).unwrap_or(operand);
            }
            for region in &mut op.regions {
                self.apply(module, &mut region.ops);
            }
            let (&[result], None) = (&op.results[..], op.attrs.get("sdy.sharding")) else {
                continue;
            };
            let is_one = |value| self.ones.contains(value);
            let same = match (op.kind(), &op.operands[..], op.attrs.get("value")) {
                ("constant", _, Some(MlirAttr::Dense(dense))) if holds_ones(dense) => {
                    self.ones.insert(result);
                    continue;
                }
                ("broadcast_in_dim" | "dynamic_broadcast_in_dim", [one, ..], _) if is_one(one) => {
                    self.ones.insert(result);
                    continue;
                }
                ("multiply" | "divide", [x, one], _) if is_one(one) => Some(*x),
                ("multiply", [one, x], _) if is_one(one) => Some(*x),
                ("negate", [x], _) => {
                    self.negations.insert(result, *x);
                    self.negations.get(x).copied()
                }
                _ => None,
            };
            let has_its_type = |&same: &ValueId| -> bool {
                let ty: &Type = module.type_of(same);
                ty == module.type_of(result)
            };
            self.replacements
                .extend(same.filter(has_its_type).map(|same| (result, same)));
        }
    }
}

fn holds_ones(dense: &Dense) -> bool {
    let Some(element) = element_type(&dense.ty.element).filter(|it| !it.is_complex()) else {
        return false;
    };
    let one = FloatFormat::of(element).map_or(1, |format| format.encode(1.0));
    let one = &one.to_le_bytes()[..element.byte_width()];
    !dense.data.is_empty() && dense.data.chunks(one.len()).all(|each| each == one)
}

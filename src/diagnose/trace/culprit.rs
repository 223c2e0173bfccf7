//! The instruction at which a run goes wrong, with the operands that it had.

use std::path::Path;

use super::frames::{Frame, Tracer};
use super::region;
use super::search::Node;
use super::symptom::Symptom;
use crate::analysis::origin::Provenance;
use crate::analysis::subgraph::subgraph_and_inputs;
use crate::hlo::{self, InstrId, Module, Opcode};
use crate::support::error::{Error, Result, clip};
use crate::support::files;
use crate::support::table::shell_word;
use crate::tensor::{Archive, Tensor};

pub struct Culprit {
    /// It points at the instruction.
    pub finding: Error,
    /// The instruction alone, and its arguments.
    alone: Module,
    arguments: Vec<Tensor>,
}

impl Culprit {
    pub(super) fn new(
        tracer: &Tracer<'_>,
        symptom: &Symptom,
        frame: &Frame,
        node: Node,
        context: Vec<String>,
    ) -> Result<Self> {
        const MOST_OPERANDS: usize = 8;
        let module = &tracer.module;
        let computation = &module[frame.computation];
        let instruction = &computation[node.id];
        let mut is_kept = vec![false; computation.id_limit()];
        for id in region::ending_at(computation, node.id).instructions {
            is_kept[id.index()] = true;
        }
        for id in instruction
            .operands
            .iter()
            .filter(|&&id| computation[id].opcode == Opcode::Constant)
        {
            is_kept[id.index()] = true;
        }
        let (alone, inputs) = subgraph_and_inputs(module, frame.computation, &is_kept, &[node.id]);
        let wanted: Vec<InstrId> = inputs.iter().copied().chain([node.id]).collect();
        let mut values = tracer.values(frame, symptom.trusted(), &wanted)?;
        let own = values.pop().unwrap_or_default().swap_remove(node.leaf);

        let (what, code) = match &symptom.reference {
            None if instruction.opcode == Opcode::Parameter => (
                format!("is given {}: {}", symptom.sought, own.summary()),
                symptom.code(),
            ),
            None => (
                format!(
                    "is the first instruction that makes {}: {}",
                    symptom.sought,
                    own.summary()
                ),
                symptom.code(),
            ),
            Some((reference, _)) => {
                let probe =
                    |module: &mut Module, id| vec![module[id].add_leaves(node.id)[node.leaf]];
                let comparison = symptom.comparisons(tracer, frame, &probe)?.remove(0);
                let device = &symptom.side;
                (
                    format!(
                        "is the first instruction that differs between {device} and {reference}: {comparison}"
                    ),
                    "run::first_difference",
                )
            }
        };
        let text = hlo::text::instruction_text(
            module,
            computation,
            node.id,
            &hlo::text::PrintOptions::brief(),
        );
        let mut lines = vec![format!("`{}` {what}", instruction.name()), clip(&text, 400)];
        lines.extend((!context.is_empty()).then(|| context.join(", ")));
        let Provenance { scope, source } = Provenance::of(module, computation, node.id);
        lines.extend(source.map(|source| format!("at {source}")));
        lines.extend(scope.map(|scope| format!("in {scope}")));
        let operands = inputs.iter().zip(&values).filter(|&(&id, _)| id != node.id);
        let arrays = operands.flat_map(|(&id, leaves)| {
            leaves
                .iter()
                .map(move |leaf| (computation[id].name(), leaf))
        });
        lines.extend(
            arrays
                .take(MOST_OPERANDS)
                .map(|(name, array)| format!("operand {name} = {}", array.summary())),
        );
        let finding = Error::input(lines.join("\n"))
            .with_code(code)
            .at(instruction.span(), "")
            .with_help("--save-repro DIR writes it as a module, with these operands")
            .in_source(&tracer.program.source);
        Ok(Self {
            finding,
            alone,
            arguments: values.concat(),
        })
    }

    /// Writes a module and its inputs, and gives the command that runs them.
    pub fn save(&self, folder: &Path) -> Result<String> {
        let [module, inputs] = ["repro.hlo", "inputs.npz"].map(|name| folder.join(name));
        files::create_folder(folder)?;
        let mut both = files::Replacements::default();
        both.prepare(&module, hlo::text::print(&self.alone).as_bytes())?;
        both.prepare(&inputs, &Archive::encode_in_order(&self.arguments)?)?;
        both.commit(crate::worker::note)?;
        Ok(format!(
            "xlatool run {} --inputs {}",
            shell_word(&module.to_string_lossy()),
            shell_word(&inputs.to_string_lossy())
        ))
    }
}

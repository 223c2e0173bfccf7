//! Finds the first instruction whose value is wrong, by making every value a result.
//!
//! Calls are inlined first. A loop, a conditional or a fusion counts as one instruction.

use crate::backends::device::Device;
use crate::exec::{Program, RunOptions, run};
use crate::hlo::{self, InstrId, Module, Opcode};
use crate::passes;
use crate::support::error::{Error, Result};
use crate::tensor::{self, Tensor, Tolerance};

/// How much is fetched from one run.
const BATCH_BYTES: u64 = 512 << 20;

pub struct Probe<'a> {
    program: &'a Program,
    module: Module,
    inputs: &'a [Tensor],
    options: RunOptions,
}

impl<'a> Probe<'a> {
    pub fn new(program: &'a Program, inputs: &'a [Tensor], options: &RunOptions) -> Result<Self> {
        let mut module = program.module()?.into_owned();
        passes::inline(&mut module)?;
        let header = &mut module.header;
        (
            header.aliases,
            header.donors,
            header.entry_layout,
            header.allow_spmd_sharding_propagation_to_output,
        ) = Default::default();
        let mut options = options.once();
        (options.build.no_cache, options.build.reoptimize) = (true, module.header.is_scheduled);
        Ok(Self {
            program,
            module,
            inputs,
            options,
        })
    }

    /// The first instruction on which two devices disagree, as an error that points at it.
    pub fn first_difference(
        &self,
        device: &Device,
        reference: &Device,
        tolerance: Tolerance,
    ) -> Result<Option<Error>> {
        let mut plain = self.options.clone();
        plain.build.flags.clear();
        for batch in self.batches() {
            let got = self.values(&batch, device, &self.options)?;
            let want = self.values(&batch, reference, &plain)?;
            for ((id, got), (_, want)) in got.iter().zip(&want) {
                let comparison = tensor::compare(got, want, tolerance)?;
                if !comparison.agrees() {
                    let finding = format!(
                        "is the first instruction that differs between {device} and {reference}: {comparison}"
                    );
                    return Ok(Some(
                        self.point_at(*id, &finding)
                            .with_code("run::first_difference"),
                    ));
                }
            }
        }
        Ok(None)
    }

    /// The first instruction that makes a NaN, as an error that points at it.
    pub fn first_nan(&self, device: &Device) -> Result<Option<Error>> {
        let entry = self.module.entry();
        let mut given = entry
            .parameters()
            .into_iter()
            .zip(self.inputs.iter().cloned())
            .collect();
        for batch in std::iter::once(Vec::new()).chain(self.batches()) {
            let values = if batch.is_empty() {
                std::mem::take(&mut given)
            } else {
                self.values(&batch, device, &self.options)?
            };
            if let Some((id, summary)) = values
                .iter()
                .map(|(id, value)| (*id, value.summary()))
                .find(|(_, summary)| summary.nan_count > 0)
            {
                let role = if batch.is_empty() {
                    "is given a NaN"
                } else {
                    "is the first instruction that makes a NaN"
                };
                return Ok(Some(
                    self.point_at(id, &format!("{role}: {summary}"))
                        .with_code("run::first_nan"),
                ));
            }
        }
        Ok(None)
    }

    /// The instructions that compute something, in order.
    fn batches(&self) -> Vec<Vec<InstrId>> {
        let entry = self.module.entry();
        // A NaN that is written down is mostly one arm of a select, and no fault until it is
        // chosen.
        let mut is_fixed = vec![false; entry.id_limit()];
        let mut batches = Vec::<Vec<InstrId>>::new();
        let mut bytes = BATCH_BYTES;
        for id in entry.post_order_from([entry.root()]) {
            let instruction = &entry[id];
            let only_moves = matches!(
                instruction.opcode,
                Opcode::Broadcast | Opcode::Convert | Opcode::Reshape
            );
            is_fixed[id.index()] = instruction.opcode == Opcode::Constant
                || (only_moves && is_fixed[instruction.operands[0].index()]);
            let is_plumbing = matches!(
                instruction.opcode,
                Opcode::Parameter | Opcode::Tuple | Opcode::GetTupleElement
            );
            if is_fixed[id.index()]
                || is_plumbing
                || instruction.opcode.is_in_flight()
                || instruction.shape.byte_size() == 0
            {
                continue;
            }
            if bytes >= BATCH_BYTES {
                batches.push(Vec::new());
                bytes = 0;
            }
            bytes += instruction.shape.byte_size();
            batches
                .last_mut()
                .into_iter()
                .for_each(|batch| batch.push(id));
        }
        batches
    }

    /// Every array in the values of these instructions.
    fn values(
        &self,
        batch: &[InstrId],
        device: &Device,
        options: &RunOptions,
    ) -> Result<Vec<(InstrId, Tensor)>> {
        let mut module = self.module.clone();
        let entry = module.entry_mut();
        let leaves = batch
            .iter()
            .flat_map(|&id| entry.add_leaves(id).into_iter().map(move |leaf| (id, leaf)));
        let (owners, leaves): (Vec<InstrId>, Vec<InstrId>) = leaves.unzip();
        let root = entry.add_tuple(&leaves);
        entry.set_root(root);
        let program = Program {
            dumped_options: self.program.dumped_options.clone(),
            ..Program::from_module(module)?
        };
        let outcome = run(
            &[program],
            std::slice::from_ref(device),
            self.inputs,
            options,
        )?;
        Ok(owners.into_iter().zip(outcome.results).collect())
    }

    fn point_at(&self, id: InstrId, finding: &str) -> Error {
        let entry = self.module.entry();
        let line =
            hlo::text::instruction_text(&self.module, entry, id, &hlo::text::PrintOptions::brief());
        Error::input(format!(
            "`{}` {finding}\n{}",
            entry[id].name(),
            crate::support::error::clip(&line, 400)
        ))
        .at(entry[id].span(), "")
        .with_help(format!(
            "`xlatool extract FILE --instruction {}` cuts it out",
            entry[id].name()
        ))
        .in_source(&self.program.source)
    }
}

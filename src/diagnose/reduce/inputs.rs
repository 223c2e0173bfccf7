//! The inputs of a candidate: for each parameter the value that it stands for in a real run, where
//! there is one, else a generated one.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::diagnose::trace::Tracer;
use crate::exec::{self, Evaluator, RunOptions};
use crate::hlo::{CompId, InstrId, Module};
use crate::support::error::Result;
use crate::tensor::Tensor;

pub struct CandidateInputs<'a> {
    seed: u64,
    real: Option<(&'a Tracer<'a>, Evaluator)>,
    /// The leaves of each instruction that has been asked for, by its name.
    known: RefCell<FxHashMap<String, Vec<Tensor>>>,
}

impl<'a> CandidateInputs<'a> {
    /// `real` is a run of the whole module, and what computes its values.
    pub fn new(seed: u64, real: Option<(&'a Tracer<'a>, Evaluator)>) -> Self {
        Self {
            seed,
            real,
            known: RefCell::default(),
        }
    }

    /// A parameter has the name of the instruction that it has replaced.
    pub fn of(&self, candidate: &Module) -> Result<Vec<Tensor>> {
        let mut inputs = exec::generate(candidate, self.seed)?;
        let entry = candidate.entry();
        let parameters: Vec<_> = entry
            .parameters()
            .into_iter()
            .map(|id| &entry[id])
            .collect();
        self.learn(parameters.iter().map(|parameter| parameter.name()));
        let known = self.known.borrow();
        let mut slots = inputs.iter_mut();
        for parameter in parameters {
            let real = known.get(parameter.name()).map_or(&[][..], Vec::as_slice);
            for (leaf, slot) in slots
                .by_ref()
                .take(parameter.shape.leaves().len())
                .enumerate()
            {
                let fits = |real: &&Tensor| {
                    let sizes = || slot.dims().iter().zip(real.dims());
                    real.element() == slot.element()
                        && real.dims().len() == slot.dims().len()
                        && sizes().all(|(part, whole)| part <= whole)
                };
                if let Some(real) = real
                    .get(leaf)
                    .filter(|real| real.element().is_array())
                    .filter(fits)
                {
                    *slot = real.slice(&vec![0; real.dims().len()], slot.dims())?;
                }
            }
        }
        Ok(inputs)
    }

    fn learn<'n>(&self, names: impl Iterator<Item = &'n str>) {
        let Some((tracer, evaluator)) = &self.real else {
            return;
        };
        let mut known = self.known.borrow_mut();
        let wanted: rustc_hash::FxHashSet<&str> =
            names.filter(|name| !known.contains_key(*name)).collect();
        let mut places: BTreeMap<CompId, Vec<InstrId>> = BTreeMap::new();
        for (computation, each) in tracer.module.computations() {
            let named = each
                .instructions()
                .filter(|(_, instruction)| wanted.contains(instruction.name()));
            named.for_each(|(id, _)| places.entry(computation).or_default().push(id));
        }
        for (computation, ids) in places {
            // What comes after the very crash that is being reduced has no real value.
            let options = RunOptions {
                build: evaluator.build.clone(),
                ..RunOptions::default()
            };
            let values = tracer.first_values(computation, &ids, &evaluator.device, &options);
            let mut values = values.unwrap_or_default().into_iter();
            for instruction in ids.iter().map(|&id| &tracer.module[computation][id]) {
                let leaves = values.by_ref().take(instruction.shape.leaves().len());
                known.insert(instruction.name().to_owned(), leaves.collect());
            }
        }
    }
}

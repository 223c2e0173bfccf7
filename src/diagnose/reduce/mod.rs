//! Shrinks a module for as long as a test still finds it interesting.
//!
//! Invariant: the test sees only modules that verify, and none twice.
//! Invariant: after the first simplifications every step makes the module smaller, so the search
//! ends.

mod candidates;
mod inputs;
mod interest;
mod reduction;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::analysis::subgraph::promoted;
use crate::hlo::{CompId, InstrId, Module, Opcode, text, verify};
use crate::passes;
use crate::support::error::{Error, Result};
use inputs::CandidateInputs;
pub use interest::{Mismatch, Runner, Test};
pub use reduction::{Bug, Reduction};

/// Smaller is better, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleSize {
    /// Instructions that are not parameters.
    operations: usize,
    /// Neither constants nor parameters, nor broadcasts, which spread them.
    computing: usize,
    pub instructions: usize,
    bytes: u64,
}

impl ModuleSize {
    pub fn of(module: &Module) -> Self {
        let count = |but: &[Opcode]| {
            module
                .instructions()
                .filter(|each| !but.contains(&each.opcode))
                .count()
        };
        Self {
            operations: count(&[Opcode::Parameter]),
            computing: count(&[Opcode::Parameter, Opcode::Constant, Opcode::Broadcast]),
            instructions: count(&[]),
            bytes: module
                .instructions()
                .map(|each| each.shape.byte_size())
                .fold(0, u64::saturating_add),
        }
    }
}

/// The state after a test.
pub struct Progress<'a> {
    pub tests: usize,
    pub best: &'a Module,
    pub size: ModuleSize,
    /// Whether `best` is the module that was just tested.
    pub improved: bool,
}

pub struct Reducer<'a> {
    test: &'a mut dyn Test,
    observe: &'a mut dyn FnMut(Progress) -> Result<()>,
    options: verify::Options,
    best: Module,
    size: ModuleSize,
    tried: FxHashSet<u64>,
}

impl<'a> Reducer<'a> {
    /// `module` must verify under `options`. `observe` hears of every test, and is where the best
    /// so far is saved.
    pub fn new(
        module: Module,
        options: verify::Options,
        test: &'a mut dyn Test,
        observe: &'a mut dyn FnMut(Progress) -> Result<()>,
    ) -> Self {
        Self {
            test,
            observe,
            options,
            size: ModuleSize::of(&module),
            best: module,
            tried: FxHashSet::default(),
        }
    }

    /// The smallest interesting module that it finds, and the number of tests that it took.
    pub fn run(mut self) -> Result<(Module, usize)> {
        if !self.try_any(self.best.clone())? {
            let error = Error::input(format!(
                "the module itself is not interesting: {}",
                self.test.why_not()
            ));
            return Err(error
                .with_code("reduce::not_interesting")
                .with_help("the test must hold for the input to begin with"));
        }
        self.simplify()?;
        loop {
            let before = self.size;
            self.drop_instructions()?;
            self.promote_callees()?;
            for id in self.best.post_order().into_iter().rev() {
                self.bypass_instructions(id)?;
            }
            if self.size == before {
                self.shrink_dimensions()?;
            }
            if self.size == before {
                return Ok((self.best, self.tried.len()));
            }
        }
    }

    /// Tests a candidate, and makes it the best if it is interesting.
    fn try_any(&mut self, candidate: Module) -> Result<bool> {
        let is_valid = verify::verify_with(&candidate, self.options).is_empty();
        if !is_valid
            || !self
                .tried
                .insert(FxBuildHasher.hash_one(text::print(&candidate)))
        {
            return Ok(false);
        }
        let improved = self.test.is_interesting(&candidate)?;
        if improved {
            (self.size, self.best) = (ModuleSize::of(&candidate), candidate);
        }
        (self.observe)(Progress {
            tests: self.tried.len(),
            best: &self.best,
            size: self.size,
            improved,
        })?;
        Ok(improved)
    }

    fn try_smaller(&mut self, candidate: Module) -> Result<bool> {
        if ModuleSize::of(&candidate) < self.size {
            self.try_any(candidate)
        } else {
            Ok(false)
        }
    }

    /// Removes clutter, and opens up the structure that would hide instructions from the later
    /// steps.
    fn simplify(&mut self) -> Result<()> {
        let steps: [fn(&mut Module) -> Result<bool>; 6] = [
            |module| Ok(passes::strip_metadata(module)),
            passes::strip_sharding,
            |module| Ok(passes::dce(module)),
            passes::inline,
            passes::defuse,
            |module| Ok(passes::flatten_tuples(module)),
        ];
        for step in steps {
            let mut candidate = self.best.clone();
            // A step that does not apply to this module is only one candidate less.
            if step(&mut candidate).unwrap_or(false) {
                self.try_any(candidate)?;
            }
        }
        Ok(())
    }

    /// Removes runs of `items`, first long ones and then ever shorter, wherever `attempt` succeeds.
    fn in_chunks(
        &mut self,
        mut items: Vec<InstrId>,
        mut attempt: impl FnMut(&mut Self, &[InstrId], &[InstrId]) -> Result<bool>,
    ) -> Result<()> {
        let mut length = items.len();
        while length > 0 {
            // From the end, since dropping users changes no value that stays.
            let mut end = items.len();
            while end > 0 {
                let start = end.saturating_sub(length);
                let rest = [&items[..start], &items[end..]].concat();
                if attempt(self, &items[start..end], &rest)? {
                    items = rest;
                }
                end = start;
            }
            length = if length == 1 {
                0
            } else {
                length.min(items.len()).div_ceil(2)
            };
        }
        Ok(())
    }

    /// What stays of the entry takes the dropped values as parameters, and gives all that nothing
    /// uses any more.
    fn drop_instructions(&mut self) -> Result<()> {
        let base = self.best.clone();
        let items = candidates::operations(base.entry());
        self.in_chunks(items, |reducer, _, rest| {
            if rest.is_empty() {
                Ok(false)
            } else {
                reducer.try_smaller(candidates::only(&base, rest))
            }
        })
    }

    /// Tries the body of a loop, a branch or a fusion by itself.
    fn promote_callees(&mut self) -> Result<()> {
        let base = self.best.clone();
        for callee in base
            .entry()
            .instructions()
            .flat_map(|(_, instruction)| instruction.callees())
        {
            if self.try_smaller(promoted(&base, base[callee].clone()))? {
                break;
            }
        }
        Ok(())
    }

    /// Shortens chains, and empties the computations whose signatures must stay.
    fn bypass_instructions(&mut self, id: CompId) -> Result<()> {
        if !self.best.ids().contains(&id) {
            return Ok(());
        }
        self.in_chunks(
            candidates::operations(&self.best[id]),
            |reducer, chunk, _| reducer.try_smaller(candidates::bypassed(&reducer.best, id, chunk)),
        )
    }

    fn shrink_dimensions(&mut self) -> Result<()> {
        for size in candidates::dimension_sizes(&self.best) {
            for smaller in [1, 2, size / 2] {
                if smaller < size
                    && self.try_smaller(candidates::resized(&self.best, size, smaller))?
                {
                    break;
                }
            }
        }
        Ok(())
    }
}

//! What a rewrite is told, and where it notes what it did.

use super::cost::{self, Processor};
use crate::hlo::{Attr, CompId, Computation, InstrId, Instruction, Metadata, Module};
use crate::passes::rewrite::open_computations;

/// A place that was rewritten.
#[derive(Clone)]
pub struct Site {
    pub rule: &'static str,
    /// That of the instruction which cost most.
    pub metadata: Option<Metadata>,
    /// What was found, as a sentence without a full stop.
    pub message: String,
    /// What to write in Python in its place.
    pub advice: String,
    /// By the estimate of [`cost`], in one run of the module.
    pub saved_seconds: f64,
    /// Whether a NaN or an infinity may reach other elements than before.
    pub moves_nans: bool,
}

pub struct Sites {
    pub processor: Processor,
    /// One of the rewrite's settings.
    pub setting: u32,
    /// Places where [`Site::moves_nans`] would hold are left alone.
    pub keeps_nans: bool,
    pub found: Vec<Site>,
    rule: &'static str,
    /// By computation, how often it runs.
    runs: Vec<f64>,
}

impl Sites {
    pub fn new(processor: Processor) -> Self {
        Self {
            processor,
            setting: 0,
            keeps_nans: false,
            found: Vec::new(),
            rule: "",
            runs: Vec::new(),
        }
    }

    pub(super) fn start(&mut self, rule: &'static str, module: &Module) {
        (self.rule, self.runs) = (rule, cost::runs(module));
    }

    /// How often a computation runs in one run of the module.
    pub(super) fn runs(&self, id: CompId) -> f64 {
        self.runs.get(id.index()).copied().unwrap_or(1.0)
    }

    /// Notes a rewrite of `instruction`, which saves `seconds` each time that `within` runs.
    pub(super) fn note(
        &mut self,
        within: CompId,
        instruction: &Instruction,
        seconds: f64,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> &mut Site {
        let site = Site {
            rule: self.rule,
            metadata: instruction.metadata().cloned(),
            message: message.into(),
            advice: advice.into(),
            saved_seconds: seconds * self.runs(within),
            moves_nans: false,
        };
        self.found.push_mut(site)
    }
}

/// Shows `change` each computation that holds whole arrays, callees first. While it is shown, the
/// computation is not in the module.
pub(super) fn each_computation(
    module: &mut Module,
    mut change: impl FnMut(&mut Module, CompId, &mut Computation) -> bool,
) -> bool {
    let (runs, open) = (cost::runs(module), open_computations(module));
    let mut changed = false;
    for id in module.post_order() {
        if runs[id.index()] > 0.0 && open.binary_search(&id).is_ok() {
            let mut computation = module.take(id);
            computation.set_root(computation.root());
            changed |= change(module, id, &mut computation);
            module[id] = computation;
        }
    }
    changed
}

/// Runs `build`, and gives the instructions that it adds the source line of `like`.
pub(super) fn at_line_of<T>(
    computation: &mut Computation,
    like: InstrId,
    build: impl FnOnce(&mut Computation) -> T,
) -> T {
    let (first, like) = (computation.ids().len(), computation[like].clone());
    let built = build(computation);
    for at in first..computation.ids().len() {
        let id = computation.ids()[at];
        if !computation[id].has(Attr::Metadata) {
            computation[id].copy_attribute(&like, Attr::Metadata);
        }
    }
    built
}

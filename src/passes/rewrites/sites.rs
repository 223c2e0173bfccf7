//! What a rewrite is told, and where it notes what it did.

use super::cost::{self, Processor};
use crate::hlo::{Attr, CompId, Computation, InstrId, Instruction, Metadata, Module, Opcode};
use crate::passes::rewrite::{Outcome, Rewriter, open_computations};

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

/// The sites of one line of source code. The field names are those of `speedup --json`.
#[derive(serde::Serialize)]
pub struct Place {
    /// `file:line`
    pub source: Option<String>,
    /// Of the site that saves most.
    pub message: String,
    pub advice: String,
    pub sites: usize,
    pub changes_nan_spread: bool,
    #[serde(skip)]
    pub saved_seconds: f64,
}

/// The line that saves most comes first.
pub fn places<'s>(module: &Module, sites: impl IntoIterator<Item = &'s Site>) -> Vec<Place> {
    let mut sites = Vec::from_iter(sites);
    sites.sort_by(|a, b| b.saved_seconds.total_cmp(&a.saved_seconds));
    let mut by_line = std::collections::BTreeMap::new();
    for site in sites {
        let line = site
            .metadata
            .as_ref()
            .and_then(|each| module.header.stack_frames.source_of(each));
        let place = by_line.entry(line).or_insert_with(|| Place {
            source: line.map(|(file, line)| format!("{file}:{line}")),
            message: site.message.clone(),
            advice: site.advice.clone(),
            sites: 0,
            changes_nan_spread: false,
            saved_seconds: 0.0,
        });
        place.sites += 1;
        place.changes_nan_spread |= site.moves_nans;
        place.saved_seconds += site.saved_seconds;
    }
    let mut places = Vec::from_iter(by_line.into_values());
    places.sort_by(|a, b| b.saved_seconds.total_cmp(&a.saved_seconds));
    places
}

/// Gives the one array of a module without parameters, unless that fails.
pub type Evaluate<'a> = &'a dyn Fn(&Module) -> Option<crate::hlo::Literal>;

pub struct Sites<'a> {
    /// Without it, only the constants that the module writes out are known.
    pub evaluate: Option<Evaluate<'a>>,
    pub processor: Processor,
    /// One of the rewrite's settings.
    pub setting: u32,
    /// Places where [`Site::moves_nans`] would hold are left alone.
    pub keeps_nans: bool,
    /// A place that would save less than this share of the module's time is left alone.
    pub least_share: f64,
    pub found: Vec<Site>,
    rule: &'static str,
    /// By computation, how often it runs.
    runs: Vec<f64>,
    /// The estimate for the whole module.
    seconds: f64,
}

impl Sites<'_> {
    pub fn new(processor: Processor) -> Self {
        Self {
            processor,
            evaluate: None,
            setting: 0,
            keeps_nans: false,
            least_share: 0.0,
            seconds: 0.0,
            found: Vec::new(),
            rule: "",
            runs: Vec::new(),
        }
    }

    pub(super) fn start(&mut self, rule: &'static str, module: &Module) {
        (self.rule, self.seconds) = (rule, cost::estimate(module, self.processor));
        self.count_runs(module);
    }

    /// Needed again once computations have been added.
    pub(super) fn count_runs(&mut self, module: &Module) {
        self.runs = cost::runs(module);
    }

    /// What a rewrite must save each time that `within` runs.
    pub(super) fn least_seconds(&self, within: CompId) -> f64 {
        self.least_share * self.seconds / self.runs(within)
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

/// Shows `rule` each instruction that is free to change. What `rule` gives takes its place, and
/// what `rule` adds gets its source line.
pub(super) fn replace_each(
    computation: &mut Computation,
    mut rule: impl FnMut(&mut Computation, InstrId) -> Option<InstrId>,
) -> bool {
    let rewriter = Rewriter {
        layouts_matter: false,
    };
    rewriter.sweep(computation, |computation, id| {
        // A custom call's frontend attributes only describe the call. Those of other ops are
        // instructions to the compiler.
        let old = &computation[id];
        if old.sharding().is_some()
            || old.has(Attr::FrontendAttributes) && old.opcode != Opcode::CustomCall
        {
            return Outcome::Kept;
        }
        let Some(new) = at_line_of(computation, id, |out| rule(out, id)) else {
            return Outcome::Kept;
        };
        computation[id].remove(Attr::FrontendAttributes);
        Outcome::Equals(new)
    })
}

/// Runs `build`, and gives the instructions that it adds the source line of `like`.
pub(super) fn at_line_of<T>(
    computation: &mut Computation,
    like: InstrId,
    build: impl FnOnce(&mut Computation) -> T,
) -> T {
    let first = computation.id_limit();
    let built = build(computation);
    if computation.id_limit() == first {
        return built;
    }
    let like = computation[like].clone();
    let added = computation
        .ids()
        .iter()
        .rev()
        .take_while(|id| id.index() >= first);
    for id in Vec::from_iter(added.copied()) {
        if !computation[id].has(Attr::Metadata) {
            computation[id].copy_attribute(&like, Attr::Metadata);
        }
    }
    built
}

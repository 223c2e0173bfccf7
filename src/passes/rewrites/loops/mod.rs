//! Rewrites of `while` loops.

mod batch;
mod hoist;
mod index;
mod sink;
mod state;
mod unroll;

pub(super) use state::{Loop, add_counted_loop, is_movable};

use super::sites::{each_computation, replace_each};
use super::{Processor, Sites, cost, prepare};
use crate::hlo::{CompId, Computation, InstrId, Instruction, Module};
use crate::passes::pattern::Node;

/// The most memory that one product may take for all of a loop's steps.
const MOST_STACKED_BYTES: f64 = 2e9;

/// Moves products out of loops, in front of them or behind them.
pub(super) fn move_products(module: &mut Module, sites: &mut Sites) -> bool {
    let before = sites.found.len();
    let closing = |edit: fn(&mut Loop, &mut Computation, &mut Report) -> bool| {
        move |module: &mut Module,
              the_loop: &mut Loop,
              outer: &mut Computation,
              report: &mut Report| {
            let slots = the_loop.slots.len();
            edit(the_loop, outer, report).then(|| the_loop.close(module, outer)[..slots].to_vec())
        }
    };
    // Splitting gains nothing by itself, so it stays only if something is then moved.
    let mut edited = module.clone();
    each_loop(
        &mut edited,
        sites,
        closing(|the_loop, _, _| hoist::split_inputs(the_loop)),
    );
    each_loop(&mut edited, sites, closing(hoist::invariants));
    each_loop(&mut edited, sites, closing(hoist::products));
    each_loop(&mut edited, sites, sink::products);
    let changed = sites.found.len() > before;
    if changed {
        *module = edited;
    }
    changed
}

pub(super) fn unroll(module: &mut Module, sites: &mut Sites) -> bool {
    each_loop(module, sites, unroll::unroll)
}

/// `edit` gives the last values of the loop's slots, if it has computed them in another way.
fn each_loop(
    module: &mut Module,
    sites: &mut Sites,
    edit: impl Fn(&mut Module, &mut Loop, &mut Computation, &mut Report) -> Option<Vec<InstrId>>,
) -> bool {
    sites.count_runs(module);
    let changed = each_computation(module, |module, within, outer| {
        replace_each(outer, |outer, id| {
            let mut the_loop = Loop::open(module, outer, id)?;
            let trips = the_loop
                .counter
                .map_or(cost::UNKNOWN_TRIPS, |counter| counter.trips)
                as f64;
            let mut report = Report {
                sites,
                within,
                the_loop: outer[id].clone(),
                trips,
                noted: Vec::new(),
            };
            let results = edit(module, &mut the_loop, outer, &mut report)?;
            Some(outer.add_tuple(&results))
        })
    });
    prepare::tidy(module);
    changed
}

/// Where the edits of one loop are noted.
struct Report<'s, 'e> {
    sites: &'s mut Sites<'e>,
    /// The computation around the loop.
    within: CompId,
    the_loop: Instruction,
    trips: f64,
    noted: Vec<InstrId>,
}

impl Report<'_, '_> {
    fn processor(&self) -> Processor {
        self.sites.processor
    }

    fn is_on_a_card(&self) -> bool {
        self.processor() == Processor::Cuda
    }

    fn has_noted(&self, id: InstrId) -> bool {
        self.noted.contains(&id)
    }

    /// Whether moving an instruction of the body saves enough. If so, it is noted once.
    fn note(&mut self, node: Node, saved: f64, message: impl Into<String>, advice: &str) -> bool {
        let is_worth = saved > self.sites.least_seconds(self.within);
        if is_worth && !self.has_noted(node.id) {
            self.noted.push(node.id);
            self.sites.note(self.within, &node, saved, message, advice);
        }
        is_worth
    }

    /// The same for a change to the loop as a whole.
    fn note_loop(&mut self, saved: f64, message: String, advice: String) -> bool {
        let is_worth = saved > self.sites.least_seconds(self.within);
        if is_worth {
            self.sites
                .note(self.within, &self.the_loop, saved, message, advice);
        }
        is_worth
    }
}

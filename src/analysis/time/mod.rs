//! How long an optimized module takes on an NVIDIA card, worked out with no card.
//!
//! Kernels run one after another, and each is bound by arithmetic or by memory. Collectives run
//! beside them, as far as the schedule lets them.
//!
//! Invariant: the module may be ill-typed. What cannot be counted takes no time.

mod kernels;
mod network;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{AddAssign, Mul};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::inspect::Costs;
use super::origin::{Origins, Provenance};
use crate::backends::target::cards::CardModel;
use crate::backends::target::gpu::Topology;
use crate::hlo::{CompId, Computation, InstrId, Instruction, Module, Opcode, trip_count};
use crate::support::table::printable;
use kernels::Kernels;

/// Starting a program and learning that it has ended, through JAX.
const CALL_MS: f64 = 0.15;
/// The host's work for each iteration of a loop. The card waits for it when iterations are short.
const ITERATION_MS: f64 = 0.011;
/// The host waits for a predicate, and the card then waits for the host.
const DECISION_MS: f64 = 0.015;

/// The field names are those of `inspect --target --json`.
#[derive(Serialize)]
pub struct Estimate {
    pub card: &'static str,
    pub estimated_ms: f64,
    pub estimated_parts_ms: Parts,
    /// Each is counted as one iteration.
    pub loops_of_unknown_length: Vec<UnknownLoop>,
    /// The custom calls of which only the memory traffic is counted.
    pub unknown_kernels: BTreeSet<String>,
}

/// Milliseconds, by what the card waits for.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Parts {
    pub compute: f64,
    pub memory: f64,
    pub launches: f64,
    /// What is not hidden behind kernels.
    pub communication: f64,
}

#[derive(Serialize)]
pub struct UnknownLoop {
    pub instruction: String,
    pub iteration_ms: f64,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// Estimates one run of a module that XLA has optimized for this card.
pub fn estimate(module: &Module, card: &'static CardModel, topology: Topology) -> Estimate {
    let costs = Costs::of(module);
    let mut model = Model {
        module,
        origins: Origins::new(module),
        kernels: Kernels {
            module,
            costs: &costs,
            card,
        },
        topology,
        totals: vec![Parts::default(); module.id_limit()],
        loops: Vec::new(),
    };
    for id in module.post_order_from([module.entry_id()]) {
        model.totals[id.index()] = model.computation(id);
    }
    let mut parts = model.totals[module.entry_id().index()];
    parts += Parts::launches(CALL_MS);
    let unknown = (module.instructions()).filter(|it| kernels::is_unknown(it));
    Estimate {
        card: card.title,
        estimated_ms: parts.total(),
        estimated_parts_ms: parts,
        loops_of_unknown_length: model.loops,
        unknown_kernels: (unknown.map(|it| it.custom_call_target().to_owned())).collect(),
    }
}

struct Model<'a> {
    module: &'a Module,
    origins: Origins<'a>,
    kernels: Kernels<'a>,
    topology: Topology,
    /// By computation: one run of it.
    totals: Vec<Parts>,
    loops: Vec<UnknownLoop>,
}

impl Model<'_> {
    fn computation(&mut self, host: CompId) -> Parts {
        let mut sum = Parts::default();
        // When each transfer in flight ends, and when the last one does.
        let mut ends: FxHashMap<InstrId, f64> = FxHashMap::default();
        let mut network_end = 0.0_f64;
        let wait_until =
            |sum: &mut Parts, end: f64| sum.communication += (end - sum.total()).max(0.0);
        for (id, instruction) in self.module[host].instructions() {
            let mut own = self.instruction(host, id);
            let transfer = std::mem::take(&mut own.communication);
            sum += own;
            if transfer > 0.0 {
                network_end = network_end.max(sum.total()) + transfer;
                match instruction.opcode_name().ends_with("-start") {
                    true => drop(ends.insert(id, network_end)),
                    false => wait_until(&mut sum, network_end),
                }
            } else if let Some(end) = instruction.operands.first().and_then(|it| ends.remove(it)) {
                wait_until(&mut sum, end);
            }
        }
        wait_until(&mut sum, network_end);
        sum
    }

    fn instruction(&mut self, host: CompId, id: InstrId) -> Parts {
        let computation = &self.module[host];
        let instruction = &computation[id];
        let callees = instruction
            .callees()
            .map(|id: CompId| self.totals[id.index()]);
        match instruction.opcode {
            Opcode::While => self.whole_loop(host, id),
            Opcode::Call | Opcode::AsyncStart => callees.last().unwrap_or_default(),
            Opcode::Conditional => {
                let slowest = callees.max_by(|a, b| a.total().total_cmp(&b.total()));
                let mut parts = slowest.unwrap_or_default();
                parts += Parts::launches(DECISION_MS);
                parts
            }
            _ => Parts {
                communication: self.transfer(computation, instruction),
                ..self.kernels.time(computation, instruction)
            },
        }
    }

    fn transfer(&self, computation: &Computation, instruction: &Instruction) -> f64 {
        match instruction.calls() {
            // XLA wraps some collectives in fusions.
            Some(fused) if instruction.opcode == Opcode::Fusion => {
                self.totals[fused.index()].communication
            }
            _ => network::time(
                self.module,
                computation,
                instruction,
                self.kernels.card,
                self.topology,
            ),
        }
    }

    fn whole_loop(&mut self, host: CompId, id: InstrId) -> Parts {
        let computation = &self.module[host];
        let the_loop = &computation[id];
        let total = |id: Option<CompId>| id.map_or(Parts::default(), |id| self.totals[id.index()]);
        let mut iteration = total(the_loop.body());
        if let Some(trips) = trip_count(self.module, computation, the_loop) {
            iteration.launches += (ITERATION_MS - iteration.total()).max(0.0);
            return iteration * trips as f64;
        }
        iteration += total(the_loop.condition());
        iteration += Parts::launches(DECISION_MS);
        self.loops.push(UnknownLoop {
            instruction: the_loop.name().to_owned(),
            iteration_ms: iteration.total(),
            provenance: self.origins.of(host, id),
        });
        iteration
    }
}

impl Parts {
    fn launches(launches: f64) -> Self {
        Self {
            launches,
            ..Self::default()
        }
    }

    pub fn total(self) -> f64 {
        self.compute + self.memory + self.launches + self.communication
    }
}

impl AddAssign for Parts {
    fn add_assign(&mut self, other: Self) {
        self.compute += other.compute;
        self.memory += other.memory;
        self.launches += other.launches;
        self.communication += other.communication;
    }
}

impl Mul<f64> for Parts {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self {
            compute: self.compute * times,
            memory: self.memory * times,
            launches: self.launches * times,
            communication: self.communication * times,
        }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.estimated_parts_ms;
        let bound = match self.loops_of_unknown_length.is_empty() && self.unknown_kernels.is_empty()
        {
            true => "about",
            false => "at least",
        };
        writeln!(
            out,
            "Time on {}: {bound} {:.2} ms",
            self.card, self.estimated_ms
        )?;
        for (name, ms) in [
            ("compute", parts.compute),
            ("memory", parts.memory),
            ("launches", parts.launches),
            ("communication", parts.communication),
        ] {
            writeln!(
                out,
                "  {name:<14}{ms:>10.2} ms {:>4.0}%",
                100.0 * ms / self.estimated_ms
            )?;
        }
        for each in &self.loops_of_unknown_length {
            let place = each.provenance.brief();
            let name = if place.is_empty() {
                &each.instruction
            } else {
                &place
            };
            writeln!(
                out,
                "  a loop of unknown length counts as one iteration, of {:.3} ms: {}",
                each.iteration_ms,
                printable(name)
            )?;
        }
        for target in &self.unknown_kernels {
            writeln!(
                out,
                "  the arithmetic of {} is not counted",
                printable(target)
            )?;
        }
        Ok(())
    }
}

//! The time of one collective, as a ring over the links' published bandwidth.

use crate::analysis::inspect::{first_group, members_of_group};
use crate::backends::target::cards::CardModel;
use crate::backends::target::gpu::Topology;
use crate::hlo::{Computation, Instruction, Module};

/// Between machines, each card is taken to have a link of 400 Gbit/s.
const NETWORK_BYTES_PER_MS: f64 = 50e6;
const SHARE_OF_PEAK: f64 = 0.8;
/// Of a whole collective in one machine, and for each doubling of the machines.
const LATENCY_MS: f64 = 0.01;

/// In milliseconds. Zero for what is no collective.
pub(super) fn time(
    module: &Module,
    computation: &Computation,
    instruction: &Instruction,
    card: &CardModel,
    topology: Topology,
) -> f64 {
    let name = instruction.opcode_name().trim_end_matches("-start");
    if !instruction.opcode.is_collective() || name.ends_with("-done") {
        return 0.0;
    }
    let members = members_of_group(module, instruction) as f64;
    if members <= 1.0 {
        return 0.0;
    }
    let operands = instruction.operands.iter();
    let given: f64 = operands
        .map(|&id| computation[id].shape.byte_size() as f64)
        .sum();
    let others = (members - 1.0) / members;
    let sent = given
        * match name {
            "all-reduce" => 2.0 * others,
            "all-gather" => members - 1.0,
            "reduce-scatter" | "all-to-all" => others,
            _ => 1.0,
        };
    let cards = topology.cards.max(1) * topology.hosts_per_domain(Some(card));
    let hosts = match first_group(module, instruction) {
        Some(group) if !group.is_empty() => {
            let hosts = group.iter().map(|device| device / cards as i64);
            hosts.collect::<rustc_hash::FxHashSet<_>>().len() as f64
        }
        _ => (members / cards as f64).ceil(),
    };
    let mut rate = 1e6 * card.link_gigabytes_per_second();
    if hosts > 1.0 {
        // Rings leave a machine through the links of all its members. Other transfers use their own.
        let is_ring = matches!(name, "all-reduce" | "all-gather" | "reduce-scatter");
        rate = rate.min(NETWORK_BYTES_PER_MS * if is_ring { members / hosts } else { 1.0 });
    }
    LATENCY_MS * (1.0 + hosts.log2()) + sent / (SHARE_OF_PEAK * rate)
}

//! Takes the values of elided constants from another file of the same dump.
//!
//! Invariant: only values are taken, so the file that the user named is the one that runs.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::DumpOrigin;
use crate::backends;
use crate::formats::{self, dump::Stage};
use crate::hlo::{self, CompId, Computation, InstrId, Instruction, Literal, Module, Opcode, attr};
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::worker;

/// An instruction of a module.
type Site = (CompId, InstrId);
type Values = Vec<(Site, Literal)>;

/// Gives every elided constant its value, or else says why each sibling could not.
pub(super) fn lend_constants(
    module: &mut Module,
    source: &Source,
    origin: &DumpOrigin,
) -> Result<(), Vec<String>> {
    let Some(((dump, stage), path)) = origin.as_ref().zip(source.path()) else {
        return Err(Vec::new());
    };
    if !dump.has_file(path) {
        return Err(vec![
            "the other files of its folder are from a later dump".to_owned(),
        ]);
    }
    // The compiler's passes fold constants, so a later stage has other values.
    let original = match stage {
        Stage::Before => dump.stablehlo(),
        _ => None,
    };
    let mut reasons = Vec::new();
    for file in dump.proto(*stage).into_iter().chain(original) {
        let values = Source::read(file).and_then(|sibling| match Some(file) == original {
            true => from_original(module, &sibling),
            false => by_name(module, &formats::read_hlo(&sibling)?),
        });
        let file = file.display();
        match values {
            Ok(values) => {
                for ((computation, id), value) in values {
                    module[computation][id].set(attr::LITERAL, value);
                }
                worker::note(format!("note: the elided constants are taken from {file}"));
                return Ok(());
            }
            Err(error) => reasons.push(format!("{file} cannot supply them: {}", error.message())),
        }
    }
    Err(reasons)
}

/// XLA folds constants and moves them into loops as it converts, so only its own conversion has the
/// dump's.
fn from_original(module: &Module, stablehlo: &Source) -> Result<Values> {
    let original = hlo::proto::decode(&backends::hlo_from_jaxlib(stablehlo.text()?)?)?;
    by_name(module, &original).or_else(|_| by_use(module, &original))
}

fn sites(module: &Module) -> impl Iterator<Item = (Site, &Instruction)> {
    module.computations().flat_map(|(owner, computation)| {
        computation
            .instructions()
            .map(move |(id, instruction)| ((owner, id), instruction))
    })
}

fn is_elided(instruction: &Instruction) -> bool {
    instruction.literal().is_some_and(Literal::is_elided)
}

/// Text leaves the names of tuples' elements out, and only compiling adds some annotations.
fn is_transparent(instruction: &Instruction) -> bool {
    instruction.operands.len() == 1
        && (instruction.opcode == Opcode::GetTupleElement
            || instruction.custom_call_target() == "Sharding")
}

/// For each operand, the nearest instruction that is not transparent.
fn producers(computation: &Computation, user: &Instruction) -> impl Iterator<Item = InstrId> {
    user.operands.iter().map(|&operand| {
        let mut id = operand;
        while is_transparent(&computation[id]) {
            id = computation[id].operands[0];
        }
        id
    })
}

fn other_program(instruction: &Instruction) -> Error {
    Error::input(format!(
        "it is another program, which differs at `{}`",
        instruction.name()
    ))
}

/// The value in the layout that the module wants.
fn value_for(elided: &Instruction, known: &Instruction) -> Result<Literal> {
    let Some(value) = known.literal().filter(|value| !value.is_elided()) else {
        return Err(Error::input(format!(
            "it lacks the value of `{}` too",
            elided.name()
        )));
    };
    match value.bytes() {
        Some(bytes) if elided.opcode == Opcode::Constant => {
            Literal::array(elided.shape.clone(), bytes.to_vec())
        }
        _ => Ok(value.clone()),
    }
}

fn array_type(instruction: &Instruction) -> u64 {
    let leaves = instruction.shape.leaves();
    let types: Vec<_> = leaves
        .iter()
        .map(|leaf| (leaf.element_type(), leaf.dimensions()))
        .collect();
    FxBuildHasher.hash_one(types)
}

/// For a module that has each instruction of the text, under the same name.
fn by_name(module: &Module, proto: &Module) -> Result<Values> {
    let named: FxHashMap<(&str, &str), (Site, &Instruction)> = sites(proto)
        .map(|(site, each)| ((&*proto[site.0].name, each.name()), (site, each)))
        .collect();
    let mut values = Vec::new();
    for (site, own) in sites(module).filter(|(_, each)| !is_transparent(each)) {
        let found = named.get(&(&*module[site.0].name, own.name()));
        let &(their_site, theirs) = found.ok_or_else(|| other_program(own))?;
        let own_operands = producers(&module[site.0], own).map(|id| module[site.0][id].name());
        let their_operands =
            producers(&proto[their_site.0], theirs).map(|id| proto[their_site.0][id].name());
        if own.opcode != theirs.opcode
            || array_type(own) != array_type(theirs)
            || !own_operands.eq(their_operands)
        {
            return Err(other_program(own));
        }
        if is_elided(own) {
            values.push((site, value_for(own, theirs)?));
        }
    }
    Ok(values)
}

/// For a text that was edited, or that another release wrote. A constant is found by its type, and
/// among several of one type by how it is used.
fn by_use(module: &Module, original: &Module) -> Result<Values> {
    check_has_same_origin(module, original)?;
    let mut by_type: BTreeMap<u64, [Vec<(Site, &Instruction)>; 2]> = BTreeMap::new();
    for (site, constant) in sites(module).filter(|(_, each)| is_elided(each)) {
        by_type.entry(array_type(constant)).or_default()[0].push((site, constant));
    }
    for (site, constant) in sites(original).filter(|(_, each)| each.literal().is_some()) {
        if let Some([_, known]) = by_type.get_mut(&array_type(constant)) {
            known.push((site, constant));
        }
    }
    let (own_uses, their_uses) = (Uses::of(module), Uses::of(original));
    let differ = |a: &Instruction, b: &Instruction| a.literal() != b.literal();
    let unclear = |constant: &Instruction| {
        Error::input(format!(
            "none of its constants is clearly `{}`",
            constant.name()
        ))
    };
    let mut values = Vec::new();
    for [elided, known] in by_type.values() {
        let pair_by = |clue: usize| {
            let mut by_clue: BTreeMap<u64, &Instruction> = BTreeMap::new();
            for &(site, constant) in known {
                if differ(
                    by_clue
                        .entry(their_uses.clue(site, clue))
                        .or_insert(constant),
                    constant,
                ) {
                    return None;
                }
            }
            let wanted: BTreeSet<u64> = elided
                .iter()
                .map(|&(site, _)| own_uses.clue(site, clue))
                .collect();
            wanted.iter().eq(by_clue.keys()).then_some((clue, by_clue))
        };
        let (clue, by_clue) = (0..CLUES)
            .find_map(pair_by)
            .ok_or_else(|| unclear(elided[0].1))?;
        for &(site, constant) in elided {
            let found = by_clue[&own_uses.clue(site, clue)];
            // An edit may have exchanged two constants, and then name and use disagree.
            if known
                .iter()
                .any(|(_, other)| other.name() == constant.name() && differ(other, found))
            {
                return Err(unclear(constant));
            }
            values.push((site, value_for(constant, found)?));
        }
    }
    Ok(values)
}

/// Both must take the same arrays, and come from the same JAX primitives. An edit of the text keeps
/// the names of those.
fn check_has_same_origin(module: &Module, original: &Module) -> Result<()> {
    fn primitive(instruction: &Instruction) -> Option<&str> {
        let is_glue = matches!(
            instruction.opcode,
            Opcode::Parameter
                | Opcode::Constant
                | Opcode::Tuple
                | Opcode::GetTupleElement
                | Opcode::Call
                | Opcode::CustomCall
        );
        let path = &instruction.metadata()?.op_name;
        if is_glue || path.is_empty() {
            return None;
        }
        path.rsplit('/').next()
    }
    let parameters = |module: &Module| -> Vec<u64> {
        let entry = module.entry();
        entry
            .parameters()
            .iter()
            .map(|&id| array_type(&entry[id]))
            .collect()
    };
    if parameters(module) != parameters(original) {
        return Err(Error::input("it is another program, with other parameters"));
    }
    let theirs: BTreeSet<&str> = original.instructions().filter_map(primitive).collect();
    let is_foreign =
        |each: &&Instruction| primitive(each).is_some_and(|name| !theirs.contains(name));
    if let Some(foreign) = module.instructions().find(is_foreign) {
        return Err(other_program(foreign));
    }
    Ok(())
}

const CLUES: usize = 4;

/// For each constant, hashes that tell it from others of its type: none, its users' source lines,
/// what those users are computed from, and what is computed from them.
struct Uses(FxHashMap<Site, [u64; CLUES]>);

impl Uses {
    fn of(module: &Module) -> Self {
        let mut clues: FxHashMap<Site, [u64; CLUES]> = FxHashMap::default();
        for (owner, computation) in module.computations() {
            let (upstream, downstream) = dataflow_hashes(computation);
            for (id, user) in computation
                .instructions()
                .filter(|(_, each)| !is_transparent(each))
            {
                let line = user
                    .metadata()
                    .and_then(|metadata| module.header.stack_frames.source_of(metadata));
                for (position, operand) in producers(computation, user).enumerate() {
                    if computation[operand].opcode != Opcode::Constant {
                        continue;
                    }
                    let own = [
                        0,
                        FxBuildHasher.hash_one((position, line)),
                        FxBuildHasher.hash_one((position, upstream[id.index()])),
                        FxBuildHasher.hash_one((position, downstream[id.index()])),
                    ];
                    for (sum, part) in clues
                        .entry((owner, operand))
                        .or_default()
                        .iter_mut()
                        .zip(own)
                    {
                        *sum = sum.wrapping_add(part);
                    }
                }
            }
        }
        Self(clues)
    }

    fn clue(&self, site: Site, clue: usize) -> u64 {
        self.0.get(&site).map_or(0, |clues| clues[clue])
    }
}

/// For each instruction, a hash of the opcodes and types before it, and one of those after it too.
fn dataflow_hashes(computation: &Computation) -> (Vec<u64>, Vec<u64>) {
    let mut order = computation.post_order();
    order.retain(|&id| !is_transparent(&computation[id]));
    let mut upstream = vec![0; computation.id_limit()];
    for &id in &order {
        let instruction = &computation[id];
        let operands: Vec<u64> = producers(computation, instruction)
            .map(|id| upstream[id.index()])
            .collect();
        upstream[id.index()] =
            FxBuildHasher.hash_one((instruction.opcode, array_type(instruction), operands));
    }
    let mut downstream = upstream.clone();
    for &id in order.iter().rev() {
        for (position, operand) in producers(computation, &computation[id]).enumerate() {
            let part = FxBuildHasher.hash_one((position, downstream[id.index()]));
            downstream[operand.index()] = downstream[operand.index()].wrapping_add(part);
        }
    }
    (upstream, downstream)
}

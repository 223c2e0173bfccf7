//! Cuts an instruction or a computation out of a module, as a module that runs by itself.

use std::collections::{BTreeSet, VecDeque};

use super::subgraph::{promoted, subgraph, subgraph_and_inputs};
use crate::hlo::{CompId, Computation, InstrId, Instruction, Literal, Module, Opcode};
use crate::support::error::{Error, Result};

/// A module whose entry is the named computation.
pub fn computation(module: &Module, name: &str) -> Result<Module> {
    let id = find_computation(module, name)?;
    if id != module.entry_id() {
        return Ok(promoted(module, module[id].clone()));
    }
    let mut whole = module.clone();
    whole.remove_unreachable();
    Ok(whole)
}

/// A module that gives the named instructions' results. Operands further away than `height` become
/// parameters.
pub fn instructions(
    module: &Module,
    within: Option<&str>,
    names: &[String],
    height: Option<usize>,
) -> Result<Module> {
    let within = within
        .map(|name| find_computation(module, name))
        .transpose()?;
    let found = names
        .iter()
        .map(|name| find_instruction(module, within, name))
        .collect::<Result<Vec<_>>>()?;
    let id = found.first().map_or(module.entry_id(), |&(id, _)| id);
    if let Some(&(other, _)) = found.iter().find(|&&(other, _)| other != id) {
        let first = &module[id].name;
        let second = &module[other].name;
        return Err(Error::input(format!(
            "the instructions are in different computations, `{first}` and `{second}`"
        )));
    }
    let results: Vec<_> = found
        .iter()
        .map(|&(_, result)| ended(&module[id], result))
        .collect();
    Ok(subgraph(
        module,
        id,
        &neighbourhood(&module[id], &results, height.unwrap_or(usize::MAX)),
        &results,
    ))
}

/// A part of a module, and where its parameters come from.
pub struct Layer {
    pub part: Module,
    pub computation: CompId,
    pub inputs: Vec<InstrId>,
}

/// The instructions under a named scope. `pattern` matches whole parts of the scopes' path, anywhere
/// in it. If they lie in several computations, `within` must name one. Calls should be inlined first.
pub fn scope(module: &Module, within: Option<&str>, pattern: &str) -> Result<Layer> {
    let glob = scope_glob(pattern)?;
    let name = |instruction: &Instruction| {
        Some(format!(
            "/{}/",
            instruction
                .metadata()
                .filter(|each| !each.op_name.is_empty())?
                .op_name
        ))
    };
    let is_inside = |each: &Instruction| {
        let matches = |name: String| glob.is_match(&name) || glob.is_match(untransformed(&name));
        each.opcode != Opcode::Parameter && name(each).is_some_and(matches)
    };
    let holders = match within {
        Some(name) => vec![find_computation(module, name)?],
        None => outside_of_scope(module, is_inside),
    };
    let work_in = |id: CompId| {
        let is_fixed = fixed(&module[id]);
        let computes = |&(at, each): &(InstrId, &Instruction)| {
            !is_fixed[at.index()]
                && !matches!(each.opcode, Opcode::Tuple | Opcode::GetTupleElement)
                && is_inside(each)
        };
        let work = Vec::from_iter(module[id].instructions().filter(computes).map(|it| it.1));
        (!work.is_empty()).then_some((id, work))
    };
    let id = match &Vec::from_iter(holders.into_iter().filter_map(work_in))[..] {
        [(only, _)] => *only,
        [] if module.instructions().any(is_inside) => {
            let place = within.map_or(String::new(), |name| format!(" in `{name}`"));
            return Err(
                Error::input(format!("the scope `{pattern}` computes nothing{place}"))
                    .with_help("it has only constants there, or parts of fusions and reductions"),
            );
        }
        [] => {
            let names: Vec<String> = module.instructions().filter_map(name).collect();
            let parts = BTreeSet::from_iter(names.iter().flat_map(|name| name.split('/')));
            return Err(Error::input(format!(
                "no instruction lies in a scope that matches `{pattern}`"
            ))
            .with_help(
                "`xlatool inspect --by scope` lists them; StableHLO has them only with \
                 debug_info=True",
            )
            .suggesting(pattern, parts));
        }
        several => return Err(must_choose(module, pattern, several)),
    };
    let computation = &module[id];
    let mut is_kept = vec![false; computation.id_limit()];
    let is_fixed = fixed(computation);
    let order = computation.post_order();
    for &at in &order {
        let instruction = &computation[at];
        let operands = || instruction.operands.iter().map(|operand| operand.index());
        // What has no name of its own stays with its operands, if they all lie inside.
        let follows = name(instruction).is_none()
            && operands().any(|operand| is_kept[operand])
            && operands().all(|operand| is_kept[operand] || is_fixed[operand]);
        is_kept[at.index()] = is_inside(instruction) || follows && at != computation.root();
    }
    let users = computation.users();
    let leaves = |&at: &InstrId| {
        is_kept[at.index()]
            && !is_fixed[at.index()]
            && (at == computation.root() || users[at].iter().any(|user| !is_kept[user.index()]))
    };
    let results: Vec<InstrId> = order.iter().copied().filter(leaves).collect();
    for &at in order.iter().rev().filter(|at| is_fixed[at.index()]) {
        is_kept[at.index()] = users[at].iter().any(|user| is_kept[user.index()]);
    }
    let (part, inputs) = subgraph_and_inputs(module, id, &is_kept, &results);
    Ok(Layer {
        part,
        computation: id,
        inputs,
    })
}

/// The entry, and the loops and branches around the scope. One that lies in the scope is taken whole.
fn outside_of_scope(module: &Module, is_inside: impl Fn(&Instruction) -> bool) -> Vec<CompId> {
    use Opcode::*;
    let mut found = vec![module.entry_id()];
    let mut seen = BTreeSet::from([module.entry_id().index()]);
    let mut next = 0;
    while let Some(&id) = found.get(next) {
        next += 1;
        for (_, each) in module[id].instructions() {
            if matches!(each.opcode, While | Conditional | Call) && !is_inside(each) {
                found.extend(each.callees().filter(|callee| seen.insert(callee.index())));
            }
        }
    }
    found
}

/// By instruction: whether it is a constant, or only spreads or converts one.
fn fixed(computation: &Computation) -> Vec<bool> {
    let mut is_fixed = vec![false; computation.id_limit()];
    for at in computation.post_order() {
        let instruction = &computation[at];
        is_fixed[at.index()] = match instruction.opcode {
            Opcode::Constant => !instruction.literal().is_some_and(Literal::is_elided),
            Opcode::Iota | Opcode::Broadcast | Opcode::Convert => {
                (instruction.operands.iter()).all(|operand| is_fixed[operand.index()])
            }
            _ => false,
        };
    }
    is_fixed
}

fn must_choose(module: &Module, pattern: &str, holders: &[(CompId, Vec<&Instruction>)]) -> Error {
    const MOST_LISTED: usize = 10;
    let choice = |(id, work): &(CompId, Vec<&Instruction>)| {
        let last = work.last().and_then(|each| each.metadata());
        let example = last.map_or("", |metadata| &metadata.op_name);
        let name = &module[*id].name;
        format!("\n--computation {name}  has {example}")
    };
    let choices: String = holders.iter().take(MOST_LISTED).map(choice).collect();
    Error::input(format!(
        "the scope `{pattern}` lies in {} computations, which loops or branches keep apart",
        holders.len()
    ))
    .with_help(format!("give more of its path, or choose one:{choices}"))
}

/// Matches a path of scopes that starts and ends with `/`.
pub(super) fn scope_glob(pattern: &str) -> Result<globset::GlobMatcher> {
    // Scopes are full of brackets, so only `*` and `?` are special.
    let escaped: String = pattern
        .trim_matches('/')
        .chars()
        .map(|c| {
            if "*?".contains(c) {
                c.to_string()
            } else {
                globset::escape(&c.to_string())
            }
        })
        .collect();
    let glob = globset::GlobBuilder::new(&format!("*/{escaped}/*"))
        .backslash_escape(false)
        .build();
    let glob = glob.map_err(|error| Error::usage(format!("the scope `{pattern}`: {error}")))?;
    Ok(glob.compile_matcher())
}

/// JAX wraps a scope in its transformations: `layer_1` becomes `transpose(jvp(layer_1))`.
pub(super) fn untransformed(path: &str) -> String {
    let parts = path.split('/').map(|part| {
        let inner = part.rsplit_once('(').map_or(part, |(_, inner)| inner);
        inner.trim_end_matches(')')
    });
    parts.collect::<Vec<_>>().join("/")
}

/// A start has no result without its end.
fn ended(computation: &Computation, mut id: InstrId) -> InstrId {
    while computation[id].opcode.is_in_flight() {
        let Some(&user) = computation.users()[id].first() else {
            break;
        };
        id = user;
    }
    id
}

fn neighbourhood(computation: &Computation, results: &[InstrId], height: usize) -> Vec<bool> {
    let mut is_kept = vec![false; computation.id_limit()];
    let mut pending: VecDeque<_> = results.iter().map(|&id| (id, 0)).collect();
    while let Some((id, distance)) = pending.pop_front() {
        let instruction = &computation[id];
        let is_wanted = match instruction.opcode {
            _ if distance == 0 || instruction.opcode.is_in_flight() => true,
            // A constant is often a bound or an initial value, for which a random input will not
            // do.
            Opcode::Constant => !instruction.literal().is_some_and(Literal::is_elided),
            // One array is a better parameter than the whole tuple that it is in.
            Opcode::GetTupleElement => {
                distance < height
                    && computation[instruction.operands[0]].opcode != Opcode::Parameter
            }
            _ => distance <= height,
        };
        if is_wanted && !std::mem::replace(&mut is_kept[id.index()], true) {
            pending.extend(
                instruction
                    .operands
                    .iter()
                    .map(|&operand| (operand, distance + 1)),
            );
        }
    }
    is_kept
}

fn not_found<'m>(kind: &str, name: &str, names: impl IntoIterator<Item = &'m str>) -> Error {
    Error::input(format!("the module has no {kind} `{name}`"))
        .with_help("`xlatool parse` prints the module with its names")
        .suggesting(name, names)
}

/// Takes the name with or without its `%`.
pub fn find_computation(module: &Module, name: &str) -> Result<CompId> {
    let name = name.trim_start_matches('%');
    module.find(name).ok_or_else(|| {
        not_found(
            "computation",
            name,
            module.computations().map(|(_, each)| each.name.as_str()),
        )
    })
}

fn find_instruction(
    module: &Module,
    within: Option<CompId>,
    name: &str,
) -> Result<(CompId, InstrId)> {
    let name = name.trim_start_matches('%');
    let searched = || {
        module
            .computations()
            .filter(move |&(id, _)| within.is_none_or(|within| within == id))
    };
    let found: Vec<_> = searched()
        .filter_map(|(id, computation)| Some((id, computation.find(name)?)))
        .collect();
    match (
        &found[..],
        found.iter().find(|&&(id, _)| id == module.entry_id()),
    ) {
        (&[only], _) | (_, Some(&only)) => Ok(only),
        ([], _) => {
            let names = searched().flat_map(|(_, computation)| {
                computation.instructions().map(|(_, each)| each.name())
            });
            Err(not_found("instruction", name, names))
        }
        _ => {
            let holders: Vec<_> = found
                .iter()
                .take(5)
                .map(|&(id, _)| module[id].name.as_str())
                .collect();
            let error = Error::input(format!(
                "{} computations have an instruction `{name}`",
                found.len()
            ));
            Err(error.with_help(format!(
                "choose one with --computation, such as {}",
                holders.join(", ")
            )))
        }
    }
}

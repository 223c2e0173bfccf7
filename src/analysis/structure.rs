//! Hashes of what a module computes, blind to names, order and metadata.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::hlo::{
    Attr, Computation, Instruction, Joined, Literal, Module, Opcode, Shape, Sharding, ShardingKind,
    Value,
};

/// Three views of one instruction.
#[derive(Clone, Copy, Default)]
pub(super) struct Hashes {
    /// Its opcode, shape and attributes, without what it uses or calls.
    pub own: u64,
    /// It and all that it is computed from.
    pub inputs: u64,
    /// It and all that is computed from it.
    pub uses: u64,
}

pub(super) struct Structure {
    /// By computation, then by instruction.
    pub instructions: Vec<Vec<Hashes>>,
    pub computations: Vec<u64>,
}

/// Sixteen hex digits that are equal for modules that `diff` finds the same.
pub fn fingerprint(module: &Module) -> String {
    let structure = Structure::of(module);
    let mut all: Vec<_> = module
        .ids()
        .iter()
        .map(|id| structure.computations[id.index()])
        .collect();
    all.sort_unstable();
    all.dedup();
    format!(
        "{:016x}",
        hash((
            structure.computations[module.entry_id().index()],
            all,
            header_settings(module)
        ))
    )
}

impl Structure {
    pub fn of(module: &Module) -> Self {
        let limit = module.id_limit();
        let mut structure = Self {
            instructions: vec![Vec::new(); limit],
            computations: vec![0; limit],
        };
        let mut shapes = FxHashMap::default();
        for id in module.post_order() {
            let computation = &module[id];
            let hashes = structure.hash_instructions(&module[id], &mut shapes);
            let each = computation
                .ids()
                .iter()
                .map(|id| hashes[id.index()])
                .map(|each| hash((each.inputs, each.uses)));
            structure.computations[id.index()] = hash((
                each.fold(0, u64::wrapping_add),
                computation_settings(computation),
            ));
            structure.instructions[id.index()] = hashes;
        }
        structure
    }

    fn hash_instructions(
        &self,
        computation: &Computation,
        shapes: &mut FxHashMap<usize, u64>,
    ) -> Vec<Hashes> {
        let order = computation.post_order();
        let mut hashes = vec![Hashes::default(); computation.id_limit()];
        for &id in &order {
            let instruction = &computation[id];
            let mut state = StableHasher::default();
            let shape = *shapes
                .entry(instruction.shape.address())
                .or_insert_with(|| shape_hash(&instruction.shape));
            (instruction.opcode, shape).hash(&mut state);
            attribute_hashes(computation, instruction)
                .for_each(|attribute| attribute.hash(&mut state));
            let own = state.finish();
            instruction
                .operands
                .iter()
                .for_each(|operand| state.write_u64(hashes[operand.index()].inputs));
            let waits = instruction
                .control_predecessors()
                .iter()
                .map(|each| hashes[each.index()].inputs);
            state.write_u64(waits.fold(0, u64::wrapping_add));
            callees(instruction)
                .for_each(|callee| state.write_u64(self.computations[callee.index()]));
            hashes[id.index()] = Hashes {
                own,
                inputs: state.finish(),
                uses: u64::from(id == computation.root()),
            };
        }
        for &id in order.iter().rev() {
            let instruction = &computation[id];
            let user = &mut hashes[id.index()];
            user.uses = hash((user.own, user.uses));
            let user = user.uses;
            for (position, input) in instruction.predecessors().enumerate() {
                let uses = &mut hashes[input.index()].uses;
                *uses = uses.wrapping_add(hash((user, position.min(instruction.operands.len()))));
            }
        }
        hashes
    }
}

/// Without the repeat of a start's computation that an update or a done may have.
pub(super) fn callees(instruction: &Instruction) -> impl Iterator<Item = crate::hlo::CompId> {
    let is_repeat = matches!(instruction.opcode, Opcode::AsyncUpdate | Opcode::AsyncDone);
    instruction
        .callees()
        .take(if is_repeat { 0 } else { usize::MAX })
}

/// The attributes that mean something by themselves. What text may leave out and a proto never does
/// counts as absent.
pub(super) fn attribute_hashes(
    computation: &Computation,
    instruction: &Instruction,
) -> impl Iterator<Item = (Attr, u64)> {
    instruction
        .semantic_attributes()
        .filter_map(|(attr, value)| {
            let value = match value {
                Value::Computation(_) | Value::Instructions(_) => return None,
                Value::Ints(_) if instruction.opcode == Opcode::Map => return None,
                Value::Text(_)
                    if matches!(instruction.opcode, Opcode::AsyncUpdate | Opcode::AsyncDone) =>
                {
                    return None;
                }
                Value::Shape(shape)
                    if instruction
                        .operands
                        .first()
                        .is_some_and(|&id| computation[id].shape == *shape) =>
                {
                    return None;
                }
                Value::Opaque(fields) if fields.iter().all(|field| !field.unknown) => return None,
                Value::Computations(callees) => hash(callees.len()),
                Value::Literal(literal) => literal_hash(literal),
                Value::Sharding(sharding) => {
                    sharding_hash(&sharding.for_leaves_of(&instruction.shape))
                }
                other => hash(other),
            };
            Some((attr, value))
        })
}

/// A layout that a proto leaves open is the one that text would fill in.
pub(super) fn shape_hash(shape: &Shape) -> u64 {
    hash(with_layouts(shape))
}

fn with_layouts(shape: &Shape) -> Shape {
    shape.map_arrays(&mut |array| {
        if array.layout().is_some() {
            array.clone()
        } else {
            array.with_default_layout()
        }
    })
}

fn literal_hash(literal: &Literal) -> u64 {
    let elements: Vec<_> = literal.tuple_elements().iter().map(literal_hash).collect();
    hash((
        literal.shape().element_type(),
        literal.shape().dimensions(),
        literal.bytes(),
        elements,
    ))
}

fn sharding_hash(sharding: &Sharding) -> u64 {
    match &sharding.kind {
        ShardingKind::Tuple(leaves) => hash(leaves.iter().map(sharding_hash).collect::<Vec<_>>()),
        kind => hash((kind, sharding.group)),
    }
}

/// What the header says about the program, as `name=value`.
pub(super) fn header_settings(module: &Module) -> Vec<String> {
    let header = &module.header;
    let mut settings = Vec::new();
    let mut add = |is_set: bool, name: &str, value: &dyn std::fmt::Display| {
        settings.extend(is_set.then(|| format!("{name}={value}")))
    };
    add(header.is_scheduled, "is_scheduled", &true);
    add(
        header.alias_passthrough_params,
        "alias_passthrough_params",
        &true,
    );
    add(
        header.replica_count != 1,
        "replica_count",
        &header.replica_count,
    );
    add(
        header.num_partitions != 1,
        "num_partitions",
        &header.num_partitions,
    );
    for (name, allowed) in [
        (
            "allow_spmd_sharding_propagation_to_parameters",
            &header.allow_spmd_sharding_propagation_to_parameters,
        ),
        (
            "allow_spmd_sharding_propagation_to_output",
            &header.allow_spmd_sharding_propagation_to_output,
        ),
    ] {
        add(
            allowed.contains(&true),
            name,
            &format_args!("{{{}}}", Joined(allowed, ",")),
        );
    }
    if let Some(layout) = &header.entry_layout {
        // Only where it adds to the entry's own shapes, whose changes show there.
        let own = module.entry().signature();
        let differs = |given: &Shape, own: Option<&Shape>| {
            own.is_none_or(|own| given != own && shape_hash(given) != shape_hash(own))
        };
        for (number, shape) in layout.parameters.iter().enumerate() {
            add(
                differs(shape, own.parameters.get(number)),
                &format!("layout of parameter {number}"),
                &format_args!("{shape:#}"),
            );
        }
        add(
            differs(&layout.result, Some(&own.result)),
            "layout of the result",
            &format_args!("{:#}", layout.result),
        );
    }
    for alias in &header.aliases {
        let output = Joined(&alias.output_index, ",");
        let index = Joined(&alias.parameter_index, ",");
        add(
            true,
            "input_output_alias",
            &format_args!(
                "{{{output}}}: ({}, {{{index}}}, {})",
                alias.parameter, alias.kind
            ),
        );
    }
    for (parameter, index) in &header.donors {
        add(
            true,
            "buffer_donor",
            &format_args!("({parameter}, {{{}}})", Joined(index, ",")),
        );
    }
    header.frontend_attributes.iter().for_each(|(key, value)| {
        add(
            true,
            "frontend_attributes",
            &format_args!("{{{key:?}={value:?}}}"),
        )
    });
    header
        .unknown_attributes
        .iter()
        .for_each(|unknown| add(true, &unknown.name, &unknown.value));
    header
        .opaque_fields
        .iter()
        .for_each(|field| add(field.unknown, &field.name, &field.encoded.escape_ascii()));
    settings.sort();
    settings
}

pub(super) fn computation_settings(computation: &Computation) -> Vec<String> {
    let thread = computation
        .execution_thread
        .iter()
        .map(|thread| format!("execution_thread={thread:?}"));
    thread
        .chain(
            computation
                .unknown_attributes
                .iter()
                .map(|unknown| format!("{}={}", unknown.name, unknown.value)),
        )
        .collect()
}

fn hash(value: impl Hash) -> u64 {
    let mut state = StableHasher::default();
    value.hash(&mut state);
    state.finish()
}

/// Fast on a few words, and the same in every process, which the standard hashers do not promise.
#[derive(Default)]
struct StableHasher(u64);

impl Hasher for StableHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    /// SplitMix64's steps, which permute the state, so one changed word always changes the hash.
    fn write_u64(&mut self, word: u64) {
        let mixed = (self.0 ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        self.0 = mixed ^ mixed >> 31;
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words
            .iter()
            .for_each(|&word| self.write_u64(u64::from_le_bytes(word)));
        self.write_u64(
            rest.iter()
                .fold(1, |word, &byte| word << 8 | u64::from(byte)),
        );
    }
}

//! A whole program: its computations, and what its header says.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};

use super::*;
use crate::support::error::Result;

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub name: String,
    pub header: Header,
    /// Removed computations stay here, so that no id is reused.
    computations: Vec<Computation>,
    order: Vec<CompId>,
    entry: Option<CompId>,
}

#[derive(Clone, Debug)]
pub struct Header {
    /// Whether each computation lists its instructions in the order of execution.
    pub is_scheduled: bool,
    pub replica_count: i64,
    pub num_partitions: i64,
    /// `None` takes the layouts of the entry's parameters and root. Whoever changes the entry's
    /// signature updates it.
    pub entry_layout: Option<Signature>,
    pub aliases: Vec<Alias>,
    /// Parameters, and parts of them, whose memory the caller gives up.
    pub donors: Vec<(i64, Vec<i64>)>,
    pub alias_passthrough_params: bool,
    pub allow_spmd_sharding_propagation_to_parameters: Vec<bool>,
    pub allow_spmd_sharding_propagation_to_output: Vec<bool>,
    pub frontend_attributes: FrontendAttributes,
    pub backend_config: Vec<u8>,
    /// How a partitioned module's whole arrays were split. Only protos carry these two.
    pub spmd_parameter_shardings: Vec<Sharding>,
    pub spmd_output_sharding: Option<Sharding>,
    pub stack_frames: StackFrames,
    pub recoveries: Vec<Recovery>,
    pub debug_logs: Vec<(OriginalArray, Vec<DebugLog>)>,
    pub unknown_attributes: Vec<UnknownAttribute>,
    pub opaque_fields: Vec<OpaqueField>,
    /// Where text has each attribute, by its name there.
    pub spans: Vec<(String, Range<usize>)>,
}

/// A part of the result that reuses the memory of a part of a parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Alias {
    pub output_index: Vec<i64>,
    pub parameter: i64,
    pub parameter_index: Vec<i64>,
    pub kind: AliasKind,
}

impl Default for Header {
    fn default() -> Self {
        Self {
            is_scheduled: false,
            replica_count: 1,
            num_partitions: 1,
            entry_layout: None,
            aliases: Vec::new(),
            donors: Vec::new(),
            alias_passthrough_params: false,
            allow_spmd_sharding_propagation_to_parameters: Vec::new(),
            allow_spmd_sharding_propagation_to_output: Vec::new(),
            frontend_attributes: FrontendAttributes::new(),
            backend_config: Vec::new(),
            spmd_parameter_shardings: Vec::new(),
            spmd_output_sharding: None,
            stack_frames: StackFrames::default(),
            recoveries: Vec::new(),
            debug_logs: Vec::new(),
            unknown_attributes: Vec::new(),
            opaque_fields: Vec::new(),
            spans: Vec::new(),
        }
    }
}

/// The frontend attribute by which xlatool knows the optimized modules of a CPU plugin. It holds
/// the plugin's digest.
pub const CPU_COMPILER_MARK: &str = "xlatool.compiler";
/// The frontend attribute that XLA's GPU scheduler leaves.
pub const GPU_COMPILER_MARK: &str = "fingerprint_before_lhs";

/// Among a module's frontend attributes: it was changed after a compiler had optimized it.
pub const EDITED_MARK: &str = "xlatool_edited";

impl Header {
    /// A compiler's mark vouches for the copies that it put in, and an edit may have undone them.
    pub fn forget_compiler(&mut self) {
        self.frontend_attributes.remove(CPU_COMPILER_MARK);
        self.frontend_attributes.remove(GPU_COMPILER_MARK);
        // JAX's CPU compiler leaves no mark to remove.
        if self.is_scheduled && !self.allow_spmd_sharding_propagation_to_output.is_empty() {
            self.frontend_attributes
                .insert(EDITED_MARK.into(), "true".into());
        }
    }

    /// Where text has an attribute, such as `input_output_alias`.
    pub fn span(&self, attribute: &str) -> Option<Range<usize>> {
        self.spans
            .iter()
            .find(|(name, _)| name == attribute)
            .map(|(_, span)| span.clone())
    }
}

impl Module {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// To copy a computation, add a clone of it: writers make names unique.
    pub fn add(&mut self, computation: Computation) -> CompId {
        let id = CompId(self.computations.len() as u32);
        self.computations.push(computation);
        self.order.push(id);
        id
    }

    /// Until [`Module::set_entry`], the computation added last. Readers always set it.
    pub fn entry_id(&self) -> CompId {
        self.entry
            .unwrap_or(CompId((self.computations.len() as u32).saturating_sub(1)))
    }

    pub fn set_entry(&mut self, entry: CompId) {
        self.entry = Some(entry);
    }

    pub fn entry(&self) -> &Computation {
        &self[self.entry_id()]
    }

    pub fn entry_mut(&mut self) -> &mut Computation {
        let entry = self.entry_id();
        &mut self[entry]
    }

    /// What a caller passes and gets, with the header's layouts if it has any.
    pub fn entry_signature(&self) -> Signature {
        self.header
            .entry_layout
            .clone()
            .unwrap_or_else(|| self.entry().signature())
    }

    /// The live computations, as listed.
    pub fn ids(&self) -> &[CompId] {
        &self.order
    }

    /// The live computations, as listed.
    pub fn computations(
        &self,
    ) -> impl DoubleEndedIterator<Item = (CompId, &Computation)> + ExactSizeIterator + Clone {
        self.order.iter().map(|&id| (id, &self[id]))
    }

    /// The live computations, in the order of their ids.
    pub fn computations_mut(&mut self) -> impl Iterator<Item = &mut Computation> {
        let live = &self.order;
        let is_live = move |index: usize| live.binary_search(&CompId(index as u32)).is_ok();
        self.computations
            .iter_mut()
            .enumerate()
            .filter(move |(index, _)| is_live(*index))
            .map(|(_, each)| each)
    }

    /// Every live instruction of every live computation.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.computations().flat_map(|(_, computation)| {
            computation
                .instructions()
                .map(|(_, instruction)| instruction)
        })
    }

    /// The length of a side table indexed by [`CompId::index`].
    pub fn id_limit(&self) -> usize {
        self.computations.len()
    }

    pub fn find(&self, name: &str) -> Option<CompId> {
        self.order.iter().copied().find(|&id| self[id].name == name)
    }

    /// The live computations as listed, except that each comes after those that it calls.
    pub fn post_order(&self) -> Vec<CompId> {
        self.post_order_from(self.order.iter().copied())
    }

    /// `roots` and all that they call, each after those that it calls.
    pub fn post_order_from(&self, roots: impl IntoIterator<Item = CompId>) -> Vec<CompId> {
        let callees = |id: CompId| {
            self[id]
                .instructions()
                .flat_map(|(_, instruction)| instruction.callees())
        };
        arena::post_order(self.id_limit(), roots, callees)
    }

    /// Removes computations, which nothing that stays may call. Says whether any went.
    pub fn retain(&mut self, mut keep: impl FnMut(CompId) -> bool) -> bool {
        let before = self.order.len();
        self.order.retain(|&id| keep(id));
        self.order.len() < before
    }

    /// Removes the computations that the entry never reaches. Says whether any went.
    pub fn remove_unreachable(&mut self) -> bool {
        let mut reached = vec![false; self.id_limit()];
        self.post_order_from([self.entry_id()])
            .into_iter()
            .for_each(|id| reached[id.index()] = true);
        self.retain(|id| reached[id.index()])
    }

    /// The proto fields that the IR only carries along, wherever they are.
    pub fn opaque_fields(&self) -> impl Iterator<Item = &OpaqueField> {
        (self.header.opaque_fields.iter())
            .chain(
                self.computations()
                    .flat_map(|(_, computation)| &computation.opaque_fields),
            )
            .chain(self.instructions().flat_map(Instruction::opaque_fields))
    }

    /// Gives one of each name that went.
    pub fn remove_opaque_fields(
        &mut self,
        remove: impl Fn(&OpaqueField) -> bool,
    ) -> Vec<OpaqueField> {
        let removed: BTreeMap<_, _> = self
            .opaque_fields()
            .filter(|field| remove(field))
            .map(|field| (&field.name, field))
            .collect();
        let removed: Vec<_> = removed.into_values().cloned().collect();
        self.header.opaque_fields.retain(|field| !remove(field));
        if removed.is_empty() {
            return removed;
        }
        for computation in self.computations_mut() {
            computation.opaque_fields.retain(|field| !remove(field));
            computation.for_each_mut(|_, instruction| {
                let kept: Vec<_> = instruction
                    .opaque_fields()
                    .iter()
                    .filter(|field| !remove(field))
                    .cloned()
                    .collect();
                instruction.set(attr::OPAQUE_FIELDS, kept);
            });
        }
        removed
    }

    /// [`Computation::rewrite`] on every computation.
    pub fn rewrite(
        &mut self,
        mut rule: impl FnMut(&mut Computation, InstrId) -> Result<Option<InstrId>>,
    ) -> Result<()> {
        self.computations_mut()
            .try_for_each(|computation| computation.rewrite(&mut rule))
    }

    pub fn for_each_instruction(&mut self, mut change: impl FnMut(&mut Instruction)) {
        for computation in self.computations_mut() {
            computation.for_each_mut(|_, instruction| change(instruction));
        }
    }

    /// Takes a computation out to change it while reading the others. Put it back with `module[id]
    /// = computation`.
    pub fn take(&mut self, id: CompId) -> Computation {
        std::mem::replace(&mut self[id], Computation::new(""))
    }
}

impl Index<CompId> for Module {
    type Output = Computation;

    fn index(&self, id: CompId) -> &Computation {
        &self.computations[id.index()]
    }
}

impl IndexMut<CompId> for Module {
    fn index_mut(&mut self, id: CompId) -> &mut Computation {
        &mut self.computations[id.index()]
    }
}

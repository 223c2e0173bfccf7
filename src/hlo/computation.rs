//! A named graph of instructions with one root.
//!
//! Invariant: the list of live instructions is the schedule, if the module has one. A change
//! may leave it out of order; writers follow [`Computation::post_order`], which mends that.

use std::ops::{Index, IndexMut, Range};

use super::{InstrId, Instruction, OpaqueField, Opcode, Signature, UnknownAttribute, arena};
use crate::support::error::Result;

/// The execution thread of a computation that names none.
pub const MAIN_THREAD: &str = "main";

#[derive(Clone, Debug)]
pub struct Computation {
    pub name: String,
    /// `None` is [`MAIN_THREAD`].
    pub execution_thread: Option<String>,
    pub backend_config: Vec<u8>,
    /// Where text has its name.
    pub span: Option<Range<usize>>,
    pub unknown_attributes: Vec<UnknownAttribute>,
    pub opaque_fields: Vec<OpaqueField>,
    /// Removed instructions stay here, so that no id is reused.
    instructions: Vec<Instruction>,
    order: Vec<InstrId>,
    root: Option<InstrId>,
}

/// For each instruction, those that have it as an operand, as of when it was made.
pub struct Users {
    starts: Vec<u32>,
    users: Vec<InstrId>,
}

impl Computation {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            execution_thread: None,
            backend_config: Vec::new(),
            span: None,
            unknown_attributes: Vec::new(),
            opaque_fields: Vec::new(),
            instructions: Vec::new(),
            order: Vec::new(),
            root: None,
        }
    }

    /// Appends an instruction. One without a name is called after its opcode and id.
    #[inline]
    pub fn add(&mut self, mut instruction: Instruction) -> InstrId {
        let id = InstrId(self.instructions.len() as u32);
        if instruction.name.is_empty() {
            instruction.name = compact_str::format_compact!("{}.{}", instruction.opcode, id.0);
        }
        self.instructions.push(instruction);
        self.order.push(id);
        id
    }

    /// Until [`Computation::set_root`], the instruction added last. Readers always set it.
    pub fn root(&self) -> InstrId {
        self.root
            .unwrap_or(InstrId((self.instructions.len() as u32).saturating_sub(1)))
    }

    pub fn set_root(&mut self, root: InstrId) {
        self.root = Some(root);
    }

    /// The live instructions, as listed.
    pub fn ids(&self) -> &[InstrId] {
        &self.order
    }

    /// The live instructions, as listed.
    pub fn instructions(
        &self,
    ) -> impl DoubleEndedIterator<Item = (InstrId, &Instruction)> + ExactSizeIterator + Clone {
        self.order.iter().map(|&id| (id, &self[id]))
    }

    pub fn for_each_mut(&mut self, mut change: impl FnMut(InstrId, &mut Instruction)) {
        self.order
            .iter()
            .for_each(|&id| change(id, &mut self.instructions[id.index()]));
    }

    /// The length of a side table indexed by [`InstrId::index`].
    pub fn id_limit(&self) -> usize {
        self.instructions.len()
    }

    pub fn find(&self, name: &str) -> Option<InstrId> {
        self.order
            .iter()
            .copied()
            .find(|&id| self[id].name() == name)
    }

    /// By parameter number. Takes a pass over all instructions.
    pub fn parameters(&self) -> Vec<InstrId> {
        let mut parameters: Vec<_> = self
            .order
            .iter()
            .copied()
            .filter(|&id| self[id].opcode == Opcode::Parameter)
            .collect();
        parameters.sort_by_key(|&id| self[id].parameter_number());
        parameters
    }

    /// Takes a pass over all instructions.
    pub fn signature(&self) -> Signature {
        let parameters = self
            .parameters()
            .into_iter()
            .map(|id| self[id].shape.clone())
            .collect();
        Signature {
            parameters,
            result: self[self.root()].shape.clone(),
        }
    }

    /// The live instructions as listed, except that each comes after its operands and control
    /// predecessors.
    pub fn post_order(&self) -> Vec<InstrId> {
        self.post_order_from(self.order.iter().copied())
    }

    /// `roots` and all that they depend on, each after its operands and control predecessors.
    pub fn post_order_from(&self, roots: impl IntoIterator<Item = InstrId>) -> Vec<InstrId> {
        arena::post_order(self.id_limit(), roots, |id| self[id].predecessors())
    }

    /// Lists the instructions in [`Computation::post_order`].
    pub fn restore_order(&mut self) {
        self.order = self.post_order();
    }

    /// Makes these the live instructions, in this order.
    pub fn set_order(&mut self, order: Vec<InstrId>) {
        self.order = order;
    }

    /// Removes instructions, which nothing that stays may use. Says whether any went.
    pub fn retain(&mut self, mut keep: impl FnMut(InstrId) -> bool) -> bool {
        let before = self.order.len();
        self.order.retain(|&id| keep(id));
        self.order.len() < before
    }

    /// Changes every operand, every control predecessor and the root, in one pass.
    pub fn map_uses(&mut self, mut change: impl FnMut(InstrId) -> InstrId) {
        self.root = Some(change(self.root()));
        self.for_each_mut(|_, instruction| instruction.map_predecessors(&mut change));
    }

    /// Removes `old`, and makes its users use `new`. Takes a pass over all instructions,
    /// so replace many at once with [`Computation::map_uses`].
    pub fn replace(&mut self, old: InstrId, new: InstrId) {
        self.map_uses(|id| if id == old { new } else { id });
        self.retain(|id| id != old);
    }

    /// Shows `rule` each instruction once, after its operands. What `rule` gives takes that
    /// instruction's place.
    pub fn rewrite(
        &mut self,
        mut rule: impl FnMut(&mut Self, InstrId) -> Result<Option<InstrId>>,
    ) -> Result<()> {
        let mut replacements: Vec<Option<InstrId>> = vec![None; self.id_limit()];
        let root = self.root();
        self.set_root(root);
        for id in self.post_order() {
            self[id].map_predecessors(|earlier| replacements[earlier.index()].unwrap_or(earlier));
            replacements[id.index()] = rule(self, id)?;
        }
        self.set_root(replacements[root.index()].unwrap_or(root));
        self.retain(|id| replacements.get(id.index()).is_none_or(Option::is_none));
        if self.id_limit() > replacements.len() {
            self.restore_order();
        }
        Ok(())
    }

    pub fn users(&self) -> Users {
        let mut edges: Vec<(InstrId, InstrId)> = self
            .instructions()
            .flat_map(|(user, instruction)| {
                instruction
                    .operands
                    .iter()
                    .map(move |&operand| (operand, user))
            })
            .collect();
        edges.sort_by_key(|&(operand, _)| operand);
        edges.dedup();
        let mut starts = vec![0; self.id_limit() + 1];
        edges
            .iter()
            .for_each(|(operand, _)| starts[operand.index() + 1] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        Users {
            starts,
            users: edges.into_iter().map(|(_, user)| user).collect(),
        }
    }
}

impl Index<InstrId> for Computation {
    type Output = Instruction;

    fn index(&self, id: InstrId) -> &Instruction {
        &self.instructions[id.index()]
    }
}

impl IndexMut<InstrId> for Computation {
    fn index_mut(&mut self, id: InstrId) -> &mut Instruction {
        &mut self.instructions[id.index()]
    }
}

/// Each user once, as listed.
impl Index<InstrId> for Users {
    type Output = [InstrId];

    fn index(&self, id: InstrId) -> &[InstrId] {
        &self.users[self.starts[id.index()] as usize..self.starts[id.index() + 1] as usize]
    }
}

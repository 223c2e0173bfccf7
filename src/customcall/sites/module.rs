//! The custom calls of a module in the IR.

use crate::customcall::call::{Call, CallSignature, Rewrites, Sites};
use crate::hlo::{CompId, InstrId, Module, Opcode, Shape, attr};
use crate::support::error::Result;

pub struct ModuleSites<'m> {
    module: &'m Module,
    calls: Vec<Call>,
    ids: Vec<(CompId, InstrId)>,
}

/// Rewrites that no longer borrow their module.
pub struct Changes(Vec<((CompId, InstrId), Call)>);

impl<'m> ModuleSites<'m> {
    pub fn new(module: &'m Module) -> Self {
        let mut sites = Self {
            module,
            calls: Vec::new(),
            ids: Vec::new(),
        };
        for (computation_id, computation) in module.computations() {
            for (id, instruction) in computation
                .instructions()
                .filter(|(_, each)| each.opcode == Opcode::CustomCall)
            {
                sites.ids.push((computation_id, id));
                sites.calls.push(Call {
                    target: instruction.custom_call_target().to_owned(),
                    version: instruction.api_version(),
                    config: instruction.backend_config().to_vec(),
                    has_side_effect: instruction.custom_call_has_side_effect(),
                    calls_computations: !instruction.called_computations().is_empty(),
                    operand_count: instruction.operands.len(),
                    span: instruction.opcode_span(),
                });
            }
        }
        sites
    }

    /// Where a call is.
    pub fn id(&self, index: usize) -> (CompId, InstrId) {
        self.ids[index]
    }

    pub fn locate(&self, rewrites: Rewrites) -> Changes {
        Changes(
            rewrites
                .into_iter()
                .map(|(index, call)| (self.ids[index], call))
                .collect(),
        )
    }
}

impl Changes {
    /// Says whether there were any.
    pub fn apply(self, module: &mut Module) -> bool {
        let changed = !self.0.is_empty();
        for ((computation, id), call) in self.0 {
            let instruction = &mut module[computation][id];
            instruction.set(attr::CUSTOM_CALL_TARGET, call.target);
            instruction.set(attr::API_VERSION, call.version);
            instruction.set(attr::BACKEND_CONFIG, call.config);
            instruction.set(attr::CUSTOM_CALL_HAS_SIDE_EFFECT, call.has_side_effect);
        }
        changed
    }
}

impl Sites for ModuleSites<'_> {
    fn calls(&self) -> &[Call] {
        &self.calls
    }

    fn source_line(&self, index: usize) -> Option<String> {
        let module = self.module;
        let caller = |&(callee, _): &(CompId, InstrId)| {
            module.computations().find_map(|(owner, computation)| {
                let mut all = computation.instructions();
                let (id, _) = all.find(|(_, each)| each.callees().any(|each| each == callee))?;
                Some((owner, id))
            })
        };
        let callers = std::iter::successors(Some(self.ids[index]), caller).take(module.ids().len());
        let places = callers.filter_map(|(owner, id)| {
            module
                .header
                .stack_frames
                .source_of(module[owner][id].metadata()?)
        });
        let (file, line) = crate::hlo::users_place(places)?;
        Some(format!("{file}:{line}"))
    }

    fn signature(&self, index: usize) -> Result<CallSignature> {
        let (computation, id) = self.ids[index];
        let (computation, call) = (&self.module[computation], &self.module[computation][id]);
        let aliases = call.output_to_operand_aliasing().to_vec();
        let (operands, result) = match call.operand_layout_constraints() {
            Some(constraints) => (
                Shape::tuple(constraints.0.iter().cloned()),
                call.shape.clone(),
            ),
            // Without constraints, a kernel sees every buffer in row-major layout.
            None => {
                let operands = call
                    .operands
                    .iter()
                    .map(|&operand| computation[operand].shape.with_default_layout());
                (Shape::tuple(operands), call.shape.with_default_layout())
            }
        };
        Ok(CallSignature {
            operands: as_arrays(&operands),
            result: as_arrays(&result),
            aliases,
        })
    }
}

/// A kernel cannot tell a buffer shape, `b(f32[2])`, from its array.
fn as_arrays(shape: &Shape) -> Shape {
    match shape.buffer_array() {
        Some(array) => array.clone(),
        None if shape.is_tuple() => Shape::tuple(shape.tuple_elements().iter().map(as_arrays)),
        None => shape.clone(),
    }
}

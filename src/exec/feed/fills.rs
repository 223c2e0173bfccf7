//! Chooses values for generated parameters from what the module does with them.
//!
//! Indices stay in range, loops stay short, sort keys differ, reductions start from their
//! identity, divisors and roots get positive numbers, and a deep network keeps its scale.

use rustc_hash::FxHashMap;

use crate::backends::Port;
use crate::hlo::*;
use crate::tensor::Fill;

const LOOP_BOUND: Fill = Fill::Integers(1, 8);
const POSITIVE: Fill = Fill::Uniform(0.5, 1.5);
/// So many convolutions with plain weights can overflow.
const DEEP_NETWORK: usize = 8;

/// For the leaves of one value, by their number, what its users need.
type LeafFills = FxHashMap<usize, Fill>;

/// A fill for each parameter of a module whose parameters are arrays.
pub fn for_parameters(module: &Module) -> Vec<Fill> {
    let conditions: Vec<CompId> = module
        .instructions()
        .filter_map(Instruction::condition)
        .collect();
    let convolutions = module
        .instructions()
        .filter(|each| each.opcode == Opcode::Convolution);
    let is_deep = convolutions.count() >= DEEP_NETWORK;
    let mut by_computation: Vec<Vec<LeafFills>> = vec![Vec::new(); module.id_limit()];
    for id in module.post_order_from([module.entry_id()]) {
        let mut flow = Flow {
            module,
            computation: &module[id],
            callees: &by_computation,
            is_deep,
            wants: FxHashMap::default(),
        };
        for user in module[id].post_order().into_iter().rev() {
            if conditions.contains(&id) {
                flow.bound_loop(&module[id][user]);
            }
            flow.visit(user);
        }
        let mut wants = flow.wants;
        by_computation[id.index()] = module[id]
            .parameters()
            .iter()
            .map(|parameter| wants.remove(parameter).unwrap_or_default())
            .collect();
    }
    by_computation[module.entry_id().index()]
        .iter()
        .map(|wants| wants.get(&0).copied().unwrap_or(Fill::Default))
        .collect()
}

/// Whether StableHLO text has an op that can convert to one that [`Flow::visit`] has a rule for.
pub fn may_apply_to_stablehlo(text: &str, parameters: &[Port]) -> bool {
    const ANY_TYPE: [&str; 11] = [
        "hlo.batch_norm",
        "hlo.log",
        "hlo.power",
        "hlo.rsqrt",
        "hlo.sort",
        "hlo.sqrt",
        "hlo.while",
        "hlo.topk",
        "hlo.dynamic_",
        "TopK",
        // Most of these expand to several ops.
        "chlo.",
    ];
    // An index may be a converted float.
    const INDEXING: [&str; 4] = [
        "gather",
        "scatter",
        "_index_select",
        "hlo.set_dimension_size",
    ];
    const DIVIDING: [&str; 2] = ["hlo.divide", "hlo.remainder"];
    let count = |word: &str| memchr::memmem::find_iter(text.as_bytes(), word).count();
    let has_any = |words: &[&str]| words.iter().any(|word| count(word) > 0);
    let has_integers = parameters.iter().any(|port| port.element.is_integer());
    // Only such a parameter is likely to start a reduction.
    let has_scalars = parameters
        .iter()
        .any(|port| port.dims.iter().all(|&size| size == 1));
    has_any(&ANY_TYPE)
        || has_any(&INDEXING)
        || has_integers && has_any(&DIVIDING)
        || has_scalars && has_any(&["hlo.reduce"])
        || count("hlo.convolution") >= DEEP_NETWORK
}

/// Carries wants from users to operands, within one computation.
struct Flow<'m> {
    module: &'m Module,
    computation: &'m Computation,
    /// What each computation wants of its parameters.
    callees: &'m [Vec<LeafFills>],
    is_deep: bool,
    wants: FxHashMap<InstrId, LeafFills>,
}

impl Flow<'_> {
    fn visit(&mut self, id: InstrId) {
        use Opcode::*;
        let computation = self.computation;
        let callees = self.callees;
        let user = &computation[id];
        let operands = &user.operands[..];
        let dims = |operand: usize| computation[operands[operand]].shape.dimensions();
        let own = self.wants.get(&id).cloned().unwrap_or_default();
        match user.opcode {
            Bitcast | Broadcast | Concatenate | Convert | Copy | OptimizationBarrier | Reshape
            | Reverse | Slice | Transpose => {
                operands
                    .iter()
                    .for_each(|&operand| self.pass(operand, &own));
            }
            // JAX wraps negative indices with a select.
            Select => operands[1..]
                .iter()
                .for_each(|&operand| self.pass(operand, &own)),
            GetTupleElement => {
                let first = computation[operands[0]]
                    .shape
                    .leaves_before(user.tuple_index().as_slice());
                own.iter()
                    .for_each(|(leaf, &fill)| self.want_leaf(operands[0], first + leaf, fill));
            }
            Tuple if !own.is_empty() => {
                let leaves = operands.iter().flat_map(|&operand| {
                    (0..computation[operand].shape.leaves().len()).map(move |leaf| (operand, leaf))
                });
                for (number, (operand, leaf)) in leaves.enumerate() {
                    own.get(&number)
                        .into_iter()
                        .for_each(|&fill| self.want_leaf(operand, leaf, fill));
                }
            }
            Call | Fusion | While => {
                for wanted in user.callees().map(|callee| &callees[callee.index()]) {
                    operands
                        .iter()
                        .zip(wanted)
                        .for_each(|(&operand, wants)| self.pass(operand, wants));
                }
            }
            Conditional => {
                for (&operand, branch) in operands[1..].iter().zip(user.branch_computations()) {
                    callees[branch.index()]
                        .iter()
                        .for_each(|wants| self.pass(operand, wants));
                }
            }
            DynamicSlice => self.want_corner(&operands[1..], dims(0), user.shape.dimensions()),
            DynamicUpdateSlice => self.want_corner(&operands[2..], dims(0), dims(1)),
            Gather => {
                let room = user
                    .start_index_map()
                    .iter()
                    .map(|&axis| dims(0)[axis as usize] - user.slice_sizes()[axis as usize]);
                self.want_index(operands[1], room.min());
            }
            Scatter => {
                let arrays = operands.len() / 2;
                let is_window = |axis: &i64| {
                    !user.inserted_window_dims().contains(axis)
                        && !user.input_batching_dims().contains(axis)
                };
                let window: FxHashMap<i64, i64> = (0..)
                    .filter(is_window)
                    .zip(
                        user.update_window_dims()
                            .iter()
                            .map(|&axis| dims(arrays + 1)[axis as usize]),
                    )
                    .collect();
                let room = user
                    .scatter_dims_to_operand_dims()
                    .iter()
                    .map(|axis| dims(0)[*axis as usize] - window.get(axis).unwrap_or(&1));
                self.want_index(operands[arrays], room.min());
            }
            SetDimensionSize => self.want(
                operands[1],
                Fill::Integers(1, dims(0)[user.dimensions()[0] as usize]),
            ),
            DynamicReshape => operands[1..]
                .iter()
                .zip(user.shape.dimensions())
                .for_each(|(&size, &bound)| self.want(size, Fill::Constant(bound as f64))),
            Sort | TopK => self.want(operands[0], Fill::Distinct),
            Reduce | ReduceWindow if operands.len() == 2 => {
                self.want_identity(operands[1], user.to_apply())
            }
            SelectAndScatter => self.want_identity(operands[2], user.scatter()),
            Log | Rsqrt | Sqrt | Power if user.shape.element_type().is_float() => {
                self.want(operands[0], POSITIVE)
            }
            BatchNormInference => self.want(operands[4], POSITIVE),
            BatchNormGrad => self.want(operands[3], POSITIVE),
            // A variance reaches its root behind an epsilon or an average. A square is positive by
            // itself.
            Add | Multiply | Divide
                if own.get(&0) == Some(&POSITIVE) && operands[0] != operands[1] =>
            {
                operands
                    .iter()
                    .for_each(|&operand| self.want(operand, POSITIVE));
            }
            Convolution if self.is_deep && user.shape.element_type().is_float() => {
                let outputs = user
                    .dim_labels()
                    .map_or(1, |labels| dims(1)[labels.kernel_output_feature as usize]);
                let inputs =
                    computation[operands[1]].shape.element_count() as f64 / outputs.max(1) as f64;
                // The variance of each sum is then that of one input.
                let bound = (3.0 / inputs).sqrt().min(0.5);
                self.want(operands[1], Fill::Uniform(-bound, bound));
            }
            Divide | Remainder if user.shape.element_type().is_integer() => {
                self.want(operands[1], Fill::Integers(1, 9))
            }
            _ => {}
        }
    }

    /// The side of a loop's test that must catch up starts at zero, and the other is small.
    fn bound_loop(&mut self, test: &Instruction) {
        let (Some(direction), &[left, right]) = (test.direction(), &test.operands[..]) else {
            return;
        };
        let (low, high) = if matches!(direction, Direction::Gt | Direction::Ge) {
            (right, left)
        } else {
            (left, right)
        };
        self.want(low, Fill::Constant(0.0));
        self.want(high, LOOP_BOUND);
    }

    fn want_corner(&mut self, indices: &[InstrId], whole: &[i64], part: &[i64]) {
        let rooms = whole.iter().zip(part).map(|(whole, part)| whole - part);
        match indices {
            [vector] => self.want_index(*vector, rooms.min()),
            scalars => scalars
                .iter()
                .zip(rooms)
                .for_each(|(&index, room)| self.want_index(index, Some(room))),
        }
    }

    fn want_index(&mut self, operand: InstrId, greatest: Option<i64>) {
        self.want(operand, Fill::Integers(0, greatest.unwrap_or(0).max(0)));
    }

    fn want_identity(&mut self, operand: InstrId, reducer: Option<CompId>) {
        let identity = match reducer.map(|id| self.module[id][self.module[id].root()].opcode) {
            Some(Opcode::Multiply) => 1.0,
            Some(Opcode::Maximum) => f64::NEG_INFINITY,
            Some(Opcode::Minimum) => f64::INFINITY,
            Some(Opcode::And) if self.computation[operand].shape.element_type().is_signed() => -1.0,
            Some(Opcode::And) => f64::INFINITY,
            _ => 0.0,
        };
        self.want(operand, Fill::Constant(identity));
    }

    fn pass(&mut self, operand: InstrId, wants: &LeafFills) {
        wants
            .iter()
            .for_each(|(&leaf, &fill)| self.want_leaf(operand, leaf, fill));
    }

    fn want(&mut self, operand: InstrId, fill: Fill) {
        self.want_leaf(operand, 0, fill);
    }

    /// Ranges narrow each other, and a constant beats a range, which beats the rest.
    fn want_leaf(&mut self, operand: InstrId, leaf: usize, fill: Fill) {
        let wanted = self
            .wants
            .entry(operand)
            .or_default()
            .entry(leaf)
            .or_insert(fill);
        *wanted = match (*wanted, fill) {
            (Fill::Integers(a, b), Fill::Integers(c, d)) => {
                Fill::Integers(a.max(c).min(b.min(d)), b.min(d))
            }
            (kept @ Fill::Constant(_), _) | (_, kept @ Fill::Constant(_)) => kept,
            (kept @ Fill::Integers(..), _) | (_, kept) => kept,
        };
    }
}

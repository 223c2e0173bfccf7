//! Says all that is wrong with a module: its structure, and each instruction's shape.
//!
//! Invariant: accepts whatever XLA's compilers accept, since `run` verifies first.
//! Invariant: a rule sees only well-formed shapes and the right number of fixed operands.
//! Invariant: an instruction is held against the shapes that its operands declare, so one
//! mistake is not reported again all the way down.

mod asynchronous;
mod attributes;
mod callee;
mod collective;
mod control;
mod convolution;
mod custom_call;
mod dot;
mod elementwise;
mod header;
mod indexing;
mod infer;
mod movement;
mod numeric;
mod op;
mod reduction;
mod rule;
mod shapes;
mod sharding;
mod structure;

use super::{Arity, Attr, Computation, InstrId, Module, Opcode};
use crate::support::error::{Error, Result};
pub use infer::infer_shape;
use op::{Context, Op};
pub use rule::Rule;

/// What to let pass that XLA's CPU and GPU compilers refuse.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Floating-point types may stand in for each other, as on a TPU.
    pub mixed_precision: bool,
    /// Attributes that this program does not know are left alone.
    pub unknown_attributes: bool,
    /// So are opcodes that it does not know.
    pub unknown_opcodes: bool,
}

/// Every error, in the order of the text. Their labels still need [`Error::in_source`].
pub fn verify(module: &Module) -> Vec<Error> {
    verify_with(module, Options::default())
}

pub fn verify_with(module: &Module, options: Options) -> Vec<Error> {
    let mut errors = structure::empty_parts(module);
    if !errors.is_empty() {
        return errors;
    }
    let context = Context::new(module, options);
    let mut shapes = shapes::Checked::default();
    let mut constrains_layout = None;
    for (id, computation) in module.computations() {
        structure::computation(&context, id, &mut errors);
        structure::layout_constraints(&context, computation, &mut constrains_layout, &mut errors);
        instructions(&context, computation, &mut shapes, &mut errors);
        asynchronous::pairs(&context, computation, &mut errors);
    }
    structure::call_graph(&context, &mut errors);
    header::check(&context, &mut errors);
    errors.sort_by_key(|error| error.labels().first().map(|(span, _)| span.start));
    errors
}

fn instructions(
    context: &Context,
    computation: &Computation,
    shapes: &mut shapes::Checked,
    errors: &mut Vec<Error>,
) {
    let mut malformed = rustc_hash::FxHashSet::<InstrId>::default();
    for (id, instruction) in computation.instructions() {
        if let Err(error) = shapes.check(&Op::new(context, computation, instruction)) {
            malformed.insert(id);
            errors.push(error);
        }
    }
    for (id, instruction) in computation.instructions() {
        let op = Op::new(context, computation, instruction);
        if !context.options.unknown_attributes && instruction.opcode != Opcode::Unknown {
            unknown_attributes(&op, errors);
        }
        if !malformed.is_empty()
            && instruction
                .operands
                .iter()
                .chain([&id])
                .any(|id| malformed.contains(id))
        {
            continue;
        }
        if instruction.opcode == Opcode::Unknown && !context.options.unknown_opcodes {
            errors
                .push(unknown_opcode(instruction.opcode_name()).at(instruction.opcode_span(), ""));
        }
        errors.extend(by_opcode(&op).err());
        errors.extend(sharding::check(&op).err());
    }
}

pub fn unknown_opcode(word: &str) -> Error {
    let known = Opcode::ALL
        .iter()
        .filter(|&&opcode| opcode != Opcode::Unknown)
        .map(|opcode| opcode.name());
    let error = Error::input(format!(
        "`{}` is not an opcode",
        crate::support::error::clip(word, 60)
    ));
    error
        .with_code("parse::unknown_opcode")
        .suggesting(word, known)
}

fn unknown_attributes(op: &Op, errors: &mut Vec<Error>) {
    for unknown in op.unknown_attributes() {
        let own: Vec<&str> = op.opcode.attributes().map(Attr::name).collect();
        let help = match own.is_empty() {
            true => format!("{} has no attributes of its own", op.opcode),
            false => format!("{} has the attributes {}", op.opcode, own.join(", ")),
        };
        let known = own
            .into_iter()
            .chain(Attr::COMMON.iter().map(|attr| attr.name()));
        let message = format!("{} has no attribute `{}`", op.opcode, unknown.name);
        errors.push(
            op.at_attribute(Rule::UnknownAttribute, Attr::Unknown, message)
                .with_help(help)
                .suggesting(&unknown.name, known),
        );
    }
}

fn by_opcode(op: &Op) -> Result<()> {
    use Opcode::*;
    if let Arity::Fixed(count) = op.opcode.arity() {
        op.expect_operand_count(count)?;
    }
    match op.opcode {
        Abs | Acos | Acosh | Asin | Asinh | Atanh | Cbrt | Ceil | Clz | Cos | Cosh | Erf | Exp
        | Exp2 | Expm1 | Floor | Fma | Log2 | Imag | IsFinite | Log | Log1p | Logistic | Negate
        | Not | PopulationCount | Real | RoundNearestAfz | RoundNearestEven | Rsqrt | Sign
        | Sin | Sinh | Sqrt | Tan | Tanh | Add | And | Atan2 | Complex | Divide | Maximum
        | Minimum | Mulhi | Multiply | Or | Power | Remainder | ShiftLeft
        | ShiftRightArithmetic | ShiftRightLogical | Subtract | Xor => elementwise::arithmetic(op),
        Compare => elementwise::compare(op),
        Select => elementwise::select(op),
        Clamp => elementwise::clamp(op),
        Convert => elementwise::convert(op),
        BitcastConvert => elementwise::bitcast_convert(op),
        StochasticConvert => elementwise::stochastic_convert(op),
        ReducePrecision => elementwise::reduce_precision(op),

        Bitcast => movement::bitcast(op),
        Broadcast => movement::broadcast(op),
        Concatenate => movement::concatenate(op),
        Constant => movement::constant(op),
        Copy | Domain | OptimizationBarrier => op.expect_result(op.operand(0)),
        DynamicReshape => movement::dynamic_reshape(op),
        GetDimensionSize => movement::get_dimension_size(op),
        Iota => movement::iota(op),
        Pad => movement::pad(op),
        Reshape => movement::reshape(op),
        Reverse => movement::reverse(op),
        SetDimensionSize => movement::set_dimension_size(op),
        Shuffle => movement::shuffle(op),
        Slice => movement::slice(op),
        Transpose => movement::transpose(op),

        DynamicSlice => indexing::dynamic_slice(op),
        DynamicUpdateSlice => indexing::dynamic_update_slice(op),
        Gather => indexing::gather(op),
        Scatter => indexing::scatter(op),

        Dot => dot::dot(op),
        DotGeneral => dot::dot_general(op),
        RaggedDot => dot::ragged_dot(op),
        ScaledDot => dot::scaled_dot(op),
        Convolution => convolution::convolution(op),

        Map => reduction::map(op),
        Reduce => reduction::reduce(op),
        ReduceWindow => reduction::reduce_window(op),
        Scan => reduction::scan(op),
        SelectAndScatter => reduction::select_and_scatter(op),
        Sort => reduction::sort(op),
        TopK => reduction::top_k(op),

        BatchNormGrad | BatchNormInference | BatchNormTraining => numeric::batch_norm(op),
        Cholesky => numeric::cholesky(op),
        Fft => numeric::fft(op),
        Rng => numeric::rng(op),
        RngBitGenerator => numeric::rng_bit_generator(op),
        RngGetAndUpdateState => numeric::rng_state(op),
        TriangularSolve => numeric::triangular_solve(op),

        AddDependency => control::add_dependency(op),
        AfterAll => op.expect_result(&super::Shape::token()),
        Call => control::call(op),
        Conditional => control::conditional(op),
        Fusion => control::fusion(op),
        GetTupleElement => control::get_tuple_element(op),
        Parameter => control::parameter(op),
        Tuple => control::tuple(op),
        While => control::while_loop(op),
        CustomCall => custom_call::check(op),

        AllGather | AllGatherStart => collective::all_gather(op),
        AllReduce | AllReduceStart => collective::all_reduce(op),
        AllToAll => collective::all_to_all(op),
        CollectiveBroadcast | CollectiveReduce => collective::rooted(op),
        CollectivePermute | CollectivePermuteStart => collective::permute(op),
        PartitionId | ReplicaId => op.expect_array_result(super::ElementType::U32, &[]),
        RaggedAllToAll => collective::ragged_all_to_all(op),
        ReduceScatter => collective::reduce_scatter(op),

        AllGatherDone | AllReduceDone | CollectivePermuteDone | CopyDone | RecvDone | SendDone => {
            asynchronous::done(op)
        }
        AsyncDone => asynchronous::async_done(op),
        AsyncStart => asynchronous::async_start(op),
        AsyncUpdate => asynchronous::async_update(op),
        CopyStart => asynchronous::copy_start(op),
        Infeed => asynchronous::infeed(op),
        Outfeed => asynchronous::outfeed(op),
        Recv => asynchronous::recv(op),
        Send => asynchronous::send(op),

        Unknown => Ok(()),
    }
}

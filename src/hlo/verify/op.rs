//! An instruction in its surroundings, with the messages and the checks of shapes that all rules share.

use std::cell::OnceCell;
use std::fmt::Display;
use std::ops::{Deref, Range};

use smallvec::SmallVec;

use super::Options;
use super::rule::Rule;
use crate::hlo::{Attr, CompId, Computation, ElementType, InstrId, Instruction, Module, Shape};
use crate::support::error::{Error, Result};

/// Sizes or numbers of dimensions. Valid modules are checked without touching the heap.
pub(super) type Dims = SmallVec<[i64; 8]>;

/// More operands than this are not labelled one by one.
const MOST_LABELS: usize = 4;

pub(super) struct Context<'m> {
    pub module: &'m Module,
    pub options: Options,
    /// By computation.
    parameters: Vec<OnceCell<Vec<InstrId>>>,
    /// When set, the result that a rule expects is kept here instead of being compared.
    inferred: Option<OnceCell<Shape>>,
}

impl<'m> Context<'m> {
    pub fn new(module: &'m Module, options: Options) -> Self {
        Self {
            module,
            options,
            parameters: vec![OnceCell::new(); module.id_limit()],
            inferred: None,
        }
    }

    pub fn inferring(module: &'m Module, options: Options) -> Self {
        Self {
            inferred: Some(OnceCell::new()),
            ..Self::new(module, options)
        }
    }

    pub fn is_inferring(&self) -> bool {
        self.inferred.is_some()
    }

    pub fn into_inferred(self) -> Option<Shape> {
        self.inferred?.into_inner()
    }

    pub fn callee(&self, id: CompId) -> Callee<'_> {
        let computation = &self.module[id];
        Callee {
            computation,
            parameters: self.parameters[id.index()].get_or_init(|| computation.parameters()),
        }
    }
}

/// A computation as its callers see it.
#[derive(Clone, Copy)]
pub(super) struct Callee<'m> {
    pub computation: &'m Computation,
    pub parameters: &'m [InstrId],
}

impl<'m> Callee<'m> {
    pub fn parameter(self, number: usize) -> &'m Instruction {
        &self.computation[self.parameters[number]]
    }

    pub fn root(self) -> &'m Instruction {
        &self.computation[self.computation.root()]
    }
}

/// A family of element types, and its name in a message.
#[derive(Clone, Copy)]
pub(super) struct Types(pub &'static str, pub fn(ElementType) -> bool);

impl Types {
    pub const ANY: Self = Self("an array", |_| true);
    pub const FLOAT: Self = Self("a floating-point type", ElementType::is_float);
    pub const INEXACT: Self = Self("a floating-point or complex type", |of| {
        of.is_float() || of.is_complex()
    });
    pub const INTEGER: Self = Self("an integer type", ElementType::is_integer);
    pub const NUMBER: Self = Self("a numeric type", |of| of != ElementType::Pred);
}

pub(super) struct Op<'m> {
    pub context: &'m Context<'m>,
    pub computation: &'m Computation,
    pub instruction: &'m Instruction,
}

impl Deref for Op<'_> {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        self.instruction
    }
}

/// Errors.
impl<'m> Op<'m> {
    pub fn new(
        context: &'m Context,
        computation: &'m Computation,
        instruction: &'m Instruction,
    ) -> Self {
        Self {
            context,
            computation,
            instruction,
        }
    }

    #[cold]
    pub fn error(
        &self,
        rule: Rule,
        span: Option<Range<usize>>,
        message: impl Display,
        label: &str,
    ) -> Error {
        // Without a place in a text, the names have to lead to the instruction.
        let within = if span.is_some() {
            String::new()
        } else {
            format!(" in `{}`", self.computation.name)
        };
        let error = rule
            .error(format!("`{}`{within}: {message}", self.name()))
            .at(span, label);
        match self
            .metadata()
            .and_then(|metadata| self.context.module.header.stack_frames.source_of(metadata))
        {
            Some((file, line)) => {
                error.with_help(format!("this instruction came from {file}, line {line}"))
            }
            None => error,
        }
    }

    #[cold]
    pub fn at_attribute(&self, rule: Rule, attr: Attr, message: impl Display) -> Error {
        self.with_operands(
            self.error(rule, self.attribute_span(attr), message, "here"),
            0..self.operands.len(),
        )
    }

    /// `expected` completes "expected ...".
    #[cold]
    pub fn at_operand(&self, rule: Rule, index: usize, expected: impl Display) -> Error {
        let name = self.source(index).name();
        let found = self.operand(index);
        let message = format!(
            "operand {index} (`{name}`) of {}: expected {expected}, found {found}",
            self.opcode
        );
        let involved = if self.operands.len() <= MOST_LABELS {
            0..self.operands.len()
        } else {
            index..index + 1
        };
        self.with_operands(
            self.error(
                rule,
                self.operands_span(),
                message,
                &format!("operand {index}"),
            ),
            involved,
        )
    }

    #[cold]
    pub fn at_result(&self, expected: impl Display) -> Error {
        let message = format!(
            "result of {}: expected {expected}, found {}",
            self.opcode, self.shape
        );
        let error = self.error(
            Rule::ResultShape,
            self.shape_span(),
            message,
            &format!("expected {expected}"),
        );
        self.with_operands(error, 0..self.operands.len())
    }

    #[cold]
    pub fn at_operand_count(&self, expected: impl Display) -> Error {
        let message = format!(
            "operands of {}: expected {expected}, found {}",
            self.opcode,
            self.operands.len()
        );
        self.error(
            Rule::OperandCount,
            self.operands_span(),
            message,
            &format!("expected {expected}"),
        )
    }

    fn with_operands(&self, mut error: Error, indices: Range<usize>) -> Error {
        if error.labels().is_empty() || indices.len() > MOST_LABELS {
            return error;
        }
        for index in indices.clone() {
            if !self.operands[indices.start..index].contains(&self.operands[index]) {
                error = error.at(
                    self.source(index).name_span(),
                    format!("operand {index}: {}", self.operand(index)),
                );
            }
        }
        error
    }
}

/// Operands and the result.
impl<'m> Op<'m> {
    /// The instruction that gives an operand.
    pub fn source(&self, index: usize) -> &'m Instruction {
        &self.computation[self.operands[index]]
    }

    pub fn operand(&self, index: usize) -> &'m Shape {
        &self.source(index).shape
    }

    pub fn operand_shapes(&self) -> impl ExactSizeIterator<Item = &'m Shape> + Clone {
        let computation = self.computation;
        self.instruction
            .operands
            .iter()
            .map(move |&id| &computation[id].shape)
    }

    pub fn expect_operand_count(&self, count: usize) -> Result<()> {
        if self.operands.len() == count {
            Ok(())
        } else {
            Err(self.at_operand_count(count))
        }
    }

    pub fn expect_operands_from(&self, least: usize) -> Result<()> {
        if self.operands.len() >= least {
            Ok(())
        } else {
            Err(self.at_operand_count(format!("at least {least}")))
        }
    }

    pub fn array(&self, index: usize) -> Result<&'m Shape> {
        self.array_of(index, Types::ANY)
    }

    pub fn array_of(&self, index: usize, types: Types) -> Result<&'m Shape> {
        let shape = self.operand(index);
        if shape.is_array() && types.1(shape.element_type()) {
            return Ok(shape);
        }
        Err(self.at_operand(
            Rule::OperandType,
            index,
            if shape.is_array() {
                types.0
            } else {
                Types::ANY.0
            },
        ))
    }

    pub fn same_type(&self, a: ElementType, b: ElementType) -> bool {
        a == b || self.context.options.mixed_precision && a.is_float() && b.is_float()
    }

    pub fn same_shape(&self, a: &Shape, b: &Shape) -> bool {
        a.compatible(b) || self.context.options.mixed_precision && same_but_for_precision(a, b)
    }

    pub fn expect_operand_type(
        &self,
        index: usize,
        element_type: ElementType,
    ) -> Result<&'m Shape> {
        let shape = self.array(index)?;
        if self.same_type(shape.element_type(), element_type) {
            return Ok(shape);
        }
        Err(self.at_operand(
            Rule::OperandType,
            index,
            format!("element type {element_type}"),
        ))
    }

    pub fn expect_operand_sizes(&self, index: usize, sizes: &[i64]) -> Result<()> {
        let shape = self.array(index)?;
        if shape.dimensions() == sizes {
            return Ok(());
        }
        Err(self.at_operand(
            Rule::OperandShape,
            index,
            Shape::array(shape.element_type(), sizes),
        ))
    }

    pub fn expect_operand(
        &self,
        index: usize,
        element_type: ElementType,
        sizes: &[i64],
    ) -> Result<()> {
        self.expect_operand_type(index, element_type)?;
        self.expect_operand_sizes(index, sizes)
    }

    pub fn expect_operand_shape(&self, index: usize, shape: &Shape) -> Result<()> {
        if self.operand(index).compatible(shape) {
            Ok(())
        } else {
            Err(self.at_operand(Rule::OperandShape, index, shape))
        }
    }

    pub fn expect_token(&self, index: usize) -> Result<()> {
        if self.operand(index).is_token() {
            Ok(())
        } else {
            Err(self.at_operand(Rule::OperandType, index, "a token"))
        }
    }

    /// The declared result, where it is an input to the rule.
    pub fn result_array(&self) -> Result<&'m Shape> {
        if self.shape.is_array() {
            Ok(&self.instruction.shape)
        } else {
            Err(self.at_result("an array"))
        }
    }

    pub fn expect_result(&self, expected: &Shape) -> Result<()> {
        if let Some(inferred) = &self.context.inferred {
            inferred.get_or_init(|| expected.clone());
            return Ok(());
        }
        if self.same_shape(&self.shape, expected) {
            Ok(())
        } else {
            Err(self.at_result(expected))
        }
    }

    pub fn expect_array_result(&self, element_type: ElementType, sizes: &[i64]) -> Result<()> {
        if self.shape.element_type() == element_type
            && self.shape.dimensions() == sizes
            && !self.context.is_inferring()
        {
            return Ok(());
        }
        self.expect_result(&Shape::array(element_type, sizes))
    }

    /// One array of these sizes for each type, in a tuple unless there is only one.
    pub fn expect_array_results(&self, types: &[ElementType], sizes: &[i64]) -> Result<()> {
        match types {
            &[only] => self.expect_array_result(only, sizes),
            _ => self.expect_result(&Shape::tuple(
                types.iter().map(|&each| Shape::array(each, sizes)),
            )),
        }
    }
}

fn same_but_for_precision(a: &Shape, b: &Shape) -> bool {
    let left = a.tuple_elements();
    let right = b.tuple_elements();
    if a.is_tuple() && b.is_tuple() {
        return left.len() == right.len()
            && left
                .iter()
                .zip(right)
                .all(|(a, b)| same_but_for_precision(a, b));
    }
    a.compatible(b)
        || a.element_type().is_float()
            && b.element_type().is_float()
            && a.dimensions() == b.dimensions()
}

/// The sizes of the dimensions that are not `named`.
pub(super) fn sizes_without<'a>(
    shape: &'a Shape,
    named: &'a [bool],
) -> impl Iterator<Item = i64> + 'a {
    shape
        .dimensions()
        .iter()
        .zip(named)
        .filter(|&(_, &named)| !named)
        .map(|(&size, _)| size)
}

//! Copies a module out of MLIR into a [`tree::Module`].

use std::cell::OnceCell;

use melior::ir::attribute::{
    ArrayAttribute, Attribute, AttributeLike, BoolAttribute, DenseElementsAttribute,
    DictionaryAttribute, FloatAttribute, IntegerAttribute, StringAttribute, TypeAttribute,
};
use melior::ir::operation::OperationLike;
use melior::ir::{self, BlockLike, BlockRef, OperationRef, RegionLike, TypeLike, ValueLike};
use rustc_hash::FxHashMap;

use super::raw::{self, attribute_text, identifier_text, type_text};
use crate::stablehlo::dialects::Resources;
use crate::stablehlo::input::Input;
use crate::stablehlo::newer;
use crate::stablehlo::sdy::forms::STAND_IN;
use crate::stablehlo::syntax::Cursor;
use crate::stablehlo::tree::{
    self, Dense, Loc, Location, MlirAttr, MlirAttrs, Op, Region, Span, Type, ValueId, element_type,
};
use crate::support::error::Result;

pub fn copy(module: &ir::Module, input: &Input) -> Result<tree::MlirModule> {
    let mut copier = Copier {
        source: module,
        input,
        values: FxHashMap::default(),
        types: FxHashMap::default(),
        locations: FxHashMap::default(),
        printed: &OnceCell::new(),
        resources: None,
        out: tree::MlirModule::default(),
    };
    let Op {
        attrs, mut regions, ..
    } = copier.op(module.as_operation())?;
    Ok(tree::MlirModule {
        attrs,
        ops: regions.pop().unwrap_or_default().ops,
        ..copier.out
    })
}

/// The maps are keyed by MLIR's addresses.
struct Copier<'m, 'c> {
    source: &'m ir::Module<'c>,
    input: &'m Input<'m>,
    values: FxHashMap<usize, ValueId>,
    types: FxHashMap<usize, Type>,
    locations: FxHashMap<usize, Loc>,
    /// The module's text, made only when it is bytecode with resources.
    printed: &'m OnceCell<String>,
    resources: Option<Resources<'m>>,
    out: tree::MlirModule,
}

impl Copier<'_, '_> {
    fn op(&mut self, op: OperationRef) -> Result<Op> {
        let mut copy = Op {
            name: newer::own_name(&identifier_text(op.name())).to_owned(),
            operands: op.operands().map(|operand| self.value(operand)).collect(),
            results: op
                .results()
                .map(|result| self.value(result.into()))
                .collect(),
            attrs: MlirAttrs(
                op.attributes()
                    .map(|(name, value)| (identifier_text(name), self.attr(value)))
                    .collect(),
            ),
            regions: Vec::new(),
            location: self.location(op.location()),
            offset: raw::position(op.location()).and_then(|position| self.input.offset(position)),
        };
        for region in op.regions() {
            match region.first_block() {
                Some(block) if block.next_in_region().is_some() => {
                    return Err(copy.error("has several blocks"));
                }
                Some(block) => copy.regions.push(self.block(block)?),
                // The empty region that `sdy::forms` adds.
                None if copy.name.starts_with("sdy.") => {}
                None => copy.regions.push(Region::default()),
            }
        }
        Ok(copy)
    }

    fn block(&mut self, block: BlockRef) -> Result<Region> {
        let arguments = (0..block.argument_count()).filter_map(|index| block.argument(index).ok());
        let arguments = arguments
            .map(|argument| {
                (
                    self.value(argument.into()),
                    self.location(argument.location()),
                )
            })
            .collect();
        let ops = std::iter::successors(block.first_operation(), |op| op.next_in_block());
        let ops = ops.filter(|op| op.discardable_attribute(STAND_IN).is_err());
        Ok(Region {
            arguments,
            ops: ops.map(|op| self.op(op)).collect::<Result<_>>()?,
        })
    }

    fn value(&mut self, value: ir::Value) -> ValueId {
        let address = value.to_raw().ptr.addr();
        if let Some(&known) = self.values.get(&address) {
            return known;
        }
        let ty = self.ty(value.r#type());
        *self.values.entry(address).or_insert(self.out.add_value(ty))
    }

    fn ty(&mut self, ty: ir::Type) -> Type {
        self.types
            .entry(ty.to_raw().ptr.addr())
            .or_insert_with(|| Type::parse(&type_text(ty)))
            .clone()
    }

    fn attr(&mut self, attr: Attribute) -> MlirAttr {
        if let Ok(boolean) = BoolAttribute::try_from(attr) {
            MlirAttr::Bool(boolean.value())
        } else if let Ok(integer) = IntegerAttribute::try_from(attr) {
            let ty = type_text(attr.r#type());
            MlirAttr::Int(
                if ty.starts_with('u') {
                    integer.unsigned_value() as i64
                } else {
                    integer.signed_value()
                },
                ty,
            )
        } else if let Ok(float) = FloatAttribute::try_from(attr) {
            MlirAttr::Float(float.value(), type_text(attr.r#type()))
        } else if let Ok(string) = StringAttribute::try_from(attr) {
            MlirAttr::String(raw::string_bytes(string))
        } else if let Ok(ty) = TypeAttribute::try_from(attr) {
            MlirAttr::Type(self.ty(ty.value()))
        } else if let Ok(list) = ArrayAttribute::try_from(attr) {
            MlirAttr::List(
                (0..list.len())
                    .filter_map(|index| list.element(index).ok())
                    .map(|item| self.attr(item))
                    .collect(),
            )
        } else if let Ok(dictionary) = DictionaryAttribute::try_from(attr) {
            let entries = (0..dictionary.len()).filter_map(|index| dictionary.element(index).ok());
            MlirAttr::Dict(MlirAttrs(
                entries
                    .map(|(name, value)| (identifier_text(name), self.attr(value)))
                    .collect(),
            ))
        } else if let Some(dense) = attr.is_elements().then(|| self.dense(attr)).flatten() {
            MlirAttr::Dense(dense)
        } else {
            MlirAttr::parse(&attribute_text(attr))
        }
    }

    fn dense(&mut self, attr: Attribute) -> Option<Dense> {
        let Type::Tensor(ty) = self.ty(attr.r#type()) else {
            return None;
        };
        let width = element_type(&ty.element)?.byte_width();
        let data = match DenseElementsAttribute::try_from(attr) {
            // MLIR's versions disagree on whether stored booleans are packed.
            Ok(dense) if ty.element == "i1" => {
                let count = if dense.is_splat() { 1 } else { dense.len() };
                (0..count)
                    .map(|index| dense.bool_element(index).ok().map(u8::from))
                    .collect::<Option<_>>()?
            }
            Ok(_) => raw::dense_bytes(attr, width)?,
            Err(_) => self
                .resource(attr)
                .filter(|data| Some(data.len()) == ty.element_count().map(|n| n * width))?,
        };
        Some(Dense { ty, data })
    }

    /// The bytes of a `dense_resource<name>`. The C API gives them for some types only; the
    /// printer, for all.
    fn resource(&mut self, attr: Attribute) -> Option<Vec<u8>> {
        let reference = attribute_text(attr);
        let name = Cursor::new(reference.strip_prefix("dense_resource")?, 0).group('<')?;
        let (source, printed) = (self.source, self.printed);
        let text = self.input.as_text();
        let text = text.unwrap_or_else(|| printed.get_or_init(|| raw::module_text(source, false)));
        let resources = self.resources.get_or_insert_with(|| Resources::of(text));
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair[0])? << 4 | digit(pair[1])?) as u8);
        let digits = resources.get(name)?.as_bytes();
        digits.chunks_exact(2).map(byte).collect()
    }

    fn location(&mut self, location: ir::Location) -> Loc {
        let address = location.to_raw().ptr.addr();
        if let Some(&known) = self.locations.get(&address) {
            return known;
        }
        let copy = if location.is_name() {
            Location::Name(
                identifier_text(location.name_value()),
                self.location(location.name_child_location()),
            )
        } else if location.is_call_site() {
            let [callee, caller] = [location.call_site_callee(), location.call_site_caller()]
                .map(|at| self.location(at));
            Location::CallSite { callee, caller }
        } else if location.is_fused() {
            Location::Fused(
                (0..location.fused_num_locations())
                    .map(|at| self.location(location.fused_location(at)))
                    .collect(),
            )
        } else if location.is_file_line_col_range() && raw::position(location).is_none() {
            Location::File(Span {
                file: identifier_text(location.file_line_col_range_filename()),
                line: location.file_line_col_range_start_line() as u32,
                column: location.file_line_col_range_start_column() as u32,
                end_line: location.file_line_col_range_end_line() as u32,
                end_column: location.file_line_col_range_end_column() as u32,
            })
        } else {
            return None;
        };
        *self
            .locations
            .entry(address)
            .or_insert(self.out.add_location(copy))
    }
}

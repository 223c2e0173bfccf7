//! Decodes the ops, regions and locations of a bytecode file.

use rustc_hash::FxHashMap;

use super::bytes::Reader;
use super::tables::{OpName, TableEntry, Tables, since};
use super::{Header, damaged, opset, sdy, upgrade};
use crate::stablehlo::tree::{
    Loc, Location, MlirAttr, MlirAttrs, MlirModule, Op, Region, Span, Type, ValueId,
};
use crate::support::error::Result;

/// The bits that say which parts an op has.
mod has {
    pub const ATTRIBUTES: u8 = 0x01;
    pub const RESULTS: u8 = 0x02;
    pub const OPERANDS: u8 = 0x04;
    pub const SUCCESSORS: u8 = 0x08;
    pub const REGIONS: u8 = 0x10;
    pub const USE_LISTS: u8 = 0x20;
    pub const PROPERTIES: u8 = 0x40;
}

pub fn read(header: Header) -> Result<MlirModule> {
    let tables = Tables::read(header)?;
    let mut decoder = Decoder {
        tables: &tables,
        module: MlirModule::default(),
        locations: FxHashMap::default(),
        scope: Vec::new(),
        next: 0,
    };
    let top = decoder.block(&mut { tables.ir }, "")?;
    match <[Op; 1]>::try_from(top.ops) {
        Ok(
            [
                Op {
                    name,
                    attrs,
                    mut regions,
                    ..
                },
            ],
        ) if name == "builtin.module" => Ok(MlirModule {
            attrs,
            ops: regions.pop().unwrap_or_default().ops,
            ..decoder.module
        }),
        _ => Err(damaged("it does not hold one module")),
    }
}

struct Decoder<'t, 'b> {
    tables: &'t Tables<'b>,
    module: MlirModule,
    locations: FxHashMap<usize, Loc>,
    /// The values that operands can name. A region reserves its slots when it starts.
    scope: Vec<Option<ValueId>>,
    /// The slot of the current region's next value.
    next: usize,
}

impl<'b> Decoder<'_, 'b> {
    fn define(&mut self, value: ValueId) -> Result<ValueId> {
        *self
            .scope
            .get_mut(self.next)
            .ok_or_else(|| damaged("a region has too many values"))? = Some(value);
        self.next += 1;
        Ok(value)
    }

    fn define_typed(&mut self, ty: Type) -> Result<ValueId> {
        let value = self.module.add_value(ty);
        self.define(value)
    }

    fn region(&mut self, ir: &mut Reader<'b>, parent: &str) -> Result<Region> {
        match ir.varint()? {
            0 => return Ok(Region::default()),
            1 => {}
            _ => return Err(damaged("a region has several blocks")),
        }
        let start = self.scope.len();
        let outer_next = self.next;
        let values = ir.count()?;
        self.tables.spend(8 * values)?;
        self.scope.resize(start + values, None);
        self.next = start;
        let region = { self.tables }.nested(|| self.block(ir, parent));
        self.scope.truncate(start);
        self.next = outer_next;
        region
    }

    fn block(&mut self, ir: &mut Reader<'b>, parent: &str) -> Result<Region> {
        let (op_count, has_arguments) = ir.flagged()?;
        let mut region = Region::default();
        if has_arguments {
            let optional = self.tables.format >= since::OPTIONAL_ARGUMENT_LOCATIONS;
            region.arguments = ir.list(|ir| {
                let (ty, located) = if optional {
                    ir.flagged()?
                } else {
                    (ir.index()?, true)
                };
                Ok((
                    self.define_typed(self.tables.ty(ty)?)?,
                    if located {
                        self.location(ir.index()?)?
                    } else {
                        None
                    },
                ))
            })?;
            if self.tables.format >= since::USE_LISTS && ir.byte()? != 0 {
                skip_use_lists(ir, region.arguments.len())?;
            }
        }
        for _ in 0..op_count {
            let op = self.op(ir)?;
            // Casts join `vhlo` ops to those of other dialects. Both sides have the same type here.
            if let ("builtin.unrealized_conversion_cast", [input], [_]) =
                (&*op.name, &*op.operands, &*op.results)
            {
                self.scope[self.next - 1] = Some(*input);
            } else {
                region.ops.push(upgrade::upgrade(op, parent, &self.module)?);
            }
        }
        Ok(region)
    }

    fn op(&mut self, ir: &mut Reader<'b>) -> Result<Op> {
        let tables = self.tables;
        let name = tables.op_name(ir)?;
        let mask = ir.byte()?;
        let mut op = Op {
            name: name.name.clone(),
            location: self.location(ir.index()?)?,
            ..Op::default()
        };
        if mask & has::ATTRIBUTES != 0 {
            op.attrs = dictionary(tables.read_attr(ir)?)?;
        }
        if mask & has::PROPERTIES != 0 {
            op.attrs
                .0
                .splice(..0, self.properties(name, tables.properties(ir)?)?.0);
        }
        let types = if mask & has::RESULTS != 0 {
            ir.list(|ir| tables.read_type(ir))?
        } else {
            Vec::new()
        };
        if mask & has::OPERANDS != 0 {
            let undefined = || damaged("a value is used before it is defined");
            op.operands = ir.list(|ir| {
                self.scope
                    .get(ir.index()?)
                    .copied()
                    .flatten()
                    .ok_or_else(undefined)
            })?;
        }
        if mask & has::SUCCESSORS != 0 {
            return Err(damaged("an op branches to another block"));
        }
        if mask & has::USE_LISTS != 0 {
            skip_use_lists(ir, types.len())?;
        }
        op.results = types
            .into_iter()
            .map(|ty| self.define_typed(ty))
            .collect::<Result<_>>()?;
        if mask & has::REGIONS != 0 {
            let (count, isolated) = ir.flagged()?;
            let mut section = if isolated && tables.format >= since::NESTED_SECTIONS {
                Some(ir.section()?.1)
            } else {
                None
            };
            let outer = isolated.then(|| std::mem::take(&mut self.scope));
            let ir = section.as_mut().unwrap_or(ir);
            op.regions = (0..count)
                .map(|_| self.region(ir, &op.name))
                .collect::<Result<_>>()?;
            if let Some(outer) = outer {
                self.scope = outer;
            }
        }
        Ok(op)
    }

    fn properties(&self, op: &OpName, mut data: Reader) -> Result<MlirAttrs> {
        if !op.registered {
            return dictionary(self.tables.read_attr(&mut data)?);
        }
        let mut counter = data;
        let count = std::iter::from_fn(|| counter.varint().ok()).count();
        if op
            .name
            .strip_prefix("vhlo.")
            .is_some_and(|name| super::since(opset::kind_of(name)).is_none())
        {
            // Only an op's definition has the names of its properties.
            let property = |number| {
                Ok((
                    format!("property{number}"),
                    self.tables.read_attr(&mut data)?,
                ))
            };
            return (0..count)
                .map(property)
                .collect::<Result<_>>()
                .map(MlirAttrs);
        }
        let names = match op.name.split_once('.') {
            Some(("builtin", "module")) => Some(vec!["sym_name?", "sym_visibility?"]),
            Some(("sdy", name)) => {
                sdy::properties(name, count).map(|names| names.split(' ').collect())
            }
            Some(("vhlo", name)) => opset::Form::named(name).map(|form| form.sorted_attrs()),
            _ => None,
        };
        // MLIR 24 stores more for a module than the two that all versions have.
        let names = names.filter(|names| names.len() == count || op.name == "builtin.module");
        let mut attrs = MlirAttrs::default();
        for name in names.ok_or_else(|| damaged(format_args!("the op `{}` is unknown", op.name)))? {
            let index = if name.ends_with('?') {
                data.optional()?
            } else {
                Some(data.index()?)
            };
            if let Some(index) = index {
                attrs.set(name.trim_end_matches('?'), self.tables.attr(index)?);
            }
        }
        Ok(attrs)
    }

    fn location(&mut self, index: usize) -> Result<Loc> {
        if let Some(&known) = self.locations.get(&index) {
            return Ok(known);
        }
        let TableEntry::Encoded {
            dialect: "builtin",
            mut data,
        } = self.tables.attr_entry(index)?
        else {
            return Ok(None);
        };
        let location = { self.tables }.nested(|| self.decode_location(&mut data))?;
        let location = location.and_then(|location| self.module.add_location(location));
        self.locations.insert(index, location);
        Ok(location)
    }

    fn decode_location(&mut self, data: &mut Reader) -> Result<Option<Location>> {
        let span = |file, numbers: &[u64]| {
            let [line, column, end_line, end_column] = match *numbers {
                [line, column, end_line, end_column] => [line, column, end_line, end_column],
                [line, column, end_column] => [line, column, line, end_column],
                [line, column] => [line, column, line, column],
                [line] => [line, 0, line, 0],
                _ => [0; 4],
            }
            .map(|number| number as u32);
            Location::File(Span {
                file,
                line,
                column,
                end_line,
                end_column,
            })
        };
        Ok(Some(match data.varint()? {
            10 => Location::CallSite {
                callee: self.location(data.index()?)?,
                caller: self.location(data.index()?)?,
            },
            11 => span(
                self.tables.read_text(data)?,
                &[data.varint()?, data.varint()?],
            ),
            12 | 13 => Location::Fused(data.list(|data| self.location(data.index()?))?),
            14 => Location::Name(self.tables.read_text(data)?, self.location(data.index()?)?),
            22 => span(self.tables.read_text(data)?, &data.list(Reader::varint)?),
            _ => return Ok(None),
        }))
    }
}

fn dictionary(attr: MlirAttr) -> Result<MlirAttrs> {
    if let MlirAttr::Dict(attrs) = attr {
        Ok(attrs)
    } else {
        Err(damaged("an op's attributes are not a dictionary"))
    }
}

/// The order of a value's uses means nothing to a program.
fn skip_use_lists(ir: &mut Reader, values: usize) -> Result<()> {
    for _ in 0..if values > 1 { ir.count()? } else { 1 } {
        if values > 1 {
            ir.varint()?;
        }
        for _ in 0..ir.flagged()?.0 {
            ir.varint()?;
        }
    }
    Ok(())
}

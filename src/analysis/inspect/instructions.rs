//! One flat table of instructions, as JSON lines or as CSV.

use std::io::{self, Write};

use compact_str::ToCompactString;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Costs;
use crate::analysis::origin::Origins;
use crate::hlo::{Module, Shape};
use crate::support::error::{Error, Result};
use crate::support::table::spreadsheet_text;

#[derive(Clone, Copy, PartialEq)]
pub enum RowFormat {
    JsonLines,
    Csv,
}

/// The field names are the keys and the columns.
#[derive(Serialize)]
struct Row<'a> {
    file: &'a str,
    computation: &'a str,
    name: &'a str,
    opcode: &'a str,
    shape: &'a str,
    operands: Vec<&'a str>,
    operand_shapes: Vec<&'a str>,
    users: Vec<&'a str>,
    /// This and `bytes` are of one execution.
    flops: u64,
    bytes: u64,
    /// 0 inside a fusion or a reduction, whose own row has the cost.
    executions: u64,
    scope: Option<&'a str>,
    source: Option<&'a str>,
}

pub const CSV_HEADING: &str = "file,computation,name,opcode,shape,operands,operand_shapes,users,\
                               flops,bytes,executions,scope,source\n";

/// A row for every instruction of every computation.
pub fn instruction_rows(file: &str, module: &Module, format: RowFormat) -> Result<Vec<u8>> {
    let mut table = Vec::new();
    let written = match format {
        RowFormat::JsonLines => each_row(file, module, |row| {
            serde_json::to_writer(&mut table, row)?;
            table.write_all(b"\n")
        }),
        RowFormat::Csv => {
            let mut writer = csv::Writer::from_writer(&mut table);
            each_row(file, module, |row| Ok(row.write_csv(&mut writer)?))
                .and_then(|()| writer.flush())
        }
    };
    written.map_err(|error| Error::environment(format!("cannot write the table: {error}")))?;
    Ok(table)
}

fn each_row(
    file: &str,
    module: &Module,
    mut write: impl FnMut(&Row<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let costs = Costs::of(module);
    // Instructions share few shapes, and printing one takes longer than all else in its row.
    let mut shapes: FxHashMap<usize, String> = FxHashMap::default();
    for instruction in module.instructions() {
        let shape = &instruction.shape;
        shapes
            .entry(shape.address())
            .or_insert_with(|| shape.to_string());
    }
    let spell = |shape: &Shape| shapes[&shape.address()].as_str();
    // Each element of a loop's state would repeat the whole tuple, which is quadratic.
    let spell_operand = |shape: &Shape| {
        if shape.is_tuple() {
            "tuple"
        } else {
            spell(shape)
        }
    };
    let origins = Origins::new(module);
    for (id, computation) in module.computations() {
        let users = computation.users();
        for (at, instruction) in computation.instructions() {
            let operands = instruction.operands.iter().map(|&it| &computation[it]);
            let cost = costs.own(computation, instruction);
            let provenance = origins.of(id, at);
            write(&Row {
                file,
                computation: &computation.name,
                name: instruction.name(),
                opcode: instruction.opcode_name(),
                shape: spell(&instruction.shape),
                operands: operands.clone().map(|it| it.name()).collect(),
                operand_shapes: operands.map(|it| spell_operand(&it.shape)).collect(),
                users: users[at].iter().map(|&it| computation[it].name()).collect(),
                flops: cost.flops,
                bytes: cost.bytes,
                executions: costs.runs(id),
                scope: provenance.scope.as_deref(),
                source: provenance.source.as_deref(),
            })?;
        }
    }
    Ok(())
}

impl Row<'_> {
    /// The items of a list are joined by `;`.
    fn write_csv(&self, writer: &mut csv::Writer<impl Write>) -> csv::Result<()> {
        let mut cell = |text: &str| writer.write_field(&*spreadsheet_text(text));
        for text in [
            self.file,
            self.computation,
            self.name,
            self.opcode,
            self.shape,
        ] {
            cell(text)?;
        }
        for list in [&self.operands, &self.operand_shapes, &self.users] {
            cell(&list.join(";"))?;
        }
        for number in [self.flops, self.bytes, self.executions] {
            cell(&number.to_compact_string())?;
        }
        cell(self.scope.unwrap_or_default())?;
        cell(self.source.unwrap_or_default())?;
        writer.write_record(None::<&str>)
    }
}

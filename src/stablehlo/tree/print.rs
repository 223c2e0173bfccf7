//! Prints a module as text that MLIR and the plugins parse: ops in generic form, functions in their
//! own.

use std::fmt::{self, Display, Formatter, Write};

use super::{Loc, Location, MlirAttr, MlirAttrs, MlirModule, Op, Region, Span, Type, ValueId};
use crate::stablehlo::scan;
use crate::stablehlo::syntax::{join, quote};

/// `{:#}` marks locations as unknown even when all are, so that MLIR does not point them into this
/// text.
impl Display for MlirModule {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            module: self,
            out,
            depth: 0,
        };
        for (index, location) in self.locations.iter().enumerate() {
            writeln!(
                printer.out,
                "#loc{index} = loc({})",
                location_text(location)
            )?;
        }
        printer.out.write_str("module")?;
        if let Some(name) = self.attrs.text("sym_name") {
            write!(printer.out, " @{}", scan::symbol(name))?;
        }
        printer.attributes(&self.attrs, &["sym_name"])?;
        printer.out.write_str(" {\n")?;
        printer.ops(&self.ops)?;
        writeln!(printer.out, "}}{}", printer.location(None))
    }
}

impl MlirModule {
    /// Its ops alone, to go into another module's text. It must have no locations.
    pub fn ops_text(&self) -> String {
        fmt::from_fn(|out| {
            Printer {
                module: self,
                out,
                depth: 0,
            }
            .ops(&self.ops)
        })
        .to_string()
    }
}

fn reference(location: Loc) -> String {
    location.map_or("unknown".to_owned(), |index| format!("#loc{index}"))
}

fn location_text(location: &Location) -> String {
    match location {
        Location::File(Span {
            file,
            line,
            column,
            end_line,
            end_column,
        }) => {
            let start = format!("{}:{line}:{column}", quote(file));
            if (line, column) == (end_line, end_column) {
                start
            } else {
                format!("{start} to {end_line}:{end_column}")
            }
        }
        Location::Name(name, None) => quote(name),
        Location::Name(name, child) => format!("{}({})", quote(name), reference(*child)),
        Location::CallSite { callee, caller } => {
            format!("callsite({} at {})", reference(*callee), reference(*caller))
        }
        Location::Fused(parts) => format!("fused[{}]", join(parts.iter().copied().map(reference))),
    }
}

impl Display for ValueId {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "%v{}", self.0)
    }
}

struct Printer<'p, 'f> {
    module: &'p MlirModule,
    out: &'p mut Formatter<'f>,
    depth: usize,
}

impl Printer<'_, '_> {
    fn location(&self, location: Loc) -> String {
        let is_shown = self.out.alternate() || !self.module.locations.is_empty();
        if is_shown {
            format!(" loc({})", reference(location))
        } else {
            String::new()
        }
    }

    fn indent(&mut self) -> fmt::Result {
        write!(self.out, "{:1$}", "", 2 * self.depth)
    }

    fn attributes(&mut self, attrs: &MlirAttrs, shown: &[&str]) -> fmt::Result {
        let rest: MlirAttrs = attrs
            .iter()
            .filter(|(name, _)| !shown.contains(name))
            .map(|(n, v)| (n, v.clone()))
            .collect();
        if rest.0.is_empty() {
            Ok(())
        } else {
            write!(self.out, " attributes {{{rest}}}")
        }
    }

    fn ops(&mut self, ops: &[Op]) -> fmt::Result {
        self.depth += 1;
        for op in ops {
            self.indent()?;
            match (
                op.name.as_str(),
                op.attrs.get("function_type"),
                op.region(0),
            ) {
                ("func.func", Some(MlirAttr::Type(Type::Function(_, results))), Ok(body)) => {
                    self.function(op, results, body)
                }
                _ => self.generic(op),
            }?;
            writeln!(self.out, "{}", self.location(op.location))?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn function(&mut self, op: &Op, results: &[Type], body: &Region) -> fmt::Result {
        let attrs = |list, index| match op.attrs_of(list, index) {
            Some(attrs) if !attrs.0.is_empty() => format!(" {{{attrs}}}"),
            _ => String::new(),
        };
        let arguments = join(body.arguments.iter().enumerate().map(
            |(index, &(value, location))| {
                format!(
                    "{value}: {}{}{}",
                    self.module.type_of(value),
                    attrs("arg_attrs", index),
                    self.location(location)
                )
            },
        ));
        let results = join(
            results
                .iter()
                .enumerate()
                .map(|(index, ty)| format!("{ty}{}", attrs("res_attrs", index))),
        );
        let visibility = op
            .attrs
            .text("sym_visibility")
            .map_or(String::new(), |visibility| format!("{visibility} "));
        write!(
            self.out,
            "func.func {visibility}@{}({arguments}) -> ({results})",
            scan::symbol(op.symbol())
        )?;
        self.attributes(
            &op.attrs,
            &[
                "sym_name",
                "sym_visibility",
                "function_type",
                "arg_attrs",
                "res_attrs",
            ],
        )?;
        self.out.write_str(" {\n")?;
        self.ops(&body.ops)?;
        self.indent()?;
        self.out.write_char('}')
    }

    fn generic(&mut self, op: &Op) -> fmt::Result {
        if !op.results.is_empty() {
            write!(self.out, "{} = ", join(&op.results))?;
        }
        write!(self.out, "{}({})", quote(&op.name), join(&op.operands))?;
        for (index, region) in op.regions.iter().enumerate() {
            self.out
                .write_str(if index == 0 { " ({\n" } else { ", {\n" })?;
            if !region.arguments.is_empty() {
                let argument = |&(value, at)| {
                    format!(
                        "{value}: {}{}",
                        self.module.type_of(value),
                        self.location(at)
                    )
                };
                let arguments = join(region.arguments.iter().map(argument));
                self.indent()?;
                writeln!(self.out, "^bb0({arguments}):")?;
            }
            self.ops(&region.ops)?;
            self.indent()?;
            self.out.write_str(if index + 1 == op.regions.len() {
                "})"
            } else {
                "}"
            })?;
        }
        if !op.attrs.0.is_empty() {
            write!(self.out, " {{{}}}", op.attrs)?;
        }
        write!(
            self.out,
            " : {}",
            Type::Function(
                self.module.types_of(&op.operands),
                self.module.types_of(&op.results)
            )
        )
    }
}

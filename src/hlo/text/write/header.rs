//! The `HloModule` line, and the tables that follow it.

use std::fmt::{self, Write};

use super::{PrintOptions, Printer, print_with, push_name};
use crate::hlo::quoting::Quoted;
use crate::hlo::{Joined, LogMode, StackFrames, names};

impl Printer<'_> {
    pub(super) fn header(&mut self) -> fmt::Result {
        let module = self.module;
        let header = &self.module.header;
        self.out += "HloModule ";
        let name = if self.options.canonical {
            "module".into()
        } else {
            names::legal(&module.name)
        };
        push_name(&mut self.out, &PrintOptions::short(), &name);
        self.out += if header.is_scheduled {
            ", is_scheduled=true"
        } else {
            ""
        };
        if !header.aliases.is_empty() {
            self.list(
                [", input_output_alias={ ", ", ", " }"],
                &header.aliases,
                |printer, alias| {
                    let output = Joined(&alias.output_index, ",");
                    let index = Joined(&alias.parameter_index, ",");
                    write!(
                        printer.out,
                        "{{{output}}}: ({}, {{{index}}}, {})",
                        alias.parameter, alias.kind
                    )
                },
            )?;
        }
        if !header.donors.is_empty() {
            self.list(
                [", buffer_donor={ ", ", ", " }"],
                &header.donors,
                |printer, (parameter, index)| {
                    write!(printer.out, "({parameter}, {{{}}})", Joined(index, ","))
                },
            )?;
        }
        self.out += if header.alias_passthrough_params {
            ", alias_passthrough_params=true"
        } else {
            ""
        };
        let layout = if self.options.canonical {
            Some(module.entry_signature())
        } else {
            header.entry_layout.clone()
        };
        if let Some(layout) = layout
            && self.options.layouts
        {
            write!(self.out, ", entry_computation_layout={{{layout:#}}}")?;
        }
        for (side, allowed) in [
            (
                "parameters",
                &header.allow_spmd_sharding_propagation_to_parameters,
            ),
            ("output", &header.allow_spmd_sharding_propagation_to_output),
        ] {
            if !allowed.is_empty() {
                write!(
                    self.out,
                    ", allow_spmd_sharding_propagation_to_{side}={{{}}}",
                    Joined(allowed, ",")
                )?;
            }
        }
        for (name, count) in [
            ("replica_count", header.replica_count),
            ("num_partitions", header.num_partitions),
        ] {
            if count != 1 {
                write!(self.out, ", {name}={count}")?;
            }
        }
        if !header.frontend_attributes.is_empty() {
            self.out += ", frontend_attributes=";
            self.frontend_attributes(&header.frontend_attributes)?;
        }
        self.backend_config(&header.backend_config)?;
        self.unknown_attributes(&header.unknown_attributes)?;
        if self.options.metadata {
            self.debug_tables()?;
            self.stack_frames(&header.stack_frames)?;
        }
        self.out.write_char('\n')
    }

    pub(super) fn debug_tables(&mut self) -> fmt::Result {
        let header = &self.module.header;
        if !header.recoveries.is_empty() {
            self.list(
                [", origin_recovery_table={\n  ", "\n  ", "\n}"],
                &header.recoveries,
                |printer, recovery| {
                    write!(printer.out, "{} : {}", recovery.old, recovery.new)?;
                    let Some(module) = &recovery.module else {
                        return Ok(());
                    };
                    write!(
                        printer.out,
                        ", {}",
                        Quoted(print_with(module, printer.options).as_bytes())
                    )
                },
            )?;
        }
        if header.debug_logs.is_empty() {
            return Ok(());
        }
        self.list(
            [",\ndebug_attributes={\n  ", ",\n  ", "\n}"],
            &header.debug_logs,
            |printer, (array, logs)| {
                printer.list([&format!("{array}:("), ",", ")"], logs, |printer, log| {
                    let mode = if log.mode == LogMode::None {
                        String::new()
                    } else {
                        format!("log_mode={},", log.mode)
                    };
                    let partitioned = if log.partitioned {
                        ",partitioned=true"
                    } else {
                        ""
                    };
                    write!(
                        printer.out,
                        "{{{mode}callback_id={}{partitioned},op_id={}}}",
                        log.callback_id, log.op_id
                    )
                })
            },
        )
    }

    fn stack_frames(&mut self, tables: &StackFrames) -> fmt::Result {
        if *tables == StackFrames::default() {
            return Ok(());
        }
        for (title, names) in [
            ("FileNames", &tables.file_names),
            ("FunctionNames", &tables.function_names),
        ] {
            write!(self.out, "\n\n{title}")?;
            (1..).zip(names).try_for_each(|(id, name)| {
                write!(self.out, "\n{id} {}", Quoted(name.as_bytes()))
            })?;
        }
        self.out += "\n\nFileLocations";
        for (id, at) in (1..).zip(&tables.locations) {
            write!(
                self.out,
                "\n{id} {{file_name_id={} function_name_id={} ",
                at.file_name_id, at.function_name_id
            )?;
            write!(
                self.out,
                "line={} end_line={} column={} end_column={}}}",
                at.line, at.end_line, at.column, at.end_column
            )?;
        }
        self.out += "\n\nStackFrames";
        (1..).zip(&tables.frames).try_for_each(|(id, frame)| {
            let parent = frame.parent_id.wrapping_add(1);
            write!(
                self.out,
                "\n{id} {{file_location_id={} parent_frame_id={parent}}}",
                frame.location_id
            )
        })
    }
}

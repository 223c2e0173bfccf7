//! Turns a [`Module`] into HLO text that XLA reads back as the same module.

mod header;
mod instruction;
mod literal;
mod sharding;
mod values;

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use crate::hlo::quoting::Quoted;
use crate::hlo::{Attr, CompId, Computation, InstrId, Module, Shape, names};

#[derive(Clone, Debug)]
pub struct PrintOptions {
    /// `%` before names.
    pub percent: bool,
    /// `(x: f32[2]) -> f32[]` after a computation's name.
    pub signatures: bool,
    pub operand_shapes: bool,
    pub layouts: bool,
    /// Metadata, origins, statistics and the tables behind them.
    pub metadata: bool,
    /// Constants of more elements print as `{...}`.
    pub most_elements: Option<u64>,
    /// Numbers everything in an order that depends on the graph alone.
    pub canonical: bool,
}

impl Default for PrintOptions {
    /// XLA's usual form, with nothing left out.
    fn default() -> Self {
        Self {
            percent: true,
            signatures: true,
            operand_shapes: false,
            layouts: true,
            metadata: true,
            most_elements: None,
            canonical: false,
        }
    }
}

impl PrintOptions {
    /// The form of XLA's own tests.
    pub fn short() -> Self {
        Self {
            percent: false,
            signatures: false,
            metadata: false,
            ..Self::default()
        }
    }

    /// Equal for modules that differ only in names, order and metadata.
    pub fn canonical() -> Self {
        Self {
            canonical: true,
            ..Self::short()
        }
    }

    /// One short line for an instruction, for messages.
    pub fn brief() -> Self {
        Self {
            layouts: false,
            most_elements: Some(10),
            ..Self::short()
        }
    }
}

pub fn print(module: &Module) -> String {
    print_with(module, &PrintOptions::default())
}

pub fn print_with(module: &Module, options: &PrintOptions) -> String {
    Printer::new(module, options).finish(Printer::module)
}

/// One instruction, under its own name and without `ROOT`.
pub fn instruction_text(
    module: &Module,
    computation: &Computation,
    id: InstrId,
    options: &PrintOptions,
) -> String {
    Printer::new(module, options).finish(|printer| printer.instruction(computation, id))
}

/// The value of one of an instruction's attributes; empty when it is not set.
pub fn attribute_text(
    module: &Module,
    computation: &Computation,
    id: InstrId,
    attr: Attr,
    options: &PrintOptions,
) -> String {
    let value = computation[id].value(attr);
    Printer::new(module, options)
        .finish(|printer| value.map_or(Ok(()), |value| printer.value(computation, attr, value)))
}

/// The header's tables of recoveries and debug logs, each after a comma.
pub fn debug_tables_text(module: &Module) -> String {
    Printer::new(module, &PrintOptions::default()).finish(Printer::debug_tables)
}

/// What only a proto has a place for, besides [`Module::opaque_fields`].
pub fn losses(module: &Module) -> Vec<String> {
    let sharded = [
        (
            "spmd_parameters_shardings",
            !module.header.spmd_parameter_shardings.is_empty(),
        ),
        (
            "spmd_output_sharding",
            module.header.spmd_output_sharding.is_some(),
        ),
    ];
    sharded
        .iter()
        .filter(|(_, is_set)| *is_set)
        .map(|(name, _)| format!("HloModuleProto.{name}"))
        .collect()
}

struct Printer<'a> {
    module: &'a Module,
    options: &'a PrintOptions,
    out: String,
    /// By [`Shape::address`].
    shapes: FxHashMap<usize, String>,
    /// The names that differ from the module's.
    computation_names: FxHashMap<CompId, String>,
    instruction_names: FxHashMap<InstrId, String>,
    /// The steps of this computation's async operations that print as sugar, with what they wrap.
    sugared: FxHashMap<InstrId, CompId>,
}

impl<'a> Printer<'a> {
    fn new(module: &'a Module, options: &'a PrintOptions) -> Self {
        Self {
            module,
            options,
            out: Default::default(),
            shapes: Default::default(),
            computation_names: Default::default(),
            instruction_names: Default::default(),
            sugared: Default::default(),
        }
    }

    fn finish(mut self, write: impl FnOnce(&mut Self) -> fmt::Result) -> String {
        // Writing to a string cannot fail.
        let _ = write(&mut self);
        self.out
    }

    fn module(&mut self) -> fmt::Result {
        let module = self.module;
        let hidden = instruction::sugared_computations(module, self.options);
        let mut order = if self.options.canonical {
            self.canonical_computations()
        } else {
            module.post_order()
        };
        order.retain(|id| !hidden[id.index()]);
        self.computation_names = match self.options.canonical {
            true => order
                .iter()
                .enumerate()
                .map(|(number, &id)| (id, format!("computation_{number}")))
                .collect(),
            false => names::mend(order.iter().map(|&id| (id, module[id].name.as_str()))),
        };
        self.header()?;
        order
            .into_iter()
            .try_for_each(|id| self.computation(id, &hidden))
    }

    /// Callees before callers, as a walk from the entry's root meets them.
    fn canonical_computations(&self) -> Vec<CompId> {
        let module = self.module;
        let roots = std::iter::once(module.entry_id()).chain(module.ids().iter().copied());
        crate::hlo::arena::post_order(module.id_limit(), roots, |id| {
            self.order(&module[id])
                .into_iter()
                .flat_map(move |each| module[id][each].callees())
        })
    }

    fn order(&self, computation: &Computation) -> Vec<InstrId> {
        if !self.options.canonical || self.module.header.is_scheduled {
            return computation.post_order();
        }
        let roots = computation
            .parameters()
            .into_iter()
            .chain([computation.root()]);
        computation.post_order_from(roots.chain(computation.ids().iter().copied()))
    }

    fn computation(&mut self, id: CompId, hidden: &[bool]) -> fmt::Result {
        let computation = &self.module[id];
        let order = self.order(computation);
        self.instruction_names = match self.options.canonical {
            true => order
                .iter()
                .enumerate()
                .map(|(number, &id)| (id, format!("tmp_{number}")))
                .collect(),
            false => names::mend(
                computation
                    .instructions()
                    .map(|(id, instruction)| (id, instruction.name())),
            ),
        };
        self.sugared = instruction::sugared_steps(computation, &order, hidden);
        self.out += if id == self.module.entry_id() {
            "\nENTRY "
        } else {
            "\n"
        };
        self.computation_name(id);
        if self.options.signatures {
            self.out += " (";
            for (index, parameter) in computation.parameters().into_iter().enumerate() {
                let name = self
                    .instruction_names
                    .get(&parameter)
                    .map_or(computation[parameter].name(), String::as_str);
                write!(
                    self.out,
                    "{}{name}: {}",
                    if index > 0 { ", " } else { "" },
                    computation[parameter].shape
                )?;
            }
            write!(self.out, ") -> {}", computation[computation.root()].shape)?;
        }
        self.out += " {\n";
        for each in order {
            self.out += if each == computation.root() {
                "  ROOT "
            } else {
                "  "
            };
            self.instruction(computation, each)?;
            self.out.push('\n');
        }
        self.out.push('}');
        if let Some(thread) = &computation.execution_thread {
            write!(self.out, ", execution_thread={}", Quoted(thread.as_bytes()))?;
        }
        self.backend_config(&computation.backend_config)?;
        self.unknown_attributes(&computation.unknown_attributes)?;
        self.out.write_char('\n')
    }

    fn computation_name(&mut self, id: CompId) {
        push_name(
            &mut self.out,
            self.options,
            self.computation_names
                .get(&id)
                .unwrap_or(&self.module[id].name),
        );
    }

    fn instruction_name(&mut self, computation: &Computation, id: InstrId) {
        let name = self
            .instruction_names
            .get(&id)
            .map_or(computation[id].name(), String::as_str);
        push_name(&mut self.out, self.options, name);
    }

    /// Only for shapes that the module holds, since the cache goes by address.
    fn shape(&mut self, shape: &Shape) {
        let spell = || {
            if self.options.layouts {
                format!("{shape:#}")
            } else {
                shape.to_string()
            }
        };
        self.out += self.shapes.entry(shape.address()).or_insert_with(spell);
    }

    fn list<T>(
        &mut self,
        [open, separator, close]: [&str; 3],
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        self.out += open;
        for (index, each) in items.into_iter().enumerate() {
            self.out += if index > 0 { separator } else { "" };
            item(self, each)?;
        }
        self.out.write_str(close)
    }
}

fn push_name(out: &mut String, options: &PrintOptions, name: &str) {
    if options.percent || KEYWORDS.contains(&name) {
        out.push('%');
    }
    out.push_str(name);
}

/// XLA reads these as names only after a `%`.
const KEYWORDS: &[&str] = &[
    "true",
    "false",
    "inf",
    "nan",
    "HloModule",
    "ENTRY",
    "ROOT",
    "FileLocations",
    "FileNames",
    "FunctionNames",
    "StackFrames",
    "maximal",
    "replicated",
    "manual",
    "last_tile_dim_replicate",
    "shard_as",
    "shard_like",
    "unknown",
    "unreduced",
];

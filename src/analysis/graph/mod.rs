//! Pictures of a module: Graphviz DOT, or a page that needs nothing but a browser.
//!
//! Invariant: whatever comes from the module stays text, and never becomes markup or code.

mod scopes;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::{Value as Json, json};

use crate::hlo::text::{PrintOptions, instruction_text};
use crate::hlo::{CompId, Computation, InstrId, Instruction, Module, Opcode};
use crate::support::error::clip;

const LONGEST_LABEL: usize = 44;
const LONGEST_DETAIL: usize = 4000;

/// The measured milliseconds of instructions. Without any, a picture is coloured by op.
#[derive(Default)]
pub struct Times {
    ms: BTreeMap<String, f64>,
    /// The instructions whose time is that of what they call.
    sums: BTreeSet<String>,
    total_ms: f64,
    most_ms: f64,
}

impl Times {
    /// A loop or a call gets the time of all that it runs.
    pub fn new(module: &Module, mut ms: BTreeMap<String, f64>) -> Self {
        let total_ms = ms.values().sum();
        let mut sums = vec![0.0; module.id_limit()];
        let mut summed = BTreeSet::new();
        for id in module.post_order() {
            for (_, instruction) in module[id].instructions() {
                let inside: f64 = instruction
                    .callees()
                    .map(|callee| sums[callee.index()])
                    .sum();
                if inside > 0.0 {
                    *ms.entry(instruction.name().to_owned()).or_default() += inside;
                    summed.insert(instruction.name().to_owned());
                }
                sums[id.index()] += ms.get(instruction.name()).unwrap_or(&0.0);
            }
        }
        Self {
            most_ms: ms.values().copied().fold(0.0, f64::max),
            ms,
            sums: summed,
            total_ms,
        }
    }

    fn is_one_kernel(&self, instruction: &Instruction) -> bool {
        self.ms.contains_key(instruction.name()) && !self.sums.contains(instruction.name())
    }

    fn labels(&self, module: &Module, instruction: &Instruction) -> [String; 3] {
        let mut labels = labels(module, instruction);
        if let Some(ms) = self.ms.get(instruction.name()) {
            labels[1] += &format!(": {ms:.3} ms, {:.0}%", 100.0 * ms / self.total_ms);
        }
        labels
    }

    /// From white to red.
    fn colour(&self, instruction: &Instruction) -> String {
        if self.most_ms <= 0.0 {
            return colour(instruction.opcode).to_owned();
        }
        let heat = (self.ms.get(instruction.name()).unwrap_or(&0.0) / self.most_ms).sqrt();
        format!(
            "#ff{:02x}{:02x}",
            (255.0 - 165.0 * heat) as u8,
            (255.0 - 195.0 * heat) as u8
        )
    }
}

/// The computation `top` and all that it calls, a cluster each.
pub fn dot(module: &Module, top: CompId, times: &Times) -> String {
    let mut out = format!("digraph {} {{\n", quoted(&module.name));
    out += "  graph [fontname=Helvetica];\n  node [shape=box, style=\"rounded,filled\", \
            fontname=Helvetica, fontsize=10];\n";
    let node =
        |computation: CompId, id: InstrId| format!("n{}_{}", computation.index(), id.index());
    let mut is_drawn = vec![false; module.id_limit()];
    let mut calls = String::new();
    is_drawn[top.index()] = true;
    for id in module.post_order_from([top]).into_iter().rev() {
        let computation = &module[id];
        if !is_drawn[id.index()] {
            continue;
        }
        let _ = writeln!(
            out,
            "  subgraph cluster_{} {{\n    label={};",
            id.index(),
            quoted(&computation.name)
        );
        for (each, instruction) in computation.instructions() {
            let label = quoted(&times.labels(module, instruction).join("\n"));
            let border = if each == computation.root() {
                ", peripheries=2"
            } else {
                ""
            };
            let _ = writeln!(
                out,
                "    {} [label={label}, fillcolor=\"{}\"{border}];",
                node(id, each),
                times.colour(instruction)
            );
            for (position, input) in instruction.predecessors().enumerate() {
                let style = match instruction.operands.len() {
                    count if position >= count => " [style=dotted]".to_owned(),
                    1 => String::new(),
                    _ => format!(" [headlabel=\"{position}\", labelfontsize=8]"),
                };
                let _ = writeln!(out, "    {} -> {}{style};", node(id, input), node(id, each));
            }
            if folded(module, instruction).is_some() {
                continue;
            }
            for callee in instruction.callees() {
                is_drawn[callee.index()] = true;
                let _ = writeln!(
                    calls,
                    "  {} -> {} [style=dashed];",
                    node(callee, module[callee].root()),
                    node(id, each)
                );
            }
        }
        out += "  }\n";
    }
    out + &calls + "}\n"
}

fn quoted(text: &str) -> String {
    let text = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .replace('\n', "\\n");
    format!("\"{}\"", text.replace(char::is_control, " "))
}

/// A page that opens on the computation `top`, or else on the module's scopes.
pub fn html(module: &Module, top: Option<CompId>, times: &Times) -> String {
    // The entry first, and callers before what they call.
    let mut order = module.post_order_from(
        [module.entry_id()]
            .into_iter()
            .chain(module.ids().iter().copied()),
    );
    let reached = order
        .iter()
        .position(|&id| id == module.entry_id())
        .map_or(0, |entry| entry + 1);
    order[..reached].reverse();
    let mut numbers = vec![0; module.id_limit()];
    order
        .iter()
        .enumerate()
        .for_each(|(number, id)| numbers[id.index()] = number);
    let computations: Vec<_> = order
        .iter()
        .map(|&id| page_computation(module, &module[id], &numbers, times))
        .collect();
    let places: Vec<_> = order.iter().map(|&id| places(&module[id])).collect();
    let steps = scopes::steps(module, times).into_iter().map(|step| {
        let (number, id) = (numbers[step.at.0.index()], step.at.1);
        let mut step = json!(step);
        step["computation"] = number.into();
        step["place"] = places[number][id.index()].into();
        step
    });
    let data = json!({
        "name": module.name,
        "top": top.map(|top| numbers[top.index()]),
        "computations": computations,
        "steps": Vec::from_iter(steps),
    });
    // `<` occurs only inside JSON's strings, where its escape means the same and cannot end the
    // element.
    let data = data.to_string().replace('<', "\\u003c");
    let page = include_str!("page.html").replace(
        "/*SCRIPT*/",
        concat!(
            include_str!("layout.js"),
            include_str!("scopes.js"),
            include_str!("page.js")
        ),
    );
    page.replacen("/*DATA*/", &data, 1)
}

/// By instruction: its place among the page's nodes.
fn places(computation: &Computation) -> Vec<usize> {
    let mut places = vec![0; computation.id_limit()];
    for (place, id) in computation.post_order().into_iter().enumerate() {
        places[id.index()] = place;
    }
    places
}

fn page_computation(
    module: &Module,
    computation: &Computation,
    numbers: &[usize],
    times: &Times,
) -> Json {
    let order = computation.post_order();
    let places = places(computation);
    let places_of = |ids: &[InstrId]| ids.iter().map(|id| places[id.index()]).collect::<Vec<_>>();
    let options = PrintOptions {
        metadata: true,
        layouts: true,
        ..PrintOptions::brief()
    };
    let nodes = order.iter().map(|&id| {
        let instruction = &computation[id];
        let source = instruction.metadata().and_then(|metadata| module.header.stack_frames.source_of(metadata));
        json!({
            "name": instruction.name(),
            "labels": times.labels(module, instruction),
            "colour": times.colour(instruction),
            "text": clip(&instruction_text(module, computation, id, &options), LONGEST_DETAIL),
            "source": source.map(|(file, line)| format!("{file}:{line}")),
            "operands": places_of(&instruction.operands),
            "waits": places_of(instruction.control_predecessors()),
            "calls": instruction.callees().map(|callee| numbers[callee.index()]).collect::<Vec<_>>(),
        })
    });
    json!({"name": computation.name, "root": places[computation.root().index()], "nodes": nodes.collect::<Vec<_>>()})
}

/// The opcode of a reducer that is one operation on its parameters, which a word can stand for.
fn folded(module: &Module, instruction: &Instruction) -> Option<Opcode> {
    if instruction.opcode == Opcode::Call {
        return None;
    }
    let reducer = &module[instruction.to_apply()?];
    let root = &reducer[reducer.root()];
    (reducer.ids().len() == 3
        && root.opcode.is_commutative()
        && root.operands[..] == reducer.parameters())
    .then_some(root.opcode)
}

/// The name, what it does, and the shape.
fn labels(module: &Module, instruction: &Instruction) -> [String; 3] {
    let detail = match instruction.opcode {
        Opcode::Parameter => instruction
            .parameter_number()
            .map(|number| number.to_string()),
        Opcode::GetTupleElement => instruction.tuple_index().map(|index| index.to_string()),
        Opcode::Constant => instruction
            .literal()
            .filter(|literal| literal.shape().is_scalar())
            .map(ToString::to_string),
        Opcode::Compare => instruction
            .direction()
            .map(|direction| direction.to_string()),
        Opcode::CustomCall => Some(instruction.custom_call_target().to_owned()),
        Opcode::Fusion => instruction.fusion_kind().map(|kind| kind.to_string()),
        Opcode::Call => instruction
            .to_apply()
            .map(|callee| module[callee].name.clone()),
        _ => folded(module, instruction).map(|opcode| opcode.to_string()),
    };
    let opcode = instruction.opcode_name();
    let action = detail.map_or_else(|| opcode.to_owned(), |detail| format!("{opcode} {detail}"));
    [instruction.name(), &action, &instruction.shape.to_string()]
        .map(|text| clip(text, LONGEST_LABEL))
}

fn colour(opcode: Opcode) -> &'static str {
    use Opcode::*;
    match opcode {
        Parameter => "#ffe0b2",
        Constant | Iota => "#eeeeee",
        Dot | DotGeneral | RaggedDot | ScaledDot | Convolution | Cholesky | TriangularSolve
        | Fft => "#90caf9",
        Reduce | ReduceWindow | SelectAndScatter | Scatter | Scan | Sort | TopK => "#e1bee7",
        Call | While | Conditional | Fusion | Map | AsyncStart => "#fff59d",
        CustomCall => "#ffab91",
        _ if !opcode.is_pure() => "#f8bbd0",
        _ if opcode.is_elementwise() => "#ffffff",
        _ => "#dcedc8",
    }
}

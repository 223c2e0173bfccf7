//! Writes random modules that are full of what the passes look for.
//!
//! Every number is a small integer, an infinity or a NaN, so no order of evaluation rounds it.

use std::fmt::Write;

use fastrand::Rng;

const TYPES: [&str; 2] = ["f32", "s32"];
const SHAPE: &str = "[4,4]";

pub fn random_module(seed: u64) -> String {
    write_module(seed, false)
}

/// The CPU plugin expects no fusion in its input, and aborts on some.
pub fn random_fused_module(seed: u64) -> String {
    write_module(seed, true)
}

fn write_module(seed: u64, fuses: bool) -> String {
    let mut writer = Writer {
        random: Rng::with_seed(seed),
        computations: String::new(),
        names: 0,
        fuses,
    };
    let mut entry = Body::default();
    let arguments = writer.emit(&mut entry, "(s32[4,4], (s32[4,4]))", "parameter(0)");
    let boxed = writer.emit(
        &mut entry,
        "(s32[4,4])",
        &format!("get-tuple-element({arguments}), index=1"),
    );
    let limit = writer.constant(&mut entry, 1, "5");
    for (kind, tuple) in [arguments, boxed].into_iter().enumerate() {
        let input = writer.emit(
            &mut entry,
            "s32[4,4]",
            &format!("get-tuple-element({tuple}), index=0"),
        );
        let small = writer.emit(
            &mut entry,
            "s32[4,4]",
            &format!("remainder({input}, {limit})"),
        );
        writer.value(&mut entry, kind, &format!("convert({small})"));
    }
    writer.fill(&mut entry, 40, 2);
    let results = (0..2).flat_map(|kind| {
        entry.values[kind]
            .iter()
            .step_by(2)
            .map(move |name| (kind, name.as_str()))
    });
    let (shapes, names): (Vec<_>, Vec<_>) = results.map(|(kind, name)| (array(kind), name)).unzip();
    let root = format!(
        "  ROOT results = ({}) tuple({})\n",
        shapes.join(", "),
        names.join(", ")
    );
    format!(
        "HloModule random_{seed}\n{}ENTRY main {{\n{}{root}}}\n",
        writer.computations, entry.text
    )
}

fn array(kind: usize) -> String {
    format!("{}{SHAPE}", TYPES[kind])
}

/// A computation in the making, and its arrays by type.
#[derive(Default)]
struct Body {
    text: String,
    values: [Vec<String>; 2],
}

struct Writer {
    random: Rng,
    computations: String,
    names: usize,
    fuses: bool,
}

/// What calls, loops and branches take and give.
const STATE: &str = "(s32[], (f32[4,4], (s32[4,4])))";

impl Writer {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn emit(&mut self, body: &mut Body, shape: &str, operation: &str) -> String {
        let name = self.name();
        writeln!(
            body.text,
            "  {name} = {shape} {operation}, metadata={{op_name=\"{name}\"}}"
        )
        .unwrap();
        name
    }

    fn value(&mut self, body: &mut Body, kind: usize, operation: &str) -> String {
        let name = self.emit(body, &array(kind), operation);
        body.values[kind].push(name.clone());
        name
    }

    fn constant(&mut self, body: &mut Body, kind: usize, value: &str) -> String {
        let scalar = self.emit(
            body,
            &format!("{}[]", TYPES[kind]),
            &format!("constant({value})"),
        );
        self.emit(
            body,
            &array(kind),
            &format!("broadcast({scalar}), dimensions={{}}"),
        )
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    /// Mostly a recent value, so that chains form.
    fn operand(&mut self, body: &mut Body, kind: usize) -> String {
        if self.random.u8(..4) == 0 {
            let value = self.pick(
                [
                    &["0", "-0", "1", "-1", "2", "inf", "-inf", "nan"][..],
                    &["0", "1", "-1", "2"],
                ][kind],
            );
            return self.constant(body, kind, value);
        }
        let values = &body.values[kind];
        values[self
            .random
            .usize(values.len().saturating_sub(4)..values.len())]
        .clone()
    }

    fn finish(&mut self, body: Body) -> String {
        let name = self.name();
        writeln!(self.computations, "{name} {{\n{}}}", body.text).unwrap();
        name
    }

    fn fill(&mut self, body: &mut Body, steps: usize, depth: usize) {
        for _ in 0..steps {
            let kind = self.random.usize(..2);
            let (a, b) = (self.operand(body, kind), self.operand(body, kind));
            match self.random.u8(..if depth > 0 { 12 } else { 10 }) {
                0..4 => self.arithmetic(body, kind, &a, &b),
                4..7 => self.movement(body, kind, &a, &b),
                7 => self.choice(body, kind, &a, &b),
                8 => self.reduction(body, kind, &a),
                9 if self.fuses => self.fusion(body, kind, &a, &b),
                9 => self.arithmetic(body, kind, &a, &a),
                _ => self.control(body, depth - 1),
            }
        }
    }

    fn arithmetic(&mut self, body: &mut Body, kind: usize, a: &str, b: &str) {
        let common = [
            "add", "subtract", "multiply", "maximum", "minimum", "negate", "abs", "copy",
        ];
        let opcode =
            self.pick(&[&common[..], [&[][..], &["and", "or", "xor", "not"]][kind]].concat());
        if ["negate", "abs", "copy", "not"].contains(&opcode) {
            let once = self.value(body, kind, &format!("{opcode}({a})"));
            self.value(body, kind, &format!("{opcode}({once})"));
        } else if opcode == "multiply" {
            let factor = self.pick(&["0", "1", "-1", "2"]);
            let factor = self.constant(body, kind, factor);
            self.value(body, kind, &format!("multiply({factor}, {a})"));
        } else {
            self.value(body, kind, &format!("{opcode}({a}, {b})"));
            self.value(body, kind, &format!("{opcode}({b}, {a})"));
        }
    }

    fn movement(&mut self, body: &mut Body, kind: usize, a: &str, b: &str) {
        let sized = |sizes: &str| format!("{}[{sizes}]", TYPES[kind]);
        let last = match self.random.u8(..5) {
            0 => {
                let mut value = self.emit(body, &sized("2,2,2,2"), &format!("reshape({a})"));
                for _ in 0..2 {
                    let mut order = ["0", "1", "2", "3"];
                    self.random.shuffle(&mut order);
                    let transpose =
                        format!("transpose({value}), dimensions={{{}}}", order.join(","));
                    value = self.emit(body, &sized("2,2,2,2"), &transpose);
                }
                format!("reshape({value})")
            }
            1 => {
                let none = self.emit(
                    body,
                    &sized("0,4"),
                    &format!("slice({a}), slice={{[2:2], [0:4]}}"),
                );
                let joined =
                    format!("concatenate({a}, {none}, {b}, {a}, {b}, {a}), dimensions={{0}}");
                let (joined, start) = (
                    self.emit(body, &sized("20,4"), &joined),
                    self.random.u8(..4),
                );
                let every_other = format!(
                    "slice({joined}), slice={{[{start}:{}:2], [0:4]}}",
                    start + 16
                );
                format!(
                    "slice({}), slice={{[1:8:2], [0:4]}}",
                    self.emit(body, &sized("8,4"), &every_other)
                )
            }
            2 => {
                let part = self.emit(
                    body,
                    &sized("1,2"),
                    &format!("slice({a}), slice={{[1:2], [1:3]}}"),
                );
                let row = self.emit(body, &sized("2"), &format!("reshape({part})"));
                let (inner, outer) = (
                    self.random.u8(..2),
                    self.pick(&["0,1", "0,3", "1,2", "2,3"]),
                );
                let square = self.emit(
                    body,
                    &sized("2,2"),
                    &format!("broadcast({row}), dimensions={{{inner}}}"),
                );
                let spread = format!("broadcast({square}), dimensions={{{outer}}}");
                format!("reshape({})", self.emit(body, &sized("2,2,2,2"), &spread))
            }
            3 => {
                let (first, second) = (self.pick(&["", "0", "1"]), self.pick(&["0", "1"]));
                let once = self.value(body, kind, &format!("reverse({a}), dimensions={{{first}}}"));
                format!("reverse({once}), dimensions={{{second}}}")
            }
            _ => {
                let through =
                    self.pick([&["f64", "bf16"][..], &["s64", "s8", "u32", "pred"]][kind]);
                format!(
                    "convert({})",
                    self.emit(body, &format!("{through}{SHAPE}"), &format!("convert({a})"))
                )
            }
        };
        self.value(body, kind, &last);
    }

    fn choice(&mut self, body: &mut Body, kind: usize, a: &str, b: &str) {
        let (direction, other) = (self.pick(&["EQ", "NE", "LT", "GE"]), self.pick(&[a, b]));
        let mut holds = self.emit(
            body,
            "pred[4,4]",
            &format!("compare({a}, {other}), direction={direction}"),
        );
        if self.random.bool() {
            holds = self.emit(body, "pred[4,4]", &format!("not({holds})"));
        }
        self.value(body, kind, &format!("select({holds}, {a}, {b})"));
    }

    /// A computation of one operation on two parameters.
    fn binary(&mut self, shape: &str, opcode: &str) -> String {
        let mut body = Body::default();
        let (a, b) = (
            self.emit(&mut body, shape, "parameter(0)"),
            self.emit(&mut body, shape, "parameter(1)"),
        );
        self.emit(&mut body, shape, &format!("{opcode}({a}, {b})"));
        self.finish(body)
    }

    fn reduction(&mut self, body: &mut Body, kind: usize, a: &str) {
        let scalar = format!("{}[]", TYPES[kind]);
        let zero = self.emit(body, &scalar, "constant(0)");
        for opcode in ["add", self.pick(&["add", "maximum"])] {
            let reduce = format!(
                "reduce({a}, {zero}), dimensions={{0}}, to_apply={}",
                self.binary(&scalar, opcode)
            );
            let row = self.emit(body, &format!("{}[4]", TYPES[kind]), &reduce);
            self.value(body, kind, &format!("broadcast({row}), dimensions={{1}}"));
        }
    }

    fn fusion(&mut self, body: &mut Body, kind: usize, a: &str, b: &str) {
        let fused = self.binary(&array(kind), "subtract");
        self.value(
            body,
            kind,
            &format!("fusion({a}, {b}), kind=kLoop, calls={fused}"),
        );
    }

    fn pack(&mut self, body: &mut Body, counter: &str) -> String {
        let (float, integer) = (self.operand(body, 0), self.operand(body, 1));
        let boxed = self.emit(body, "(s32[4,4])", &format!("tuple({integer})"));
        let pair = self.emit(
            body,
            "(f32[4,4], (s32[4,4]))",
            &format!("tuple({float}, {boxed})"),
        );
        self.emit(body, STATE, &format!("tuple({counter}, {pair})"))
    }

    /// Gives the counter.
    fn unpack(&mut self, body: &mut Body, state: &str) -> String {
        let pair = self.emit(
            body,
            "(f32[4,4], (s32[4,4]))",
            &format!("get-tuple-element({state}), index=1"),
        );
        let boxed = self.emit(
            body,
            "(s32[4,4])",
            &format!("get-tuple-element({pair}), index=1"),
        );
        self.value(body, 0, &format!("get-tuple-element({pair}), index=0"));
        self.value(body, 1, &format!("get-tuple-element({boxed}), index=0"));
        self.emit(
            body,
            "s32[]",
            &format!("get-tuple-element({state}), index=0"),
        )
    }

    /// A computation from one state to the next.
    fn step(&mut self, depth: usize) -> String {
        let mut body = Body::default();
        let state = self.emit(&mut body, STATE, "parameter(0)");
        let (counter, one) = (
            self.unpack(&mut body, &state),
            self.emit(&mut body, "s32[]", "constant(1)"),
        );
        let next = self.emit(&mut body, "s32[]", &format!("add({counter}, {one})"));
        self.fill(&mut body, 3, depth);
        self.pack(&mut body, &next);
        self.finish(body)
    }

    fn control(&mut self, body: &mut Body, depth: usize) {
        let index = self.random.i8(-1..3);
        let counter = self.emit(body, "s32[]", &format!("constant({index})"));
        let (state, step) = (self.pack(body, &counter), self.step(depth));
        let operation = match self.random.u8(..4) {
            0 => format!("call({state}), to_apply={step}"),
            1 => format!(
                "call({}), to_apply={step}",
                self.emit(body, STATE, &format!("opt-barrier({state})"))
            ),
            2 => format!(
                "conditional({counter}, {state}, {state}), branch_computations={{{step}, {}}}",
                self.step(depth)
            ),
            _ => {
                let mut condition = Body::default();
                let current = self.emit(&mut condition, STATE, "parameter(0)");
                let (counter, end) = (
                    self.unpack(&mut condition, &current),
                    self.emit(&mut condition, "s32[]", "constant(2)"),
                );
                self.emit(
                    &mut condition,
                    "pred[]",
                    &format!("compare({counter}, {end}), direction=LT"),
                );
                format!(
                    "while({state}), condition={}, body={step}",
                    self.finish(condition)
                )
            }
        };
        let result = self.emit(body, STATE, &operation);
        self.unpack(body, &result);
    }
}

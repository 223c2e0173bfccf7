//! The instruction at which a run goes wrong, with the operands that it had.

use std::path::Path;

use super::element::{self, size};
use super::factorization::{self, Routine};
use super::frames::{Frame, Tracer};
use super::symptom::Symptom;
use super::{masks, region};
use crate::analysis::origin::{Origins, Provenance};
use crate::analysis::subgraph::subgraph_and_inputs;
use crate::exec::Program;
use crate::formats::capture::NonFinite;
use crate::hlo::numeric::FloatFormat;
use crate::hlo::{self, Computation, InstrId, Joined, Module, Opcode};
use crate::support::error::{Error, Result, clip};
use crate::support::files;
use crate::support::table::shell_word;
use crate::tensor::{self, Archive, Tensor};

/// One array of an instruction that is no tuple and no part of one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Node {
    pub id: InstrId,
    pub leaf: usize,
}

pub struct Culprit {
    /// It points at the instruction.
    finding: Error,
    /// What to change in the program.
    advice: Option<String>,
    pub(super) kind: Kind,
    /// What made the infinity from which this one makes a NaN.
    pub(super) origin: Option<Box<Culprit>>,
    /// The instruction alone, and its arguments.
    alone: Module,
    arguments: Vec<Tensor>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// It makes a NaN from the infinity in this operand.
    UsesInfinity(InstrId),
    /// Its infinity is a constant or an argument.
    WritesInfinity,
    /// It overflows only because a mask's stand-in is so large.
    OverflowsStandIn,
    Other,
}

/// What there is to say of an instruction.
struct Account {
    headline: String,
    details: Vec<String>,
    advice: Option<String>,
    kind: Kind,
}

/// An instruction with its values.
struct Evaluated<'a> {
    computation: &'a Computation,
    id: InstrId,
    own: &'a Tensor,
    /// Empty unless each is one array.
    operands: Vec<&'a Tensor>,
}

impl Culprit {
    pub(super) fn new(
        tracer: &Tracer<'_>,
        symptom: &Symptom,
        frame: &Frame,
        node: Node,
        focus: Option<&Tensor>,
        context: Vec<String>,
    ) -> Result<Self> {
        const MOST_OPERANDS: usize = 8;
        let module = &tracer.module;
        let computation = &module[frame.computation];
        let instruction = &computation[node.id];
        let mut is_kept = vec![false; computation.id_limit()];
        for id in region::ending_at(computation, node.id).instructions {
            is_kept[id.index()] = true;
        }
        let is_constant = |id: &&InstrId| computation[**id].opcode == Opcode::Constant;
        let constants = Vec::from_iter(instruction.operands.iter().filter(is_constant).copied());
        constants.iter().for_each(|id| is_kept[id.index()] = true);
        let (alone, inputs) = subgraph_and_inputs(module, frame.computation, &is_kept, &[node.id]);
        let wanted = [&inputs[..], &constants, &[node.id]].concat();
        let values = tracer.values(frame, symptom.trusted(), &wanted)?;
        let own = &values[wanted.len() - 1][node.leaf];
        let arguments = values[..inputs.len()].concat();

        let account = if symptom.reference.is_some() {
            difference(tracer, symptom, frame, node, &alone, &arguments)?
        } else {
            let array = |id: &InstrId| match &values[wanted.iter().position(|each| each == id)?][..]
            {
                [array] if computation[*id].shape.is_array() => Some(array),
                _ => None,
            };
            let operands: Option<_> = instruction.operands.iter().map(array).collect();
            let evaluated = Evaluated {
                computation,
                id: node.id,
                own,
                operands: operands.unwrap_or_default(),
            };
            evaluated.account(symptom.sought, focus)
        };
        let options = hlo::text::PrintOptions::brief();
        let text = hlo::text::instruction_text(module, computation, node.id, &options);
        let mut lines = vec![
            format!("`{}` {}", instruction.name(), account.headline),
            clip(&text, 400),
        ];
        lines.extend((!context.is_empty()).then(|| context.join(", ")));
        let Provenance { scope, source, .. } = Origins::new(module).of(frame.computation, node.id);
        lines.extend(source.map(|source| format!("at {source}")));
        lines.extend(scope.map(|scope| format!("in {scope}")));
        lines.extend(account.details);
        let operands = inputs.iter().zip(&values).filter(|&(&id, _)| id != node.id);
        let arrays = operands.flat_map(|(&id, leaves)| {
            leaves
                .iter()
                .map(move |leaf| (computation[id].name(), leaf))
        });
        lines.extend(
            arrays
                .take(MOST_OPERANDS)
                .map(|(name, array)| format!("operand {name} = {}", array.summary())),
        );
        let finding = Error::input(lines.join("\n"))
            .with_code(symptom.code())
            .at(instruction.span(), "")
            .in_source(&tracer.program.source);
        Ok(Self {
            finding,
            advice: account.advice,
            kind: account.kind,
            origin: None,
            alone,
            arguments,
        })
    }

    /// Whether it makes a NaN from an infinity.
    pub fn uses_infinity(&self) -> bool {
        matches!(self.kind, Kind::UsesInfinity(_))
    }

    /// That of the last instruction that the trace reached.
    pub(super) fn root_kind(&self) -> Kind {
        self.origin.as_ref().map_or(self.kind, |origin| origin.kind)
    }

    /// Its own, and that of its infinity. `repro` is the command that [`Culprit::save`] gave.
    pub fn findings(self, repro: Option<String>) -> Vec<Error> {
        let repro = match repro {
            Some(command) => format!("it runs by itself with `{command}`"),
            None => "--save-repro DIR writes it as a module, with these operands".to_owned(),
        };
        let help = Vec::from_iter(self.advice.into_iter().chain([repro])).join("\n");
        let origin = self.origin.map(|origin| {
            let finding = origin.finding.context("that infinity starts here");
            origin.advice.into_iter().fold(finding, Error::with_help)
        });
        Vec::from_iter([self.finding.with_help(help)].into_iter().chain(origin))
    }

    /// Writes a module and its inputs, and gives the command that runs them.
    pub fn save(&self, folder: &Path) -> Result<String> {
        let [module, inputs] = ["repro.hlo", "inputs.npz"].map(|name| folder.join(name));
        files::create_folder(folder)?;
        let mut both = files::Replacements::default();
        both.prepare(&module, hlo::text::print(&self.alone).as_bytes())?;
        both.prepare(&inputs, &Archive::encode_in_order(&self.arguments)?)?;
        both.commit(crate::worker::note)?;
        Ok(format!(
            "xlatool run {} --inputs {}",
            shell_word(&module.to_string_lossy()),
            shell_word(&inputs.to_string_lossy())
        ))
    }
}

/// `alone` is the instruction as a module, and `arguments` are the reference's.
fn difference(
    tracer: &Tracer<'_>,
    symptom: &Symptom,
    frame: &Frame,
    node: Node,
    alone: &Module,
    arguments: &[Tensor],
) -> Result<Account> {
    const BISECT: &str = "`xlatool bisect --over passes` names the pass";
    let (device, reference) = (&symptom.side, symptom.trusted());
    let probe = |module: &mut Module, id| vec![module[id].add_leaves(node.id)[node.leaf]];
    let comparison = symptom.comparisons(tracer, frame, &probe)?.remove(0);
    let agrees_alone = || -> Result<bool> {
        let run = |side: &super::frames::Side| {
            side.run(Program::from_module(alone.clone())?, arguments, true)
        };
        let (got, want) = (run(device)?, run(reference)?);
        let tolerance = symptom.reference.as_ref().map(|each| each.1);
        let difference = tensor::first_difference(&got, &want, tolerance.unwrap_or_default());
        Ok(difference.is_none())
    };
    let mut account = Account {
        headline: format!(
            "is the first instruction that differs between {device} and {reference}: {comparison}"
        ),
        details: Vec::new(),
        advice: None,
        kind: Kind::Other,
    };
    if comparison.agrees() {
        account.headline = format!(
            "agrees between {device} and {reference} once it is a result, so the cause is how the \
             compiler fuses it with its users"
        );
        account.advice = Some(BISECT.to_owned());
    } else if agrees_alone().unwrap_or(false) {
        account.details.push(
            "by itself it agrees, so the cause is how the compiler fuses it with its operands, or \
             a small difference in them that it magnifies"
                .to_owned(),
        );
        account.advice = Some(BISECT.to_owned());
    }
    Ok(account)
}

impl Evaluated<'_> {
    fn account(&self, sought: NonFinite, focus: Option<&Tensor>) -> Account {
        let (instruction, own) = (&self.computation[self.id], self.own);
        let summary = own.summary();
        let mut account = Account {
            headline: format!("is the first instruction that makes {sought}: {summary}"),
            details: Vec::new(),
            advice: None,
            kind: Kind::Other,
        };
        let is_sought = |&at: &usize| match sought {
            NonFinite::Nan => size(own, at).is_nan(),
            NonFinite::Inf => size(own, at).is_infinite(),
        };
        let counts = |&at: &usize| focus.is_none_or(|marks| marks.bytes()[at] != 0);
        let position = (0..own.count()).filter(counts).find(is_sought);
        let terms = position.map_or(Vec::new(), |position| {
            element::terms(instruction, &self.operands, own, position)
        });
        let sizes = Vec::from_iter(terms.iter().map(|&(n, at)| size(self.operands[n], at)));
        let infinite = sizes.iter().position(|size| size.is_infinite());
        if let (Some(position), [_, ..]) = (position, &terms[..]) {
            account.details.push(self.equation(position, &terms));
        }

        if instruction.opcode == Opcode::Parameter {
            account.headline = format!("is given {sought}: {summary}");
            if sought == NonFinite::Inf {
                account.kind = Kind::WritesInfinity;
            }
        } else if let (Some(routine), Some(matrix)) =
            (Routine::of(instruction), self.operands.first())
        {
            let is_infinite = |array: &&Tensor| array.summary().infinity_count > 0;
            if let Some(number) = self.operands.iter().position(is_infinite) {
                account.headline = format!("makes {sought} from a matrix with an infinity");
                account.kind = Kind::UsesInfinity(instruction.operands[number]);
                return account;
            }
            let follows_lu = factorization::follows_lu(self.computation, self.id);
            let (failure, advice) = routine.failure(matrix, follows_lu);
            account.headline = format!("makes {sought} because {failure}");
            account.advice = Some(advice.to_owned());
        } else if position.is_none() {
            account.headline =
                format!("makes {sought} only when the compiler fuses it with its operands");
            account.advice = Some("`xlatool bisect --over passes` names the pass".to_owned());
        } else if sought == NonFinite::Nan {
            if let Some(term) = infinite {
                account.kind = Kind::UsesInfinity(instruction.operands[terms[term].0]);
            }
            account.advice = self.advice_on_nan(&sizes).map(str::to_owned);
        } else if infinite.is_some() || instruction.operands.is_empty() {
            account.headline = format!("writes an infinity that is a constant: {summary}");
            account.kind = Kind::WritesInfinity;
        } else {
            self.explain_infinity(&sizes, &mut account);
        }
        account
    }

    /// Such as `result[1,3] is nan, from mul.2[1,3] = 0 and exp.1[1,3] = inf`.
    fn equation(&self, position: usize, terms: &[(usize, usize)]) -> String {
        let place = |array: &Tensor, at| match array.dims() {
            [] => String::new(),
            _ => format!("[{}]", Joined(&array.index_of(at), ",")),
        };
        let term = |&(number, at): &(usize, usize)| {
            let array = self.operands[number];
            let name = self.computation[self.computation[self.id].operands[number]].name();
            let value = array.get(at).shortest(array.element());
            format!("{name}{} = {value}", place(array, at))
        };
        format!(
            "result{} is {}, from {}",
            place(self.own, position),
            self.own.get(position),
            Vec::from_iter(terms.iter().map(term)).join(" and ")
        )
    }

    fn advice_on_nan(&self, sizes: &[f64]) -> Option<&'static str> {
        let instruction = &self.computation[self.id];
        let has_zero = sizes.contains(&0.0);
        let is_backward = instruction
            .metadata()
            .is_some_and(|metadata| metadata.op_name.contains("transpose("));
        match instruction.opcode {
            Opcode::Multiply | Opcode::Dot | Opcode::Divide if has_zero && is_backward => Some(
                "zero times an infinite derivative is NaN, even in a branch that `where` drops; \
                 guard the operand too, as in `where(ok, f(where(ok, x, 1)), 0)`",
            ),
            Opcode::Divide if has_zero => Some("add a small number to the divisor"),
            _ => None,
        }
    }

    /// Of an infinity that is made from finite numbers.
    fn explain_infinity(&self, sizes: &[f64], account: &mut Account) {
        use Opcode::*;
        let opcode = self.computation[self.id].opcode;
        let element = self.own.element().real_part();
        if sizes.is_empty() {
            return;
        }
        let Some(format) = FloatFormat::of(element) else {
            return;
        };
        if matches!(opcode, Divide | Rsqrt | Log | Log2 | Power) && sizes.contains(&0.0) {
            account.advice =
                Some("keep the operand away from zero, by adding a small number".into());
            return;
        }
        if matches!(opcode, Log1p | CustomCall | While | Conditional | Call) {
            return;
        }
        let is_near = |large: f64| sizes.iter().any(|size| (size / large - 1.0).abs() < 0.01);
        if masks::stand_in(element).is_some_and(is_near) {
            account.kind = Kind::OverflowsStandIn;
        }
        let largest = tensor::Scalar::Float(format.max()).shortest(element);
        account
            .details
            .push(format!("it overflows {element}, which ends at {largest}"));
        account.advice = match opcode {
            Exp | Exp2 | Expm1 => Some(
                "subtract the maximum first, as `jax.nn.softmax` and `logsumexp` do, or clip the \
                 operand"
                    .to_owned(),
            ),
            _ if format.exponent_bits() < 8 => {
                Some("compute this line in f32 or bf16, which reach 3e38".to_owned())
            }
            _ => None,
        };
    }
}

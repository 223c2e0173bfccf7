//! Hides a module's constants from a compiler that folds them wrongly while it converts StableHLO
//! to HLO.
//!
//! Each constant reaches its users through a custom call, which [`reveal`] takes out of the HLO
//! again.
//! The call stands in the user's own region, since most regions may capture nothing but a constant.
//!
//! Invariant: lines keep their numbers.

use rustc_hash::FxHashMap;

use super::scan::{self, Edits};
use super::syntax::{self, Cursor};
use super::tree::Type;
use crate::hlo::Module;
use crate::support::error::Result;

const TARGET: &str = "xlatool.constant";

/// The ops whose results the compiler takes for constants.
const CONSTANTS: [&str; 5] = [
    "stablehlo.constant",
    "stablehlo.iota",
    "chlo.constant",
    "sdy.constant",
    "arith.constant",
];

/// The ops that only compile once the operand with their shape has been folded.
const TAKE_SHAPES: [&str; 8] = [
    "stablehlo.dynamic_broadcast_in_dim",
    "stablehlo.dynamic_conv",
    "stablehlo.dynamic_gather",
    "stablehlo.dynamic_iota",
    "stablehlo.dynamic_pad",
    "stablehlo.dynamic_reshape",
    "stablehlo.real_dynamic_slice",
    "stablehlo.rng",
];

/// What lies between a pair of braces.
#[derive(Default)]
struct Scope<'t> {
    /// The type of each constant that is defined here.
    constants: FxHashMap<&'t str, &'t str>,
    /// The name under which each constant is used here.
    hidden: FxHashMap<&'t str, String>,
    /// Where the latest op starts. `None` after a terminator, whose operands nothing folds.
    statement: Option<usize>,
    /// How many other brackets are open.
    depth: isize,
}

pub fn hide(text: &str) -> String {
    let takes_shapes = TAKE_SHAPES.iter().any(|op| {
        let ends = |at: usize| !text[at + op.len()..].starts_with('_');
        scan::find_outside_strings(text, op).any(ends)
    });
    let mut scopes = vec![Scope::default()];
    let mut edits = Edits::default();
    let mut count = 0;
    for (at, token) in syntax::tokens(text) {
        match token {
            "{" => scopes.push(Scope::default()),
            "}" if scopes.len() > 1 => _ = scopes.pop(),
            _ => {}
        }
        let constant = token.starts_with('%').then(|| {
            scopes
                .iter()
                .rev()
                .find_map(|scope| scope.constants.get(token))
        });
        let constant = constant.flatten().copied();
        let Some(scope) = scopes.last_mut() else {
            break;
        };
        match token {
            "{" | "}" => {}
            _ if token.starts_with('%')
                && scope.depth == 0
                && starts_op(text, at, scope.statement) =>
            {
                scope.statement = Some(at);
                let ty = constant_type(text, at + token.len())
                    .filter(|ty| !(takes_shapes && may_be_shape(ty)));
                scope.constants.extend(ty.map(|ty| (token, ty)));
            }
            _ if token.starts_with('%') => {
                let (Some(ty), Some(statement)) = (constant, scope.statement) else {
                    continue;
                };
                let name = scope.hidden.entry(token).or_insert_with(|| {
                    count += 1;
                    let name = format!("%xlatool.hidden{count}");
                    edits.insert(
                        statement,
                        format!(
                            "{name} = stablehlo.custom_call @{TARGET}({token}) : ({ty}) -> {ty} "
                        ),
                    );
                    name
                });
                edits.replace(at..at + token.len(), name.clone());
            }
            _ if scope.depth == 0
                && (token.starts_with('^') || token.trim_end_matches('"').ends_with("return")) =>
            {
                scope.statement = None;
            }
            _ => scope.depth += syntax::nesting(token),
        }
    }
    edits.apply(text)
}

/// Whether the value at `at` is the first result in `%a, %b:2 = op`. `latest` is the start of the
/// op before.
fn starts_op(text: &str, at: usize, latest: Option<usize>) -> bool {
    let is_later_result = latest.is_some() && text[..at].trim_end().ends_with(',');
    let mut cursor = Cursor::new(text, at);
    while !is_later_result && cursor.item().is_some_and(|result| result.starts_with('%')) {
        if cursor.eat(":")
            && cursor
                .item()
                .is_none_or(|count| count.parse::<usize>().is_err())
        {
            return false;
        }
        if !cursor.eat(",") {
            return cursor.eat("=");
        }
    }
    false
}

/// The type of the constant whose name ends at `at`; `None` for the result of any other op.
fn constant_type(text: &str, at: usize) -> Option<&str> {
    let mut cursor = Cursor::new(text, at);
    cursor.expect("=")?;
    let op = cursor
        .item()
        .filter(|op| CONSTANTS.contains(&op.trim_matches('"')))?;
    while cursor.item()? != if op.starts_with('"') { "->" } else { ":" } {}
    cursor
        .term()
        .filter(|ty| ty.starts_with("tensor<") || ty.starts_with('!'))
}

fn may_be_shape(ty: &str) -> bool {
    let Type::Tensor(tensor) = Type::parse(ty) else {
        return false;
    };
    // A convolution's padding has two dimensions.
    matches!(&*tensor.element, "i32" | "i64" | "index" | "ui32" | "ui64")
        && matches!(tensor.dims[..], [] | [_] | [_, 2])
}

/// Undoes [`hide`] in the HLO that the compiler made of its result.
pub fn reveal(module: &mut Module) -> Result<()> {
    module.rewrite(|computation, id| {
        let call = &computation[id];
        Ok((call.custom_call_target() == TARGET).then(|| call.operands[0]))
    })
}
